package engines

import (
	"slices"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
)

// scale starts and retires engines for every application, and returns when to look again.
func (f *Fleet) scale() (next time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	next = time.Second
	for _, a := range f.apps {
		if f.stopping {
			break
		}
		next = min(next, f.payOwed(a), f.shrink(a))
		f.grow(a)
		f.publish(a)
	}
	return max(next, 5*time.Millisecond)
}

// payOwed starts the engines whose back-off has passed, and returns the time to the next.
func (f *Fleet) payOwed(a *application) time.Duration {
	next := lastDelay
	for _, p := range a.pools {
		p.owed = slices.DeleteFunc(p.owed, func(o order) bool {
			wait := time.Until(o.due)
			if wait > 0 {
				next = min(next, wait)
			} else {
				f.launch(p, o)
			}
			return wait <= 0
		})
		if wait := time.Until(p.due); wait > 0 {
			next = min(next, wait)
		}
	}
	return next
}

// grow starts engines for the requests that wait, in the order of the entries.
func (f *Fleet) grow(a *application) {
	for _, p := range a.pools {
		if !p.canGrow() || time.Until(p.due) > 0 {
			continue
		}
		n := f.dispatcher.Demand(a.Name, p.threads)
		if p.attempt > 0 {
			n = min(n, 1) // one engine shows whether the trouble is over
		}
		for _, e := range a.engines {
			if e.coming() && (e.pool == p || e.attempt == 0) { // a failing entry does not hold up the next
				n--
			}
		}
		for ; n > 0 && p.hasRoom(); n-- {
			f.launch(p, order{attempt: p.attempt})
		}
	}
}

func (p *pool) canGrow() bool { return p.recipe.Kind != ini.Process && p.hasRoom() }

// shrink retires the engines that were started on demand and are not needed any
// more, newest first. It returns when to look again.
func (f *Fleet) shrink(a *application) time.Duration {
	var seats []Seat
	owners, next := map[Seat]*engine{}, lastDelay
	for _, e := range slices.Backward(a.engines) {
		if e.pool == nil || e.permanent || e.origin == api.Lent {
			continue
		}
		next = a.IdleTimeout / 10
		if e.state == api.Ready && e.seat != nil && !e.covered && time.Since(e.readyAt) >= a.IdleTimeout {
			seats, owners[e.seat] = append(seats, e.seat), e
		}
	}
	if len(seats) > 0 {
		for _, seat := range f.dispatcher.DrainSpare(seats, a.IdleTimeout) {
			owners[seat].retire(a.DrainTimeout, "it was not needed for IdleTimeout")
		}
	}
	return next
}

// publish follows every change among an application's engines. It wakes those who
// wait for one, and tells the dispatcher what the waiting requests can hope for.
func (f *Fleet) publish(a *application) {
	f.moved.Broadcast()
	s := Supply{CanGrow: slices.ContainsFunc(a.pools, (*pool).canGrow)}
	for _, e := range a.engines {
		makesRoom := e.retiring() && e.pool != nil && e.pool.entry.Max > 0 && !s.CanGrow && !e.covered
		s.Starting = s.Starting || e.coming() || e.heir != nil || makesRoom
	}
	if a.lastExit != nil {
		s.Trouble = "its last engine " + a.lastExit.Reason
	}
	if s != a.supply {
		a.supply = s
		f.dispatcher.SetSupply(a.Name, s)
	}
}
