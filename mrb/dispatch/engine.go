package dispatch

import (
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/filters"
)

// Engine is an engine's threads and record.
type Engine struct {
	// Set before Attach.
	ID          uint64
	App         *Application
	Threads     int  // licensed
	MaxThreads  int  // the hard limit, when it may borrow
	Supervised  bool // the fleet can start and retire it
	Lent        bool // it takes only the tickets that name it, without filters
	MaxRequests int  // Notify once it has served this many
	Seat        any  // the caller's
	Standing

	attached    bool
	draining    bool
	unreachable bool

	limit       int   // threads that it may use now
	caps        []int // by share
	busy, peak  int
	busyByShare []int
	overdue     int           // of the busy threads, those past MaxRunTime
	startedSum  time.Duration // of the running tickets
	contexts    map[*Context]struct{}
	tunnels     int
	lastUsed    time.Duration
	lastSticky  time.Duration
	lanes       []*lane // of the tickets that wait for it alone
	places      []int   // by share, among the free engines
	health
}

// Standing is the part of an engine that the configuration decides.
type Standing struct {
	Priority int    // LoadBalancingPriority
	Rank     int    // its host's place in EnginesPriority
	Server   string // its server in the clients map, or ""
}

// Attach makes a ready engine take tickets.
func (d *Dispatcher) Attach(e *Engine, now time.Duration) {
	a := e.App
	e.attached, e.lastUsed = true, now
	e.contexts, e.busyByShare = map[*Context]struct{}{}, make([]int, len(a.busyByShare))
	a.engines, a.lastAttach = append(a.engines, e), now
	if !e.Lent {
		d.licensed += e.Threads
	}
	d.resize(e)
	d.SetStanding(e, e.Standing, now)
}

// Detach closes the engine's contexts and gives it no more tickets. Those that
// run on it still end through Finish or Return.
func (d *Dispatcher) Detach(e *Engine, now time.Duration) {
	if !e.attached {
		return
	}
	a := e.App
	e.attached = false
	a.engines = without(a.engines, e)
	a.listed = without(a.listed, e)
	if !e.Lent {
		d.licensed -= e.Threads
	}
	d.refile(e)
	for c := range e.contexts {
		d.closeContext(c, "its engine ended", now)
	}
	d.unpin(e)
	for _, t := range e.pinned() { // only a lent engine has any left
		d.withdraw(t, e.gone(), now)
	}
	d.stir(a.lanes) // a sidelined engine may be the last one now
	d.schedule(now)
}

func (e *Engine) gone() *api.Error {
	return api.Refused(api.EngineLost, "engine %d of %q takes no requests", e.ID, e.App.Name)
}

// SetStanding ranks the engine anew.
func (d *Dispatcher) SetStanding(e *Engine, s Standing, now time.Duration) {
	a := e.App
	if s.Server != e.Server {
		d.unpin(e)
	}
	e.Standing = s
	if a.listed = without(a.listed, e); e.attached && s.Server != "" {
		a.listed = append(a.listed, e)
	}
	d.settle(e, now)
}

// SetDraining stops or resumes new work. A draining engine still serves its contexts.
func (d *Dispatcher) SetDraining(e *Engine, draining bool, now time.Duration) {
	if e.draining = draining; draining {
		d.unpin(e)
	}
	d.settle(e, now)
}

// SetReachable stops or resumes all work on the engine.
func (d *Dispatcher) SetReachable(e *Engine, reachable bool, now time.Duration) {
	if e.unreachable = !reachable; e.unreachable {
		d.unpin(e)
	}
	d.settle(e, now)
}

// CountTunnel records that a tunnel has opened (+1) or closed (-1).
func (d *Dispatcher) CountTunnel(e *Engine, n int, now time.Duration) {
	e.tunnels, e.lastUsed = e.tunnels+n, now
	d.settle(e, now)
}

// unpin lets the sticky tickets that wait for e run elsewhere.
func (d *Dispatcher) unpin(e *Engine) {
	for _, t := range e.pinned() {
		if t.sticky {
			d.dequeue(t)
			t.Engine, t.sticky = nil, false
			d.enqueue(t)
		}
	}
}

// pinned returns the tickets that wait for e alone.
func (e *Engine) pinned() (tickets []*Ticket) {
	for _, l := range e.lanes {
		tickets = append(tickets, l.tickets.items...)
	}
	return tickets
}

// resize works out the limits of an engine that is not among the free ones yet.
func (d *Dispatcher) resize(e *Engine) {
	if e.limit = e.Threads; d.settings.FloatingLicense || e.Lent {
		e.limit = max(e.Threads, e.MaxThreads)
	}
	if e.caps = e.App.settings.Filters.Caps(e.limit); e.Lent {
		e.caps[filters.Remainder] = e.limit
	}
	e.places = make([]int, len(e.caps))
	d.refile(e)
}

// refile puts e where pick looks for it, after any change to it.
func (d *Dispatcher) refile(e *Engine) {
	a := e.App
	sidelined := e.open() && (e.failing || e.slow)
	for share, place := range e.places {
		if e.open() && !sidelined && e.Server == "" && e.hasRoom(share) {
			a.free[share].file(e)
		} else if place > 0 {
			a.free[share].drop(e)
		}
	}
	if sidelined != e.filedAside {
		if a.sidelined, e.filedAside = without(a.sidelined, e), sidelined; sidelined {
			a.sidelined = append(a.sidelined, e)
		}
	}
}

// open reports whether the engine takes new work.
func (e *Engine) open() bool { return e.attached && !e.draining && !e.unreachable && !e.Lent }

// serves reports whether the clients map lets the engine take t.
func (e *Engine) serves(t *Ticket) bool {
	return e.Server == "" || t.Client != nil && t.Client.Servers[e.Server]
}

func (e *Engine) hasRoom(share int) bool {
	return e.busy < e.limit && e.busyByShare[share] < e.caps[share]
}

func (e *Engine) keepsSticky(t *Ticket) bool {
	return e.App == t.App && e.open() && e.serves(t) && (!e.failing || !e.App.hasHealthy(t))
}

// Drained reports whether nothing is left that the engine should finish.
func (e *Engine) Drained() bool {
	return e.busy == e.overdue && e.tunnels == 0 && len(e.contexts) == 0
}

// Overdue reports whether a ticket on the engine has passed MaxRunTime.
func (e *Engine) Overdue() bool { return e.everOverdue }

// Reachable is false after Return, and after SetReachable(false).
func (e *Engine) Reachable() bool { return !e.unreachable }

// Times returns the time of all tickets that the engine has served, and of those that it runs.
func (e *Engine) Times(now time.Duration) (ran, running time.Duration) {
	return e.ran, time.Duration(e.busy)*now - e.startedSum
}

// Load is the engine's view.
func (e *Engine) Load() api.EngineLoad {
	v := api.EngineLoad{
		Threads: e.Threads, MaxThreads: e.limit, Busy: e.busy, Peak: e.peak, Served: e.served, Failed: e.failed,
		Contexts: len(e.contexts), Tunnels: e.tunnels, AverageMS: api.Milliseconds(time.Duration(e.average)),
		Priority: e.Priority, Sidelined: e.slow || e.failing && e.App.hasHealthy(&Ticket{}),
	}
	if plan := &e.App.settings.Filters; plan.Len() > 1 && e.attached && !e.Lent {
		for share, threads := range e.caps {
			v.Shares = append(v.Shares, api.Share{Filter: plan.Name(share), Threads: threads, Busy: e.busyByShare[share]})
		}
	}
	return v
}
