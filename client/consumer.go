package client

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/nudge"
	"github.com/mrb-broker/mrb/internal/wire"
)

// ErrConsumerClosed is the error of a call on a closed Consumer.
var ErrConsumerClosed = errors.New("the consumer is closed")

const (
	defaultWindow    = 64
	defaultReadAhead = 64 << 20
	longestEnvelope  = 64 << 10
)

// ConsumeOptions bounds what a Consumer holds.
type ConsumeOptions struct {
	// Window is the most messages that are unsettled, read or not; 64 by default.
	// A small one shares slow work evenly among consumers, and a large one is fast.
	Window int
	// ReadAhead stops the reading while unread bodies take this many bytes; 64 MB by default.
	ReadAhead int64
}

// Consumer receives the messages that the broker pushes. It renews the lease of each
// until that is settled through the Consumer, so work may take any time. If the link
// or the process ends, the broker delivers the unsettled messages again.
// It is safe for many goroutines.
type Consumer struct {
	queue Queue
	lease time.Duration

	unread    chan *api.Message
	readAhead int64
	bytes     atomic.Int64  // of the unread bodies
	room      chan struct{} // for read: bytes has fallen

	delivery context.Context // ends, with the cause, when no more is handed out
	end      context.CancelCauseFunc
	hangUp   context.CancelFunc // ends the stream and every call
	workers  sync.WaitGroup
	close    func() error

	mu     sync.Mutex
	held   map[string]bool      // the unsettled receipts, and whether each was handed out
	failed map[string]time.Time // the receipts that a call has failed to settle, and when
	acks   *ackBatch            // that waits to be sent
	due    chan struct{}        // for sendAcks: there is a batch; closed, and nil, after Close
	sent   chan struct{}        // closed when sendAcks has returned
}

// Consume starts a Consumer of the queue, which the caller closes. ctx bounds only the start.
func (q Queue) Consume(ctx context.Context, opts ConsumeOptions) (*Consumer, error) {
	window := cmp.Or(opts.Window, defaultWindow)
	life, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, hangUp)
	reply, stream, err := q.client.Open(life, &Request{Program: fmt.Sprintf("%s/consume?window=%d", q.path(), window), Method: http.MethodPost})
	if !stop() {
		return nil, ctx.Err()
	}
	var lease time.Duration
	if err == nil {
		if lease, _ = api.ParseDuration(reply.Header.Get(api.HeaderLease)); lease == 0 || reply.Status != http.StatusOK {
			err = unexpected(reply)
		}
	}
	if err != nil {
		hangUp()
		return nil, err
	}
	due := make(chan struct{}, 1)
	c := &Consumer{
		queue: q, lease: lease, hangUp: hangUp,
		unread: make(chan *api.Message, window), readAhead: cmp.Or(max(opts.ReadAhead, 0), defaultReadAhead), room: make(chan struct{}, 1),
		held: map[string]bool{}, failed: map[string]time.Time{}, due: due, sent: make(chan struct{}),
	}
	c.delivery, c.end = context.WithCancelCause(context.Background())
	c.close = sync.OnceValue(c.leave)
	c.workers.Go(func() {
		defer stream.Close()
		c.end(fmt.Errorf("consume the queue %q: %w", q.name, c.read(life, stream)))
	})
	c.workers.Go(func() { c.renew(life) })
	c.workers.Go(func() { c.sendAcks(life, due) })
	return c, nil
}

// read returns why the stream has ended.
func (c *Consumer) read(ctx context.Context, stream io.Reader) error {
	in := bufio.NewReaderSize(stream, longestEnvelope)
	for {
		m, err := c.readMessage(in)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return api.Interrupted(api.LinkError, "the broker has ended the delivery")
		} else if err != nil {
			return err
		}
		c.bytes.Add(m.Size)
		select {
		case c.unread <- m:
		case <-ctx.Done():
			return ctx.Err()
		}
		for c.bytes.Load() >= c.readAhead {
			select {
			case <-c.room:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

// readMessage reads a line of JSON, the body and a newline.
func (c *Consumer) readMessage(in *bufio.Reader) (*api.Message, error) {
	line, err := in.ReadSlice('\n')
	if err != nil {
		return nil, err
	}
	m := new(api.Message)
	if err := json.Unmarshal(line, m); err != nil || m.Size < 0 {
		return nil, fmt.Errorf("%.80q is not the envelope of a message", line)
	}
	c.mu.Lock()
	c.held[m.Receipt] = false // already, since a large body may take longer than a lease
	c.mu.Unlock()
	body := make([]byte, m.Size+1)
	_, err = io.ReadFull(in, body)
	m.BodyBase64 = body[:m.Size:m.Size]
	return m, err
}

// Next waits for a message, whose Bytes method gives the body. Once the link, the queue
// or the Consumer has gone, it returns why; Consume again to go on.
func (c *Consumer) Next(ctx context.Context) (*api.Message, error) {
	// Unread messages are worth nothing after the end: their leases have ended too.
	if err := cmp.Or(context.Cause(c.delivery), ctx.Err()); err != nil {
		return nil, err
	}
	select {
	case m := <-c.unread:
		c.took(m)
		return m, nil
	case <-c.delivery.Done():
		return nil, context.Cause(c.delivery)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// NextBatch is Next for up to limit messages. It waits only for the first.
func (c *Consumer) NextBatch(ctx context.Context, limit int) ([]*api.Message, error) {
	m, err := c.Next(ctx)
	if err != nil {
		return nil, err
	}
	return c.appendUnread([]*api.Message{m}, limit), nil
}

func (c *Consumer) appendUnread(batch []*api.Message, limit int) []*api.Message {
	for len(batch) < limit {
		select {
		case m := <-c.unread:
			c.took(m)
			batch = append(batch, m)
		default:
			return batch
		}
	}
	return batch
}

func (c *Consumer) took(m *api.Message) {
	c.mu.Lock()
	c.held[m.Receipt] = true
	c.mu.Unlock()
	if c.bytes.Add(-m.Size)+m.Size >= c.readAhead {
		nudge.Send(c.room)
	}
}

// Close waits for the acknowledgements under way, and returns the unread messages untried.
// For one that was read and not settled, the attempt has failed.
func (c *Consumer) Close() error { return c.close() }

func (c *Consumer) leave() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), wire.DefaultTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, c.hangUp)()
	c.end(ErrConsumerClosed)
	c.mu.Lock()
	close(c.due)
	c.due = nil
	c.mu.Unlock()
	<-c.sent
	open := errors.Is(context.Cause(c.delivery), ErrConsumerClosed) // otherwise the leases ended with the stream
	if open {
		err = c.failTried(ctx)
	}
	// The broker takes back what a cancelled stream still holds as untried.
	c.hangUp()
	if c.workers.Wait(); open && err == nil {
		_, err = c.queue.client.Call(ctx, &Request{Program: "/healthz"}) // after its answer, the link may close
	}
	return err
}

// failTried fails the attempts at the messages that were handed out, and not settled.
func (c *Consumer) failTried(ctx context.Context) error {
	tried := api.Receipts{Reason: "its consumer left"}
	c.mu.Lock()
	tried.Receipts = slices.Collect(maps.Keys(c.failed))
	for receipt, handedOut := range c.held {
		if handedOut {
			tried.Receipts = append(tried.Receipts, receipt)
		}
	}
	c.mu.Unlock()
	if err := c.queue.settle(ctx, "/nack", tried); !errors.Is(err, api.StaleReceipt) { // the broker has stale ones back already
		return err
	}
	return nil
}
