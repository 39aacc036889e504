GO ?= go
TESTFLAGS ?=

.PHONY: build run test soak lint bench clean

build:
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/mrb ./cmd/mrb

# Starts a broker from mgrb.ini, which begins as a copy of the sample.
run: build mgrb.ini
	bin/mrb serve --config mgrb.ini

mgrb.ini:
	cp mgrb.ini.sample $@

test:
	$(GO) test $(TESTFLAGS) ./...

# Kills a loaded broker 200 times, and checks that nothing acknowledged is lost. SEED=n varies the moments.
soak:
	$(GO) test ./integration -count=1 -v -timeout=20m -run=TestKilledBrokerLosesNothing -kills=200 -kill-seed=$(or $(SEED),1)

lint:
	$(GO) vet -tags wallclock ./...
	golangci-lint run --build-tags wallclock ./...
	cd integration/bench && $(GO) vet ./... && golangci-lint run ./...

# Compares the broker with its peers; docs/performance.md says what it needs.
bench: build
	cd integration/bench && $(GO) run . -mrb ../../bin/mrb $(BENCHFLAGS)

clean:
	rm -rf bin
