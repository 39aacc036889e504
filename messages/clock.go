package messages

import (
	"container/heap"
	"time"
)

// moment is a time in milliseconds since 1970, as the wall clock gave it when the
// store was opened and the monotonic clock has counted since. So setting the
// clock moves no timer. The store holds wall-clock times, which apply after a restart.
type moment int64

func (m moment) add(d time.Duration) moment {
	return m + moment(d/time.Millisecond) + moment(min(d%time.Millisecond, 1))
}

func (m moment) sub(earlier moment) time.Duration { return time.Duration(m-earlier) * time.Millisecond }

type clock struct {
	opened time.Time
	skew   moment // how far the wall clock has been set since
}

func (c *clock) now() moment {
	return moment(c.opened.Add(time.Since(c.opened)).UnixMilli())
}

// after is the first moment by which d has surely passed since now, which is rounded down.
func after(now moment, d time.Duration) moment {
	if d == 0 {
		return now
	}
	return now.add(d) + 1
}

func (c *clock) wall(m moment) time.Time { return time.UnixMilli(int64(m + c.skew)) }

// stored is m as the store holds it; 0 stays "never".
func (c *clock) stored(m moment) uint64 {
	if m == 0 {
		return 0
	}
	return uint64(m + c.skew)
}

// timers is a heap of the entries that time will change.
type timers []*entry

func (t timers) Len() int           { return len(t) }
func (t timers) Less(i, j int) bool { return t[i].wake() < t[j].wake() }

func (t timers) Swap(i, j int) {
	t[i], t[j] = t[j], t[i]
	t[i].timer, t[j].timer = int32(i+1), int32(j+1)
}

func (t *timers) Push(x any) {
	*t = append(*t, x.(*entry))
	x.(*entry).timer = int32(len(*t))
}

func (t *timers) Pop() any {
	e := pop((*[]*entry)(t))
	e.timer = 0
	return e
}

// pop removes the last item, and gives back the memory of a slice that has shrunk.
func pop[T any](s *[]T) T {
	last := len(*s) - 1
	item := (*s)[last]
	clear((*s)[last:])
	if *s = (*s)[:last]; cap(*s) > 4096 && last < cap(*s)/4 {
		*s = append([]T(nil), *s...)
	}
	return item
}

// sweepSize is the most entries that one hold of the lock changes.
const sweepSize = 4096

// tick applies what is due, and returns when to call it again.
func (s *state) tick(now moment) (next moment) {
	for range sweepSize {
		if len(s.timers) == 0 || s.timers[0].wake() > now {
			break
		}
		s.timeOut(s.timers[0], now)
	}
	if now >= s.chores { // what can wait a second
		if skew := moment(time.Now().UnixMilli()) - now; max(skew-s.skew, s.skew-skew) > 100 {
			s.skew = skew
		}
		s.decideTransactions(now)
		s.dropAbandoned(now)
		s.chores = now.add(time.Second)
	}
	s.watchBudget()
	if s.forgetKeys(now) {
		return now
	}
	if len(s.timers) > 0 {
		return min(s.chores, s.timers[0].wake())
	}
	return s.chores
}

// arm puts e among the timers, if time will change it.
func (s *state) arm(e *entry) {
	if e.timer > 0 {
		heap.Remove(&s.timers, int(e.timer-1))
	}
	if e.wake() != 0 {
		heap.Push(&s.timers, e)
	}
}
