package integration

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/mrb-broker/mrb/api"
)

// versioned is a file whose engines say their version in Engine-Name.
func versioned(version any, flags, counts string) string {
	return fmt.Sprintf("[APPLICATIONS_LIST]\napp = sh gated.sh -name v%v %s,,,,%s\n", version, flags, counts)
}

func (b *broker) servesVersion(version any) {
	b.t.Helper()
	equal(b.t, "version", b.get("app").ok(b.t).header.Get("Engine-Name"), fmt.Sprint("v", version))
}

// eachRoom runs a test with counts that leave room for one more engine, and with counts that do not.
func eachRoom(t *testing.T, engines int, test func(t *testing.T, counts string)) {
	for name, most := range map[string]int{"room": engines + 1, "no room": engines} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, fmt.Sprint(engines, ",", most))
		})
	}
}

func TestTwentyRollsUnderLoadFailNoRequest(t *testing.T) {
	eachServer(t, func(t *testing.T, flags string) {
		eachRoom(t, 2, func(t *testing.T, counts string) {
			b := startGated(t, versioned(0, flags, counts))
			load := b.steadyLoad("app?sleep=5ms", 4)
			for version := 1; version <= 20; version++ {
				b.reloadWith(versioned(version, flags, counts)).ok(t)
				b.servesVersion(version)
				b.api("POST", "/api/applications/app/restart", "").ok(t)
			}
			load.flows(4)
			equal(t, "engines started", b.ready("app", 2)[1].ID, 2+40*2)
			equal(t, "an engine was lost", b.application("app").LastExit != nil, false)
		})
	})
}

func TestSlowRequestHoldsUpNoReloadAndNoOtherRequest(t *testing.T) {
	eachServer(t, func(t *testing.T, flags string) {
		const tuning = "[APPLICATION app]\nDrainTimeout = 5m"
		b := startGated(t, versioned(0, flags, "1,3")+tuning)
		slow := b.later("app?gate=go")
		b.queued("app", 0, 1)
		load := b.steadyLoad("app?sleep=5ms", 2)
		for version := 1; version <= 20; version++ {
			b.reloadWith(versioned(version, flags, "1,3") + tuning).ok(t)
		}
		load.flows(4)
		b.write("go", "")
		equal(t, "version", receive(t, "the slow request", slow).ok(t).header.Get("Engine-Name"), "v0")
	})
}

func TestEngineThatCannotStartLeavesTheOldOneServing(t *testing.T) {
	eachServer(t, func(t *testing.T, flags string) {
		eachRoom(t, 1, func(t *testing.T, counts string) {
			b := startGated(t, "Reload = Y\n"+versioned(1, flags, counts))
			load := b.steadyLoad("app?sleep=5ms", 2)
			for _, bad := range []string{versioned(2, flags+" -no-such-flag", counts), "[APPLICATIONS_LIST]\napp = ./missing,,,," + counts} {
				contains(t, b.reloadWith("Reload = Y\n"+bad).fails(t, api.StartFailed, api.NeverStarted).Detail, "could not start")
				b.servesVersion(1)
			}
			load.flows(4)
			load.stop()
			old := b.ready("app", 1)[0]
			signalEngine(t, old, syscall.SIGKILL)
			b.successorOf(old)
			b.servesVersion(1)

			b.reloadWith(versioned(3, flags, counts)).ok(t)
			b.servesVersion(3)
			b.ready("app", 1)
		})
	})
}

func TestProcessThatExitsAtOnceReplacesNothing(t *testing.T) {
	t.Parallel()
	const config = "[APPLICATIONS_LIST]\napp = sleep %s,,,,1,2\n[APPLICATION app]\nKind = process"
	b := start(t, fmt.Sprintf(config, "1000"))
	old := b.ready("app", 1)[0]
	b.reloadWith(fmt.Sprintf(config, "nonsense")).fails(t, api.StartFailed, api.NeverStarted)
	equal(t, "engine", b.ready("app", 1)[0].ID, old.ID)
}

