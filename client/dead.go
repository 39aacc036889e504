package client

import (
	"context"

	"github.com/mrb-broker/mrb/api"
)

// DeadLetters is the dead letters of one queue or application.
type DeadLetters struct {
	client *Client
	path   string
}

// Dead returns the queue's dead letters. Those of the queue api.Unmatched are the
// messages that no subscription took.
func (q Queue) Dead() DeadLetters { return DeadLetters{q.client, q.path() + "/dead"} }

// DeadRequests returns the asynchronous requests of an application that have become dead letters.
func (c *Client) DeadRequests(application string) DeadLetters {
	return DeadLetters{c, pathOf(applicationsPath, application) + "/dead"}
}

// List lists them, each with its reason. Bodies over 128 KB are left out.
func (d DeadLetters) List(ctx context.Context, r Range) (api.Page[api.Message], error) {
	return ask[api.Page[api.Message]](ctx, d.client, r.get(d.path))
}

// Replay makes them ready again.
func (d DeadLetters) Replay(ctx context.Context, s Selection) (api.Count, error) {
	return s.apply(ctx, d.client, d.path+"/replay")
}

// Purge removes them.
func (d DeadLetters) Purge(ctx context.Context, s Selection) (api.Count, error) {
	return s.apply(ctx, d.client, d.path+"/purge")
}
