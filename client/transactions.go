package client

import (
	"context"
	"net/http"

	"github.com/mrb-broker/mrb/api"
)

// Transact performs all of t or none of it; with t.Prepare, it leaves t open under that name.
// An idempotency key, unless it is "", makes it safe to send t again after an unknown outcome.
func (c *Client) Transact(ctx context.Context, t api.Transaction, idempotencyKey string) (api.Transacted, error) {
	return ask[api.Transacted](ctx, c, operation{method: http.MethodPost, path: transactionsPath, body: t, key: idempotencyKey})
}

// Transactions lists the prepared transactions that are open, and those that their timeout has decided.
func (c *Client) Transactions(ctx context.Context, r Range) (api.Page[api.Prepared], error) {
	return ask[api.Page[api.Prepared]](ctx, c, r.get(transactionsPath))
}

// Commit performs a prepared transaction.
func (c *Client) Commit(ctx context.Context, name string) (api.Prepared, error) {
	return ask[api.Prepared](ctx, c, operation{method: http.MethodPost, path: pathOf(transactionsPath, name) + "/" + api.Commit})
}

// Rollback undoes a prepared transaction.
func (c *Client) Rollback(ctx context.Context, name string) (api.Prepared, error) {
	return ask[api.Prepared](ctx, c, operation{method: http.MethodPost, path: pathOf(transactionsPath, name) + "/" + api.Rollback})
}

// Forget takes a transaction that its timeout has decided off the list.
func (c *Client) Forget(ctx context.Context, name string) (api.Prepared, error) {
	return ask[api.Prepared](ctx, c, operation{method: http.MethodDelete, path: pathOf(transactionsPath, name)})
}
