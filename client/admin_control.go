package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/mrb-broker/mrb/api"
)

func requestPath(id uint64) string { return fmt.Sprintf("/api/requests/%d", id) }

func post(path string) operation { return operation{method: http.MethodPost, path: path} }

func onApplication(name, action string) operation {
	return post("/api/applications/" + url.PathEscape(name) + "/" + action)
}

func onEngine(id uint64, action string) operation {
	return post(fmt.Sprintf("/api/engines/%d/%s", id, action))
}

func (op operation) within(timeout *time.Duration) operation {
	if timeout != nil {
		op.query = url.Values{"timeout": {timeout.String()}}
	}
	return op
}

// Prioritize changes the priority of a pending request.
func (a *Admin) Prioritize(ctx context.Context, id uint64, priority int) (api.Request, error) {
	change := api.RequestChange{Priority: &priority}
	return perform[api.Request](ctx, a, operation{method: http.MethodPatch, path: requestPath(id), body: change})
}

// Clear removes a pending request from the queue, or cancels an executing one.
func (a *Admin) Clear(ctx context.Context, id uint64) (api.Request, error) {
	return perform[api.Request](ctx, a, operation{method: http.MethodDelete, path: requestPath(id)})
}

// CloseContext closes the context with that number.
func (a *Admin) CloseContext(ctx context.Context, number uint64) (api.Context, error) {
	return perform[api.Context](ctx, a, operation{method: http.MethodDelete, path: fmt.Sprintf("/api/contexts/%d", number)})
}

// Start starts one more engine, with arguments added to its command, and waits until it is ready.
func (a *Admin) Start(ctx context.Context, application string, arguments ...string) (api.Engine, error) {
	op := onApplication(application, "start")
	if len(arguments) > 0 {
		op.body = map[string][]string{"arguments": arguments}
	}
	return perform[api.Engine](ctx, a, op)
}

// Restart replaces an application's engines one by one, and waits until that is done.
func (a *Admin) Restart(ctx context.Context, application string) (api.Application, error) {
	return perform[api.Application](ctx, a, onApplication(application, "restart"))
}

// Stop ends all of an application's engines, and waits until they are gone. Running
// requests get timeout to finish, or DrainTimeout if it is nil.
func (a *Admin) Stop(ctx context.Context, application string, timeout *time.Duration) (api.Application, error) {
	return perform[api.Application](ctx, a, onApplication(application, "stop").within(timeout))
}

// Pause holds an application's requests in the queue.
func (a *Admin) Pause(ctx context.Context, application string) (api.Application, error) {
	return perform[api.Application](ctx, a, onApplication(application, "pause"))
}

// Resume undoes Pause.
func (a *Admin) Resume(ctx context.Context, application string) (api.Application, error) {
	return perform[api.Application](ctx, a, onApplication(application, "resume"))
}

// DrainEngine keeps new work from an engine.
func (a *Admin) DrainEngine(ctx context.Context, id uint64) (api.Engine, error) {
	return perform[api.Engine](ctx, a, onEngine(id, "drain"))
}

// ResumeEngine undoes DrainEngine.
func (a *Admin) ResumeEngine(ctx context.Context, id uint64) (api.Engine, error) {
	return perform[api.Engine](ctx, a, onEngine(id, "resume"))
}

// StopEngine is Stop for one engine.
func (a *Admin) StopEngine(ctx context.Context, id uint64, timeout *time.Duration) (api.Engine, error) {
	return perform[api.Engine](ctx, a, onEngine(id, "stop").within(timeout))
}

// Reload makes the broker read its file again, and waits until the changed applications have rolled.
func (a *Admin) Reload(ctx context.Context) (api.Reloaded, error) {
	return perform[api.Reloaded](ctx, a, post("/api/reload"))
}

// Shutdown returns once the broker has begun to shut down. Running requests get
// timeout to finish, or ShutdownTimeout if it is nil.
func (a *Admin) Shutdown(ctx context.Context, timeout *time.Duration) error {
	_, err := perform[struct{}](ctx, a, post("/api/shutdown").within(timeout))
	return err
}

// Trap sends a test trap to each NMSAddress.
func (a *Admin) Trap(ctx context.Context) (api.Page[api.TrapResult], error) {
	return perform[api.Page[api.TrapResult]](ctx, a, post("/api/trap"))
}
