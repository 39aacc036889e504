package router

import (
	"bytes"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/call"
	"github.com/mrb-broker/mrb/internal/nudge"
	"github.com/mrb-broker/mrb/monitor/history"
	"github.com/mrb-broker/mrb/mrb/dispatch"
)

// Caller is who sent a request.
type Caller struct {
	Address netip.Addr
	User    string
	Owner   string // equal for the same name and password; "" for nobody
}

// Request is a call and how to dispatch it. It is pooled: NewRequest hands out
// one reference, and its memory is used again after the last Release.
type Request struct {
	// The requester's side fills these in before Submit.
	call.Call
	Caller
	Route      *Route
	Priority   int
	Filter     []byte
	Context    []byte // its id
	NewContext bool
	EndContext bool
	Cookie     []byte // the sticky cookie's value
	Loan       uint64 // the lent engine that another broker has chosen

	router  *Router
	refs    atomic.Int32
	ticket  dispatch.Ticket
	standIn standIn
	seat    *seat // set under the router's lock, before each Start

	mu        sync.Mutex
	sink      call.Sink  // nil once the requester has its answer
	cause     *api.Error // what it was told in place of the reply
	status    int        // of the reply, once that has begun
	delivered bool       // the requester can have all of the reply, though the engine has not ended it

	reply replyState
}

// NewRequest returns an empty request to the route's application.
func (r *Router) NewRequest(route *Route) *Request {
	q := r.spare.Get().(*Request)
	q.refs.Store(1)
	q.Route, q.Priority, q.Sink = route, api.DefaultPriority, (*relay)(q)
	return q
}

// Hold adds a reference.
func (q *Request) Hold() { q.refs.Add(1) }

// Release drops a reference.
func (q *Request) Release() {
	if q.refs.Add(-1) > 0 {
		return
	}
	if q.Large != nil {
		q.Large.Close()
	}
	*q = Request{
		Call:   call.Call{Method: q.Method[:0], URI: q.URI[:0], Header: q.Header[:0], Body: q.Body[:0]},
		Filter: q.Filter[:0], Context: q.Context[:0], Cookie: q.Cookie[:0],
		router: q.router, reply: replyState{out: call.Reply{Header: q.reply.out.Header[:0]}},
	}
	q.router.spare.Put(q)
}

// Submit dispatches the request. sink gets exactly one answer, maybe before Submit returns.
func (q *Request) Submit(sink call.Sink) {
	r, t := q.router, &q.ticket
	q.prepare(sink)
	now := r.lock()
	if err := r.pin(q); err != nil {
		r.mu.Unlock()
		sink.End(err) // this may release q
		return
	}
	q.ID = r.NextID()
	t.ID, t.Arrived, t.Status = q.ID, now, api.Pending
	r.trace(q, now)
	r.submit(q, now)
}

// prepare fills in the ticket.
func (q *Request) prepare(sink call.Sink) {
	t := &q.ticket
	q.sink = sink
	t.App, t.Priority, t.Filter, t.Request = q.Route.app, q.Priority, q.Filter, q
	t.ContextID, t.NewContext, t.EndContext = q.Context, q.NewContext, q.EndContext
	t.Client = q.router.clients.Load().lookup(q.Address)
}

// submit takes the router locked, and unlocks it.
func (r *Router) submit(q *Request, now time.Duration) {
	q.Hold() // the router's, until the ticket ends
	r.dispatcher.Submit(&q.ticket, now)
	if r.dozing {
		r.dozing = false
		nudge.Send(r.awake)
	}
	r.unlock()
}

// noteStart follows the start of a request on its engine. The router is locked.
func (q *Request) noteStart(now time.Duration) {
	if c := q.ticket.Context(); c != nil && c.Opener == nil {
		c.Opener = q.Caller
	}
	q.router.trace(q, now)
}

// leave drops the router's reference, once the ticket has ended.
func (q *Request) leave() {
	if owner := q.standIn.owner; owner != nil {
		owner.Left()
	}
	q.Release()
}

