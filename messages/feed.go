package messages

import (
	"io"
	"time"

	"github.com/mrb-broker/mrb/api"
)

// This file is for the one caller that runs messages as requests. It follows the
// head of each lane, and claims that when there is a thread for it.

// Head is the state of a lane of a queue that feeds an application.
type Head struct {
	Lane        *Lane
	Application string
	Key         string // the stored requests' Lane; "" for a client's queue
	Requests    bool   // the lane holds stored requests, and not a client's messages

	Ready    int // how many could be claimed at once; if any, the first is:
	ID       uint64
	Priority int
	Waited   time.Duration
}

// Fed is signalled when Heads has something new.
func (c *Core) Fed() <-chan struct{} { return c.fed }

// Heads appends the lanes that have changed since the last call. It tells backlog how
// many stored requests their applications have ready, with the Core locked, so that no
// Request.Admit comes between a count and its use.
func (c *Core) Heads(heads []Head, backlog func(application string, ready int)) []Head {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range c.dirty {
		q := l.queue
		h := Head{Lane: l, Application: q.Application, Requests: q.Kind == requestQueue}
		if h.Requests {
			h.Key = l.key[1:]
			n := 0
			if s := c.state; s != nil && s.queues[q.Name] != nil {
				n = s.queues[q.Name].counts[ready]
			}
			backlog(h.Application, n)
		}
		if l.claimable(c) {
			e := l.head()
			h.Ready, h.ID, h.Priority, h.Waited = 1, e.id, int(e.priority), q.state.now().sub(e.due)
			if l.key[:1] == plainLane {
				h.Ready = len(l.ready.entries)
			}
		}
		l.dirty, heads = false, append(heads, h)
	}
	clear(c.dirty)
	c.dirty = c.dirty[:0]
	return heads
}

func (l *Lane) claimable(c *Core) bool {
	q := l.queue
	return q.state == c.state && q.Application != "" && !q.Paused && !q.deleted && l.offers(nil)
}

// Claim is an attempt at the head of a lane. Its lease lasts until one of Finish, Fail and Refund.
type Claim struct {
	*Delivery
	Queue   string
	Program string // of a client's queue

	state  *state
	stored bool // it is a stored request
	synced chan error
}

// Claim begins an attempt, or returns nil if the lane has nothing. It does not
// wait. Either way, the next Heads reports the lane.
func (c *Core) Claim(l *Lane) *Claim {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := l.queue.state
	for l.touch(); l.claimable(c); {
		if d := s.deliver(l.head(), nil, s.now()); d != nil {
			claim := &Claim{Delivery: d, Queue: l.queue.Name, Program: l.queue.Program, state: s, stored: l.queue.Kind == requestQueue, synced: make(chan error, 1)}
			s.await(waiter{done: func(err error) { claim.synced <- err }})
			return claim
		}
	}
	return nil
}

// Load waits until the attempt is counted on disk, and reads the message. If it
// reports false, the claim is over.
func (cl *Claim) Load() bool {
	return <-cl.synced == nil && len(cl.state.load([]*Delivery{cl.Delivery})) > 0
}

// Dropped is closed if the store fails. The claim is then void, and its message will be claimed again.
func (cl *Claim) Dropped() <-chan struct{} { return cl.state.dropped }

// Finish acknowledges the message. A stored request's result, with the body in r,
// is committed with that. After an error from r or the budget, the claim is still open.
func (cl *Claim) Finish(result Envelope, r io.Reader) error {
	c := cl.state.core
	if r == nil || !cl.stored {
		return c.settleOne(cl.lease, func(s *state, e *entry, _ moment) { s.acknowledge(e) })
	}
	d := &draft{Message: &Message{Envelope: result}}
	if err := d.readBody(c, r, true); err != nil {
		return err
	}
	defer d.upload.abandon(c)
	return c.do(func(s *state) error {
		if s.leases[cl.lease.number] != cl.lease {
			return errStale([]string{cl.Receipt}, "its result is not kept")
		}
		if err := s.admit(max(0, d.cost()-int64(cl.lease.entry.size)), true); err != nil {
			return err
		}
		s.conclude(s.endLease(cl.lease), d)
		return nil
	})
}

// Failure is why an attempt gave no result.
type Failure struct {
	Detail   string
	MinDelay time.Duration // before the next attempt
	// Lost says that the engine ended during the attempt. A message that keeps meeting
	// this goes on one at a time, so that one which kills engines takes no other with it.
	Lost bool
}

// Fail ends the attempt. The message comes back after its back-off, or is a dead letter.
func (cl *Claim) Fail(f Failure) error {
	return cl.state.core.settleOne(cl.lease, func(s *state, e *entry, now moment) {
		if key := e.lane.key; f.Lost && key[:1] == plainLane && int(e.attempts) >= min(2, s.limitsOf(e.lane.queue).MaxAttempts-1) {
			s.changeLane(e, serialLane+key[1:], leased)
		}
		s.retry(e, max(s.backOff(e), min(f.MinDelay, time.Hour)), f.Detail, now)
	})
}

// Refund ends the attempt as if it had not begun.
func (cl *Claim) Refund() error {
	return cl.state.core.settleOne(cl.lease, func(s *state, e *entry, _ moment) { s.refund(e, cl.lease.readyAt) })
}

// errNoRequest does not say whether there ever was one.
func errNoRequest() error {
	return api.Refused(api.NotFound, "there is no such request or result: it was deleted, or its ResultTTL has passed")
}
