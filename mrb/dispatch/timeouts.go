package dispatch

import (
	"cmp"
	"math"
	"time"

	"github.com/mrb-broker/mrb/api"
)

const never = time.Duration(math.MaxInt64)

// Tick applies the time limits, and reports whether any ticket is left.
func (d *Dispatcher) Tick(now time.Duration) (active bool) {
	for _, a := range d.apps {
		if a.oldest == nil {
			continue
		}
		active = true
		d.expire(a, now)
		d.schedule(a, now) // a sidelined engine may have become the better choice
	}
	for limit := cmp.Or(d.settings.ContextTimeout, never); d.idleContexts.Len() > 0; {
		c := d.idleContexts.Front().Value.(*Context)
		if now-c.lastUsed < limit {
			break
		}
		d.CloseContext(c, "idle for ContextTimeout", now)
	}
	return active
}

// waitLimit is how long a's tickets may wait, and the key that says so. Tickets
// that waited for a start get BrokerTimeout again from when the engine was ready.
func (d *Dispatcher) waitLimit(a *Application, now time.Duration) (time.Duration, string) {
	limit := cmp.Or(d.settings.BrokerTimeout, never)
	if start := a.settings.StartTimeout; start > limit && (a.supply.Starting || now-a.lastAttach < limit) {
		return start, "StartTimeout"
	}
	return limit, "BrokerTimeout"
}

func (d *Dispatcher) expire(a *Application, now time.Duration) {
	wait, key := d.waitLimit(a, now)
	reply := cmp.Or(d.settings.RequesterTimeout, never)
	run := cmp.Or(a.settings.MaxRunTime, never)
	var late []*Ticket
	for t := range a.Tickets() {
		age := now - t.Arrived
		if age < min(wait, reply, run) {
			break
		}
		switch {
		case t.Status == api.Pending:
			if age >= min(wait, reply) {
				late = append(late, t)
			}
		case now-t.Started >= run && !t.overdue:
			t.overdue, t.Engine.everOverdue = true, true
			t.Engine.overdue++
			d.act(Action{Kind: Abandon, Ticket: t, Err: api.Interrupted(api.RunTimeLimit, "the request ran for MaxRunTime (%v), so its engine is replaced", run)})
			d.act(Action{Kind: Notify, Engine: t.Engine})
		case age >= reply && !t.timedOut && !t.lent():
			t.timedOut = true
			d.act(Action{Kind: Abandon, Ticket: t, Err: api.Interrupted(api.RequestTimeout, "no reply within RequesterTimeout (%v); the engine was asked to stop, and may still finish", reply)})
		}
	}
	for _, t := range late {
		if t.Status != api.Pending { // it went with its context
			continue
		}
		a.Counts.Started++
		a.Counts.Waited += now - t.Arrived
		if reply <= wait {
			d.withdraw(t, api.Refused(api.RequestTimeout, "the request did not start within RequesterTimeout (%v): %s", reply, d.explain(t)), now)
		} else {
			d.withdraw(t, api.Refused(api.AppInUse, "the request did not start within %s (%v): %s", key, wait, d.explain(t)), now)
		}
	}
}

// explain says why t waits, and what to do about it.
func (d *Dispatcher) explain(t *Ticket) string {
	switch supply := t.App.supply; d.WaitingFor(t) {
	case api.WaitPause:
		return "the application is paused; resume it"
	case api.WaitContext:
		return "an earlier request of its context has not ended"
	case api.WaitFilter:
		return "its filter's share of the threads is in use; try again later, or change Filters"
	case api.WaitClientMap:
		return "[APPLICATION_CLIENTS_MAP] keeps the free engines for other clients"
	case api.WaitStart:
		if supply.Trouble != "" {
			return "the application has no ready engine; " + supply.Trouble
		}
		return "the application has no ready engine; start or resume one, or give its entry a maximum so that one starts on demand"
	default:
		return "every thread is in use; try again later, or add engines"
	}
}
