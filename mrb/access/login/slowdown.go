package login

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	freeFailures = 5
	firstDelay   = 250 * time.Millisecond // doubles with each further failure
	mostFailures = 12                     // which makes 16 seconds
	failureLife  = time.Minute            // an address's failures are forgotten one after the other
	longestLine  = 128
)

// network returns what counts as one address: an IPv6 host has a /64 to choose from.
func network(from netip.Addr) netip.Addr {
	if from = from.Unmap(); from.Is6() {
		return netip.PrefixFrom(from, 64).Masked().Addr()
	}
	return from
}

// slowDown spaces out the checks of an address that has failed. The delay comes before
// a check and checks take turns, so neither hanging up nor asking in parallel shortens it.
// A good login forgives nothing, since a guesser may have an account of its own.
type slowDown struct {
	mu       sync.Mutex
	lines    map[lineID]*line            // only those with someone in them
	failures table[netip.Addr, failures] // an entry expires with its last failure
}

// lineID gives an address a line for each authenticator, so that a slow one holds up no other.
type lineID struct {
	from          netip.Addr
	authenticator string
}

type line struct {
	turn   chan struct{}
	length int
}

type failures struct {
	next  time.Time // no check begins before
	pairs []digest  // the latest
}

// enter waits for a turn. The outcome must be recorded before leave is called.
func (s *slowDown) enter(ctx context.Context, id lineID, deadline time.Time) (leave func(), ok bool) {
	l := s.join(id)
	if l == nil {
		return nil, false
	}
	next := func() time.Time {
		f, _, _ := s.failures.get(id.from, time.Now())
		return f.next
	}
	if !takeWhen(ctx, l.turn, deadline, next) {
		s.quit(id, l)
		return nil, false
	}
	return func() {
		<-l.turn
		s.quit(id, l)
	}, true
}

// join returns nil if the line is full.
func (s *slowDown) join(id lineID) *line {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lines == nil {
		s.lines = map[lineID]*line{}
	}
	l := s.lines[id]
	if l == nil {
		l = &line{turn: make(chan struct{}, 1)}
		s.lines[id] = l
	}
	if l.length == longestLine {
		return nil
	}
	l.length++
	return l
}

func (s *slowDown) quit(id lineID, l *line) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.length--; l.length == 0 {
		delete(s.lines, id)
	}
}

func (s *slowDown) hasFailed(from netip.Addr) bool {
	_, _, failed := s.failures.get(from, time.Now())
	return failed
}

// fail counts a wrong pair, unless the address has lately tried the same.
func (s *slowDown) fail(v visit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	f, expiry, _ := s.failures.get(v.from, now)
	if slices.Contains(f.pairs, v.pair) {
		return
	}
	left := min(max(expiry.Sub(now), 0)+failureLife, mostFailures*failureLife)
	if count := int((left + failureLife - 1) / failureLife); count > freeFailures {
		f.next = now.Add(firstDelay << (count - freeFailures - 1))
	}
	f.pairs = append([]digest{v.pair}, f.pairs[:min(len(f.pairs), mostFailures-1)]...)
	s.failures.put(v.from, f, now.Add(left))
}
