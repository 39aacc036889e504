package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/mrb-broker/mrb/api"
)

// Query selects the items of a list. A zero field selects nothing away.
type Query struct {
	Application string
	Limit       int    // 1000 by default, and 100 for Log; at most 10000
	Cursor      string // the Next of an earlier page

	Engine   uint64            // for Contexts and Logs
	From, To uint64            // request ids, for Log
	Status   api.RequestStatus // for Log
	Wait     time.Duration     // for Logs: how long to wait for a line after Cursor
}

func (q Query) get(path string) operation {
	values := url.Values{}
	setUnlessZero(values, "application", q.Application)
	setUnlessZero(values, "limit", q.Limit)
	setUnlessZero(values, "cursor", q.Cursor)
	setUnlessZero(values, "engine", q.Engine)
	setUnlessZero(values, "from", q.From)
	setUnlessZero(values, "to", q.To)
	setUnlessZero(values, "status", q.Status)
	setUnlessZero(values, "wait", q.Wait)
	return operation{method: http.MethodGet, path: path, query: values, wait: q.Wait}
}

func setUnlessZero[T comparable](values url.Values, name string, value T) {
	if value != *new(T) {
		values.Set(name, fmt.Sprint(value))
	}
}

// Engines lists the engines.
func (a *Admin) Engines(ctx context.Context, q Query) (api.Page[api.Engine], error) {
	return perform[api.Page[api.Engine]](ctx, a, q.get("/api/engines"))
}

// Applications lists the applications.
func (a *Admin) Applications(ctx context.Context, q Query) (api.Page[api.Application], error) {
	return perform[api.Page[api.Application]](ctx, a, q.get("/api/applications"))
}

// Queue lists the pending requests in the order in which they will start, then the executing ones.
func (a *Admin) Queue(ctx context.Context, q Query) (api.Page[api.Request], error) {
	return perform[api.Page[api.Request]](ctx, a, q.get("/api/queue"))
}

// Log lists the history of requests, newest first.
func (a *Admin) Log(ctx context.Context, q Query) (api.Page[api.Request], error) {
	return perform[api.Page[api.Request]](ctx, a, q.get("/api/log"))
}

// Contexts lists the open contexts.
func (a *Admin) Contexts(ctx context.Context, q Query) (api.Page[api.Context], error) {
	return perform[api.Page[api.Context]](ctx, a, q.get("/api/contexts"))
}

// Logs lists the broker's messages and its engines' output: the last lines, or those
// after the cursor. Next is always the cursor to follow from.
func (a *Admin) Logs(ctx context.Context, q Query) (api.Page[api.Line], error) {
	return perform[api.Page[api.Line]](ctx, a, q.get("/api/logs"))
}

// Load returns the counts of one application or, for "", of the broker.
func (a *Admin) Load(ctx context.Context, application string) (api.Load, error) {
	return perform[api.Load](ctx, a, Query{Application: application}.get("/api/load"))
}

// Request returns a request that is in the queue or the history.
func (a *Admin) Request(ctx context.Context, id uint64) (api.Request, error) {
	return perform[api.Request](ctx, a, operation{method: http.MethodGet, path: requestPath(id)})
}

// Healthy returns nil while the broker runs.
func (a *Admin) Healthy(ctx context.Context) error {
	return a.sendAsUser(ctx, Query{}.get("/healthz"), nil)
}

// Ready returns nil while the broker takes requests.
func (a *Admin) Ready(ctx context.Context) error {
	return a.sendAsUser(ctx, Query{}.get("/readyz"), nil)
}
