package login

import (
	"context"
	"sync"
	"time"
)

const crewSize = 4096

// crew owns the goroutines of checks, which may outlive their callers.
type crew struct {
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex // orders start and stop
	places  chan struct{}
	running sync.WaitGroup
}

func newCrew() *crew {
	ctx, cancel := context.WithCancel(context.Background())
	return &crew{ctx: ctx, cancel: cancel, places: make(chan struct{}, crewSize)}
}

// start reports false if the crew is full or has stopped.
func (c *crew) start(work func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil || len(c.places) == crewSize {
		return false
	}
	c.places <- struct{}{}
	c.running.Go(func() {
		work()
		<-c.places
	})
	return true
}

func (c *crew) stop() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.running.Wait()
}

// flights runs one piece of work for each key at a time, for all who want its answer.
type flights[K comparable] struct {
	mu    sync.Mutex
	byKey map[K]*flight
}

type flight struct {
	done   chan struct{}
	answer answer
}

// join returns the key's flight, which it starts with work if there is none.
func (fs *flights[K]) join(c *crew, key K, work func() answer) *flight {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if f := fs.byKey[key]; f != nil {
		return f
	}
	f := &flight{done: make(chan struct{})}
	started := c.start(func() {
		f.answer = work()
		fs.mu.Lock()
		delete(fs.byKey, key)
		fs.mu.Unlock()
		close(f.done)
	})
	if !started {
		f.answer.err = ErrBusy
		close(f.done)
		return f
	}
	if fs.byKey == nil {
		fs.byKey = map[K]*flight{}
	}
	fs.byKey[key] = f
	return f
}

func (f *flight) wait(ctx context.Context) answer {
	select {
	case <-f.done:
		return f.answer
	case <-ctx.Done():
		return answer{err: ErrBusy}
	}
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// take waits for a place in a semaphore, first come first served.
func take(ctx context.Context, places chan<- struct{}, deadline time.Time) bool {
	select {
	case places <- struct{}{}:
		return true
	case <-time.After(time.Until(deadline)):
	case <-ctx.Done():
	}
	return false
}

// takeWhen takes a place at a moment when notBefore, which may move, has passed.
// It holds no place while it waits for that.
func takeWhen(ctx context.Context, places chan struct{}, deadline time.Time, notBefore func() time.Time) bool {
	for take(ctx, places, deadline) {
		at := notBefore()
		if !at.After(time.Now()) {
			return true
		}
		<-places
		if at.After(deadline) || !sleep(ctx, time.Until(at)) {
			break
		}
	}
	return false
}
