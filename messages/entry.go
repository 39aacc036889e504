package messages

import (
	"container/heap"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/mrb-broker/mrb/api"
)

// entry is a message in one queue. A backlog is mostly these, so it stays at 48 bytes.
type entry struct {
	id       uint64
	lane     *Lane
	due      moment // when it is or was ready; while leased, the lease's end or 0; once dead, since when
	expires  moment
	size     uint32 // of the message's record
	place    int32  // in its lane while ready, and otherwise among its queue's others
	timer    int32  // its place among the timers, from 1
	attempts uint16
	priority uint8
	phase    phase
}

// phase is an entry's state.
//
//	staged → delayed ⇄ ready ⇄ leased ⇄ held
//	            └────────┴───────┴→ dead → ready
type phase uint8

const (
	gone phase = iota
	ready
	delayed
	leased
	staged // published by a prepared transaction
	held   // acknowledged by one
	dead
	phases
)

func (p phase) String() string {
	return [...]string{"gone", "ready", "delayed", "leased", "prepared", "prepared", "dead"}[p]
}

func (e *entry) key() []byte { return pairKey(entryRecord, e.id, e.lane.queue.id) }

// wake is when time changes the entry, or 0.
func (e *entry) wake() moment {
	switch {
	case e.phase == leased, e.phase == delayed && (e.expires == 0 || e.due < e.expires):
		return e.due
	case e.phase == ready, e.phase == delayed:
		return e.expires
	}
	return 0
}

// move is the only way from one phase to another.
func (s *state) move(e *entry, to phase) {
	l, q := e.lane, e.lane.queue
	if e.phase == ready {
		heap.Remove(&l.ready, int(e.place))
	} else if e.phase != gone {
		last := pop(&q.others)
		if last != e {
			q.others[e.place], last.place = last, e.place
		}
	}
	l.count(e, -1)
	if e.phase = to; to == ready {
		heap.Push(&l.ready, e)
	} else if to != gone {
		e.place, q.others = int32(len(q.others)), append(q.others, e)
	}
	l.count(e, +1)
	s.arm(e)
	l.refile()
}

// enqueue makes e ready or delayed, by its due time.
func (s *state) enqueue(e *entry, now moment) {
	if e.due > now {
		s.move(e, delayed)
	} else {
		s.move(e, ready)
	}
}

// remove takes an entry out of the index and the store.
func (s *state) remove(e *entry) {
	q := e.lane.queue
	s.move(e, gone)
	if q.volatile() {
		q.bytes -= int64(e.size)
	} else {
		s.batch.Delete(e.key())
		s.core.stored.Add(-recordCost)
	}
	s.memory -= entryMemory
	s.releaseBody(e, q.volatile())
	if q.Kind == requestQueue || q.Kind == resultQueue {
		delete(s.requests, e.id)
		s.memory -= mappedMemory
	}
}

const maxDetail = 1000

// kill makes e a dead letter. A volatile queue has none, and counts it as discarded.
func (s *state) kill(e *entry, reason api.Reason, detail string, now moment) {
	switch q := e.lane.queue; {
	case q.volatile():
		s.discard(e)
	case q.Kind == resultQueue:
		s.remove(e)
	default:
		s.move(e, dead)
		e.due = now
		s.saveEntry(e, obituary{reason, strings.ToValidUTF8(detail[:min(len(detail), maxDetail)], "")})
		s.notify(e.id)
	}
}

func (s *state) discard(e *entry) {
	q := e.lane.queue
	q.discarded++
	q.missed++
	s.remove(e)
}

func (s *state) timeOut(e *entry, now moment) {
	switch {
	case e.phase == leased:
		s.retry(s.lapse(e.lane.queue.leaseOf[e]), 0, "its lease ran out", now)
	case e.expires != 0 && e.expires <= now:
		s.kill(e, api.ReasonExpired, "its time to live has passed", now)
	default:
		s.move(e, ready)
	}
}

// retry follows a failed attempt: the entry waits for delay, or is a dead letter if that was its last.
func (s *state) retry(e *entry, delay time.Duration, detail string, now moment) {
	if int(e.attempts) >= s.limitsOf(e.lane.queue).MaxAttempts {
		s.kill(e, api.ReasonAttempts, detail, now)
		return
	}
	e.due = after(now, delay)
	s.enqueue(e, now)
	s.saveEntry(e, obituary{})
}

// longestBackOff is where the doubling stops, unless the first delay is longer.
const longestBackOff = 5 * time.Minute

// backOff is the wait after e's latest attempt. Up to a quarter is added, so that
// messages that failed together do not come back together.
func (s *state) backOff(e *entry) time.Duration {
	first := s.limitsOf(e.lane.queue).RetryDelay
	delay := first
	for n := uint16(1); n < e.attempts && delay < longestBackOff; n++ {
		delay *= 2
	}
	delay = min(delay, max(first, longestBackOff))
	return delay + rand.N(min(delay/4, math.MaxInt64-delay)+1)
}

// changeLane puts e into another lane of its queue.
func (s *state) changeLane(e *entry, key string, to phase) {
	q := e.lane.queue
	s.move(e, gone)
	e.lane = q.lane(key)
	s.move(e, to)
}
