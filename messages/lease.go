package messages

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/nudge"
)

// lease is one attempt at an entry. Its number is the receipt, and is never used
// again, so a late answer to an earlier attempt is refused.
type lease struct {
	number   uint64
	entry    *entry
	consumer *Consumer // only a windowed one
	readyAt  moment
}

func (l *lease) receipt() string { return strconv.FormatUint(l.number, 36) }

func (s *state) beginLease(e *entry, to *Consumer, now moment) *lease {
	q := e.lane.queue
	s.lastLease++
	l := &lease{number: s.lastLease, entry: e, readyAt: e.due}
	s.leases[l.number], q.leaseOf[e] = l, l
	if e.due = 0; to != nil {
		e.due = after(now, to.Lease)
		if to.window > 0 {
			l.consumer, to.leases[l] = to, struct{}{}
		}
	}
	e.attempts++
	if e.lane.ready.byArrival {
		e.lane.holder = to
	}
	s.move(e, leased)
	s.saveEntry(e, obituary{})
	return l
}

// endLease returns the entry, which is still in the phase leased.
func (s *state) endLease(l *lease) *entry {
	delete(s.leases, l.number)
	delete(l.entry.lane.queue.leaseOf, l.entry)
	if c := l.consumer; c != nil {
		delete(c.leases, l)
		nudge.Send(c.wake)
	}
	return l.entry
}

// lapse is endLease for one that has run out. It keeps its place in the consumer's window
// until that answers, or a frozen consumer would use up one message's attempts after another.
func (s *state) lapse(l *lease) *entry {
	if c := l.consumer; c != nil {
		c.queue.lapsed[l.number] = c
		c.lapsed++
	}
	return s.endLease(l)
}

// findLease returns the lease of a receipt, or nil if that is stale. It counts as an answer to a lapsed one.
func (s *state) findLease(q *queue, receipt string) *lease {
	number, _ := strconv.ParseUint(receipt, 36, 64) // no lease has the number that an error gives
	if l := s.leases[number]; l != nil && l.entry.lane.queue == q {
		return l
	}
	if c := q.lapsed[number]; c != nil {
		delete(q.lapsed, number)
		c.lapsed--
		nudge.Send(c.wake)
	}
	return nil
}

func errStale(receipts []string, rest string) error {
	return api.Refused(api.StaleReceipt, "the lease of %d of the receipts has ended, and their messages may go to another consumer (%.200s); %s",
		len(receipts), strings.Join(receipts[:min(len(receipts), 10)], ", "), rest)
}

// settle applies a change to each lease of the receipts, and refuses those that are stale.
func (c *Core) settle(name string, receipts []string, apply func(s *state, l *lease, now moment)) (api.Count, error) {
	var stale []string
	err := c.do(func(s *state) error {
		q, err := s.findOwn(name)
		if err != nil {
			return err
		}
		now := s.now()
		q.lastUsed = now
		for _, receipt := range receipts {
			if l := s.findLease(q, receipt); l != nil {
				apply(s, l, now)
			} else {
				stale = append(stale, receipt)
			}
		}
		return nil
	})
	if err == nil && len(stale) > 0 {
		err = errStale(stale, "any others were accepted")
	}
	return api.Count{Count: len(receipts) - len(stale)}, err
}

// settleOne ends a lease that the core's own caller holds, and applies a change to its entry.
func (c *Core) settleOne(l *lease, apply func(s *state, e *entry, now moment)) error {
	return c.do(func(s *state) error {
		if s.leases[l.number] != l {
			return errStale([]string{l.receipt()}, "nothing was changed")
		}
		apply(s, s.endLease(l), s.now())
		return nil
	})
}

// Ack removes the messages for good.
func (c *Core) Ack(queue string, r api.Receipts) (api.Count, error) {
	return c.settle(queue, r.Receipts, func(s *state, l *lease, _ moment) { s.acknowledge(s.endLease(l)) })
}

func (s *state) acknowledge(e *entry) {
	e.lane.queue.acknowledged++
	s.remove(e)
}

// Nack fails the attempts. The messages come back after their back-off, or are dead letters.
func (c *Core) Nack(queue string, r api.Receipts) (api.Count, error) {
	detail := cmp.Or(r.Reason, "its consumer refused it")
	return c.settle(queue, r.Receipts, func(s *state, l *lease, now moment) {
		delay := s.backOff(l.entry)
		if r.Delay != nil {
			delay = time.Duration(*r.Delay)
		}
		s.retry(s.endLease(l), delay, detail, now)
	})
}

// Return gives messages back untried: they are ready at once, and the attempts do not count.
func (c *Core) Return(queue string, r api.Receipts) (api.Count, error) {
	return c.settle(queue, r.Receipts, func(s *state, l *lease, _ moment) { s.refund(s.endLease(l), l.readyAt) })
}

func (s *state) refund(e *entry, readyAt moment) {
	e.attempts--
	e.due = readyAt
	s.move(e, ready)
	s.saveEntry(e, obituary{})
}

// Extend renews the leases from now.
func (c *Core) Extend(queue string, r api.Receipts) (api.Count, error) {
	renewed := map[*Consumer]bool{nil: true}
	return c.settle(queue, r.Receipts, func(s *state, l *lease, now moment) {
		renew := func(e *entry) {
			e.due = after(now, time.Duration(cmp.Or(r.Lease, e.lane.queue.Lease)))
			s.arm(e)
		}
		if renew(l.entry); r.Stream && !renewed[l.consumer] {
			renewed[l.consumer] = true
			for other := range l.consumer.leases {
				renew(other.entry)
			}
		}
	})
}
