package dispatch

import (
	"cmp"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
)

// pick returns the engine that t should start on now, if the pool allows, or nil.
func (d *Dispatcher) pick(t *Ticket, now time.Duration) *Engine {
	a := t.App
	if a.paused && !t.lent() {
		return nil
	}
	if e := t.Engine; e != nil {
		if e.hasRoom(t.share) && (!e.unreachable || e.Lent) {
			return e
		}
		return nil
	}
	if t.Client != nil {
		if e := d.best(a.listed, t, func(e *Engine) bool { return e.open() && (!e.filedAside || e.probeDue(now)) }); e != nil {
			return e
		}
	}
	if e := d.best(a.sidelined, t, func(e *Engine) bool { return e.probeDue(now) }); e != nil {
		return e
	}
	if free := &a.free[t.share]; free.Len() > 0 {
		return free.first()
	}
	return d.lastResort(t, now)
}

// best returns the policy's choice among the engines that are fit and can take t.
func (d *Dispatcher) best(engines []*Engine, t *Ticket, fit func(*Engine) bool) (best *Engine) {
	for _, e := range engines {
		if e.hasRoom(t.share) && e.serves(t) && (best == nil || d.prefers(e, best)) && fit(e) {
			best = e
		}
	}
	return best
}

// prefers is EnginesPriority, then LoadBalancing, then the older engine.
func (d *Dispatcher) prefers(a, b *Engine) bool {
	order := cmp.Compare(a.Rank, b.Rank)
	switch policy := d.settings.Policy; {
	case order != 0:
	case policy == ini.ByAverage:
		order = cmp.Or(cmp.Compare(a.average/float64(a.Priority), b.average/float64(b.Priority)),
			cmp.Compare(len(a.contexts), len(b.contexts)))
	case policy == ini.ByThreads:
		order = cmp.Or(cmp.Compare(a.busy*b.limit, b.busy*a.limit), cmp.Compare(b.limit, a.limit))
	case policy == ini.Adaptive:
		order = cmp.Or(cmp.Compare(a.busy*b.limit, b.busy*a.limit),
			cmp.Compare(a.recent/float64(a.Priority), b.recent/float64(b.Priority)))
	}
	return order < 0 || order == 0 && a.ID < b.ID
}

// WaitingFor says why a waiting ticket has not started.
func (d *Dispatcher) WaitingFor(t *Ticket) api.Wait {
	a := t.App
	switch {
	case a.paused && !t.lent():
		return api.WaitPause
	case t.heldBack():
		return api.WaitContext
	case t.Engine != nil && t.Engine.lacksShare(t):
		return api.WaitFilter
	case t.Engine != nil:
		return api.WaitThread
	}
	var open, allowed, free, barred bool
	for _, e := range a.engines {
		if e.open() {
			open = true
			allowed = allowed || e.serves(t)
			free = free || e.serves(t) && e.lacksShare(t)
			barred = barred || !e.serves(t) && e.hasRoom(t.share)
		}
	}
	switch {
	case !open || a.supply.Starting:
		return api.WaitStart
	case free:
		return api.WaitFilter
	case !allowed || barred:
		return api.WaitClientMap
	}
	return api.WaitThread
}

// lacksShare reports whether the engine has a free thread, but not for t's filter.
func (e *Engine) lacksShare(t *Ticket) bool { return e.busy < e.limit && !e.hasRoom(t.share) }
