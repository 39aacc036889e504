package engines

import (
	"errors"
	"reflect"
	"slices"
	"sync"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/names"
	"github.com/mrb-broker/mrb/monitor"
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
	signal(f.changed)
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
			p, old = old[i], slices.Delete(old, i, i+1)
		}
		// An engine that already runs this recipe stays, also after a roll that stopped.
		for _, known := range []*recipe{p.want, p.recipe} {
			if reflect.DeepEqual(known, next.want) {
				next.want = known
			}
		}
		stale := next.want != p.want || next.want != p.recipe
		if stale || next.entry.Start > p.entry.Start {
			changed, renewed = append(changed, p), renewed || stale
		}
		fewer := next.entry.Start < p.entry.Start
		p.entry, p.want, a.pools = next.entry, next.want, append(a.pools, p)
		if fewer {
			p.trim("its entry starts fewer engines now")
		}
	}
	for _, p := range old {
		p.entry = ini.Entry{}
		p.stop(a.DrainTimeout, "its entry was removed")
	}
	f.publish(a)
	return changed, renewed
}

// trim retires the permanent engines beyond those that the entry starts, newest first.
func (p *pool) trim(reason string) {
	for p.permanent() > p.entry.Start && len(p.owed) > 0 {
		p.owed = p.owed[1:]
	}
	for _, e := range slices.Backward(p.serving()) {
		if e.permanent && p.permanent() > p.entry.Start {
			e.retire(p.app.DrainTimeout, reason)
		}
	}
}

// rollAll rolls the pools of one application after each other, and applications
// side by side. The fleet is locked; wait is called without the lock.
func (f *Fleet) rollAll(pools []*pool, reason string) (wait func() error) {
	byApp := map[*application][]*pool{}
	for _, p := range pools {
		byApp[p.app] = append(byApp[p.app], p)
	}
	var rolls sync.WaitGroup
	var failures []error
	for a, pools := range byApp {
		rolls.Add(1)
		f.tasks.Go(func() {
			defer rolls.Done()
			for _, p := range pools {
				err := f.roll(p, reason)
				f.mu.Lock()
				if err != nil {
					failures = append(failures, errors.New(a.Name+": "+api.AsError(err).Detail))
					if p.recipe != p.want && !f.stopping {
						f.event(monitor.Fault, a, "The roll of %q has stopped, and its old engines serve on: %v", a.Name, err)
					}
				}
				f.mu.Unlock()
			}
		})
	}
	return func() error {
		if rolls.Wait(); len(failures) > 0 {
			return api.Refused(api.StartFailed, "%v", errors.Join(failures...))
		}
		return nil
	}
}
