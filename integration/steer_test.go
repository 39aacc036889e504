package integration

import (
	"fmt"
	"testing"

	"github.com/mrb-broker/mrb/api"
)

func TestOperatorStartsAndStopsEngines(t *testing.T) {
	t.Parallel()
	b := start(t, "Reload = Y\n[APPLICATIONS_LIST]\napp = testengine")
	b.mrb("start", "app", "--", "-name", "extra")
	e := b.ready("app", 1)[0]
	running := b.later("app?gate=go")
	b.queued("app", 0, 1)
	stopped := b.orderLater(fmt.Sprintf("/api/engines/%d/stop", e.ID))
	b.inStates("app", api.Draining)
	b.write("go", "")
	equal(t, "name", receive(t, "the running request", running).ok(t).header.Get("Engine-Name"), "extra")
	receive(t, "the stop", stopped).ok(t)
	equal(t, "engines", len(b.engines("app")), 0)

	b.mrb("start", "app")
	running = b.later("app?gate=never&deaf")
	b.queued("app", 0, 1)
	b.mrb("stop", "app", "--timeout", "0")
	equal(t, "status of a request that was cut off", receive(t, "its reply", running).status, 502)

	b.api("POST", "/api/applications/app/start", `{"arguments": ["-no-such-flag"]}`).fails(t, api.StartFailed, api.NeverStarted)
	equal(t, "restarts of an engine with bad arguments", b.application("app").Restarts, 0)
	b.api("POST", "/api/engines/999/stop", "").fails(t, api.NotFound, api.NeverStarted)
	b.api("POST", "/api/applications/other/start", "").fails(t, api.AppNotFound, api.NeverStarted)
}

func TestDrainAndPauseHoldWorkUntilResume(t *testing.T) {
	t.Parallel()
	b := start(t, "BrokerTimeout = 0\n[APPLICATIONS_LIST]\napp = testengine -threads 2,,,,1\nidle = testengine,,,,0,1")
	id := fmt.Sprint(b.ready("app", 1)[0].ID)
	running := b.later("app?gate=go")
	b.queued("app", 0, 1)
	b.mrb("drain", id)
	b.inStates("app", api.Draining)
	waiting := b.later("app")
	b.queued("app", 1, 1)
	b.write("go", "")
	receive(t, "the running request", running).ok(t)
	b.inStates("app", api.Blocked)
	b.queued("app", 1, 0)
	b.mrb("resume", id)
	receive(t, "the waiting request", waiting).ok(t)

	b.mrb("pause", "idle")
	waiting = b.later("idle")
	b.queued("idle", 1, 0)
	b.mrb("reload")
	equal(t, "paused after a reload", b.application("idle").Paused, true)
	equal(t, "engines started for a paused application", len(b.engines("idle")), 0)
	b.mrb("resume", "idle")
	receive(t, "the paused request", waiting).ok(t)
}

func TestEnginesShowCPUAndMemory(t *testing.T) {
	t.Parallel()
	b := start(t, "[APPLICATIONS_LIST]\napp = sh -c \"while :; do /bin/true; sleep 0.01; done\",,,,1\n[APPLICATION app]\nKind = process")
	eventually(t, "the engine has been measured", func() bool {
		e := b.engines("app")[0]
		return e.CPUPercent > 0 && e.MemoryBytes > 100<<10
	})
}
