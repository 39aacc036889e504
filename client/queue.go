package client

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/mrb-broker/mrb/api"
)

// Queue is the operations of one queue of messages.
type Queue struct {
	client *Client
	name   string
}

// Queue returns the queue of that name, without asking whether it exists.
func (c *Client) Queue(name string) Queue { return Queue{c, name} }

// Range is a page of a list. The zero Range is the first page.
type Range struct {
	Cursor string // the Next of an earlier page
	Limit  int
}

func (r Range) get(path string) operation { return Query{Cursor: r.Cursor, Limit: r.Limit}.get(path) }

// Queues lists the queues.
func (c *Client) Queues(ctx context.Context, r Range) (api.Page[api.Queue], error) {
	return ask[api.Page[api.Queue]](ctx, c, r.get(queuesPath))
}

// StoredRequests counts an application's asynchronous requests by state.
func (c *Client) StoredRequests(ctx context.Context, application string) (api.Queue, error) {
	return ask[api.Queue](ctx, c, Range{}.get(pathOf(applicationsPath, application)))
}

func (q Queue) path() string { return pathOf(queuesPath, q.name) }

func (q Queue) view(ctx context.Context, method, action string, body any) (api.Queue, error) {
	return ask[api.Queue](ctx, q.client, operation{method: method, path: q.path() + action, body: body})
}

// Declare creates the queue, or replaces its declaration and keeps its messages.
func (q Queue) Declare(ctx context.Context, spec api.QueueSpec) (api.Queue, error) {
	return q.view(ctx, http.MethodPut, "", spec)
}

// Show returns the queue's declaration and counts.
func (q Queue) Show(ctx context.Context) (api.Queue, error) {
	return q.view(ctx, http.MethodGet, "", nil)
}

// Delete removes the queue with its messages and dead letters.
func (q Queue) Delete(ctx context.Context) (api.Queue, error) {
	return q.view(ctx, http.MethodDelete, "", nil)
}

// Pause stops deliveries. The queue still takes messages.
func (q Queue) Pause(ctx context.Context) (api.Queue, error) {
	return q.view(ctx, http.MethodPost, "/pause", nil)
}

// Resume undoes Pause.
func (q Queue) Resume(ctx context.Context) (api.Queue, error) {
	return q.view(ctx, http.MethodPost, "/resume", nil)
}

// Browse lists messages without taking them. Bodies over 128 KB are left out.
func (q Queue) Browse(ctx context.Context, r Range) (api.Page[api.Message], error) {
	return ask[api.Page[api.Message]](ctx, q.client, r.get(q.path()+"/messages"))
}

// Selection is some messages, or all. The zero Selection is none, so that a list
// that happens to be empty purges nothing.
type Selection struct {
	All bool
	IDs []uint64
}

func (s Selection) apply(ctx context.Context, c *Client, path string) (api.Count, error) {
	op := operation{method: http.MethodPost, path: path}
	switch {
	case s.All:
	case len(s.IDs) == 0:
		return api.Count{}, nil
	default:
		op.body = api.Selection{IDs: s.IDs}
	}
	return ask[api.Count](ctx, c, op)
}

// Purge removes waiting messages.
func (q Queue) Purge(ctx context.Context, s Selection) (api.Count, error) {
	return s.apply(ctx, q.client, q.path()+"/purge")
}

// Receive takes up to limit messages, each under a lease, and waits that long for the first.
// Settle or extend each before its lease ends. A Consumer does the extending, and is faster.
func (q Queue) Receive(ctx context.Context, limit int, wait time.Duration) ([]api.Message, error) {
	query := url.Values{"wait": {seconds(wait)}}
	setUnlessZero(query, "max", limit)
	page, err := ask[api.Page[api.Message]](ctx, q.client, operation{method: http.MethodPost, path: q.path() + "/receive", query: query})
	return page.Items, err
}

// settle fails with api.StaleReceipt if any lease has ended; the others are settled all the same.
func (q Queue) settle(ctx context.Context, action string, r api.Receipts) error {
	if len(r.Receipts) == 0 {
		return nil
	}
	_, err := ask[api.Count](ctx, q.client, operation{method: http.MethodPost, path: q.path() + action, body: r})
	return err
}

// Ack removes received messages for good. Like Nack, Extend and Return, it fails with
// api.StaleReceipt if any lease has ended, and has then done its work for the others.
func (q Queue) Ack(ctx context.Context, receipts ...string) error {
	return q.settle(ctx, "/ack", api.Receipts{Receipts: receipts})
}

// Failure is what Nack says of an attempt.
type Failure struct {
	Reason string         // kept with the dead letter, if this was the last attempt
	Delay  *time.Duration // in place of the queue's back-off
}

// Nack fails the attempts. The messages come back later, or become dead letters.
func (q Queue) Nack(ctx context.Context, f Failure, receipts ...string) error {
	return q.settle(ctx, "/nack", api.Receipts{Receipts: receipts, Reason: f.Reason, Delay: (*api.Duration)(f.Delay)})
}

// Extend makes the leases last this long from now; 0 is the queue's lease.
func (q Queue) Extend(ctx context.Context, lease time.Duration, receipts ...string) error {
	return q.settle(ctx, "/extend", api.Receipts{Receipts: receipts, Lease: api.Duration(lease)})
}

// Return gives messages back untried: they are ready at once, and the attempts do not count.
func (q Queue) Return(ctx context.Context, receipts ...string) error {
	return q.settle(ctx, "/return", api.Receipts{Receipts: receipts})
}
