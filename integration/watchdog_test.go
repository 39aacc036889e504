package integration

import (
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/need"
	"github.com/mrb-broker/mrb/internal/wire"
)

func TestReloadKeyDecidesWhetherALostEngineComesBack(t *testing.T) {
	eachServer(t, func(t *testing.T, flags string) {
		const entry = "\n[APPLICATIONS_LIST]\napp = testengine %s,,,,1"
		b := start(t, fmt.Sprintf("Reload = Y"+entry, flags))
		old := b.ready("app", 1)[0]
		signalEngine(t, old, syscall.SIGKILL)
		next := b.successorOf(old)
		equal(t, "engine", b.get("app").ok(t).engine(), next.ID)
		contains(t, b.application("app").LastExit.Reason, "signal: killed")

		b.reloadWith(fmt.Sprintf("Reload = N"+entry, flags)).ok(t)
		b.post("app?exit=7", "x").fails(t, api.EngineLost, api.Unknown)
		b.ready("app", 0)
		a := b.application("app")
		equal(t, "exit code", a.LastExit.Code, 7)
		equal(t, "restarts", a.Restarts, 1)
		equal(t, "a start is due", a.NextStart != nil, false)
	})
}

func TestNoDescendantOutlivesItsEngine(t *testing.T) {
	t.Parallel()
	need.Program(t, "setsid")
	b := prepare(t, "Reload = Y\n[APPLICATIONS_LIST]\napp = sh family.sh {port},,,,1")
	b.write("family.sh", `
		sleep 1000 & echo $! > child.$$
		setsid sleep 1000 & echo $! > stray.$$
		testengine -port $1 & echo $! > server.$$
		wait`)
	b.start()
	family := func(e api.Engine) (pids []int) {
		for _, name := range []string{"child", "stray", "server"} {
			pids = append(pids, b.pidIn(fmt.Sprint(name, ".", e.PID)))
		}
		return pids
	}
	first := b.ready("app", 1)[0]
	pids := family(first)
	signalEngine(t, first, syscall.SIGKILL)
	second := b.successorOf(first)
	equal(t, "a descendant outlives a crash", slices.ContainsFunc(pids, pidRuns), false)
	b.get("app").ok(t)

	pids = family(second)
	b.mrb("stop", "app")
	equal(t, "a descendant outlives a stop", slices.ContainsFunc(pids, pidRuns), false)
}

func TestCrashLoopBacksOffAndEndsUnaided(t *testing.T) {
	t.Parallel()
	b := startGated(t, "Reload = Y\n[APPLICATIONS_LIST]\napp = sh gated.sh,,,,1", "broken")
	var a api.Application
	eventually(t, "the delay has grown", func() bool {
		a = b.application("app")
		return a.NextStart != nil && a.NextStart.Sub(a.LastExit.Time) >= 400*time.Millisecond
	})
	equal(t, "crash loop", a.CrashLoop, true)
	equal(t, "restarts stay few", a.Restarts < 12, true)
	equal(t, "exit code", a.LastExit.Code, 3)
	contains(t, strings.Join(a.LastExit.Output, "\n"), "no database")
	contains(t, b.get("app").fails(t, api.StartFailed, api.NeverStarted).Detail, "exit code 3", "mrb logs")

	b.unlink("broken")
	b.ready("app", 1)
	b.get("app").ok(t)
	b.logged("has left its crash loop")
	equal(t, "crash loop", b.application("app").CrashLoop, false)
}

func TestEnginesThatCrashSoonAfterTheyAreReadyLoopToo(t *testing.T) {
	t.Parallel()
	const tuning = "\n[APPLICATION app]\nKind = process"
	b := start(t, "Reload = Y\n[APPLICATIONS_LIST]\napp = sleep 0.05,,,,3"+tuning)
	eventually(t, "each engine has looped", func() bool { return b.application("app").Restarts >= 12 })
	equal(t, "alarms", strings.Count(b.console.String(), "is in a crash loop"), 1)

	b.reloadWith("Reload = Y\n[APPLICATIONS_LIST]\napp = sleep 1000,,,,3" + tuning).ok(t)
	b.ready("app", 3)
	b.logged("has left its crash loop")
}

func TestSilentEngineIsUnresponsiveAndThenReplaced(t *testing.T) {
	eachServer(t, func(t *testing.T, flags string) {
		b := start(t, "Reload = Y\nServerTimeout = 1\n[APPLICATIONS_LIST]\napp = testengine "+flags+",,,,1")
		old := b.ready("app", 1)[0]
		stuck := b.later("app?gate=never")
		b.queued("app", 0, 1)
		signalEngine(t, old, syscall.SIGSTOP)
		b.inStates("app", api.Unresponsive)
		waiting := b.later("app")
		receive(t, "the stuck request", stuck).fails(t, api.EngineLost, api.Unknown)
		equal(t, "engine", receive(t, "the waiting request", waiting).ok(t).engine(), b.successorOf(old).ID)
		contains(t, b.application("app").LastExit.Reason, "ServerTimeout")
		awaitPIDEnd(t, old.PID)
	})
}

func TestOnlyAnEnginesOwnSilenceCountsAgainstIt(t *testing.T) {
	t.Parallel()
	const entry = "\n[APPLICATIONS_LIST]\napp = testengine,,,,1"
	b := start(t, "ServerTimeout = 500ms"+entry)
	e := b.ready("app", 1)[0]
	freeze := func(pid int) {
		check(t, syscall.Kill(pid, syscall.SIGSTOP))
		time.Sleep(2 * time.Second) // four intervals
		check(t, syscall.Kill(pid, syscall.SIGCONT))
	}
	freeze(b.cmd.Process.Pid)
	equal(t, "engine after a frozen broker", b.get("app").ok(t).engine(), e.ID)
	b.reloadWith("ServerTimeout = 0" + entry).ok(t)
	freeze(e.PID)
	equal(t, "engine with ServerTimeout = 0", b.get("app").ok(t).engine(), e.ID)
}

