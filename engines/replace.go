package engines

import (
	"context"
	"slices"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/monitor"
)

// successor is the order for an engine like e.
func (e *engine) successor() order { return order{permanent: e.permanent, arguments: e.arguments} }

// supplant retires an engine that must stop taking requests now. Its replacement
// starts at once if there is room, and otherwise when it is gone. The fleet is locked.
func (e *engine) supplant(reason string) {
	switch o := e.successor(); {
	case e.origin == api.Lent: // its borrower asks for another
	case e.pool.hasRoom():
		e.fleet.launch(e.pool, o)
	default:
		e.heir = &o
	}
	e.retire(e.app.DrainTimeout, reason)
}

// recycle replaces a working engine when its turn comes. The fleet is locked.
func (e *engine) recycle(reason string) {
	f, p := e.fleet, e.pool
	e.recycleAt = time.Now().Add(time.Duration(1<<63 - 1))
	f.tasks.Go(func() {
		if !p.takeTurn(f) {
			return
		}
		defer p.endTurn()
		f.mu.Lock()
		defer f.mu.Unlock()
		if err := e.replace(p.recipe, reason); err != nil && !f.stopping {
			e.recycleAt = time.Now().Add(recycleRetry)
			e.event(monitor.Fault, "was not replaced, although %s: %v", reason, err)
		}
	})
}

// takeTurn reports false if the broker shuts down first.
func (p *pool) takeTurn(f *Fleet) bool {
	select {
	case p.turn <- struct{}{}:
		return true
	case <-f.stopped:
		return false
	}
}

func (p *pool) endTurn() { <-p.turn }

// unlocked runs wait without the fleet's lock.
func (f *Fleet) unlocked(wait func()) {
	f.mu.Unlock()
	defer f.mu.Lock()
	wait()
}

// replace puts an engine made from r in e's place, and returns once that is ready.
// If it cannot start, e serves on, or else an engine like e does. The fleet is
// locked, except while this waits; the caller has the pool's turn.
func (e *engine) replace(r *recipe, reason string) (err error) {
	f, p := e.fleet, e.pool
	// Room that a draining engine will leave is worth waiting for: e serves meanwhile.
	for !p.hasRoom() && p.entry.Max > len(p.serving()) {
		i := slices.IndexFunc(e.app.engines, (*engine).retiring)
		if i < 0 {
			break
		}
		gone := e.app.engines[i].gone
		f.unlocked(func() { <-gone })
	}
	switch {
	case f.stopping:
		return errShuttingDown()
	case e.retiring() || isClosed(e.gone):
		return nil
	case e.origin == api.Lent:
		return e.recall(r, reason)
	case e.origin == api.Address: // there is no start to fail, and it may be down
		e.heir = &order{recipe: r, permanent: true}
		e.retire(e.app.DrainTimeout, reason)
		f.unlocked(func() { <-e.gone })
		return nil
	}
	o := e.successor()
	o.recipe, o.trial = r, true
	if p.hasRoom() && isClosed(e.ready) {
		e.covered, e.next = true, f.launch(p, o)
	} else {
		e.heir = &o
		e.retire(e.app.DrainTimeout, reason)
		f.unlocked(func() { <-e.gone })
	}
	if e.next == nil { // the broker or an operator has stopped the application
		return nil
	}
	next := e.next
	f.unlocked(func() { err = next.await(context.Background()) })
	switch {
	case err == nil && !isClosed(e.gone):
		e.retire(e.app.DrainTimeout, reason)
	case err != nil && isClosed(e.gone) && next.failure != nil && !f.stopping:
		o.recipe, o.trial = e.recipe, false
		f.launch(p, o)
	default:
		e.covered = false
	}
	return err
}

// recall retires a lent engine, and waits for the one that its borrower asks for next.
func (e *engine) recall(r *recipe, reason string) (err error) {
	f, p, limit := e.fleet, e.pool, e.app.StartTimeout
	lending := make(chan *engine, 1)
	old := p.recipe
	p.lending, p.recipe = lending, r
	e.retire(e.app.DrainTimeout, reason)
	f.unlocked(func() {
		<-e.gone
		select {
		case next := <-lending:
			err = next.await(context.Background())
		case <-time.After(min(limit, lastDelay)): // its borrower wants no other
		case <-f.stopped:
		}
	})
	if p.lending = nil; err != nil {
		p.recipe = old
	}
	return err
}

// roll brings a pool to the recipe that it wants, one engine at a time, and stops
// at the first that does not become ready. It then starts what the entry lacks.
func (f *Fleet) roll(p *pool, reason string) error {
	if !p.takeTurn(f) {
		return errShuttingDown()
	}
	defer p.endTurn()
	f.mu.Lock()
	defer f.mu.Unlock()
	before := p.recipe
	for {
		want := p.want
		stale := slices.DeleteFunc(p.serving(), func(e *engine) bool { return e.recipe == want })
		if len(stale) == 0 {
			return f.fill(p)
		}
		if !slices.ContainsFunc(stale, func(e *engine) bool { return isClosed(e.ready) }) {
			before = want // nothing that works is at stake
		}
		if err := stale[0].replace(want, reason); err != nil {
			p.recipe = before
			return err
		}
		p.recipe = want
	}
}

// fill starts the engines that the entry starts with and the pool lacks, and waits for them.
func (f *Fleet) fill(p *pool) (err error) {
	if f.stopping {
		return errShuttingDown()
	}
	p.recipe, p.attempt, p.due, p.owed = p.want, 0, time.Time{}, nil
	var started []*engine
	for range p.entry.Start - p.permanent() {
		started = append(started, f.launch(p, order{permanent: true}))
	}
	signal(f.changed)
	if p.recipe.Origin == api.Address { // it may be down for as long as it likes
		ctx, cancel := context.WithTimeout(context.Background(), refusalPause)
		defer cancel()
		f.unlocked(func() { _ = awaitAll(ctx, started) })
		return nil
	}
	f.unlocked(func() { err = awaitAll(context.Background(), started) })
	return err
}

func awaitAll(ctx context.Context, engines []*engine) error {
	for _, e := range engines {
		if err := e.await(ctx); err != nil {
			return err
		}
	}
	return nil
}
