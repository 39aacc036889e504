package messages

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/nudge"
	"github.com/mrb-broker/mrb/messages/store"
)

// batchBytes is the size past which one Next takes no further message.
const batchBytes = 4 << 20

// Consumer takes messages from a queue. One goroutine calls Next.
type Consumer struct {
	// Lease is the queue's when the consumer was opened. It stays, since the consumer renews by it.
	Lease time.Duration

	queue  *queue
	window int // the most deliveries that it has unsettled; 0 if they outlive it
	wake   chan struct{}

	waiting *list.Element
	leases  map[*lease]struct{}
	lapsed  int      // deliveries whose lease ran out, and which it has not answered
	open    laneHeap // the ordered lanes that offer their head to it alone
	closed  bool
}

// Delivery is a message under a lease.
type Delivery struct {
	Stored
	Receipt  string
	Attempt  int
	Priority int
	Missed   uint64 // discarded by a volatile queue since its last delivery

	lease  *lease
	record []byte
}

// Consume opens a consumer. With a window, it has at most so many deliveries
// unsettled, and closing it ends their leases. With 0, it is one visit to the queue.
func (c *Core) Consume(name string, window int) (consumer *Consumer, err error) {
	err = c.look(func(s *state) error {
		q, err := s.findOwn(name)
		if err == nil {
			err = q.checkConsumable()
		}
		if err != nil {
			return err
		}
		q.consumers++
		consumer = &Consumer{Lease: time.Duration(q.Lease), queue: q, window: window, wake: make(chan struct{}, 1), leases: map[*lease]struct{}{}}
		return nil
	})
	return consumer, err
}

func (q *queue) checkConsumable() error {
	switch {
	case q.state != q.state.core.state:
		return errReopened()
	case q.deleted:
		return api.Refused(api.NotFound, "the queue %q has been deleted", q.Name)
	case q.Application != "":
		return api.Refused(api.Conflict, "the queue %q feeds the application %q, and has no other consumers", q.Name, q.Application)
	}
	return nil
}

// Close ends the consumer. A volatile queue goes with its last windowed one.
func (c *Consumer) Close() {
	c.end(func(s *state, l *lease, now moment) { s.retry(s.endLease(l), 0, "its consumer left", now) })
}

// Leave is Close for a consumer that has not tried what it still holds, so those attempts do not count.
func (c *Consumer) Leave() {
	c.end(func(s *state, l *lease, _ moment) { s.refund(s.endLease(l), l.readyAt) })
}

func (c *Consumer) end(settle func(*state, *lease, moment)) {
	q, s := c.queue, c.queue.state
	_ = s.core.look(func(current *state) error { // a dropped state needs no care
		if current != s || c.closed {
			return nil
		}
		c.closed = true
		c.stopWaiting()
		nudge.Send(c.wake)
		now := s.now()
		q.consumers--
		q.lastUsed = now
		for l := range c.leases {
			settle(s, l, now)
		}
		if c.lapsed > 0 {
			maps.DeleteFunc(q.lapsed, func(_ uint64, holder *Consumer) bool { return holder == c })
		}
		if q.volatile() && q.consumers == 0 && c.window > 0 && !q.deleted {
			s.dropVolatile(q)
		}
		q.wakeOne()
		return nil
	})
	nudge.Send(s.core.wake)
}

var errClosed = errors.New("the consumer is closed")

// Next waits for at least one message and returns up to limit, or none when ctx
// ends. What is ready is returned even if ctx has ended before the call.
func (c *Consumer) Next(ctx context.Context, limit int) ([]*Delivery, error) {
	s := c.queue.state
	for {
		var taken []*Delivery
		err := s.core.do(func(*state) (err error) {
			taken, err = c.take(max(limit, 1))
			return err
		})
		if err == nil {
			if taken = s.load(taken); len(taken) > 0 {
				return taken, nil
			}
			continue
		} else if !errors.Is(err, errNothing) {
			return nil, err
		}
		select {
		case <-c.wake:
		case <-s.dropped:
		case <-ctx.Done():
			s.core.mu.Lock()
			defer s.core.mu.Unlock()
			c.stopWaiting()
			c.queue.wakeOne()
			return nil, nil
		}
	}
}

