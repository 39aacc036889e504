package dispatch

import (
	"cmp"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
)

// pick returns the engine that t should start on now, or nil.
func (d *Dispatcher) pick(t *Ticket, now time.Duration) *Engine {
	a := t.App
	if !t.lent() && (a.paused || d.poolIsEmpty()) {
		return nil
	}
	if e := t.Engine; e != nil {
		if e.hasRoom(t) && (!e.unreachable || e.Lent) {
			return e
		}
		return nil
	}
	if t.Client != nil {
		if e := a.best(a.listed, t, func(e *Engine) bool { return e.open() && (!e.filedAside || e.probeDue(now)) }); e != nil {
			return e
		}
	}
	if len(a.sidelined) > 0 {
		if e := a.best(a.sidelined, t, func(e *Engine) bool { return e.probeDue(now) }); e != nil {
			return e
		}
	}
	if free := a.free.engines; len(free) > 0 && free[0].hasRoom(t) {
		return free[0]
	}
	if e := a.best(a.free.engines, t, func(*Engine) bool { return true }); e != nil {
		return e
	}
	return a.best(a.sidelined, t, func(e *Engine) bool { return e.beatsWaiting(t, now) })
}

func (d *Dispatcher) poolIsEmpty() bool {
	return d.settings.FloatingLicense && d.busy >= d.licensed
}

// best returns the policy's choice among the engines that are fit and can take t.
func (a *Application) best(engines []*Engine, t *Ticket, fit func(*Engine) bool) (best *Engine) {
	for _, e := range engines {
		if e.hasRoom(t) && e.serves(t) && (best == nil || a.free.prefers(e, best)) && fit(e) {
			best = e
		}
	}
	return best
}

// freeEngines is a heap of the engines that would take anyone's ticket now,
// with the policy's choice on top.
type freeEngines struct {
	policy  ini.Policy
	engines []*Engine
}

// prefers is EnginesPriority, then LoadBalancing, then the older engine.
func (f *freeEngines) prefers(a, b *Engine) bool {
	order := cmp.Compare(a.Rank, b.Rank)
	switch {
	case order != 0:
	case f.policy == ini.ByAverage:
		order = cmp.Or(cmp.Compare(a.average/float64(a.Priority), b.average/float64(b.Priority)),
			cmp.Compare(len(a.contexts), len(b.contexts)))
	case f.policy == ini.ByThreads:
		order = cmp.Or(cmp.Compare(a.busy*b.limit, b.busy*a.limit), cmp.Compare(b.limit, a.limit))
	case f.policy == ini.Adaptive:
		order = cmp.Or(cmp.Compare(a.busy*b.limit, b.busy*a.limit),
			cmp.Compare(a.recent/float64(a.Priority), b.recent/float64(b.Priority)))
	}
	return order < 0 || order == 0 && a.ID < b.ID
}

func (f *freeEngines) Len() int           { return len(f.engines) }
func (f *freeEngines) Less(i, j int) bool { return f.prefers(f.engines[i], f.engines[j]) }

func (f *freeEngines) Swap(i, j int) {
	f.engines[i], f.engines[j] = f.engines[j], f.engines[i]
	f.engines[i].place, f.engines[j].place = i, j
}

func (f *freeEngines) Push(x any) {
	e := x.(*Engine)
	e.place, f.engines = len(f.engines), append(f.engines, e)
}

func (f *freeEngines) Pop() any {
	last := len(f.engines) - 1
	e := f.engines[last]
	e.place, f.engines[last] = -1, nil
	f.engines = f.engines[:last]
	return e
}

// WaitingFor says why a waiting ticket has not started.
func (d *Dispatcher) WaitingFor(t *Ticket) api.Wait {
	a := t.App
	switch {
	case a.paused:
		return api.WaitPause
	case t.lane == nil:
		return api.WaitContext
	}
	var open, allowed, free, barred bool
	for _, e := range a.engines {
		if e == t.Engine || t.Engine == nil && e.open() {
			open = true
			allowed = allowed || e.serves(t)
			free = free || e.serves(t) && e.busy < e.limit && !e.hasRoom(t)
			barred = barred || !e.serves(t) && e.hasRoom(t)
		}
	}
	switch {
	case !open || a.supply.Starting && t.Engine == nil:
		return api.WaitStart
	case free:
		return api.WaitFilter
	case !allowed || barred:
		return api.WaitClientMap
	}
	return api.WaitThread
}