func TestReadyPathDecidesReadinessAndHealth(t *testing.T) {
	t.Parallel()
	b := prepare(t, `
		BrokerTimeout = 100ms
		ServerTimeout = 2
		[APPLICATIONS_LIST]
		slow  = testengine -port {port} -name slow,,,,0,1
		never = testengine -port {port} -name never,,,,1
		[APPLICATION slow]
		ReadyPath = /
		IdleTimeout = 100ms
		[APPLICATION never]
		ReadyPath = /
		StartTimeout = 300ms`)
	b.write("slow.broken", "")
	b.write("never.broken", "")
	b.start()
	contains(t, b.application("never").LastExit.Reason, "StartTimeout (300ms)")

	first := b.later("slow?note=began&gate=done")
	e := b.inStates("slow", api.Starting)[0]
	eventually(t, "the wait has passed the other limits", func() bool { return b.application("slow").OldestWaitMS > 500 })
	b.unlink("slow.broken")
	eventually(t, "the engine runs the request", func() bool { return b.read("began") != "" })

	b.write("slow.broken", "")
	b.inStates("slow", api.Unresponsive)
	b.unlink("slow.broken")
	b.inStates("slow", api.Ready)
	b.write("done", "")
	equal(t, "engine", receive(t, "the first request", first).ok(t).engine(), e.ID)
}

func TestRequestLearnsWhyItsEngineDidNotStart(t *testing.T) {
	t.Parallel()
	b := start(t, `
		[APPLICATIONS_LIST]
		slow    = testengine -boot 1h,,,,0,1
		missing = ./no-such-engine,,,,0,1
		nowhere = testengine,no-such-folder,,,0,1
		good    = testengine,,,,0,1
		[APPLICATION slow]
		StartTimeout = 200ms`)
	for name, cause := range map[string]string{"slow": "StartTimeout", "missing": "no-such-engine", "nowhere": "no-such-folder"} {
		r := b.get(name)
		equal(t, "status", r.status, 503)
		contains(t, r.body, cause, string(api.NeverStarted))
	}
	b.get("good").ok(t)
}

func TestAddressMayBeDownDieAndComeBack(t *testing.T) {
	t.Parallel()
	port := freePorts(t)
	// A request on a kept connection whose server has just died may have run, and fails.
	b := start(t, fmt.Sprintf("[APPLICATION app]\nKeepAlive = 0\nAddresses = 127.0.0.1:%d, 127.0.0.1:%d", port, port+1))
	serve := func(port int) (kill func()) {
		cmd := exec.Command("testengine", "-port", strconv.Itoa(port))
		exited := runBeside(t, cmd)
		return func() {
			check(t, cmd.Process.Kill())
			receive(t, "the server's exit", exited)
		}
	}
	engines := b.inStates("app", api.Starting, api.Starting)
	early := b.later("app")
	b.queued("app", 1, 0)
	kill := serve(port)
	equal(t, "engine", receive(t, "the early request", early).ok(t).engine(), engines[0].ID)

	kill()
	waiting := b.later("app")
	b.inStates("app", api.Unresponsive, api.Starting)
	serve(port + 1)
	equal(t, "engine", receive(t, "the waiting request", waiting).ok(t).engine(), engines[1].ID)
	serve(port)
	b.ready("app", 2)

	load := b.steadyLoad("app?sleep=2ms", 3)
	b.mrb("restart", "app")
	b.reloadWith(fmt.Sprintf("[APPLICATION app]\nAddresses = 127.0.0.1:%d\nThreads = 2", port)).ok(t)
	load.flows(10)
	equal(t, "threads", b.ready("app", 1)[0].Threads, 2)
}

func TestCommTimeoutEndsALinkThatNeverRegisters(t *testing.T) {
	t.Parallel()
	b := start(t, "CommTimeout = 1")
	dialer := wire.Dialer{Address: fmt.Sprint("127.0.0.1:", b.port+1), Role: wire.RoleEngine, Timeout: patience}
	conn, in, err := dialer.Upgrade(t.Context())
	check(t, err)
	defer conn.Close()
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	said, err := io.ReadAll(in)
	check(t, err)
	contains(t, string(said), "CommTimeout (1s)")
}

func TestEngineStartedByHandReconnectsAndLeavesWithoutLoss(t *testing.T) {
	t.Parallel()
	b := start(t, "PasswordSupervisor = secret")
	byHand := func() *exec.Cmd { return b.command("engine", "--application", "app", "--echo", "--threads", "2") }
	stranger := byHand()
	stranger.Env = append(stranger.Env, "MRB_PASSWORD=wrong")
	equal(t, "exit code with a wrong password", receive(t, "its exit", runBeside(t, stranger)), 4)

	leaver := byHand()
	left, stayed := runBeside(t, leaver), runBeside(t, byHand())
	equal(t, "origin", b.ready("app", 2)[0].Origin, api.ByHand)
	b.killOutright()
	b.start()
	b.ready("app", 2)

	load := b.steadyLoad("app?sleep=10ms", 6)
	check(t, leaver.Process.Signal(syscall.SIGTERM))
	equal(t, "exit code after SIGTERM", receive(t, "its exit", left), 0)
	b.reloadWith("PasswordSupervisor = secret").ok(t)
	load.flows(10)
	load.stop()
	b.mrb("shutdown")
	equal(t, "exit code at shutdown", receive(t, "its exit", stayed), 0)
}
