// Package router is the lock, the clock and the I/O around package dispatch. Each
// operation on a request is written here once, for HTTP and the link alike.
package router

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/nudge"
	"github.com/mrb-broker/mrb/monitor"
	"github.com/mrb-broker/mrb/monitor/history"
	"github.com/mrb-broker/mrb/mrb/dispatch"
)

// tick is how closely the time limits are kept.
const tick = 10 * time.Millisecond

// Router carries requests to engines, and replies back.
type Router struct {
	monitor *monitor.Monitor
	started time.Time // every limit counts from it on the monotonic clock
	routes  atomic.Pointer[map[string]*Route]
	clients atomic.Pointer[clientsMap]
	lastID  atomic.Uint64
	wanted  chan struct{}
	awake   chan struct{}
	spare   sync.Pool

	mu         sync.Mutex
	cfg        *ini.Config
	dispatcher *dispatch.Dispatcher
	apps       map[string]*dispatch.Application // by names.Key; removed ones too
	parked     map[string]int                   // the backlogs of applications that are not among those
	seats      map[uint64]*seat
	sticky     map[string]*seat // by cookie value
	history    history.Ring
	actions    []dispatch.Action
	dozing     bool // Run ticks slowly, since no request is about
	stopped    bool
}

// New returns a Router whose request ids follow lastID. It takes requests after a first Prepare.
func New(m *monitor.Monitor, lastID uint64) *Router {
	r := &Router{
		monitor: m, started: time.Now(),
		wanted: make(chan struct{}, 1), awake: make(chan struct{}, 1),
		dispatcher: dispatch.New(dispatch.Settings{}),
		apps:       map[string]*dispatch.Application{}, parked: map[string]int{},
		seats: map[uint64]*seat{}, sticky: map[string]*seat{},
	}
	r.lastID.Store(lastID)
	r.spare.New = func() any { return &Request{router: r} }
	return r
}

// Run keeps the time limits, the thresholds and the clients map until ctx ends.
func (r *Router) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { r.refreshClients(ctx) })
	wg.Go(func() { r.observe(ctx) })
	timer := time.NewTimer(tick)
	for lastID := uint64(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-r.awake:
		case <-timer.C:
		}
		now := r.lock()
		r.dozing = !r.dispatcher.Tick(now) && r.LastID() == lastID
		if lastID = r.LastID(); r.dozing {
			timer.Reset(25 * tick)
		} else {
			timer.Reset(tick)
		}
		r.unlock()
	}
}

// Stop refuses the waiting requests, and all new ones.
func (r *Router) Stop() {
	now := r.lock()
	defer r.unlock()
	r.stopped = true
	for _, a := range r.apps {
		r.dispatcher.RefuseWaiting(a, errShuttingDown(), now)
	}
}

func errShuttingDown() *api.Error {
	return api.Refused(api.ShuttingDown, "the broker is shutting down; send the request again once it is back")
}

// LastID is the id of the latest request.
func (r *Router) LastID() uint64 { return r.lastID.Load() }

// lock takes the lock, and returns the time.
func (r *Router) lock() time.Duration {
	r.mu.Lock()
	return time.Since(r.started)
}

// epoch is the broker's start by today's wall clock, which may have been set since.
func epoch(now time.Duration) time.Time { return time.Now().Add(-now) }

// job is an action, with what it needs from under the lock.
type job struct {
	kind    dispatch.ActionKind
	request *Request
	seat    *seat
	err     *api.Error
	context *closedContext
	standIn Owner // set for one without work
}

type closedContext struct {
	id, reason string
	view       api.Context
}

// unlock releases the lock, and then performs what dispatch has decided.
func (r *Router) unlock() {
	var few [4]job
	jobs := few[:0]
	r.actions = r.dispatcher.Take(r.actions[:0])
	for _, a := range r.actions {
		jobs = append(jobs, r.prepareJob(a))
	}
	r.mu.Unlock()
	for i := range jobs {
		r.perform(&jobs[i])
	}
}

func (r *Router) prepareJob(a dispatch.Action) job {
	j := job{kind: a.Kind, err: a.Err}
	if a.Engine != nil {
		j.seat = a.Engine.Seat.(*seat)
	}
	if a.Ticket != nil {
		if j.request = a.Ticket.Request.(*Request); j.request.empty() {
			j.standIn = j.request.standIn.owner
		}
	}
	switch q := j.request; a.Kind {
	case dispatch.Start:
		if q.seat = j.seat; !q.empty() {
			q.noteStart(a.Ticket.Started)
		}
	case dispatch.Refuse:
		if !q.empty() {
			j.err = q.stamp(a.Err)
			r.record(q, 0, j.err, a.Ticket.Started)
		}
	case dispatch.Abandon:
		j.seat = q.seat
		q.Hold() // it may end on another goroutine meanwhile
	case dispatch.CloseContext:
		j.context = &closedContext{a.Context.ID, a.Context.Reason, contextView(a.Context, time.Since(r.started))}
	}
	return j
}

func (r *Router) perform(j *job) {
	switch q := j.request; j.kind {
	case dispatch.Start:
		if j.standIn != nil {
			j.standIn.Won()
		} else {
			j.seat.Target.Start(&q.Call)
		}
	case dispatch.Refuse:
		switch sink, _ := q.takeSink(); {
		case j.standIn != nil && j.err != errWithdrawn:
			j.standIn.Refused(j.err)
		case j.standIn == nil && sink != nil:
			sink.End(j.err)
		}
		q.leave()
	case dispatch.Abandon:
		q.abandon(j.seat, j.err)
		q.Release()
	case dispatch.CloseContext:
		if j.seat.ContextEnded != nil {
			j.seat.ContextEnded(j.context.id)
		}
		r.monitor.ContextClosed(j.context.view, j.context.reason)
	case dispatch.Notify:
		j.seat.Notify()
	case dispatch.Grow:
		nudge.Send(r.wanted)
	}
}
