package messages

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/nudge"
	"github.com/mrb-broker/mrb/messages/store"
)

// maxBatch is the bytes past which operations wait for the commit before theirs.
const maxBatch = 8 << 20

// state is the index of one open store. The Core's lock guards it.
type state struct {
	core    *Core
	store   store.Store
	dropped chan struct{}
	clock

	batch   *store.Batch
	waiters []waiter // of batch
	scratch []byte

	queues       map[string]*queue
	lastQueue    uint32
	bodies       map[uint64]*body // only the unusual ones
	leases       map[uint64]*lease
	lastLease    uint64
	timers       timers
	keys         map[digest]*key
	keyOrder     keyOrder
	transactions map[string]*transaction
	requests     map[uint64]*entry // stored requests, and their results
	watchers     map[uint64][]chan struct{}

	loading bool // the Core does not know it yet
	memory  int64
	chores  moment // when they are next due
}

// change runs apply, and calls done once its records are synced. If apply returns
// an error it has changed nothing. That error waits for the commit too, as it
// may tell of changes that are not synced yet.
func (c *Core) change(apply func(*state) error, done func(error)) {
	c.mu.Lock()
	for c.state != nil && len(c.state.batch.Bytes()) > maxBatch {
		c.drained.Wait()
	}
	var err error
	if s := c.state; s == nil {
		err = unavailable(c.down)
	} else if err = apply(s); err != errNothing { //nolint:errorlint // never wrapped
		s.await(waiter{done, err})
		err = nil
	}
	c.mu.Unlock()
	if err != nil {
		done(err)
	}
}

// errNothing is an apply's way to say that it has nothing to wait for.
var errNothing = errors.New("nothing is ready")

// waiter is an operation that is answered after the next commit.
type waiter struct {
	done    func(error)
	refusal error
}

func (s *state) await(w waiter) {
	if s.waiters = append(s.waiters, w); len(s.waiters) == 1 {
		nudge.Send(s.core.wake)
	}
}

// report tells of a change once it is synced.
func (s *state) report(kind Event, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	s.await(waiter{done: func(err error) {
		if err == nil {
			s.core.opts.Report(kind, message)
		}
	}})
}

// do is change for a caller that waits. With an apply that only reads, it makes
// sure that what was read is synced.
func (c *Core) do(apply func(*state) error) error {
	done := make(chan error, 1)
	c.change(apply, func(err error) { done <- err })
	return <-done
}

// look runs read on the index, which may be ahead of the store.
func (c *Core) look(read func(*state) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state == nil {
		return unavailable(c.down)
	}
	return read(c.state)
}

// serve commits until that fails or ctx ends.
func (s *state) serve(ctx context.Context) error {
	c := s.core
	batch, waiters := new(store.Batch), []waiter{}
	timer, armed := time.NewTimer(0), moment(0)
	for {
		select {
		case <-c.wake:
			runtime.Gosched() // writers that are ready to run share this sync
		case <-timer.C:
			armed = 0
		case <-ctx.Done():
		}
		stopping := ctx.Err() != nil
		c.mu.Lock()
		now := s.now()
		if next := s.tick(now); armed == 0 || next < armed {
			armed = next
			timer.Reset(next.sub(now))
		}
		batch, s.batch = s.batch, batch
		waiters, s.waiters = s.waiters, waiters[:0]
		c.drained.Broadcast()
		c.mu.Unlock()

		if len(batch.Bytes()) > 0 {
			if failure := s.store.Commit(batch); failure != nil {
				fail(waiters, failure)
				return failure
			}
		}
		for _, w := range waiters {
			w.done(w.refusal)
		}
		if stopping {
			return errStopped
		}
		clear(waiters)
		if cap(batch.Bytes()) > maxBatch/8 && len(batch.Bytes()) < maxBatch/64 {
			batch = new(store.Batch) // the burst is over
		}
		batch.Reset()
	}
}

// fail answers the operations of a commit whose outcome is unknown.
func fail(waiters []waiter, cause error) {
	for _, w := range waiters {
		if w.refusal != nil {
			w.done(unavailable(cause))
		} else {
			w.done(api.Interrupted(api.StoreUnavailable, "the store has failed (%v), and may or may not have kept this; send it again under an %s", cause, api.HeaderIdempotencyKey))
		}
	}
}
