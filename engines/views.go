package engines

import (
	"cmp"
	"slices"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/names"
)

// Engines lists an application's engines, or all, from the one after cursor.
func (f *Fleet) Engines(application string, cursor uint64, limit int) api.Page[api.Engine] {
	f.mu.Lock()
	defer f.mu.Unlock()
	only := f.apps[names.Key(application)]
	var list []*engine
	for _, e := range f.engines {
		if e.id > cursor && (application == "" || e.app == only) {
			list = append(list, e)
		}
	}
	slices.SortFunc(list, func(a, b *engine) int { return cmp.Compare(a.id, b.id) })
	return api.PageOf(list, limit, func(e *engine) (api.Engine, uint64) { return e.view(), e.id })
}

// view shows the engine. The fleet is locked.
func (e *engine) view() api.Engine {
	e.refresh()
	v := api.Engine{
		ID: e.id, Application: e.app.Name, Kind: string(e.kind), Origin: e.origin, Host: e.hosts[0], Address: e.address,
		PID: e.pid, Slot: e.slot, State: e.state, Since: e.since, Started: e.started, EngineLoad: e.activity().EngineLoad,
	}
	if e.process != nil {
		usage := e.process.Usage()
		v.CPUPercent, v.MemoryBytes = usage.CPUPercent, usage.Memory
	}
	return v
}

// Complete adds what the fleet knows to the views of applications.
func (f *Fleet) Complete(views []api.Application) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i := range views {
		if a := f.apps[names.Key(views[i].Name)]; a != nil {
			a.complete(&views[i])
		}
	}
}

func (a *application) complete(v *api.Application) {
	v.Kind, v.Engines, v.Restarts, v.LastExit = string(a.Kind), len(a.engines), a.restarts, a.lastExit
	for _, e := range a.engines {
		if e.refresh(); e.state == api.Ready {
			v.Ready++
		}
		if e.origin == api.Remote && isClosed(e.ready) {
			v.Kind = string(e.kind)
		}
	}
	for _, p := range a.pools {
		v.MaxEngines = max(v.MaxEngines, p.entry.Max)
		v.CrashLoop = v.CrashLoop || p.attempt >= loopLength
		if time.Until(p.due) > 0 && (len(p.owed) > 0 || p.canGrow()) {
			v.NextStart = new(p.due)
		}
	}
}
