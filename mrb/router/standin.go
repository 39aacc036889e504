package router

import (
	"bytes"
	"net/netip"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/call"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/mrb/dispatch"
)

// A stand-in is a Request without content that waits in place of stored work.
// Once it has a thread, its owner gives it work to run, or yields the thread.

// Owner is told what becomes of a stand-in. No method may block.
type Owner interface {
	// One of these is called, unless Withdraw succeeds first.
	Won()
	Refused(*api.Error)

	// After Run, the Sink gets the reply, and Left is called once the thread is free.
	call.Sink
	Left()
}

// standIn is guarded by the router's lock.
type standIn struct {
	owner   Owner
	place   dispatch.StandIn
	attempt int // from 1, once it has work
	async   bool
}

// empty reports whether q is a stand-in without work, which nobody is shown.
func (q *Request) empty() bool { return q.standIn.owner != nil && q.standIn.attempt == 0 }

// Place describes the stored work that is first behind a stand-in.
type Place struct {
	ID       uint64
	Priority int
	Waited   time.Duration
	Ready    int // that and the rest
}

// StandIn submits q as a stand-in. Its Address, Filter and context decide where it can run.
func (q *Request) StandIn(p Place, owner Owner) {
	r, t := q.router, &q.ticket
	q.Priority = p.Priority
	q.prepare(owner)
	now := r.lock()
	if r.stopped {
		r.mu.Unlock()
		owner.Refused(errShuttingDown())
		return
	}
	q.standIn = standIn{owner: owner, place: dispatch.StandIn{Ready: p.Ready, Since: now - p.Waited}}
	t.ID, t.StandIn = p.ID, &q.standIn.place
	r.submit(q, now)
}

// Follow moves a stand-in that still waits.
func (q *Request) Follow(p Place) {
	r := q.router
	now := r.lock()
	defer r.unlock()
	if q.ticket.Status == api.Pending {
		r.dispatcher.Follow(&q.ticket, p.ID, p.Priority, dispatch.StandIn{Ready: p.Ready, Since: now - p.Waited})
	}
}

// Withdraw takes a stand-in out of the queue, and reports whether it was still there.
func (q *Request) Withdraw() bool {
	r := q.router
	now := r.lock()
	defer r.unlock()
	waits := q.ticket.Status == api.Pending
	if waits {
		r.dispatcher.Withdraw(&q.ticket, errWithdrawn, now)
	}
	return waits
}

var errWithdrawn = api.Refused(api.RequestCleared, "there is nothing left to stand in for")

// Yield gives back the thread that a stand-in has won.
func (q *Request) Yield() {
	q.router.dispatcher.Yield(&q.ticket, q.router.lock())
	q.router.unlock()
	q.Release()
}

// Work is one attempt at a stored request or message.
type Work struct {
	Caller
	ID         uint64 // of an asynchronous request; a message's attempt gets a new one
	Attempt    int
	Priority   int
	EndContext bool
	Method     string
	URI        []byte
	Header     api.Header
	Body       []byte
	Large      call.Body
}

// Run sends w to the engine whose thread the stand-in has won.
func (q *Request) Run(w *Work) {
	r, t := q.router, &q.ticket
	now := r.lock()
	if q.ID, q.standIn.async = w.ID, w.ID != 0; w.ID == 0 {
		q.ID = r.NextID()
	}
	q.Caller, q.standIn.attempt, q.EndContext = w.Caller, w.Attempt, w.EndContext
	t.ID, t.Priority, t.EndContext = q.ID, w.Priority, w.EndContext
	q.Method, q.URI, q.Header, q.Large = append(q.Method, w.Method...), append(q.URI, w.URI...), append(q.Header, w.Header...), w.Large
	if len(w.Body) > wire.MaxChunk {
		q.Large = inMemory{bytes.NewReader(w.Body)}
	} else {
		q.Body = append(q.Body, w.Body...)
	}
	q.noteStart(now)
	target := q.seat.Target
	r.unlock()
	target.Start(&q.Call)
}

type inMemory struct{ *bytes.Reader }

func (inMemory) Close() error { return nil }

// Clear ends a submitted request as its owner or the supervisor would.
func (q *Request) Clear() {
	q.router.giveUp(q, q.router.lock(), api.RequestCleared, clearedDetail)
}

// AdmitStored returns why q should not be stored as an asynchronous request, if it should not.
func (q *Request) AdmitStored(delayed bool) error {
	r := q.router
	q.prepare(nil)
	now := r.lock()
	defer r.unlock()
	if r.stopped {
		return errShuttingDown()
	} else if err := r.dispatcher.AdmitStored(&q.ticket, delayed, now); err != nil {
		return err
	}
	return nil
}

// SetBacklog records how many stored requests are ready for the application with this names.Key.
func (r *Router) SetBacklog(key string, n int) {
	r.lock()
	defer r.unlock()
	if a := r.apps[key]; a != nil {
		r.dispatcher.SetBacklog(a, n)
	} else {
		r.parked[key] = n
	}
}

// StoredWaitingFor says why a stored request has not started. context is its context's id, or "".
func (r *Router) StoredWaitingFor(v *api.Request, context string) api.Wait {
	wait := api.WaitStart
	address, _ := netip.ParseAddr(v.Client)
	r.with(v.Application, func(a *dispatch.Application, _ time.Duration) {
		wait = r.dispatcher.StoredWaitingFor(&dispatch.Ticket{
			ID: v.ID, App: a, Filter: []byte(v.Filter), Client: r.clients.Load().lookup(address), ContextID: []byte(context),
		})
	})
	return wait
}

// IsListed reports whether the clients map has the address.
func (r *Router) IsListed(address netip.Addr) bool { return r.clients.Load().lookup(address) != nil }

// RecordRefused logs a stored request that has ended while it waited.
func (r *Router) RecordRefused(v api.Request, owner []byte, cause *api.Error) {
	r.with(v.Application, func(a *dispatch.Application, now time.Duration) {
		a.Counts.Total++
		status := a.Counts.End(cause)
		rec, waited := r.history.Next(), time.Since(v.Arrived)
		rec.ID, rec.Application, rec.Priority, rec.Status, rec.Async, rec.Attempt = v.ID, a.Name, v.Priority, status, true, v.Attempt
		rec.Owner, rec.User, rec.Arrived, rec.Wait, rec.Err = string(owner), v.User, now-waited, waited, cause
		rec.Run, rec.Engine, rec.Context, rec.HTTPStatus = 0, 0, 0, 0
		rec.Client, _ = netip.ParseAddr(v.Client)
		rec.SetText([]byte(v.Method), []byte(v.Filter), []byte(v.Program))
	})
}

// NextID returns a number that no request or message has had.
func (r *Router) NextID() uint64 { return r.lastID.Add(1) }

// SkipIDs makes the ids from now on higher than last.
func (r *Router) SkipIDs(last uint64) {
	for old := r.lastID.Load(); old < last && !r.lastID.CompareAndSwap(old, last); {
		old = r.lastID.Load()
	}
}
