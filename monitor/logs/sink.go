package logs

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mrb-broker/mrb/monitor/internal/crew"
)

// A class of lines has its own room in each queue, so a flood of one drops none of another.
type class int

const (
	ownLines class = iota
	outputLines
	requestLines
	contextLines
)

var room = [...]int{
	ownLines:     1 << 20,
	outputLines:  4 << 20,
	requestLines: 4 << 20,
	contextLines: 32 << 20, // a lost engine closes all its contexts at once
}

const (
	// A buffered sink writes when it holds bufferSize, or after bufferTime.
	bufferSize = 64 << 10
	bufferTime = time.Second

	maxSpare = 256 << 10 // the memory of a larger burst is given back
)

// sink queues whole lines for one destination. A nil sink takes and reports nothing.
type sink struct {
	name     string
	out      io.WriteCloser
	buffered bool
	dropped  *atomic.Uint64
	worker   *crew.Worker
	wake     chan struct{}
	spare    []byte

	mu        sync.Mutex
	pending   []byte
	used      [len(room)]int
	loss      loss
	recovered bool  // a write has succeeded since the last drop
	failure   error // of the last write
	announced bool  // failure is in the other logs
}

func (l *Logs) newSink(name string, out io.WriteCloser) *sink {
	return &sink{name: name, out: out, dropped: &l.dropped, wake: make(chan struct{}, 1)}
}

// add queues line and a line end, or drops it if its class has no room.
func (s *sink) add(c class, line string) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	size := len(line) + 1
	if s.used[c]+size > room[c] {
		s.drop(size)
		return
	}
	s.used[c] += size
	s.pending = append(append(s.pending, line...), '\n')
	if !s.buffered || len(s.pending) >= bufferSize {
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
}

func (s *sink) drop(size int) {
	s.dropped.Add(uint64(size))
	s.loss.add(size)
	s.recovered = false
}

func (s *sink) run(ctx context.Context) {
	defer s.out.Close()
	var due <-chan time.Time
	if s.buffered {
		due = time.Tick(bufferTime)
	}
	for ctx.Err() == nil {
		select {
		case <-s.wake:
		case <-due:
		case <-ctx.Done():
		}
		s.flush()
	}
	s.flush()
}

func (s *sink) flush() {
	s.mu.Lock()
	batch := s.pending
	s.pending, s.spare = s.spare[:0], nil
	clear(s.used[:])
	s.mu.Unlock()
	if cap(batch) <= maxSpare {
		s.spare = batch
	}
	if len(batch) == 0 {
		return
	}
	n, err := s.out.Write(batch)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure, s.recovered = err, err == nil
	if err != nil {
		s.drop(len(batch) - n)
	}
}

// news is asked once a second for what the operator has not been told: that
// writing fails, or how much was lost before it worked again.
func (s *sink) news(final bool) string {
	if s == nil {
		return ""
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil && !s.announced {
		s.announced = true
		return fmt.Sprintf("Cannot write to %s, so its lines are dropped: %v.", s.name, s.failure)
	}
	if !s.recovered && !final {
		return ""
	}
	lost := s.loss.due(final)
	if lost == 0 {
		return ""
	}
	s.announced = false
	return fmt.Sprintf("%d bytes were dropped while %s was too slow or could not be written.", lost, s.name)
}

// loss gathers dropped bytes, so that reports of a flood are not a flood themselves.
type loss struct {
	bytes   int
	growing bool
	seconds int
}

func (l *loss) add(bytes int) {
	l.bytes += bytes
	l.growing = true
}

// due is called once a second. It hands over the bytes when drops have stopped,
// and once a minute while they last.
func (l *loss) due(final bool) (bytes int) {
	if l.seconds++; l.growing && l.seconds < 60 && !final {
		l.growing = false
		return 0
	}
	bytes, *l = l.bytes, loss{}
	return bytes
}
