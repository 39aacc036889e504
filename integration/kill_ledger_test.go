package integration

import (
	"hash/crc32"
	"strings"
	"sync"
	"testing"
)

// The places that work goes to. A publish goes to plain, moved and fed, and
// a transaction takes it from moved to both left and right.
const (
	plainQueue, movedQueue, fedQueue, leftQueue, rightQueue = "plain", "moved", "fed", "left", "right"
	asRequest                                               = "request"
)

// Each piece of work has a name, which travels as its Content-Type and decides its body and its fate.
func oneIn(n uint32, trait, name string) bool {
	return crc32.ChecksumIEEE([]byte(trait+name))>>8%n == 0
}

func bodyNamed(name string) string {
	size := 100
	if oneIn(100, "large", name) {
		size = 200 << 10
	} else if oneIn(400, "huge", name) {
		size = 1200 << 10
	}
	return strings.Repeat(name+"\n", size/len(name))
}

// failsAttempt reports whether whoever gets the work refuses this attempt.
func failsAttempt(name string, attempt int) bool {
	return oneIn(50, "always", name) || attempt == 1 && oneIn(10, "once", name)
}

// sighting is what has been seen of one piece of work in one place.
type sighting struct {
	id       uint64
	attempts map[int]bool
	offered  int // the latest attempt that was answered with success, whether or not the broker heard that
	ended    int // the attempt that the broker has confirmed as the last
	dead     bool
}

func (s *sighting) latest() (n int) {
	for attempt := range s.attempts {
		n = max(n, attempt)
	}
	return n
}

// ledger records what the broker has said, and fails the test when that is contradicted.
type ledger struct {
	t  *testing.T
	mu sync.Mutex

	seen      map[[2]string]*sighting // by place and name
	published map[string]bool         // since the last audit; true once acknowledged
	delivered int
}

// note changes the record of a piece of work. It must always have the same id.
func (l *ledger) note(place, name string, id uint64, change func(*sighting)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.seen[[2]string{place, name}]
	if s == nil {
		s = &sighting{id: id, attempts: map[int]bool{}}
		l.seen[[2]string{place, name}] = s
	}
	if s.id != id {
		l.t.Errorf("%s is in %s twice, as %d and %d", name, place, s.id, id)
	}
	change(s)
	if s.ended > 0 && (s.dead || s.latest() > s.ended) {
		l.t.Errorf("%s has come back in %s after its end: %+v", name, place, *s)
	}
}

// deliver records an attempt, and reports whether that is to succeed.
func (l *ledger) deliver(place, name string, id uint64, attempt int, body string) bool {
	succeeds := !failsAttempt(name, attempt)
	if body != bodyNamed(name) {
		l.t.Errorf("%s has a wrong body of %d bytes in %s", name, len(body), place)
	}
	l.note(place, name, id, func(s *sighting) {
		if s.attempts[attempt] {
			l.t.Errorf("%s has had attempt %d twice in %s", name, attempt, place)
		}
		if s.attempts[attempt] = true; succeeds {
			s.offered = max(s.offered, attempt)
		}
		l.delivered++
	})
	return succeeds
}

func (l *ledger) publish(name string, acknowledged bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.published[name] = acknowledged
}

// audit holds once every queue is empty, and the dead letters are noted.
func (l *ledger) audit() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, acknowledged := range l.published {
		in := func(place string) *sighting { return l.seen[[2]string{place, name}] }
		// A publish that was not acknowledged may be nowhere, but not in just some of its queues.
		exists := acknowledged || in(plainQueue) != nil
		moved := exists && in(movedQueue) != nil && !in(movedQueue).dead
		for place, want := range map[string]bool{plainQueue: exists, movedQueue: exists, fedQueue: exists, leftQueue: moved, rightQueue: moved} {
			switch s := in(place); {
			case (s != nil) != want:
				l.t.Errorf("%s (acknowledged: %v) in %s: got %v, want %v", name, acknowledged, place, s != nil, want)
			case s == nil || s.dead:
			case s.offered == 0 || s.offered != s.latest():
				l.t.Errorf("%s has left %s without an ack: %+v", name, place, *s)
			default:
				s.ended = s.offered
			}
		}
	}
	clear(l.published)
}
