package dispatch

import (
	"iter"
	"slices"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/filters"
	"github.com/mrb-broker/mrb/ini"
)

// AppSettings holds for one application.
type AppSettings struct {
	Filters      filters.Plan
	OwnQueue     bool // QueueMaxSize below replaces the broker's
	QueueMaxSize int
	StartTimeout time.Duration
	MaxRunTime   time.Duration
}

// Supply is what the fleet can do for an application.
type Supply struct {
	Starting bool   // an engine is on its way
	CanGrow  bool   // another may start on demand
	Trouble  string // why its last engine ended, for error messages
}

// Counts is an application's requests since it was added.
type Counts struct {
	Total, Completed, Failed, Cleared uint64
	Refused, TimedOut                 uint64 // of the failed

	// The times are in nanoseconds. Under load their sums soon outgrow a Duration.
	Started uint64 // left the queue, to run or by timing out
	Waited  float64
	Served  uint64 // ran
	Ran     float64
}

// Application is the tickets and engines under one name.
type Application struct {
	Name   string
	Counts Counts

	settings AppSettings
	supply   Supply
	paused   bool
	removed  bool
	growing  bool // a Grow action is not yet answered by Demand

	tickets     chain                // waiting and running
	lanes       []*lane              // of the tickets that wait for no engine in particular
	waiting     int                  // tickets
	standIns    map[*Ticket]struct{} // of those
	pending     int                  // requests: the other waiting tickets, and the backlog
	backlog     int
	busy        int
	busyByShare []int

	engines    []*Engine          // in the order that they became ready
	free       []ranking[*Engine] // by share: those that would take anyone's ticket now
	sidelined  []*Engine
	listed     []*Engine // those of the clients map's servers
	lastAttach time.Duration
	neededAt   []time.Duration // when the work last took as many engines as the index
}

// Add returns a new application.
func (d *Dispatcher) Add(name string, s AppSettings) *Application {
	a := &Application{Name: name, settings: s, standIns: map[*Ticket]struct{}{}, busyByShare: make([]int, s.Filters.Len())}
	d.refit(a)
	d.apps = append(d.apps, a)
	return a
}

// Tune applies new settings to an application's tickets and engines.
func (d *Dispatcher) Tune(a *Application, s AppSettings, now time.Duration) {
	pending := a.pending
	d.charge(a, -pending)
	tickets := slices.Collect(a.Tickets())
	var queued []*Ticket
	for _, t := range tickets {
		if t.Status == api.Executing {
			d.occupy(t, -1)
		} else if t.lane != nil {
			d.dequeue(t)
			queued = append(queued, t)
		}
	}
	a.settings, a.removed, a.busyByShare = s, false, make([]int, s.Filters.Len())
	d.charge(a, pending)
	for _, e := range a.engines {
		e.busyByShare = make([]int, s.Filters.Len())
	}
	refusals := map[*Ticket]*api.Error{}
	for _, t := range tickets {
		err := t.findShare()
		if t.Status == api.Executing {
			if len(t.Engine.busyByShare) != s.Filters.Len() { // it is detached
				t.Engine.busyByShare = make([]int, s.Filters.Len())
			}
			d.occupy(t, +1)
		} else if err != nil {
			refusals[t] = err
		}
	}
	d.refit(a)
	for _, t := range queued {
		d.enqueue(t)
	}
	d.refuseWaiting(a, func(t *Ticket) *api.Error { return refusals[t] }, now)
}

// refit applies the settings to the application's engines.
func (d *Dispatcher) refit(a *Application) {
	a.free = make([]ranking[*Engine], a.settings.Filters.Len())
	for share := range a.free {
		a.free[share] = ranking[*Engine]{before: d.prefers, place: func(e *Engine) *int { return &e.places[share] }}
	}
	for _, e := range a.engines {
		e.slow = e.slow && d.settings.Policy == ini.Adaptive
		d.resize(e)
	}
	d.stirAll(a)
}

func (d *Dispatcher) stirAll(a *Application) {
	d.stir(a.lanes)
	for _, e := range a.engines {
		d.stir(e.lanes)
	}
}

// Remove refuses the application's waiting tickets, and any new ones. Running
// tickets finish, and its backlog no longer fills the others' queue. Tune brings it back.
func (d *Dispatcher) Remove(a *Application, now time.Duration) {
	pending := a.pending
	d.charge(a, -pending)
	a.removed = true
	d.charge(a, pending)
	err := a.notFound()
	d.refuseWaiting(a, func(t *Ticket) *api.Error {
		if t.lent() { // the other broker goes on until the engine ends
			return nil
		}
		return err
	}, now)
}

func (a *Application) notFound() *api.Error {
	return api.Refused(api.AppNotFound, "the application %q was removed from mgrb.ini", a.Name)
}

// RefuseWaiting ends an application's waiting tickets with err. Stand-ins outwait everything but a shutdown.
func (d *Dispatcher) RefuseWaiting(a *Application, err *api.Error, now time.Duration) {
	d.refuseWaiting(a, func(t *Ticket) *api.Error {
		if t.StandIn == nil || err.Code == api.ShuttingDown {
			return err
		}
		return nil
	}, now)
}

// refuseWaiting ends the waiting tickets that reason gives an error for. The newest
// goes first, so that none ends with its context and another error.
func (d *Dispatcher) refuseWaiting(a *Application, reason func(*Ticket) *api.Error, now time.Duration) {
	for _, t := range slices.Backward(slices.Collect(a.Tickets())) {
		if err := reason(t); err != nil && t.Status == api.Pending {
			d.withdraw(t, err, now)
		}
	}
	d.schedule(now)
}

// Pause holds an application's tickets in the queue, or lets them run again.
func (d *Dispatcher) Pause(a *Application, paused bool, now time.Duration) {
	a.paused = paused
	d.stirAll(a)
	d.schedule(now)
}

// SetSupply records what the fleet can do for the application.
func (a *Application) SetSupply(s Supply) { a.supply = s }

// Removed reports whether the application was removed.
func (a *Application) Removed() bool { return a.removed }

// Engines are those that are attached.
func (a *Application) Engines() []*Engine { return a.engines }

// Tickets yields the waiting and running tickets in arrival order.
func (a *Application) Tickets() iter.Seq[*Ticket] { return a.tickets.all() }

// View returns the part of the application's view that dispatch knows.
func (a *Application) View(now time.Duration) api.Application {
	v := api.Application{Name: a.Name, Paused: a.paused, Busy: a.busy, Pending: a.pending, Served: a.Counts.Served}
	for _, e := range a.engines {
		v.Threads += e.Threads
		v.Contexts += len(e.contexts)
	}
	for t := range a.Tickets() {
		if t.Status == api.Pending {
			v.OldestWaitMS = api.Milliseconds(now - t.Arrived)
			break
		}
	}
	for t := range a.standIns {
		v.OldestWaitMS = max(v.OldestWaitMS, api.Milliseconds(now-t.WaitingSince()))
	}
	return v
}