// pin names the engine that q asks for, if any.
func (r *Router) pin(q *Request) *api.Error {
	switch {
	case q.Loan != 0:
		s := r.seats[q.Loan]
		if s == nil {
			return api.Refused(api.EngineLost, "the lent engine has ended")
		}
		q.ticket.Engine = &s.engine
	case r.stopped:
		return errShuttingDown()
	case len(q.Cookie) > 0:
		if s := r.sticky[string(q.Cookie)]; s != nil {
			q.ticket.Engine = &s.engine
		}
	}
	return nil
}

// Cancel gives a submitted request up because its requester has left. The sink
// still gets its answer, unless it has had it.
func (q *Request) Cancel() {
	q.router.giveUp(q, q.router.lock(), api.RequesterGone, "the requester left before the reply had ended")
}

// giveUp ends q for its requester. It takes the router locked, and unlocks it.
func (r *Router) giveUp(q *Request, now time.Duration, code api.Code, detail string) {
	status, seat := q.ticket.Status, q.seat
	if status == api.Pending {
		r.dispatcher.Withdraw(&q.ticket, api.Refused(code, "%s", detail), now)
	}
	r.unlock()
	if status == api.Executing {
		q.abandon(seat, api.Interrupted(code, "%s", detail))
	}
}

// abandon answers a running request with err, and asks its engine to stop.
func (q *Request) abandon(s *seat, err *api.Error) {
	q.mu.Lock()
	sink := q.sink
	// RequesterTimeout does not cut a stream, and a requester that has its reply is free to leave.
	if sink == nil || err.Code == api.RequestTimeout && q.status != 0 || err.Code == api.RequesterGone && q.delivered {
		q.mu.Unlock()
		return
	}
	err = q.stamp(err)
	q.sink, q.cause = nil, err
	q.mu.Unlock()
	q.Cancelled.Store(true)
	s.Target.Cancel(q.ID)
	sink.End(err)
}

// Grant lets n more bytes of the reply through, if that has begun.
func (q *Request) Grant(n int) {
	q.mu.Lock()
	begun := q.status != 0
	q.mu.Unlock()
	if begun {
		q.seat.Target.Grant(q.ID, n)
	}
}

// takeSink returns the sink for the request's one answer, or else the answer that it has had.
func (q *Request) takeSink() (call.Sink, *api.Error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	sink := q.sink
	q.sink = nil
	return sink, q.cause
}

// stamp returns err, which other requests may share, with q's id.
func (q *Request) stamp(err *api.Error) *api.Error {
	if err == nil {
		return nil
	}
	own := *err
	own.RequestID = q.ID
	return &own
}

// describe fills in all of rec but the reply. The router is locked.
func (q *Request) describe(rec *history.Record, now time.Duration) {
	t := &q.ticket
	rec.ID, rec.Application, rec.Priority, rec.Status = q.ID, q.Route.Name, t.Priority, t.Status
	rec.Owner, rec.User, rec.Client, rec.Arrived = q.Owner, q.User, q.Address, t.WaitingSince()
	rec.Async, rec.Attempt = q.standIn.async, q.standIn.attempt
	rec.Wait, rec.Run, rec.Engine, rec.Context = now-rec.Arrived, 0, 0, 0
	if t.Status != api.Pending && t.Engine != nil {
		rec.Wait, rec.Run, rec.Engine = t.Started-rec.Arrived, now-t.Started, t.Engine.ID
	}
	if c := t.Context(); c != nil {
		rec.Context = c.Number
	}
	program := q.URI
	if i := bytes.IndexByte(program, '?'); i >= 0 {
		program = program[:i] // a query may hold secrets
	}
	rec.SetText(q.Method, q.Filter, program)
}

// view shows a request that has not ended. The router is locked.
func (r *Router) view(q *Request, now time.Duration) api.Request {
	var rec history.Record
	q.describe(&rec, now)
	return rec.View(epoch(now))
}

func (r *Router) trace(q *Request, now time.Duration) {
	if r.monitor.Tracing() {
		view := r.view(q, now)
		r.monitor.Request(&view)
	}
}

// record writes an ended request into the history. The router is locked.
func (r *Router) record(q *Request, status int, err *api.Error, now time.Duration) {
	rec := r.history.Next()
	q.describe(rec, now)
	rec.HTTPStatus, rec.Err = status, err
	if r.monitor.Tracing() {
		view := rec.View(epoch(now))
		r.monitor.Request(&view)
	}
}
