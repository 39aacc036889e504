package engines

import (
	"fmt"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/monitor"
)

// Silence, in ServerTimeout intervals, that makes an engine unresponsive, and that ends it.
const (
	unresponsiveAfter = 2
	endedAfter        = 3
)

const (
	// refusalPause is how long a link that has refused a request gets no other.
	refusalPause = 100 * time.Millisecond
	// recycleRetry is the pause after a replacement that could not start.
	recycleRetry = 10 * time.Second
)

// watchdog is what the fleet remembers from one look at an engine to the next.
type watchdog struct {
	interval  time.Duration // ServerTimeout, as the engine knows it
	looked    time.Time
	heard     time.Time
	served    uint64
	withheld  time.Time // since when it gets no requests; zero if it does
	reported  bool      // as unresponsive
	recycling bool      // it waits for its replacement
	recycleAt time.Time // no replacement begins before
	deserted  bool      // it asked to end
	released  bool      // the broker that borrowed it is done with it
}

// watch returns nil once a retired engine has drained, and otherwise why the engine is lost.
func (e *engine) watch() error {
	exited, unlinked := e.endings()
	timer := time.NewTimer(0)
	for {
		select {
		case <-exited:
			return errExited
		case <-unlinked:
			return errUnlinked
		case <-e.nudge:
		case <-timer.C:
		}
		e.fleet.mu.Lock()
		next, err := e.look(time.Now())
		e.fleet.mu.Unlock()
		if err != nil || next <= 0 {
			return err
		}
		timer.Reset(next)
	}
}

// look applies the engine's limits, and returns when to look again; 0 if it should end now.
func (e *engine) look(now time.Time) (next time.Duration, err error) {
	activity := e.activity()
	if err := e.checkAlive(activity, now); err != nil {
		return 0, err
	}
	e.checkLimits(activity, now)
	if now.Sub(e.readyAt) >= stableAge {
		e.settle()
	}
	e.refresh()
	next = time.Second
	if !e.withheld.IsZero() {
		next = refusalPause
	}
	if e.interval > 0 {
		next = min(next, e.interval/4)
	}
	switch {
	case !e.retiring():
		return next, nil
	case e.origin == api.Lent && !e.released: // only its borrower knows what is on the way
	case activity.Drained || e.fleet.stopping && activity.Busy == 0:
		return 0, nil
	case e.fleet.stopping:
		next = 5 * time.Millisecond // contexts and tunnels keep Notify from coming
	}
	return min(next, e.drainBy.Sub(now)), nil
}

// welcome tells an engine on a link how often to send I-AM-ALIVE. The fleet is locked.
func (e *engine) welcome() {
	e.interval = e.fleet.cfg.ServerTimeout
	e.link.conn.SendJSON(wire.TypeWelcome, 0, wire.Welcome{Engine: e.id, AliveMS: e.interval.Milliseconds()})
}

// checkAlive keeps requests from a silent engine, and gives up on one that stays so.
func (e *engine) checkAlive(activity Activity, now time.Time) error {
	if e.link == nil && e.prober == nil {
		return nil
	}
	// Silence counts only while the broker itself was awake, and under the current interval.
	if interval := e.fleet.cfg.ServerTimeout; interval != e.interval || interval > 0 && now.Sub(e.looked) > interval {
		if e.interval, e.heard = interval, now; e.link != nil {
			e.welcome()
		}
	}
	e.looked = now
	if !activity.Reachable && e.withheld.IsZero() {
		if e.withheld = now; e.prober != nil {
			e.prober.doubt()
		}
	}
	fit := e.listen(activity, now)
	silence := now.Sub(e.heard)
	if e.interval > 0 && silence >= endedAfter*e.interval && e.origin != api.Address {
		return fmt.Errorf("gave no sign of life for %d times ServerTimeout (%v)", endedAfter, e.interval)
	}
	if e.seat == nil { // a loader's plain process
		return nil
	}
	fit = fit && (e.interval == 0 || silence < unresponsiveAfter*e.interval)
	if fit != activity.Reachable {
		if e.withheld = now; fit {
			e.withheld = time.Time{}
		}
		e.seat.SetReachable(fit)
	}
	// A refused connection is most often the first sign of an exit, which has its own event.
	if lasting := !fit && now.Sub(e.withheld) >= 2*refusalPause; lasting && !e.reported {
		e.reported = true
		e.event(monitor.EngineUnresponsive, "is unresponsive, and gets no requests")
	} else if fit && e.reported {
		e.reported = false
		e.event(monitor.EngineResponsive, "responds again")
	}
	return nil
}

// listen notes the engine's signs of life, and reports whether it is fit for requests.
func (e *engine) listen(activity Activity, now time.Time) (fit bool) {
	var heard time.Time
	if e.link != nil {
		heard, fit = e.link.lastAlive(), now.Sub(e.withheld) >= refusalPause
	} else if heard, fit = e.prober.result(); fit && (activity.Served > e.served || activity.Busy >= activity.Threads) {
		heard = now // a server that works, with no thread to spare, need not answer probes
	}
	e.served = activity.Served
	if frozen := e.process != nil && e.process.Usage().Stopped; heard.After(e.heard) && !frozen {
		e.heard = heard
	}
	return fit
}

// checkLimits begins the replacement of an engine that is past MaxRunTime, MaxRequests or MaxMemory.
func (e *engine) checkLimits(activity Activity, now time.Time) {
	a := e.app
	switch {
	case e.retiring() || e.covered:
	case e.link != nil && e.link.asksToDrain():
		if e.origin == api.Remote { // its loader replaces it, or shuts down
			e.supplant("its loader asked for it back")
		} else {
			e.deserted = true
			e.retire(a.DrainTimeout, "it chose to")
		}
	case e.pool == nil || e.origin == api.Address: // not ours to replace
	case activity.Overdue:
		e.supplant("a request passed MaxRunTime")
	case e.recycling || now.Before(e.recycleAt):
	case e.recipe.MaxRequests > 0 && activity.Served >= uint64(e.recipe.MaxRequests):
		e.recycle("it has served MaxRequests")
	case a.MaxMemory > 0 && e.process != nil && e.process.Usage().Memory > uint64(a.MaxMemory):
		e.recycle("it passed MaxMemory")
	}
}
