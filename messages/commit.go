package messages

import (
	"context"
	"runtime"
	"time"

	"github.com/mrb-broker/mrb/api"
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
	waiters []func(error) // of batch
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
	level   Event // the last that was reported of the budgets
}

// change runs apply, and calls done once its records are synced. If apply
// returns an error it has changed nothing, and done gets that at once.
func (c *Core) change(apply func(*state) error, done func(error)) {
	c.mu.Lock()
	for c.state != nil && len(c.state.batch.Bytes()) > maxBatch {
		c.drained.Wait()
	}
	var err error
	if s := c.state; s == nil {
		err = unavailable(c.down)
	} else if err = apply(s); err == nil {
		s.waiters = append(s.waiters, done)
	}
	c.mu.Unlock()
	if err != nil {
		done(err)
	} else {
		signal(c.wake)
	}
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
	batch, waiters := new(store.Batch), []func(error){}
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
		if next := s.tick(now, armed == 0); armed == 0 || next < armed {
			armed = next
			timer.Reset(next.sub(now))
		}
		batch, s.batch = s.batch, batch
		waiters, s.waiters = s.waiters, waiters[:0]
		c.drained.Broadcast()
		c.mu.Unlock()

		var failure, answer error
		if len(batch.Bytes()) > 0 {
			failure = s.store.Commit(batch)
		}
		if failure != nil {
			answer = api.Interrupted(api.StoreUnavailable, "the store has failed (%v), and may or may not have kept this; send it again under an %s", failure, api.HeaderIdempotencyKey)
		}
		for _, done := range waiters {
			done(answer)
		}
		if failure != nil {
			return failure
		} else if stopping {
			return errStopped
		}
		clear(waiters)
		if cap(batch.Bytes()) > maxBatch/8 && len(batch.Bytes()) < maxBatch/64 {
			batch = new(store.Batch) // the burst is over
		}
		batch.Reset()
	}
}
