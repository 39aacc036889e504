package integration

import (
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"github.com/mrb-broker/mrb/api"
)

func TestShutdownFinishesRunningRequestsAndRefusesTheRest(t *testing.T) {
	eachServer(t, func(t *testing.T, flags string) {
		b := start(t, "ShutdownTimeout = 60\n[APPLICATIONS_LIST]\napp = testengine "+flags+",,,,1")
		e := b.ready("app", 1)[0]
		b.get("app", api.HeaderContext, "new").ok(t) // an idle context does not hold it up
		running := b.later("app?gate=go")
		b.queued("app", 0, 1)
		b.mrb("pause", "app")
		waiting := b.later("app")
		b.queued("app", 1, 1)

		b.signal(syscall.SIGTERM)
		receive(t, "the waiting request", waiting).fails(t, api.ShuttingDown, api.NeverStarted)
		b.get("app").fails(t, api.ShuttingDown, api.NeverStarted)
		b.api("POST", "/api/reload", "").fails(t, api.ShuttingDown, api.NeverStarted)
		equal(t, "/readyz", b.api("GET", "/readyz", "").status, 503)
		b.api("GET", "/healthz", "").ok(t)
		b.write("go", "")
		receive(t, "the running request", running).ok(t)
		equal(t, "exit code", b.wait(), 0)
		equal(t, "the engine runs", pidRuns(e.PID), false)
	})
}

// stubbornEntry's engine ignores SIGTERM, and ends by itself a while after the test.
const stubbornEntry = `
	[APPLICATIONS_LIST]
	app = sh -c "trap '' TERM; echo $$ > pid; exec sleep 90",,,,%d
	[APPLICATION app]
	Kind = process
	DrainTimeout = 0`

func TestTerminateEnginesDuringShutdown(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		terminate, timeout string
		survives           bool
	}{{"Y", "200ms", false}, {"N", "200ms", true}, {"Y", "0", true}} {
		t.Run(c.terminate+" after "+c.timeout, func(t *testing.T) {
			t.Parallel()
			b := start(t, fmt.Sprintf("TerminateEnginesDuringShutdown = %s\nShutdownTimeout = %s"+stubbornEntry, c.terminate, c.timeout, 1))
			pid := b.pidIn("pid")
			b.mrb("shutdown")
			equal(t, "exit code", b.wait(), 0)
			equal(t, "the engine survives", pidRuns(pid), c.survives)
			b.configure("")
			b.start()
			equal(t, "the engine survives the next start", pidRuns(pid), false)
		})
	}
}

func TestStopKillsAnEngineThatWillNotEnd(t *testing.T) {
	t.Parallel()
	b := start(t, fmt.Sprintf(stubbornEntry, 1))
	pid := b.pidIn("pid")
	b.mrb("stop", "app")
	equal(t, "the engine runs", pidRuns(pid), false)
}

func TestKilledBrokerLeavesNoEngineToItsSuccessor(t *testing.T) {
	t.Parallel()
	b := start(t, "TerminateEnginesDuringShutdown = Y"+fmt.Sprintf(stubbornEntry, 1)+`
		[APPLICATIONS_LIST]
		native = testengine,,,,1
		web    = testengine -port {port},,,,1`)
	bystander := exec.Command("sleep", "90")
	runBeside(t, bystander)
	stubborn, native, web := b.pidIn("pid"), b.ready("native", 1)[0], b.ready("web", 1)[0]
	b.killOutright()
	awaitPIDEnd(t, native.PID)
	awaitPIDEnd(t, web.PID)
	equal(t, "the stubborn engine runs", pidRuns(stubborn), true)

	b.start()
	equal(t, "the stubborn engine runs", pidRuns(stubborn), false)
	equal(t, "engines", len(b.engines("")), 3)
	equal(t, "the bystander runs", pidRuns(bystander.Process.Pid), true)
	b.logged("that the last broker here left running")
}

func TestRequestIDsRiseAcrossRestarts(t *testing.T) {
	t.Parallel()
	b := start(t, "[APPLICATIONS_LIST]\napp = testengine,,,,1")
	var last uint64
	shutDown := func() { b.mrb("shutdown") }
	for _, end := range []func(){shutDown, b.killOutright, b.killOutright, shutDown} {
		id, err := strconv.ParseUint(b.get("app").ok(t).header.Get("Mrb-Request-Id"), 10, 64)
		if check(t, err); id <= last {
			t.Fatalf("request %d came after %d", id, last)
		}
		last = id
		end()
		b.start()
	}
}

func TestBrokerThatCannotStartSaysWhyAndHarmsNoOther(t *testing.T) {
	t.Parallel()
	first := start(t, "[APPLICATIONS_LIST]\napp = testengine,,,,1")
	e := first.ready("app", 1)[0]
	refused := func(b *broker, parts ...string) {
		t.Helper()
		b.launch()
		equal(t, "it exits with success", b.wait() == 0, false)
		contains(t, b.console.String(), parts...)
	}
	refused(prepare(t, "DataDir = "+first.path("mrb-data")), "another broker is using it")

	twin := prepare(t, "")
	twin.port = first.port
	twin.configure("")
	refused(twin, fmt.Sprintf("port %d (BrokerPort) is in use", first.port))

	crowded := prepare(t, "")
	l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", crowded.port+1))
	check(t, err)
	defer l.Close()
	refused(crowded, "the port after BrokerPort", "is in use")

	damaged := prepare(t, "DataDir = .")
	damaged.write("broker.json", "{")
	refused(damaged, "broker.json is damaged")
	equal(t, "the damaged file", damaged.read("broker.json"), "{")

	equal(t, "engine", first.get("app").ok(t).engine(), e.ID)
}
