package client

import (
	"context"
	"io"
	"net/http"

	"github.com/mrb-broker/mrb/api"
)

// Store returns the state and the budgets of the store.
func (a *Admin) Store(ctx context.Context) (api.Store, error) {
	return perform[api.Store](ctx, a, Query{}.get("/api/store"))
}

// Backup writes a backup of the store to w, while the broker goes on working.
// After an error, what was written is no backup.
func (a *Admin) Backup(ctx context.Context, w io.Writer) error {
	return a.sendAsUser(ctx, operation{method: http.MethodGet, path: "/api/backup", download: w}, nil)
}
