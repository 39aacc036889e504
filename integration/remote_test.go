package integration

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/need"
)

// borrowing is a file whose app comes from a loader.
func borrowing(loader *broker, counts string) string {
	return fmt.Sprintf("[REMOTE_APPLICATIONS_LIST]\napp = 127.0.0.1/%d,,app,%s\n", loader.port, counts)
}

func TestLoaderLendsEveryKind(t *testing.T) {
	t.Parallel()
	loader := start(t, `
		[APPLICATIONS_LIST]
		its native = mrb engine --echo
		http       = testengine -port {port}
		command    = cat
		process    = sleep 1000
		[APPLICATION command]
		Kind = command
		[APPLICATION process]
		Kind = process`)
	large := strings.Repeat("0123456789abcdef", 1<<19)
	for _, counts := range []string{"1", "0,1"} {
		b := start(t, fmt.Sprintf(`
			[REMOTE_APPLICATIONS_LIST]
			native  = 127.0.0.1/%[1]d,,its native,%[2]s
			http    = 127.0.0.1:%[1]d,,http,%[2]s
			command = 127.0.0.1/%[1]d,,,%[2]s
			process = 127.0.0.1/%[1]d,,process,1`, loader.port, counts))
		equal(t, "engines at start", len(b.engines("")), map[string]int{"1": 4, "0,1": 1}[counts])
		for _, kind := range []string{"native", "http", "command"} {
			equal(t, kind, b.post(kind, "hello").ok(t).body, "hello")
			equal(t, kind+" returns a large body", b.post(kind, large).ok(t).body == large, true)
		}
		for _, e := range b.engines("") {
			equal(t, "kind", e.Kind, e.Application)
			equal(t, "origin", e.Origin, api.Remote)
		}
		lent := loader.engines("")
		equal(t, "origin at the loader", lent[3].Origin, api.Lent)
		b.mrb("shutdown")
		for _, e := range lent {
			awaitPIDEnd(t, e.PID)
		}
		eventually(t, "the loader has no engine", func() bool { return len(loader.engines("")) == 0 })
	}
}

func TestLoaderGetsTheEntrysPasswordOrTheBrokers(t *testing.T) {
	t.Parallel()
	loader := start(t, "PasswordSupervisor = loader-secret\n[APPLICATIONS_LIST]\napp = testengine")
	start(t, "PasswordSupervisor = loader-secret\n"+borrowing(loader, "1")).get("app").ok(t)

	b := start(t, fmt.Sprintf(`
		PasswordSupervisor = own-secret
		BrokerTimeout = 100ms
		[REMOTE_APPLICATIONS_LIST]
		given   = 127.0.0.1/%[1]d,loader-secret,app,1
		app     = 127.0.0.1/%[1]d,,app,1
		unknown = 127.0.0.1/%[1]d,loader-secret,no such,1`, loader.port))
	b.get("given").ok(t)
	contains(t, b.get("app").body, "AUTHENTICATION")
	contains(t, b.application("unknown").LastExit.Reason, `no application "no such"`)
	equal(t, "a password is logged", strings.Contains(b.console.String()+loader.console.String(), "-secret"), false)
}

func TestEnginesEndWithEitherBrokerAndReturnWithTheLoader(t *testing.T) {
	t.Parallel()
	loader := prepare(t, "[APPLICATIONS_LIST]\napp = testengine")
	b := start(t, "BrokerTimeout = 0\n"+borrowing(loader, "1"))
	early := b.later("app")
	b.queued("app", 1, 0)
	loader.start()
	receive(t, "the early request", early).ok(t)

	old := b.ready("app", 1)[0]
	running := b.later("app?gate=never")
	b.queued("app", 0, 1)
	loader.killOutright()
	receive(t, "the running request", running).fails(t, api.EngineLost, api.Unknown)
	awaitPIDEnd(t, old.PID)
	loader.start()
	next := b.successorOf(old)
	b.get("app").ok(t)

	b.killOutright()
	awaitPIDEnd(t, next.PID)
	loader.ready("app", 0)
}

func TestBorrowerWatchesAndRetiresRemoteEngines(t *testing.T) {
	t.Parallel()
	loader := start(t, "[APPLICATIONS_LIST]\napp = testengine")
	b := start(t, "Reload = Y\n"+borrowing(loader, "1,2")+"[APPLICATION app]\nIdleTimeout = 100ms")
	old := b.ready("app", 1)[0]
	b.post("app?exit=9", "x").fails(t, api.EngineLost, api.Unknown)
	b.successorOf(old)
	contains(t, b.application("app").LastExit.Reason, "at its loader", "exit code 9")

	b.later("app?gate=go")
	b.later("app?gate=go")
	b.queued("app", 0, 2)
	loader.write("go", "")
	b.ready("app", 1)
	loader.ready("app", 1)
}

