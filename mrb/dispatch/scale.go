package dispatch

import "time"

// Demand returns how many more engines of so many threads the waiting tickets
// could use. If the threads are not known yet (0), one engine must show them.
func (a *Application) Demand(threads int) int {
	a.growing = false
	if a.paused {
		return 0
	}
	total, byShare := 0, make([]int, len(a.busyByShare))
	for _, l := range a.lanes {
		total += l.tickets.Len()
		byShare[l.share] += l.tickets.Len()
	}
	for t := range a.standIns {
		if t.lane != nil && t.Engine == nil {
			total += t.StandIn.Ready - 1
			byShare[t.share] += t.StandIn.Ready - 1
		}
	}
	if total == 0 || threads == 0 {
		return min(total, 1)
	}
	engines := ceilDiv(total, threads)
	for share, limit := range a.settings.Filters.Caps(threads) {
		engines = max(engines, ceilDiv(byShare[share], limit))
	}
	return engines
}

func ceilDiv(n, by int) int { return (n + by - 1) / max(by, 1) }

// noteNeed records how many engines like e the running tickets take, as t ends.
// Borrowed threads do not count as e's: they would go with the engine that lends them.
func (e *Engine) noteNeed(t *Ticket, now time.Duration) {
	if !e.attached || e.Lent {
		return
	}
	a := e.App
	need := 1
	if a.busy > e.Threads || a.busyByShare[t.share] > e.caps[t.share] {
		need = max(ceilDiv(a.busy, e.Threads), ceilDiv(a.busyByShare[t.share], e.caps[t.share]))
	}
	for len(a.neededAt) <= need {
		a.neededAt = append(a.neededAt, 0)
	}
	a.neededAt[need] = now
}

// DrainSpare drains, and returns, those of the candidates that the application
// has not needed for idle. It goes by how many engines the work took, and not only
// by each engine's last ticket: light traffic spread over all would keep them all.
func (d *Dispatcher) DrainSpare(a *Application, candidates []*Engine, idle, now time.Duration) (spare []*Engine) {
	if a.waiting > 0 && !a.paused {
		return nil
	}
	needed := max(len(a.neededAt)-1, 0)
	for needed > 0 && now-a.neededAt[needed] >= idle {
		needed--
	}
	a.neededAt = a.neededAt[:min(len(a.neededAt), needed+1)]
	surplus := -needed
	for _, e := range a.engines {
		if e.Supervised && e.open() && !e.filedAside && e.Server == "" {
			surplus++
		}
	}
	for _, e := range candidates {
		unused := now-e.lastUsed >= idle
		interchangeable := e.Server == "" && now-e.lastSticky >= idle
		if e.open() && e.busy == 0 && e.Drained() && (unused || surplus > 0 && interchangeable) {
			if interchangeable && !e.filedAside {
				surplus--
			}
			d.SetDraining(e, true, now)
			spare = append(spare, e)
		}
	}
	return spare
}
