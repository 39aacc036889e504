package engines

import (
	"context"
	"slices"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/monitor"
)

// This file is what an operator can tell the fleet. An operation that waits goes
// on when its ctx ends.

// Start starts one more engine, whatever the entry's maximum, and waits until it
// is ready. arguments are added to its command. If it cannot start, it is not tried again.
func (f *Fleet) Start(ctx context.Context, application string, arguments []string) (api.Engine, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	a, err := f.application(application)
	if err != nil {
		return api.Engine{}, err
	}
	i := slices.IndexFunc(a.pools, func(p *pool) bool { return p.recipe.Origin != api.Address || len(p.serving()) == 0 })
	switch {
	case i < 0:
		return api.Engine{}, errNoEntry(a)
	case len(arguments) > 0 && a.pools[i].recipe.Origin != api.Spawned:
		return api.Engine{}, api.Refused(api.BadRequest, "only an entry of [APPLICATIONS_LIST] takes arguments")
	}
	f.event(monitor.Instruction, a, "Told to start an engine of %q", a.Name)
	ctx, cancel := context.WithTimeout(ctx, 2*a.StartTimeout) // for an address, whose start never times out
	defer cancel()
	e := f.launch(a.pools[i], order{permanent: true, trial: true, arguments: arguments})
	if f.unlocked(func() { err = e.await(ctx) }); ctx.Err() != nil {
		err = api.Refused(api.StartFailed, "%v is not ready yet", e)
	}
	return e.view(), err
}

func errNoEntry(a *application) error {
	return api.Refused(api.Conflict, "the broker cannot start engines of %q: it has no entry in [APPLICATIONS_LIST]", a.Name)
}

// Restart replaces an application's engines one at a time, and stops at the first
// that does not become ready.
func (f *Fleet) Restart(application string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	a, err := f.application(application)
	if err != nil {
		return err
	}
	if len(a.pools) == 0 {
		return errNoEntry(a)
	}
	f.event(monitor.Instruction, a, "Told to restart %q", a.Name)
	for _, p := range a.pools {
		p.want = new(*p.want) // every engine is now out of date
	}
	wait := f.rollAll(a.pools, "its application was restarted")
	f.unlocked(func() { err = wait() })
	return err
}

// StopApplication retires all of an application's engines, and waits until they
// are gone. A drain of nil is the application's DrainTimeout.
func (f *Fleet) StopApplication(ctx context.Context, application string, drain *time.Duration) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	a, err := f.application(application)
	if err != nil {
		return err
	}
	f.event(monitor.Instruction, a, "Told to stop the engines of %q", a.Name)
	for _, p := range a.pools {
		f.halt(p)
	}
	return f.stop(ctx, slices.Clone(a.engines), drain)
}

// Stop retires an engine, and waits until it is gone. Nothing takes its place, except on demand.
func (f *Fleet) Stop(ctx context.Context, id uint64, drain *time.Duration) (api.Engine, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	e, err := f.engine(id)
	if err != nil {
		return api.Engine{}, err
	}
	e.event(monitor.Instruction, "was told to stop")
	err = f.stop(ctx, []*engine{e}, drain)
	return e.view(), err
}

func (f *Fleet) stop(ctx context.Context, engines []*engine, drain *time.Duration) error {
	for _, e := range engines {
		if drain == nil {
			drain = &e.app.DrainTimeout
		}
		e.dismiss(*drain, "it was told to stop")
	}
	f.unlocked(func() {
		for _, e := range engines {
			select {
			case <-e.gone:
			case <-ctx.Done():
			}
		}
	})
	return ctx.Err()
}

// halt calls off the pool's rolls, and the starts that it owes. The fleet is locked.
func (f *Fleet) halt(p *pool) {
	p.stops++
	p.owed, p.recipe = nil, p.want
	f.calm(p)
}

// dismiss retires an engine, with nothing in its place.
func (e *engine) dismiss(drain time.Duration, reason string) {
	e.heir, e.deserted, e.dismissed = nil, false, true
	e.retire(drain, reason)
}

// Block drains an engine and keeps it, or lets it take requests again.
func (f *Fleet) Block(id uint64, blocked bool) (api.Engine, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	e, err := f.engine(id)
	switch {
	case err != nil:
		return api.Engine{}, err
	case e.origin == api.Lent:
		return e.view(), api.Refused(api.Conflict, "%v is lent to %s; drain or resume it there", e, e.borrower)
	case e.retiring() || e.seat == nil:
		return e.view(), api.Refused(api.Conflict, "%v is starting, ending or a plain process, and takes no requests", e)
	case blocked:
		e.event(monitor.Instruction, "was told to drain")
	default:
		e.event(monitor.Instruction, "was told to resume")
	}
	e.blocked = blocked
	e.seat.SetDraining(blocked)
	return e.view(), nil
}

func (f *Fleet) engine(id uint64) (*engine, error) {
	if e := f.engines[id]; e != nil {
		return e, nil
	}
	return nil, api.Refused(api.NotFound, "there is no engine %d; see: mrb query engines", id)
}
