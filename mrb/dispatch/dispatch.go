// Package dispatch decides which request runs on which engine, and when one has
// waited too long. It does no I/O, takes no lock and reads no clock: the caller
// passes in the time since the broker started, and performs the Actions.
package dispatch

import (
	"container/list"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
)

// Settings holds for all applications. A timeout of 0 is none.
type Settings struct {
	Policy           ini.Policy
	QueueMaxSize     int
	BrokerTimeout    time.Duration
	RequesterTimeout time.Duration
	ContextTimeout   time.Duration
	MaxContexts      int
	FloatingLicense  bool
}

// Dispatcher is the queue, and the threads of every engine. Between calls, no
// waiting ticket could run on an engine that is not sidelined.
type Dispatcher struct {
	settings Settings
	apps     []*Application
	actions  []Action

	queued   int // pending requests of the applications without a limit of their own
	licensed int // the threads that engines bring to the floating pool
	busy     int // of those

	contexts     map[string]*Context
	idleContexts list.List // longest idle first
	lastContext  uint64

	stirred    ranking[*lane] // no ticket of any other lane can run
	spareLanes []*lane
}

// New returns a Dispatcher without applications.
func New(s Settings) *Dispatcher {
	return &Dispatcher{
		settings: s, contexts: map[string]*Context{},
		stirred: ranking[*lane]{before: (*lane).before, place: func(l *lane) *int { return &l.place }},
	}
}

// ActionKind says what the caller must do.
type ActionKind uint8

// The kinds of Action.
const (
	Start        ActionKind = iota // send Ticket to Engine, and call Finish or Return later
	Refuse                         // Ticket has ended with Err, and never started
	Abandon                        // answer Ticket with Err and cancel it; it holds its thread until Finish
	CloseContext                   // Context has closed
	Notify                         // Engine has drained, reached a limit or become unreachable
	Grow                           // an application wants more engines; see Demand
)

// Action is a decision that needs I/O.
type Action struct {
	Kind    ActionKind
	Ticket  *Ticket
	Engine  *Engine
	Context *Context
	Err     *api.Error
}

func (d *Dispatcher) act(a Action) { d.actions = append(d.actions, a) }

// Take appends to dst the actions decided since the last Take.
func (d *Dispatcher) Take(dst []Action) []Action {
	dst = append(dst, d.actions...)
	clear(d.actions)
	d.actions = d.actions[:0]
	return dst
}

// Configure applies new settings to the tickets and engines that are there.
func (d *Dispatcher) Configure(s Settings, now time.Duration) {
	d.settings = s
	for _, a := range d.apps {
		d.refit(a)
	}
	d.schedule(now)
}

// Submit starts t, queues it or refuses it. Among equals, the lower ID starts first.
func (d *Dispatcher) Submit(t *Ticket, now time.Duration) {
	a := t.App
	if t.Arrived, t.Status = now, api.Pending; t.StandIn == nil {
		a.Counts.Total++
	}
	a.tickets.add(t)
	d.count(t, +1)
	if err := d.admit(t, now); err != nil {
		d.Withdraw(t, err, now)
		return
	}
	if a.waiting == 1 && !t.heldBack() && !d.waitsForPool(t) {
		if e := d.pick(t, now); e != nil {
			d.start(t, e, now)
			return
		}
	}
	if !t.heldBack() {
		d.enqueue(t)
		d.schedule(now)
	}
	d.limitQueue(t, now)
}

// admit finds t's share and context.
func (d *Dispatcher) admit(t *Ticket, now time.Duration) *api.Error {
	if err := t.findShare(); err != nil {
		return err
	}
	switch e := t.Engine; {
	case e == nil:
	case e.Lent && !e.attached:
		return e.gone()
	case e.Lent:
		return nil // its context, if it has one, is the other broker's
	case len(t.ContextID) == 0 && e.keepsSticky(t):
		t.sticky = true
	default:
		t.Engine = nil
	}
	return d.joinContext(t, now)
}

// limitQueue refuses t if it would be one waiting ticket too many.
func (d *Dispatcher) limitQueue(t *Ticket, now time.Duration) {
	a := t.App
	if t.Status != api.Pending {
		return
	}
	// With no room to wait at all, the first request may still wait for the first engine.
	if size, limit := d.queueOf(a); size > limit && t.StandIn == nil && (limit > 0 || a.pending > 1 || len(a.engines) > 0 || !a.supply.CanGrow) {
		d.Withdraw(t, a.queueFull(limit), now)
	} else {
		d.askToGrow(a)
	}
}

func (a *Application) queueFull(limit int) *api.Error {
	a.Counts.Refused++
	return api.Refused(api.QueueLimit, "%d requests are waiting already; try again later, add engines or raise QueueMaxSize", limit)
}

