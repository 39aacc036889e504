package engines

import (
	"context"
	"reflect"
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
	e.recycling = true
	f.tasks.Go(func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.takeTurn(p)
		defer p.endTurn()
		if err := e.replace(p.recipe, reason); err != nil && !f.stopping {
			e.recycling, e.recycleAt = false, time.Now().Add(recycleRetry)
			e.event(monitor.Fault, "was not replaced, although %s: %v", reason, err)
		}
	})
}

// takeTurn waits until no other engine of the pool is being replaced. The fleet is locked, except while this waits.
func (f *Fleet) takeTurn(p *pool) { f.unlocked(func() { p.turn <- struct{}{} }) }

func (p *pool) endTurn() { <-p.turn }

// replace puts an engine made from r in e's place, and returns once that is ready.
// If it cannot start, e serves on, or else an engine like e does. The fleet is
// locked, except while this waits; the caller has the pool's turn.
func (e *engine) replace(r *recipe, reason string) error {
	f, p := e.fleet, e.pool
	// A corrected file need not wait for the StartTimeout of a broken one, so no wait for a start outlasts this.
	overtaken := func() bool { return p.rolls > 0 && !reflect.DeepEqual(p.want, r) }
	f.until(func() bool { return e.retiring() || isClosed(e.gone) || overtaken() || !e.shouldLinger(r) })
	o := e.successor()
	o.recipe = r
	if isClosed(e.ready) || r != p.recipe { // something that works is at stake
		o.trial, o.replaces = true, e
	}
	switch {
	case e.retiring() || isClosed(e.gone) || overtaken():
		e.recycling = false
		return nil
	case e.origin == api.Lent:
		return e.recall(r, reason)
	case isClosed(e.ready) && p.hasRoom():
		e.covered, e.next = true, f.launch(p, o)
	default:
		e.heir, e.next = &o, nil
		e.retire(e.app.DrainTimeout, reason)
		f.until(func() bool { return isClosed(e.gone) })
	}
	next := e.next
	if next == nil || e.origin == api.Address { // e was dismissed, or there is no start to fail
		return nil
	}
	if f.until(func() bool { return next.decided() || overtaken() }); !next.decided() {
		next.retire(0, "mgrb.ini has changed again")
		f.until(next.decided)
	}
	if !isClosed(next.ready) {
		f.until(func() bool { return next.next == nil || !isClosed(e.ready) || next.next.decided() || overtaken() })
		return next.startFailed()
	}
	if !isClosed(e.gone) {
		e.retire(e.app.DrainTimeout, reason)
	}
	return nil
}

// shouldLinger reports whether e, with no room for its replacement, had better serve on: a
// draining engine will leave room, or e is the only one that works and another is starting from r.
func (e *engine) shouldLinger(r *recipe) bool {
	p, all := e.pool, e.app.engines
	if p.hasRoom() || !isClosed(e.ready) || e.origin == api.Lent {
		return false
	}
	alone := !slices.ContainsFunc(all, func(o *engine) bool { return o != e && o.working() })
	return p.entry.Max > len(p.serving()) && slices.ContainsFunc(all, (*engine).retiring) ||
		alone && slices.ContainsFunc(all, func(o *engine) bool {
			return o.coming() && o.attempt == 0 && (o.pool != p || reflect.DeepEqual(o.recipe, r))
		})
}

// giveBack undoes a replacement that has not become ready. The fleet has been
// locked since it was forgotten, so no start on demand has taken its room.
func (e *engine) giveBack() {
	switch old := e.replaces; {
	case old == nil:
	case !isClosed(old.gone):
		old.covered = false
	case !old.dismissed && !e.dismissed:
		o := old.successor()
		o.recipe = old.recipe
		e.next = e.fleet.launch(e.pool, o)
	}
}

// recallWait is ample for a borrower that wants another engine: it asks as soon as the last is gone.
const recallWait = 2 * time.Second

// recall is a loader's trial of a recipe, on the next engine that it lends.
type recall struct {
	recipe *recipe
	lent   chan *engine
}

// recall retires a lent engine, and waits for the one that its borrower asks for next.
func (e *engine) recall(r *recipe, reason string) (err error) {
	f, p := e.fleet, e.pool
	lent := make(chan *engine, 1)
	p.recall = &recall{r, lent}
	e.retire(e.app.DrainTimeout, reason)
	f.unlocked(func() {
		<-e.gone
		select {
		case next := <-lent:
			err = next.await(context.Background())
		case <-time.After(recallWait): // its borrower wants no other
		case <-f.stopped:
		}
	})
	p.recall = nil
	return err
}
