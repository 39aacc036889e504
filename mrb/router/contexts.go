package router

import (
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/lowest"
	"github.com/mrb-broker/mrb/mrb/dispatch"
)

func contextView(c *dispatch.Context, now time.Duration) api.Context {
	v := c.View(epoch(now), now)
	if opener, ok := c.Opener.(Caller); ok {
		v.User, v.Client = opener.User, opener.Address.String()
	}
	return v
}

// Contexts lists the open contexts, oldest first.
func (r *Router) Contexts(q Query) (api.Page[api.Context], error) {
	now := r.lock()
	defer r.unlock()
	apps, err := r.selected(q.Application)
	if err != nil {
		return api.Page[api.Context]{}, err
	}
	found := lowest.After(r.dispatcher.Contexts(), func(c *dispatch.Context) uint64 {
		if q.Application != "" && c.App != apps[0] || q.Engine != 0 && (c.Engine == nil || c.Engine.ID != q.Engine) {
			return 0
		}
		return c.Number
	}, q.Cursor, q.Limit+1)
	return api.PageOf(found, q.Limit, func(c *dispatch.Context) (api.Context, uint64) {
		return contextView(c, now), c.Number
	}), nil
}

// CloseContext closes the context with this number.
func (r *Router) CloseContext(number uint64) (api.Context, error) {
	now := r.lock()
	defer r.unlock()
	for c := range r.dispatcher.Contexts() {
		if c.Number == number {
			view := contextView(c, now)
			r.dispatcher.CloseContext(c, "closed by the supervisor", now)
			return view, nil
		}
	}
	return api.Context{}, api.Refused(api.NotFound, "no open context has the number %d; see: mrb query contexts", number)
}