func (d *Dispatcher) askToGrow(a *Application) {
	if a.supply.CanGrow && !a.growing {
		a.growing = true
		d.act(Action{Kind: Grow})
	}
}

// queueOf returns the size and the limit of the queue that a's tickets count in.
func (d *Dispatcher) queueOf(a *Application) (size, limit int) {
	if a.settings.OwnQueue {
		return a.pending, a.settings.QueueMaxSize
	}
	return d.queued, d.settings.QueueMaxSize
}

// Withdraw ends a waiting ticket with err.
func (d *Dispatcher) Withdraw(t *Ticket, err *api.Error, now time.Duration) {
	d.withdraw(t, err, now)
	d.schedule(now)
}

func (d *Dispatcher) withdraw(t *Ticket, err *api.Error, now time.Duration) {
	d.dequeue(t)
	t.Engine, t.Started = nil, now
	d.count(t, -1)
	t.leave(err)
	d.act(Action{Kind: Refuse, Ticket: t, Err: err})
	d.advance(t, false, now)
}

// Prioritize moves a waiting ticket. In a context, arrival order still holds.
func (d *Dispatcher) Prioritize(t *Ticket, priority int) {
	if t.Priority = priority; t.lane != nil {
		d.enqueue(t)
	}
}

// Finish frees the thread of a running ticket. status is that of the engine's
// reply, and err is why the requester did not get all of it, if it did not.
func (d *Dispatcher) Finish(t *Ticket, status int, err *api.Error, now time.Duration) {
	e := t.Engine
	e.noteNeed(t, now)
	d.release(t)
	d.observe(e, now-t.Started, judge(status, err), now)
	t.App.Counts.Served++
	t.App.Counts.Ran += float64(now - t.Started)
	t.leave(err)
	d.advance(t, true, now)
	d.settle(e, now)
	if e.served == uint64(e.MaxRequests) {
		d.act(Action{Kind: Notify, Engine: e})
	}
}

// Return takes back a ticket that its engine never saw. The ticket keeps its
// place in the queue, and the engine gets no more until SetReachable.
func (d *Dispatcher) Return(t *Ticket, now time.Duration) {
	e := t.Engine
	d.release(t)
	t.Status = api.Pending
	t.App.Counts.Started--
	t.App.Counts.Waited -= float64(t.Started - t.WaitingSince())
	d.count(t, +1)
	if !e.unreachable && e.attached {
		e.unreachable = true
		d.unpin(e)
		d.act(Action{Kind: Notify, Engine: e})
	}
	c, err := t.context, t.findShare() // a reload may have come between
	switch t.Engine, t.sticky = nil, false; {
	case e.Lent:
		err = e.gone()
	case c == nil:
	case c.Reason != "":
		err = c.lost()
	case c.served == 0:
		c.unbind()
	default:
		t.Engine = e
	}
	if err != nil {
		d.withdraw(t, err, now)
	} else {
		d.enqueue(t)
	}
	d.settle(e, now)
}

func (d *Dispatcher) start(t *Ticket, e *Engine, now time.Duration) {
	a := t.App
	d.dequeue(t)
	d.count(t, -1)
	t.Status, t.Engine, t.Started = api.Executing, e, now
	a.Counts.Started++
	a.Counts.Waited += float64(now - t.WaitingSince())
	d.occupy(t, +1)
	e.peak = max(e.peak, e.busy)
	if c := t.context; c != nil && c.Engine == nil {
		c.Engine = e
		e.contexts[c] = struct{}{}
	}
	e.noteStart(t, now)
	d.refile(e)
	d.act(Action{Kind: Start, Ticket: t, Engine: e})
}

func (d *Dispatcher) release(t *Ticket) {
	d.occupy(t, -1)
	if t.Engine.probe == t {
		t.Engine.probe = nil
	}
	if t.overdue {
		t.overdue = false
		t.Engine.overdue--
	}
}

func (d *Dispatcher) occupy(t *Ticket, n int) {
	e := t.Engine
	if !e.Lent {
		d.busy += n
	}
	t.App.busy += n
	t.App.busyByShare[t.share] += n
	e.busy += n
	e.busyByShare[t.share] += n
	e.startedSum += time.Duration(n) * t.Started
}

// settle follows any change that may have left room on e.
func (d *Dispatcher) settle(e *Engine, now time.Duration) {
	d.refile(e)
	d.stir(e.lanes)
	d.stir(e.App.lanes)
	d.schedule(now)
	if e.draining && e.Drained() {
		d.act(Action{Kind: Notify, Engine: e})
	}
}
