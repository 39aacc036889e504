package engines

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/nudge"
	"github.com/mrb-broker/mrb/monitor"
)

// rollAll rolls the pools of one application after each other, and applications
// side by side. The fleet is locked; wait is called without the lock.
func (f *Fleet) rollAll(pools []*pool, reason string) (wait func() error) {
	byApp, stops := map[*application][]*pool{}, map[*pool]int{}
	for _, p := range pools {
		byApp[p.app], stops[p] = append(byApp[p.app], p), p.stops
		p.rolls++
	}
	f.moved.Broadcast() // a replacement may be overtaken now
	var rolls sync.WaitGroup
	var failures []error
	for a, pools := range byApp {
		rolls.Add(1)
		f.tasks.Go(func() {
			defer rolls.Done()
			f.mu.Lock()
			defer f.mu.Unlock()
			var started []*engine
			var err error
			for _, p := range pools {
				more, failure := f.roll(p, stops[p], reason)
				started, err = append(started, more...), cmp.Or(err, failure)
			}
			if err = cmp.Or(err, f.awaitStarts(started)); err != nil {
				failures = append(failures, errors.New(a.Name+": "+api.AsError(err).Detail))
			}
		})
	}
	return func() error {
		switch rolls.Wait(); {
		case len(failures) == 0:
			return nil
		case isClosed(f.stopped):
			return errShuttingDown()
		}
		return api.Refused(api.StartFailed, "%v", errors.Join(failures...))
	}
}

// roll brings a pool to the recipe that it wants, one engine at a time, and stops at
// the first that does not become ready. It then starts, and returns, what the entry
// lacks. stops is the pool's when the roll was ordered. The fleet is locked, except while this waits.
func (f *Fleet) roll(p *pool, stops int, reason string) (started []*engine, err error) {
	f.takeTurn(p)
	defer p.endTurn()
	defer func() { p.rolls-- }()
	before := p.recipe
	for tried := p.want; ; {
		switch {
		case f.stopping:
			return nil, errShuttingDown()
		case p.stops != stops:
			return nil, api.Refused(api.Conflict, "its engines were stopped before the roll was done")
		case err != nil && reflect.DeepEqual(tried, p.want):
			f.abandon(p, before, err)
			return nil, err
		}
		p.trim()
		tried = p.want
		stale := slices.DeleteFunc(p.serving(), func(e *engine) bool { return e.recipe == tried })
		if len(stale) == 0 {
			return f.fill(p), nil
		}
		if !slices.ContainsFunc(p.serving(), (*engine).working) { // nothing is at stake
			before, p.recipe = tried, tried
		}
		// One that is still starting goes first, since it serves nobody.
		first := max(0, slices.IndexFunc(stale, (*engine).coming))
		err = stale[first].replace(tried, reason)
		if slices.ContainsFunc(p.serving(), func(e *engine) bool { return e.recipe == tried && e.working() }) {
			p.recipe = tried // it has proved itself
		}
	}
}

// abandon makes the pool go on with the recipe that it had before a roll.
func (f *Fleet) abandon(p *pool, before *recipe, cause error) {
	if p.recipe = before; before != p.want {
		f.event(monitor.Fault, p.app, "The roll of %q has stopped, and its old engines serve on: %v", p.app.Name, cause)
	}
}

// trim retires the permanent engines that a reload has taken from the entry, newest first.
func (p *pool) trim() {
	surplus := func() bool { return p.shrunk && p.permanent() > p.entry.Start }
	for surplus() && len(p.owed) > 0 {
		p.owed = p.owed[1:]
	}
	for _, e := range slices.Backward(p.serving()) {
		if e.permanent && surplus() {
			e.retire(p.app.DrainTimeout, "its entry starts fewer engines now")
		}
	}
	p.shrunk = false
}

// fill starts the engines that the entry starts with and the pool lacks.
func (f *Fleet) fill(p *pool) (started []*engine) {
	p.recipe, p.owed = p.want, nil
	f.calm(p)
	for range p.entry.Start - p.permanent() {
		started = append(started, f.launch(p, order{permanent: true}))
	}
	nudge.Send(f.changed)
	return started
}

// awaitStarts waits for new engines, and returns the first failure. One that is
// retired meanwhile has not failed, and an address may be down for as long as it likes.
func (f *Fleet) awaitStarts(engines []*engine) (err error) {
	for _, e := range engines {
		if e.origin == api.Address {
			ctx, cancel := context.WithDeadline(context.Background(), e.started.Add(addressWait))
			f.unlocked(func() { _ = e.await(ctx) })
			cancel()
		} else if f.until(e.decided); err == nil && !isClosed(e.ready) && (e.failure != nil || f.stopping) {
			err = e.startFailed()
		}
	}
	return err
}

// addressWait is enough for an address that is up to be found ready.
const addressWait = 250 * time.Millisecond
