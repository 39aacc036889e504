// Package crew owns goroutines that come and go with reloads.
package crew

import (
	"context"
	"sync"
	"time"
)

// Crew is a changing set of workers. Its zero value is ready.
type Crew struct {
	mu      sync.Mutex
	started bool
	workers map[*Worker]struct{}
}

// Worker is one goroutine of a crew.
type Worker struct {
	run    func()
	retire context.CancelFunc
	done   chan struct{}
}

// Add runs work, as soon as the crew has started. When its context ends, work
// finishes what it holds and returns.
func (c *Crew) Add(work func(context.Context)) *Worker {
	ctx, retire := context.WithCancel(context.Background())
	w := &Worker{retire: retire, done: make(chan struct{})}
	w.run = func() {
		defer close(w.done)
		work(ctx)
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.workers, w)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.workers == nil {
		c.workers = map[*Worker]struct{}{}
	}
	c.workers[w] = struct{}{}
	if c.started {
		go w.run()
	}
	return w
}

// Start starts the workers added so far.
func (c *Crew) Start() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.started = true
	for w := range c.workers {
		go w.run()
	}
}

// Stop retires every worker and waits for them. After patience it leaves behind
// any that remain: nothing can interrupt a write to a blocked pipe or a hung disk.
func (c *Crew) Stop(patience time.Duration) {
	c.mu.Lock()
	workers := c.workers
	c.workers, c.started = nil, false
	c.mu.Unlock()
	for w := range workers {
		w.Retire()
	}
	deadline := time.Now().Add(patience)
	for w := range workers {
		w.Wait(time.Until(deadline))
	}
}

// Retire asks the worker to finish.
func (w *Worker) Retire() { w.retire() }

// Wait returns when the worker has finished, or after patience.
func (w *Worker) Wait(patience time.Duration) {
	select {
	case <-w.done:
	case <-time.After(patience):
	}
}
