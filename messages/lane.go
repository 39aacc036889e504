package messages

import (
	"container/heap"

	"github.com/mrb-broker/mrb/internal/nudge"
)

// A lane's key begins with one of these. The rest is the publisher or, for a stored request, the caller's.
const (
	plainLane   = "p" // by priority, any number at once
	orderedLane = "o" // by arrival, to one consumer at a time; one that waits for a retry holds up the rest
	serialLane  = "s" // by priority, one at a time
)

// Lane is the entries of a queue that wait for the same thing.
type Lane struct {
	queue *queue
	key   string
	ready entryHeap
	among *laneHeap // the queue's open lanes, its holder's, or none
	place int       // there
	dirty bool

	entries int       // in any phase
	out     int       // leased or held
	retries int       // delayed after an attempt
	holder  *Consumer // of those that are out of an ordered lane
}

func (q *queue) lane(key string) *Lane {
	l := q.lanes[key]
	if l == nil {
		l = &Lane{queue: q, key: key, ready: entryHeap{byArrival: key[:1] == orderedLane}}
		q.lanes[key] = l
		q.state.memory += l.memory()
	}
	return l
}

// memory is 0 for a queue's plain lane, which stays when it is empty.
func (l *Lane) memory() int64 {
	if l.key == plainLane {
		return 0
	}
	return 2*mappedMemory + int64(len(l.key))
}

// count adds n to the counts of e's phase.
func (l *Lane) count(e *entry, n int) {
	if e.phase == gone {
		return
	}
	l.entries += n
	l.queue.counts[e.phase] += n
	switch {
	case e.phase == leased, e.phase == held:
		l.out += n
	case e.phase == delayed && e.attempts > 0:
		l.retries += n
	}
}

// offers reports whether the lane's head may go to the consumer, which may be nil.
func (l *Lane) offers(to *Consumer) bool {
	switch {
	case len(l.ready.entries) == 0:
		return false
	case l.key[:1] == orderedLane:
		return l.retries == 0 && (l.out == 0 || to != nil && to == l.holder)
	}
	return l.key[:1] == plainLane || l.out == 0
}

func (l *Lane) head() *entry { return l.ready.entries[0] }

// refile follows any change to the lane, and wakes whoever can now take from it.
func (l *Lane) refile() {
	q := l.queue
	if l.out == 0 {
		l.holder = nil
	}
	var among *laneHeap
	if l.offers(nil) {
		among = &q.open
	} else if l.offers(l.holder) {
		among = &l.holder.open
	}
	if l.among != among && l.among != nil {
		heap.Remove(l.among, l.place)
	}
	switch {
	case among == nil:
	case among == l.among:
		heap.Fix(among, l.place)
	case among == &q.open:
		heap.Push(among, l)
		q.wakeOne()
	default:
		heap.Push(among, l)
		nudge.Send(l.holder.wake)
	}
	l.among = among
	if l.entries == 0 && l.key != plainLane {
		delete(q.lanes, l.key)
		q.state.memory -= l.memory()
	}
	if q.Application != "" {
		l.touch()
	}
}

// touch has the next Heads report the lane.
func (l *Lane) touch() {
	if c := l.queue.state.core; !l.dirty && !l.queue.state.loading {
		l.dirty, c.dirty = true, append(c.dirty, l)
		nudge.Send(c.fed)
	}
}

func (e *entry) before(other *entry) bool {
	return e.priority > other.priority || e.priority == other.priority && e.id < other.id
}

// entryHeap has a lane's next entry on top.
type entryHeap struct {
	entries   []*entry
	byArrival bool
}

func (h *entryHeap) Len() int { return len(h.entries) }

func (h *entryHeap) Less(i, j int) bool {
	if h.byArrival {
		return h.entries[i].id < h.entries[j].id
	}
	return h.entries[i].before(h.entries[j])
}

func (h *entryHeap) Swap(i, j int) {
	e := h.entries
	e[i], e[j] = e[j], e[i]
	e[i].place, e[j].place = int32(i), int32(j)
}

func (h *entryHeap) Push(x any) {
	e := x.(*entry)
	e.place, h.entries = int32(len(h.entries)), append(h.entries, e)
}

func (h *entryHeap) Pop() any { return pop(&h.entries) }

// laneHeap has the lane with a queue's next entry on top.
type laneHeap []*Lane

func (h laneHeap) Len() int           { return len(h) }
func (h laneHeap) Less(i, j int) bool { return h[i].head().before(h[j].head()) }

func (h laneHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i, j
}

func (h *laneHeap) Push(x any) {
	x.(*Lane).place = len(*h)
	*h = append(*h, x.(*Lane))
}

func (h *laneHeap) Pop() any { return pop((*[]*Lane)(h)) }
