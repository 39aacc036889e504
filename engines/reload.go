package engines

import (
	"reflect"
	"slices"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/names"
	"github.com/mrb-broker/mrb/internal/nudge"
)

// Apply makes cfg the fleet's configuration, and begins to start, roll and retire
// engines where it differs. wait returns once that is done, with any start that failed.
func (f *Fleet) Apply(cfg *ini.Config) (changes api.Reloaded, wait func() error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	changes = api.Reloaded{Added: []string{}, Removed: []string{}, Rolled: []string{}, Warnings: append([]string{}, cfg.Warnings...)}
	f.cfg = cfg
	var rolls []*pool
	for _, app := range cfg.Applications {
		a := f.declare(app)
		changed, renewed := f.plan(a)
		if rolls = append(rolls, changed...); a.listedIn == nil {
			changes.Added = append(changes.Added, a.Name)
		} else if renewed {
			changes.Rolled = append(changes.Rolled, a.Name)
		}
		a.listedIn = cfg
	}
	for key, a := range f.apps {
		if a.listedIn == cfg {
			continue
		}
		if a.listedIn != nil {
			changes.Removed = append(changes.Removed, a.Name)
		}
		a.Application, a.listedIn = cfg.Undeclared(a.Name), nil
		if f.plan(a); len(a.engines) == 0 {
			delete(f.apps, key)
		}
	}
	slices.Sort(changes.Removed)
	nudge.Send(f.changed)
	return changes, f.rollAll(rolls, "mgrb.ini has changed")
}

// declare returns the application with app's settings. The fleet is locked.
func (f *Fleet) declare(app *ini.Application) *application {
	key := names.Key(app.Name)
	if f.apps[key] == nil {
		f.apps[key] = &application{}
	}
	f.apps[key].Application = app
	return f.apps[key]
}

// plan gives an application the pools that its settings ask for. It returns those
// that need a roll, and whether any of them has a new recipe.
func (f *Fleet) plan(a *application) (changed []*pool, renewed bool) {
	old := a.pools
	a.pools = nil
	for _, next := range plans(a.Application) {
		p := &pool{app: a, key: next.key, recipe: next.want, want: next.want, threads: next.want.Threads, turn: make(chan struct{}, 1)}
		if i := slices.IndexFunc(old, func(p *pool) bool { return p.key == next.key }); i >= 0 {
			p = old[i]
			old = slices.Delete(old, i, i+1)
		}
		// An engine that already runs this recipe stays, also after a roll that stopped.
		// want comes last, so that a restart goes on.
		for _, known := range []*recipe{p.recipe, p.want} {
			if reflect.DeepEqual(known, next.want) {
				next.want = known
			}
		}
		stale := !reflect.DeepEqual(next.want, p.want) || !reflect.DeepEqual(next.want, p.recipe)
		lacking := next.entry.Start > p.entry.Start || p.attempt > 0 && p.permanent() < next.entry.Start
		p.shrunk = p.shrunk || next.entry.Start < p.entry.Start
		if stale || lacking || p.shrunk {
			changed, renewed = append(changed, p), renewed || stale
		}
		p.entry, p.want, a.pools = next.entry, next.want, append(a.pools, p)
	}
	for _, p := range old {
		p.entry = ini.Entry{}
		f.halt(p)
		for _, e := range a.engines {
			if e.pool == p {
				e.dismiss(a.DrainTimeout, "its entry was removed")
			}
		}
	}
	f.publish(a)
	return changed, renewed
}
