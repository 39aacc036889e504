package messages

import (
	"container/list"
	"encoding/binary"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/nudge"
)

// kind says who uses a queue. Clients can send to, and receive from, only their own kind.
type kind string

const (
	clientQueue    kind = "client"
	requestQueue   kind = "requests" // of one application
	resultQueue    kind = "results"  // nothing consumes it; its entries expire
	unmatchedQueue kind = "unmatched"
)

// definition is a queue's record.
type definition struct {
	Name   string `json:"name"`
	Kind   kind   `json:"kind"`
	Paused bool   `json:"paused"`
	api.QueueSpec
	Owner *api.Client `json:"owner,omitempty"`
}

type queue struct {
	definition
	state   *state
	id      uint32
	filters []filter // by subscription
	deleted bool

	lanes   map[string]*Lane
	open    laneHeap // those that offer their head to anyone
	others  []*entry // those that are not ready
	counts  [phases]int
	leaseOf map[*entry]*lease

	consumers int
	waiting   list.List            // of *Consumer
	lastUsed  moment               // by a consumer
	lapsed    map[uint64]*Consumer // by lease: see lapse

	arrivals                              []*entry // of a volatile queue, oldest first; some are gone
	bytes                                 int64    // that those hold in memory
	acknowledged, discarded, filterErrors uint64
	missed                                uint64 // discarded since the last delivery
}

func (s *state) addQueue(id uint32, d definition) *queue {
	q := &queue{definition: d, state: s, id: id, lanes: map[string]*Lane{}, leaseOf: map[*entry]*lease{}, lapsed: map[uint64]*Consumer{}, lastUsed: s.now()}
	s.queues[d.Name], s.lastQueue = q, max(s.lastQueue, id)
	s.memory += d.memory()
	return q
}

// memory is about what a client's declaration takes, with its filters compiled.
func (d *definition) memory() (n int64) {
	if d.Kind != clientQueue {
		return 0
	}
	for _, sub := range d.Subscriptions {
		n += int64(4*mappedMemory + len(sub.Topic) + 32*len(sub.Filter))
	}
	return n + 8*mappedMemory
}

// ownQueue returns one of the core's own queues, which is made when it is first needed.
func (s *state) ownQueue(d definition) *queue {
	q := s.queues[d.Name]
	if q == nil {
		q = s.addQueue(s.lastQueue+1, d)
		q.save()
	}
	return q
}

func (q *queue) key() []byte { return binary.BigEndian.AppendUint32([]byte{queueRecord}, q.id) }

func (q *queue) save() {
	if !q.volatile() {
		q.state.putJSON(q.key(), q.definition)
	}
}

// find returns a queue of any kind.
func (s *state) find(name string) (*queue, error) {
	if q := s.queues[name]; q != nil && q.Kind != resultQueue {
		return q, nil
	}
	return nil, NoQueue(name)
}

// findOwn returns a queue that clients may send to and receive from.
func (s *state) findOwn(name string) (*queue, error) {
	if q := s.queues[name]; q != nil && q.Kind == clientQueue {
		return q, nil
	}
	return nil, NoQueue(name)
}

// NoQueue is the error for a queue that is not there.
func NoQueue(name string) error {
	return api.Refused(api.NotFound, "there is no queue %.100q; declare it first", name)
}

func (q *queue) volatile() bool { return q.Storage == api.Volatile }

func (q *queue) size() (n int) {
	for _, count := range q.counts {
		n += count
	}
	return n
}

// entries yields every entry, in no order. The queue must not change meanwhile.
func (q *queue) entries() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		all := func(entries []*entry) bool {
			return !slices.ContainsFunc(entries, func(e *entry) bool { return !yield(e) })
		}
		for _, l := range q.lanes {
			if !all(l.ready.entries) {
				return
			}
		}
		all(q.others)
	}
}

// limitsOf gives the limits of attempts, which for stored requests follow the configuration.
func (s *state) limitsOf(q *queue) RequestLimits {
	if q.Kind == requestQueue {
		limits := s.core.settings.Load().Requests(q.Application)
		limits.MaxAttempts = min(limits.MaxAttempts, math.MaxUint16)
		return limits
	}
	return RequestLimits{MaxAttempts: q.MaxAttempts, RetryDelay: time.Duration(q.RetryDelay)}
}

// wakeOne wakes the consumer that has waited longest, if there is something for it.
// That one calls wakeOne in its turn, whether it takes anything or not.
func (q *queue) wakeOne() {
	if first := q.waiting.Front(); first != nil && len(q.open) > 0 && !q.Paused {
		c := q.waiting.Remove(first).(*Consumer)
		c.waiting = nil
		nudge.Send(c.wake)
	}
}

func (q *queue) wakeAll() {
	for e := q.waiting.Front(); e != nil; e = e.Next() {
		nudge.Send(e.Value.(*Consumer).wake)
	}
	for _, c := range q.lapsed {
		nudge.Send(c.wake)
	}
	q.touchLanes()
}

func (q *queue) touchLanes() {
	if q.Application != "" {
		for _, l := range q.lanes {
			l.touch()
		}
	}
}

// volatileShare is the part of MaxMemory that one volatile queue may fill, so that
// a subscriber which has stopped does not get everyone's messages refused.
const volatileShare = 4

// bound keeps a volatile queue within its size by discarding the oldest that wait.
func (q *queue) bound() {
	isGone := func(e *entry) bool { return e.phase == gone }
	if len(q.arrivals) > 2*q.size()+64 {
		q.arrivals = slices.DeleteFunc(q.arrivals, isGone)
	}
	share := q.state.core.settings.Load().MaxMemory / volatileShare
	for {
		if waiting := q.counts[ready] + q.counts[delayed]; waiting <= q.MaxMessages && (q.bytes <= share || waiting <= 1) {
			return
		}
		// Entries that are out with consumers stay, and close the gap.
		i := slices.IndexFunc(q.arrivals, func(e *entry) bool { return e.phase <= delayed })
		if e := q.arrivals[i]; !isGone(e) {
			q.state.discard(e)
		}
		copy(q.arrivals[1:], q.arrivals[:i])
		q.arrivals = q.arrivals[1:]
	}
}

func (q *queue) view(now moment) api.Queue {
	v := api.Queue{
		Name: q.Name, QueueSpec: q.QueueSpec, Owner: q.Owner, Paused: q.Paused, Consumers: q.consumers,
		Ready: q.counts[ready], Delayed: q.counts[delayed], Leased: q.counts[leased], Prepared: q.counts[staged] + q.counts[held],
		Dead: q.counts[dead], Acknowledged: q.acknowledged, Discarded: q.discarded, FilterErrors: q.filterErrors,
	}
	if v.Subscriptions == nil {
		v.Subscriptions = []api.Subscription{}
	}
	for _, l := range q.lanes {
		if len(l.ready.entries) > 0 {
			v.OldestWaitMS = max(v.OldestWaitMS, float64(now-l.head().due))
		}
	}
	return v
}
