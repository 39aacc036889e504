package dispatch

import (
	"time"

	"github.com/mrb-broker/mrb/api"
)

// StandIn makes a ticket wait in place of stored work, which stays in the store.
// Such a ticket has no limit on its wait, and counts as a request only once it has run.
type StandIn struct {
	Ready int           // the stored work that it stands for, for Demand
	Since time.Duration // when the first of that began to wait; it may be before the broker started
}

// WaitingSince is when the ticket, or the work that it stands for, began to wait.
func (t *Ticket) WaitingSince() time.Duration {
	if t.StandIn != nil {
		return t.StandIn.Since
	}
	return t.Arrived
}

// Follow gives a waiting stand-in the place of the work that is now first behind it.
func (d *Dispatcher) Follow(t *Ticket, id uint64, priority int, s StandIn) {
	t.ID, *t.StandIn = id, s
	d.Prioritize(t, priority)
	d.askToGrow(t.App)
}

// Yield frees the thread of a stand-in that has found nothing to run.
func (d *Dispatcher) Yield(t *Ticket, now time.Duration) {
	d.release(t)
	t.App.Counts.Started--
	t.App.Counts.Waited -= float64(t.Started - t.WaitingSince())
	t.App.tickets.remove(t)
	t.Status = api.Cleared
	d.advance(t, false, now)
	d.settle(t.Engine, now)
}

// SetBacklog records how many of an application's stored requests are ready. They count in its queue.
func (d *Dispatcher) SetBacklog(a *Application, n int) {
	d.charge(a, n-a.backlog)
	a.backlog = n
}

// AdmitStored returns why a request like t should not be stored, if it should not.
// Unless it is delayed, it counts in the queue from now until the next SetBacklog.
func (d *Dispatcher) AdmitStored(t *Ticket, delayed bool, now time.Duration) *api.Error {
	a := t.App
	if err := t.findShare(); err != nil || delayed {
		return err
	}
	if len(t.ContextID) > 0 && !t.NewContext {
		if _, err := d.findContext(t); err != nil {
			return err
		}
	}
	size, limit := d.queueOf(a)
	runsNow := a.pending == 0 && (!d.waitsForPool(t) && d.pick(t, now) != nil || len(a.engines) == 0 && a.supply.CanGrow && limit == 0)
	if size >= limit && !runsNow {
		return a.queueFull(limit)
	}
	d.SetBacklog(a, a.backlog+1)
	return nil
}

// StoredWaitingFor says why a stored request like t, which is not submitted, has not started.
func (d *Dispatcher) StoredWaitingFor(t *Ticket) api.Wait {
	switch err := t.findShare(); {
	case t.App.removed:
		return api.WaitStart
	case err != nil:
		return api.WaitFilter
	}
	if c, _ := d.findContext(t); c != nil && !t.App.paused {
		if first := c.tickets.oldest; first == nil || first.ID != t.ID {
			return api.WaitContext
		}
		t.Engine = c.Engine
	}
	return d.WaitingFor(t)
}
