package dispatch

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/mrb-broker/mrb/api"
)

const never = time.Duration(math.MaxInt64)

// Tick applies the time limits, and reports whether any ticket is left.
func (d *Dispatcher) Tick(now time.Duration) (active bool) {
	for _, a := range d.apps {
		if a.tickets.length == 0 {
			continue
		}
		active = true
		d.expire(a, now)
		d.stir(a.lanes) // a sidelined engine may have become the better choice
	}
	d.schedule(now)
	for limit := cmp.Or(d.settings.ContextTimeout, never); d.idleContexts.Len() > 0; {
		c := d.idleContexts.Front().Value.(*Context)
		if now-c.lastUsed < limit {
			break
		}
		d.CloseContext(c, "idle for ContextTimeout", now)
	}
	return active
}

// waitLimit is how long t may wait, and the key that says so. A ticket that
// waited for a start gets BrokerTimeout again from when the engine was ready.
func (d *Dispatcher) waitLimit(t *Ticket, now time.Duration) (limit time.Duration, key string) {
	a := t.App
	limit, key = cmp.Or(d.settings.BrokerTimeout, never), "BrokerTimeout"
	starting := a.supply.Starting || now-a.lastAttach < limit
	if starting && t.Engine == nil && !t.heldBack() && !a.paused && a.settings.StartTimeout > limit {
		limit, key = a.settings.StartTimeout, "StartTimeout"
	}
	if reply := d.settings.RequesterTimeout; reply > 0 && reply <= limit {
		return reply, requesterTimeout
	}
	return limit, key
}

const requesterTimeout = "RequesterTimeout"

func (d *Dispatcher) expire(a *Application, now time.Duration) {
	reply := cmp.Or(d.settings.RequesterTimeout, never)
	run := cmp.Or(a.settings.MaxRunTime, never)
	soonest := min(cmp.Or(d.settings.BrokerTimeout, never), reply, run)
	var late []*Ticket
	for t := range a.Tickets() {
		age := now - t.Arrived
		if age < soonest {
			break
		}
		switch {
		case t.Status == api.Pending:
			if limit, _ := d.waitLimit(t, now); age >= limit && t.StandIn == nil {
				late = append(late, t)
			}
		case now-t.Started >= run && !t.overdue:
			t.overdue, t.timedOut, t.Engine.everOverdue = true, true, true
			t.Engine.overdue++
			d.act(Action{Kind: Abandon, Ticket: t, Err: api.Interrupted(api.RunTimeLimit, "the request ran for MaxRunTime (%v), so its engine is replaced", run)})
			d.act(Action{Kind: Notify, Engine: t.Engine})
		case age >= reply && !t.timedOut && !t.lent() && t.StandIn == nil:
			t.timedOut = true
			d.act(Action{Kind: Abandon, Ticket: t, Err: api.Interrupted(api.RequestTimeout, "no reply within RequesterTimeout (%v); the engine was asked to stop, and may still finish", reply)})
		}
	}
	if len(late) > 0 {
		d.refuseLate(late, now)
	}
}

// refuseLate goes from the newest, so that each ticket is judged where it waited.
// Those of a lane waited for the same thing, and share an error.
func (d *Dispatcher) refuseLate(late []*Ticket, now time.Duration) {
	errs := map[*lane]*api.Error{}
	for _, t := range late {
		if errs[t.lane] == nil {
			limit, key := d.waitLimit(t, now)
			code := api.AppInUse
			if key == requesterTimeout {
				code = api.RequestTimeout
			}
			errs[t.lane] = api.Refused(code, "the request did not start within %s (%v): %s", key, limit, d.explain(t))
		}
	}
	for _, t := range slices.Backward(late) {
		t.App.Counts.Started++
		t.App.Counts.Waited += float64(now - t.Arrived)
		d.withdraw(t, errs[t.lane], now)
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
