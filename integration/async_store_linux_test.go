package integration

import (
	"fmt"
	"net/http"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines/engine"
)

// forbidWrites keeps the broker from writing any file.
func (b *broker) forbidWrites() (allow func()) {
	var limit unix.Rlimit
	pid := b.cmd.Process.Pid
	check(b.t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &limit))
	check(b.t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Max: limit.Max}, nil))
	return func() { check(b.t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &limit, nil)) }
}

func TestStoreStaysClosedAfterReopenCountUntilARestart(t *testing.T) {
	t.Parallel()
	b := start(t, "[STORE]\nReopenDelay = 10ms\nReopenCount = 2")
	b.joinEngine(engine.Options{Threads: 1}, echoBody)
	b.declareQueue("q", "{}")
	b.publishTo("queues/q", "kept")
	contains(t, b.api("GET", "/metrics", "").body, "mrb_store_open 1\n", "mrb_store_messages 1\n")

	allowWrites := b.forbidWrites()
	b.postAsync("app", "").fails(t, api.StoreUnavailable, api.Unknown)
	b.logged("The store stays closed until a restart, after ReopenCount (2) tries")
	allowWrites()
	b.postAsync("app", "").fails(t, api.StoreUnavailable, api.NeverStarted)
	b.healthIs("degraded")
	equal(t, "a synchronous request", b.post("app", "hello").ok(t).body, "hello")
	scraped := b.api("GET", "/metrics", "").body
	contains(t, scraped, "mrb_store_open 0\n")
	lacks(t, scraped, "mrb_store_messages")

	b.killOutright()
	b.start()
	equal(t, "after a restart", bodiesOf(b.take("q", 2)), "kept")
}

func TestStoreFailsInMidAttempt(t *testing.T) {
	t.Parallel()
	b, s := start(t, "[STORE]\nReopenDelay = 100ms"), newTurnstile(t)
	b.joinEngine(engine.Options{Threads: 2}, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/streaming" {
			_ = http.NewResponseController(w).Flush()
		}
		s.serve(w, r)
	})
	var stored []api.Accepted
	var held []visit
	for _, program := range []string{"/silent", "/streaming"} {
		stored = append(stored, b.async("app"+program, ""))
		held = append(held, s.next(program))
	}
	stored = append(stored, b.async("app/free", ""))

	allowWrites := b.forbidWrites()
	b.postAsync("app/free", "").fails(t, api.StoreUnavailable, api.Unknown)
	for _, v := range held {
		receive(t, "the cancel of "+v.URL.Path, v.Context().Done())
	}
	allowWrites()
	b.logged("The store is open again")
	for _, v := range held {
		v.release()
	}
	for range held {
		receive(t, "the next attempt", s.visits).release()
	}
	for i, want := range []string{"/silent 2", "/streaming 2", "/free 1"} {
		r := b.result(stored[i])
		equal(t, "result and attempt", fmt.Sprint(r.body, " ", r.attempt()), want)
	}
	b.queued("app", 0, 0)
}
