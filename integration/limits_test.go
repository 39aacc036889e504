package integration

import (
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/need"
)

func TestMaxRunTimeReplacesAHungEngine(t *testing.T) {
	eachServer(t, func(t *testing.T, flags string) {
		b := start(t, "[APPLICATIONS_LIST]\napp = testengine "+flags+",,,,1\n[APPLICATION app]\nMaxRunTime = 1")
		old := b.ready("app", 1)[0]
		hung := b.later("app/report?gate=never&deaf")
		listed := b.queued("app", 0, 1)[0]
		equal(t, "listed engine", listed.Engine, old.ID)
		equal(t, "its age is shown", listed.RunMS > 0, true)
		load := b.steadyLoad("app?sleep=10ms", 2)
		receive(t, "the hung request", hung).fails(t, api.RunTimeLimit, api.Unknown)
		b.successorOf(old)
		load.flows(5)
		awaitPIDEnd(t, old.PID)
	})
}

func TestMaxRunTimeEndsOnlyTheRunOfACommand(t *testing.T) {
	t.Parallel()
	b := start(t, `
		[APPLICATIONS_LIST]
		app = sh -c "echo $$ > pid; exec sleep $QUERY_STRING",,,,1
		[APPLICATION app]
		Kind = command
		MaxRunTime = 1`)
	e := b.ready("app", 1)[0]
	b.get("app?1000").fails(t, api.RunTimeLimit, api.Unknown)
	awaitPIDEnd(t, b.pidIn("pid"))
	equal(t, "engine", b.get("app?0").ok(t).engine(), e.ID)
}

func TestRecycledEngineServesUntilItsReplacementIsReady(t *testing.T) {
	eachServer(t, func(t *testing.T, flags string) {
		b := startGated(t, "[APPLICATIONS_LIST]\napp = sh gated.sh "+flags+",,,,1,2\n[APPLICATION app]\nMaxRequests = 20")
		b.write("hold", "")
		load := b.steadyLoad("app?sleep=2ms", 3)
		b.inStates("app", api.Ready, api.Starting)
		load.flows(50)
		b.unlink("hold")
		eventually(t, "five engines were recycled", func() bool {
			engines := b.engines("app")
			equal(t, "within the maximum", len(engines) <= 2, true)
			return engines[0].ID > 5
		})
	})
}

func TestLastWorkingEngineIsNotRecycledWhileAnotherStarts(t *testing.T) {
	t.Parallel()
	b := startGated(t, "[APPLICATIONS_LIST]\napp = sh gated.sh,,,,1,2\n[APPLICATION app]\nMaxRequests = 50")
	b.write("hold", "")
	load := b.steadyLoad("app?sleep=2ms", 3) // more than one thread takes, so the room goes to a start on demand
	b.inStates("app", api.Ready, api.Starting)
	load.flows(100)
	b.unlink("hold")
	eventually(t, "the first engine is recycled", func() bool { return b.engines("app")[0].ID > 1 })
}

func TestMaxMemoryReplacesAnEngineAfterItsRequests(t *testing.T) {
	t.Parallel()
	need.Program(t, "python3")
	b := prepare(t, "[APPLICATIONS_LIST]\napp = sh hog.sh,,,,1\n[APPLICATION app]\nMaxMemory = 60M")
	b.write("hog.sh", `
		{ until rm grow 2>/dev/null; do sleep 0.05; done; python3 -c "import time; x = b'x' * (80 << 20); time.sleep(1000)"; } &
		exec testengine`)
	b.start()
	old := b.ready("app", 1)[0]
	running := b.later("app?gate=go")
	b.queued("app", 0, 1)
	b.write("grow", "")
	b.inStates("app", api.Draining)
	b.write("go", "")
	receive(t, "the running request", running).ok(t)
	b.successorOf(old)
	b.logged("it passed MaxMemory")
}