func (c *Consumer) stopWaiting() {
	if c.waiting != nil {
		c.queue.waiting.Remove(c.waiting)
		c.waiting = nil
	}
}

// take leases what is ready, or else joins the queue's waiting consumers.
func (c *Consumer) take(limit int) (taken []*Delivery, err error) {
	q, s := c.queue, c.queue.state
	c.stopWaiting()
	if err := q.checkConsumable(); err != nil {
		return nil, err
	} else if c.closed {
		return nil, errClosed
	}
	if c.window > 0 {
		limit = min(limit, c.window-len(c.leases)-c.lapsed)
	}
	now := s.now()
	for size := int64(0); len(taken) < limit && size < batchBytes && !q.Paused; {
		l := c.nextLane()
		if l == nil {
			break
		}
		if d := s.deliver(l.head(), c, now); d != nil {
			taken, size = append(taken, d), size+int64(d.lease.entry.size)
			if b := s.bodies[d.ID]; b != nil {
				size += b.size
			}
		}
	}
	if q.wakeOne(); len(taken) > 0 {
		return taken, nil
	}
	if limit > 0 {
		c.waiting = q.waiting.PushBack(c)
	}
	return nil, errNothing
}

// nextLane returns the lane with the first entry that this consumer may take, or nil.
func (c *Consumer) nextLane() (best *Lane) {
	for _, open := range [...]laneHeap{c.queue.open, c.open} {
		if len(open) > 0 && (best == nil || open[0].head().before(best.head())) {
			best = open[0]
		}
	}
	return best
}

// deliver begins an attempt. It returns nil if e has become a dead letter instead.
// Without a consumer, the lease has no end: its holder settles it.
func (s *state) deliver(e *entry, to *Consumer, now moment) *Delivery {
	q := e.lane.queue
	if e.expires != 0 && e.expires <= now {
		s.timeOut(e, now)
	} else if int(e.attempts) >= s.limitsOf(q).MaxAttempts {
		s.kill(e, api.ReasonAttempts, "it has no attempt left; the broker may have stopped during the last", now)
	}
	if e.phase != ready {
		nudge.Send(s.core.wake)
		return nil
	}
	l := s.beginLease(e, to, now)
	d := &Delivery{Stored: Stored{ID: e.id}, Receipt: l.receipt(), Attempt: int(e.attempts), Priority: int(e.priority), Missed: q.missed, lease: l}
	if q.missed = 0; q.volatile() {
		d.record = s.bodies[e.id].record
	}
	return d
}

// load reads the bodies of synced deliveries, and returns those that it could read.
func (s *state) load(taken []*Delivery) []*Delivery {
	whole := taken[:0]
	for i, d := range taken {
		var err error
		if d.Stored, err = s.read(d.ID, d.record); err == nil {
			err = d.Large.verify()
		}
		switch {
		case err == nil:
			whole = append(whole, d)
		case isLost(err):
			// A lease that has ended meanwhile explains a missing record, and needs no more.
			_ = s.core.settleOne(d.lease, func(s *state, e *entry, now moment) {
				s.report(Damaged, "Message %d of the queue %q is damaged, and has been set aside: %v", e.id, e.lane.queue.Name, err)
				s.kill(e, api.ReasonDamaged, err.Error(), now)
			})
		default:
			s.postpone(taken[i:], err)
			return whole
		}
	}
	return whole
}

// isLost reports whether reading a record again cannot help.
func isLost(err error) bool { return errors.Is(err, errDamaged) || errors.Is(err, store.ErrNotFound) }

// postpone fails the first delivery, which could not be read, and takes back the rest so that they do not overtake it.
func (s *state) postpone(taken []*Delivery, cause error) {
	_ = s.core.do(func(s *state) error { // a store that has failed has ended the leases
		for i, d := range taken {
			switch l := d.lease; {
			case s.leases[l.number] != l:
			case i == 0:
				s.retry(s.endLease(l), max(s.backOff(l.entry), time.Second), fmt.Sprintf("it could not be read: %v", cause), s.now())
			default:
				s.refund(s.endLease(l), l.readyAt)
			}
		}
		return nil
	})
}