func TestBrokenFileChangesNothing(t *testing.T) {
	t.Parallel()
	b := startGated(t, "PasswordSupervisor = secret\n"+versioned(1, "", "1"))
	for settings, cause := range map[string]string{
		"PasswordSupervisor = secret\nRelaod = Y":          "Relaod",
		"PasswordSupervisor = secret\nDataDir = elsewhere": "DataDir",
		"PasswordSupervisor = secret\nLog = gated.sh/log":  "gated.sh",
		"": "PasswordSupervisor",
	} {
		contains(t, b.reloadWith(settings+"\n"+versioned(2, "", "1")).fails(t, api.ConfigInvalid, api.NeverStarted).Detail, cause)
	}
	b.unlink("mgrb.ini")
	_, _, code := b.try("reload")
	equal(t, "exit code", code, 5)
	b.servesVersion(1)

	b.configure("PasswordSupervisor = secret\n" + versioned(2, "", "1"))
	old := b.ready("app", 1)[0]
	b.signal(syscall.SIGHUP)
	b.successorOf(old)
	b.servesVersion(2)
}

func TestReloadTouchesOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	b := start(t, `
		[APPLICATIONS_LIST]
		same    = testengine,,,,1
		changed = testengine,,,,1
		removed = testengine,,,,1
		more    = testengine,,,,1
		fewer   = testengine,,,,3`)
	before := b.engines("")
	running := b.later("removed?gate=go")
	b.queued("removed", 0, 1)
	changes := decode[api.Reloaded](t, b.reloadWith(`
		LoadBalancing = T
		[APPLICATIONS_LIST]
		same    = testengine,,,,1,5
		changed = testengine,,,,1
		added   = testengine,,,,1
		more    = testengine,,,,2
		fewer   = testengine,,,,1
		[APPLICATION same]
		IdleTimeout = 1h
		[APPLICATION changed]
		Env.MODE = new`))
	equal(t, "changes", fmt.Sprint(changes.Added, changes.Removed, changes.Rolled), "[added] [removed] [changed]")
	for name, n := range map[string]int{"same": 1, "more": 2, "fewer": 1, "changed": 1, "added": 1} {
		id := b.ready(name, n)[0].ID
		kept := slices.ContainsFunc(before, func(e api.Engine) bool { return e.ID == id })
		equal(t, name+" keeps an engine", kept, name != "changed" && name != "added")
	}
	b.get("removed").fails(t, api.AppNotFound, api.NeverStarted)
	b.write("go", "")
	receive(t, "the removed application's request", running).ok(t)
	b.ready("removed", 0)
}

func TestReloadTriesAgainWhatCouldNotStart(t *testing.T) {
	t.Parallel()
	b := startGated(t, versioned(1, "", "1"), "broken")
	b.unlink("broken")
	b.mrb("reload")
	e := b.ready("app", 1)[0]
	b.mrb("stop", fmt.Sprint(e.ID))
	b.mrb("reload")
	equal(t, "engines after a stop and a reload", len(b.engines("app")), 0)
	b.mrb("restart", "app")
	b.servesVersion(1)
}

func TestReloadsKeepBindingsAndQueueOrder(t *testing.T) {
	t.Parallel()
	config := func(version int) string {
		return "BrokerTimeout = 0\n" + versioned(version, "", "1,2") + `
			sticky = testengine,,,,3
			queue  = testengine,,,,1
			[APPLICATION sticky]
			Sticky = cookie
			[APPLICATION app]
			DrainTimeout = 50ms`
	}
	b := startGated(t, config(0))
	bound := map[string]uint64{}
	for range 3 { // one browser on each engine
		r := b.get("sticky").ok(t)
		cookie, _, _ := strings.Cut(r.header.Get("Set-Cookie"), ";")
		bound[cookie] = r.engine()
		b.api("POST", fmt.Sprintf("/api/engines/%d/drain", r.engine()), "").ok(t)
	}
	for _, id := range bound {
		b.api("POST", fmt.Sprintf("/api/engines/%d/resume", id), "").ok(t)
	}
	b.mrb("pause", "queue")
	var order string
	for i := range 20 {
		b.later(fmt.Sprint("queue?note=order&", i))
		b.queued("queue", i+1, 0)
		order += fmt.Sprintln(fmt.Sprint("/?note=order&", i))
	}
	endless := b.later("app?gate=never")
	b.queued("app", 0, 1)

	for version := 1; version <= 50; version++ {
		b.reloadWith(config(version)).ok(t)
		equal(t, "old engines do not pile up", len(b.engines("app")) <= 2, true)
	}
	equal(t, "status of the endless request", receive(t, "its reply", endless).status, 502)
	equal(t, "browsers", len(bound), 3)
	for cookie, id := range bound {
		equal(t, "a browser's engine", b.get("sticky", "Cookie", cookie).ok(t).engine(), id)
	}
	b.mrb("resume", "queue")
	b.queued("queue", 0, 0)
	equal(t, "order", b.read("order"), order)
}