func TestRollsAtEitherBrokerFailNoRequest(t *testing.T) {
	eachServer(t, func(t *testing.T, flags string) {
		eachRoom(t, 1, func(t *testing.T, counts string) {
			loader := startGated(t, versioned(0, flags, "0"))
			b := start(t, borrowing(loader, counts))
			load := b.steadyLoad("app?sleep=5ms", 3)
			for version := 1; version <= 3; version++ {
				loader.reloadWith(versioned(version, flags, "0")).ok(t)
				b.servesVersion(version)
				b.api("POST", restartApp, "").ok(t)
			}
			loader.reloadWith(versioned(4, flags+" -no-such-flag", "0")).fails(t, api.StartFailed, api.NeverStarted)
			b.servesVersion(3)
			load.flows(4)
			load.stop()
			b.mrb("restart", "app")
			b.servesVersion(3)
		})
	})
}

func TestLoaderShutsDownUnderLoadAndAnotherServes(t *testing.T) {
	eachServer(t, func(t *testing.T, flags string) {
		config := "ShutdownTimeout = 20\n[APPLICATIONS_LIST]\napp = testengine " + flags
		first, second := start(t, config), start(t, config)
		b := start(t, borrowing(first, "1")+borrowing(second, "0,2"))
		load := b.steadyLoad("app?sleep=2ms", 3)
		first.mrb("shutdown")
		load.flows(20)
		equal(t, "the second loader lends", len(second.engines("app")) > 0, true)
	})
}

func TestCommTimeoutGivesUpOnAMuteLoader(t *testing.T) {
	t.Parallel()
	mute := prepare(t, "")
	l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", mute.port+1))
	check(t, err)
	defer l.Close()
	b := start(t, "CommTimeout = 1\n"+borrowing(mute, "1"))
	contains(t, b.application("app").LastExit.Reason, "could not be asked of its loader", "deadline exceeded")
}

func TestRemoteEnginesAcrossASilentPartition(t *testing.T) {
	t.Parallel()
	need.Root(t)
	program := need.Program(t, "ip")
	ip := func(format string, args ...any) {
		t.Helper()
		if out, err := exec.Command(program, strings.Fields(fmt.Sprintf(format, args...))...).CombinedOutput(); err != nil {
			t.Fatalf("ip "+format+": %s", append(args, out)...)
		}
	}
	near, far := fmt.Sprint("mrb-near-", os.Getpid()), fmt.Sprint("mrb-far-", os.Getpid())
	for _, name := range []string{near, far} {
		if out, err := exec.Command(program, "netns", "add", name).CombinedOutput(); err != nil {
			need.Missing(t, "network namespaces: "+string(out))
		}
		t.Cleanup(func() { ip("netns delete %s", name) })
	}
	ip("link add wire netns %s type veth peer name wire netns %s", near, far)
	for i, name := range []string{near, far} {
		ip("-n %s address add 192.0.2.%d/24 dev wire", name, i+1)
		ip("-n %s link set wire up", name)
		ip("-n %s link set lo up", name)
	}
	loader := prepare(t, `
		BindAddress = 192.0.2.2
		PasswordSupervisor = secret
		[APPLICATIONS_LIST]
		app   = sh -c "echo $$ > app.pid; exec testengine -port {port}"
		plain = sh -c "echo $$ > plain.pid; exec sleep 1000"
		[APPLICATION plain]
		Kind = process`)
	loader.launchAs(program, "netns", "exec", far, "mrb")
	// The asking broker listens on loopback alone: a loader never dials it.
	b := prepare(t, fmt.Sprintf(`
		PasswordSupervisor = secret
		ServerTimeout = 500ms
		CommTimeout = 1
		BrokerTimeout = 30
		[REMOTE_APPLICATIONS_LIST]
		app   = 192.0.2.2/%[1]d,,app,1
		plain = 192.0.2.2/%[1]d,,plain,1`, loader.port))
	b.launchAs(program, "netns", "exec", near, "mrb")
	b.logged("has started")
	call := func() {
		t.Helper()
		out, _ := exec.Command(program, "netns", "exec", near, "mrb", "call", "app", "--data", "hello", "--broker", b.address()).CombinedOutput()
		equal(t, "reply", string(out), "hello")
	}
	call()
	pids := []int{loader.pidIn("app.pid"), loader.pidIn("plain.pid")}

	// Packets go to a hardware address that nobody has, so neither side gets an error.
	ip("-n %s neighbour replace 192.0.2.2 lladdr 02:00:00:00:00:01 dev wire", near)
	ip("-n %s neighbour replace 192.0.2.1 lladdr 02:00:00:00:00:01 dev wire", far)
	eventually(t, "both engines are given up", func() bool { return strings.Count(b.console.String(), "gave no sign of life") >= 2 })
	for _, pid := range pids {
		awaitPIDEnd(t, pid)
	}
	ip("-n %s neighbour delete 192.0.2.2 dev wire", near)
	ip("-n %s neighbour delete 192.0.2.1 dev wire", far)
	call()
	eventually(t, "the plain process is back", func() bool { return pidRuns(loader.pidIn("plain.pid")) })
}
