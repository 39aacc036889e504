package client

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/nudge"
)

// renew extends the leases three times in each, so that one late or failed call loses none.
func (c *Consumer) renew(ctx context.Context) {
	every := time.NewTicker(max(c.lease/3, time.Millisecond))
	defer every.Stop()
	for {
		select {
		case <-c.delivery.Done():
			return
		case <-every.C:
		}
		c.mu.Lock()
		receipts := slices.Collect(maps.Keys(c.held))
		c.mu.Unlock()
		_ = c.queue.settle(ctx, "/extend", api.Receipts{Receipts: receipts, Lease: api.Duration(c.lease), Stream: true}) // a lost lease shows when its message is settled
		overdue := c.overdue()
		if err := c.queue.Nack(ctx, Failure{Reason: "its consumer could not settle it"}, overdue...); !errors.Is(err, api.StaleReceipt) {
			_ = c.settled(overdue, err)
		}
	}
}

// settled returns err, the outcome of a call that settles. After a failure the caller has a
// lease's time to try again, and then renew fails the attempts: the broker renews a stream's
// leases together, so these would never run out.
func (c *Consumer) settled(receipts []string, err error) error {
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, receipt := range receipts {
			c.failed[receipt] = time.Now()
		}
	}
	return err
}

// overdue takes the receipts whose time to try again has passed.
func (c *Consumer) overdue() (receipts []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for receipt, at := range c.failed {
		if time.Since(at) >= c.lease {
			receipts = append(receipts, receipt)
			delete(c.failed, receipt)
		}
	}
	return receipts
}

// release returns the receipts for a call that settles the messages.
func (c *Consumer) release(messages []*api.Message) []string {
	receipts := make([]string, len(messages))
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, m := range messages {
		receipts[i] = m.Receipt
		delete(c.held, m.Receipt)
		delete(c.failed, m.Receipt)
	}
	return receipts
}

// ackBatch is the acknowledgements that share one call.
type ackBatch struct {
	receipts []string
	callers  int
	done     chan struct{}
	err      error
}

// Ack returns once the messages are removed for good. Concurrent Acks share one call to the
// broker, and its error: api.StaleReceipt means that these messages may be delivered again.
func (c *Consumer) Ack(ctx context.Context, messages ...*api.Message) error {
	if len(messages) == 0 {
		return nil
	}
	receipts := c.release(messages)
	c.mu.Lock()
	if c.due == nil {
		c.mu.Unlock()
		return ErrConsumerClosed
	}
	if c.acks == nil {
		c.acks = &ackBatch{done: make(chan struct{})}
		nudge.Send(c.due)
	}
	batch := c.acks
	batch.receipts = append(batch.receipts, receipts...)
	batch.callers++
	c.mu.Unlock()
	select {
	case <-batch.done:
		return batch.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// sendAcks has one call under way, while the next batch gathers.
func (c *Consumer) sendAcks(ctx context.Context, due <-chan struct{}) {
	defer close(c.sent)
	for range due {
		c.mu.Lock()
		batch := c.acks
		c.acks = nil
		c.mu.Unlock()
		batch.err = c.settled(batch.receipts, c.queue.Ack(ctx, batch.receipts...))
		if batch.callers > 1 && errors.Is(batch.err, api.StaleReceipt) {
			batch.err = api.Interrupted(api.StaleReceipt, "this acknowledgement went with others: %s", api.AsError(batch.err).Detail)
		}
		close(batch.done)
	}
}

// Nack fails the attempts. The messages come back later, or become dead letters.
func (c *Consumer) Nack(ctx context.Context, f Failure, messages ...*api.Message) error {
	receipts := c.release(messages)
	return c.settled(receipts, c.queue.Nack(ctx, f, receipts...))
}

// Return gives messages back untried: they are ready at once, and the attempts do not count.
func (c *Consumer) Return(ctx context.Context, messages ...*api.Message) error {
	receipts := c.release(messages)
	return c.settled(receipts, c.queue.Return(ctx, receipts...))
}

// Transact is Client.Transact, with the acknowledgements of the messages added to t.
func (c *Consumer) Transact(ctx context.Context, t api.Transaction, idempotencyKey string, messages ...*api.Message) (api.Transacted, error) {
	t.Ack = slices.Clip(t.Ack)
	receipts := c.release(messages)
	for _, receipt := range receipts {
		t.Ack = append(t.Ack, api.Acknowledgement{Queue: c.queue.name, Receipt: receipt})
	}
	done, err := c.queue.client.Transact(ctx, t, idempotencyKey)
	return done, c.settled(receipts, err)
}
