// Package messages is the message core: durable queues, topics, transactions and
// stored requests. It knows nothing of the broker.
//
// An operation changes the index in memory at once, and adds its records to a
// batch. One goroutine commits batch after batch, and only then are their
// operations answered. Nothing leaves the core without such a commit, deliveries
// included, so nobody sees a change that is not synced. When a commit fails, the
// whole index is dropped and loaded again from the store.
package messages

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/nudge"
	"github.com/mrb-broker/mrb/messages/store"
)

// Options is what a Core is built on.
type Options struct {
	Open func() (store.Store, error)
	// NextID returns ever higher numbers. SkipIDs makes them higher than any in a store that has been loaded.
	NextID  func() uint64
	SkipIDs func(last uint64)
	// Report is told of rare events. It must not block, or call the Core.
	Report func(kind Event, message string)
}

// Event is something that an operator should hear of.
type Event uint8

// The events.
const (
	StoreFailed Event = iota
	StoreReopened
	BudgetHigh
	BudgetFull
	BudgetRecovered
	Damaged
	Heuristic
)

// Settings may change while the Core runs.
type Settings struct {
	MaxSize, MaxMemory         int64
	WarnPercent, RefusePercent int
	MaxMessageSize             int64
	DuplicateWindow            time.Duration // how long a publish's Idempotency-Key is known
	MaxTransactionSize         int
	MaxTransactions            int
	TransactionTimeout         time.Duration
	ReopenDelay                time.Duration
	ReopenCount                int // 0 is without end
	Topics                     []TopicRule
	// Requests gives the limits of an application's stored requests.
	Requests func(application string) RequestLimits
	// Takes says whether an owner's queue may have a message; the topic of a delivery is "". It must not block.
	Takes func(owner *api.Client, application, topic, label string) bool
}

// TopicRule holds for the topics that match its pattern, unless an earlier rule does.
type TopicRule struct {
	Pattern       string
	TimeToLive    time.Duration
	KeepUnmatched bool
}

// Core is safe for many goroutines.
type Core struct {
	opts     Options
	settings atomic.Pointer[Settings]
	routes   atomic.Pointer[routes] // nil when it must be built again
	wake     chan struct{}          // for Run
	fed      chan struct{}          // for whoever calls Heads
	parsing  sync.Mutex             // one large body at a time is held for filters
	budget

	mu      sync.Mutex
	drained sync.Cond // the batch has been taken
	state   *state    // nil while the store is down
	down    error     // why
	dirty   []*Lane   // of fed queues, since the last Heads
	level   Event     // the last that was reported of the budgets
}

// New returns a Core whose store is not open.
func New(opts Options, s Settings) *Core {
	c := &Core{opts: opts, level: BudgetRecovered, wake: make(chan struct{}, 1), fed: make(chan struct{}, 1), down: errors.New("it has not been opened")}
	c.drained.L = &c.mu
	c.Configure(s)
	return c
}

// Configure applies new settings.
func (c *Core) Configure(s Settings) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settings.Store(&s)
	c.routes.Store(nil)
	nudge.Send(c.wake)
}

// Open opens and loads the store. Unless the error is a store.ErrRefused, Run tries again.
func (c *Core) Open() error {
	s, err := c.load()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.down = err; err == nil {
		c.state = s
		s.begin()
	}
	return err
}

// Run commits, keeps the timers, and opens the store again after a failure. When
// ctx ends it commits what is left, and closes the store.
func (c *Core) Run(ctx context.Context) {
	c.mu.Lock()
	s, err := c.state, c.down
	c.mu.Unlock()
	for {
		if s != nil {
			err = s.serve(ctx)
			c.drop(s, err)
		}
		if ctx.Err() != nil {
			return
		}
		c.opts.Report(StoreFailed, fmt.Sprintf("The store has failed, and durable work is refused until it opens again: %v", err))
		if s = c.reopen(ctx); s == nil {
			return
		}
		c.opts.Report(StoreReopened, "The store is open again")
	}
}

// reopen returns nil if ctx ends, or ReopenCount tries have failed.
func (c *Core) reopen(ctx context.Context) *state {
	for try := 1; ; try++ {
		settings := c.settings.Load()
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(settings.ReopenDelay):
		}
		err := c.Open()
		if err == nil {
			return c.state // only this goroutine changes it
		}
		if try == settings.ReopenCount {
			c.opts.Report(StoreFailed, fmt.Sprintf("The store stays closed until a restart, after ReopenCount (%d) tries: %v", try, err))
			return nil
		}
	}
}

// drop forgets a state, and fails all that waits on it.
func (c *Core) drop(s *state, cause error) {
	c.mu.Lock()
	c.state, c.down = nil, cause
	c.routes.Store(nil)
	c.stored.Store(0)
	for _, q := range s.queues {
		q.touchLanes()
	}
	waiters := s.waiters
	s.waiters = nil
	close(s.dropped)
	c.drained.Broadcast()
	c.mu.Unlock()
	for _, w := range waiters {
		w.done(unavailable(cause))
	}
	_ = s.store.Close() // everything that was acknowledged is synced
}

var errStopped = errors.New("the broker is shutting down")

func unavailable(cause error) *api.Error {
	return api.Refused(api.StoreUnavailable, "the store is not open (%v); try again later", cause)
}

// Status returns the state of the store and its budgets. It waits for no commit,
// so it answers while the disk hangs, and its counts include what is being synced.
func (c *Core) Status() api.Store {
	c.mu.Lock()
	defer c.mu.Unlock()
	settings := c.settings.Load()
	v := api.Store{Bytes: c.used(), MaxBytes: settings.MaxSize, MaxMemory: settings.MaxMemory}
	s := c.state
	if s == nil {
		v.Error = c.down.Error()
		return v
	}
	// Refusals keep a full store just below its limit, so the last percent counts as full.
	v.Available, v.Accepting, v.MemoryBytes = true, s.admit(settings.MaxSize/100, false) == nil, s.memory
	for _, q := range s.queues {
		if q.Kind == resultQueue {
			v.Results = q.size()
			continue
		} else if q.Kind == clientQueue {
			v.Queues++
		}
		v.Messages += q.size() - q.counts[dead]
		v.Dead += q.counts[dead]
	}
	return v
}
