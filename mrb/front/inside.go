package front

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/mrb/access"
)

// endpoint is one operation of the API. Every one names the right that it needs.
type endpoint struct {
	method, path string // a path has at most one {parameter}
	right        access.Right
	serve        func(*Front, *operation) (any, error)
}

func endpoints() []endpoint {
	const get, post = http.MethodGet, http.MethodPost
	return []endpoint{
		{get, "/healthz", access.Public, (*Front).health},
		{get, "/readyz", access.Public, (*Front).readiness},
		{get, "/api/engines", access.Read, (*Front).engines},
		{get, "/api/applications", access.Read, (*Front).applications},
		{get, "/api/queue", access.ReadOwn, (*Front).queue},
		{get, "/api/log", access.ReadOwn, (*Front).log},
		{get, "/api/contexts", access.Read, (*Front).contexts},
		{get, "/api/load", access.Read, (*Front).load},
		{get, "/api/logs", access.Read, (*Front).logs},
		{get, "/api/requests/{id}", access.ReadOwn, (*Front).request},
		{http.MethodPatch, "/api/requests/{id}", access.ChangeOwn, (*Front).prioritize},
		{http.MethodDelete, "/api/requests/{id}", access.ChangeOwn, (*Front).clear},
		{http.MethodDelete, "/api/contexts/{number}", access.Control, (*Front).closeContext},
		{post, "/api/applications/{name}/start", access.Control, (*Front).start},
		{post, "/api/applications/{name}/restart", access.Control, (*Front).restart},
		{post, "/api/applications/{name}/stop", access.Control, (*Front).stopApplication},
		{post, "/api/applications/{name}/pause", access.Control, (*Front).pause},
		{post, "/api/applications/{name}/resume", access.Control, (*Front).resumeApplication},
		{post, "/api/engines/{id}/drain", access.Control, (*Front).drain},
		{post, "/api/engines/{id}/resume", access.Control, (*Front).resumeEngine},
		{post, "/api/engines/{id}/stop", access.Control, (*Front).stopEngine},
		{post, "/api/reload", access.Control, (*Front).reload},
		{post, "/api/shutdown", access.Control, (*Front).shutdown},
		{post, "/api/trap", access.Control, (*Front).trap},
	}
}

// match reports whether path is the endpoint's, and returns its parameter.
func (e *endpoint) match(path string) (parameter string, ok bool) {
	before, rest, open := strings.Cut(e.path, "{")
	if !open {
		return "", path == e.path
	}
	_, after, _ := strings.Cut(rest, "}")
	path, hasBefore := strings.CutPrefix(path, before)
	path, hasAfter := strings.CutSuffix(path, after)
	parameter, err := url.PathUnescape(path)
	return parameter, hasBefore && hasAfter && err == nil && path != "" && !strings.Contains(path, "/")
}

// serveInside is the port after BrokerPort.
func (f *Front) serveInside(ctx *fasthttp.RequestCtx) {
	path, _, _ := strings.Cut(string(requestTarget(ctx)), "?")
	if path == wire.Path {
		if err := f.upgradeInside(ctx); err != nil {
			refuse(ctx, err)
		}
		return
	}
	method := string(ctx.Method())
	var allowed []string
	for _, e := range endpoints() {
		parameter, ok := e.match(path)
		if ok && (e.method == method || e.method == http.MethodGet && method == http.MethodHead) {
			f.operate(ctx, &e, parameter)
			return
		} else if ok {
			allowed = append(allowed, e.method)
		}
	}
	if allowed == nil {
		refuse(ctx, api.Refused(api.NotFound, "nothing is at this path; this port has the API, such as /api/engines, and applications are on the port before it"))
		return
	}
	refuse(ctx, api.Refused(api.MethodNotAllowed, "this path takes %s", strings.Join(allowed, " or ")))
	ctx.Response.Header.Set("Allow", strings.Join(allowed, ", "))
}

func (f *Front) operate(ctx *fasthttp.RequestCtx, e *endpoint, parameter string) {
	rules := f.settings.Load().rules
	owner, refusal := rules.Check(rules.Identify(ctx.Request.Header.Peek("Authorization")), originOf(ctx), e.right)
	op := &operation{http: ctx, parameter: parameter, owner: owner, status: http.StatusOK}
	if refusal == nil {
		refusal = op.readBody()
	}
	if refusal != nil {
		refuse(ctx, refusal)
		return
	}
	op.ctx, op.cancel = context.WithCancel(f.ctx)
	defer op.cancel()
	connOf(ctx).watch(op)
	defer connOf(ctx).unwatch()
	if reply, err := e.serve(f, op); err != nil {
		writeProblem(ctx, api.AsError(err))
	} else {
		writeJSON(ctx, op.status, "application/json", reply)
	}
}

// originOf reads what a request shows of where it comes from.
func originOf(ctx *fasthttp.RequestCtx) access.Origin {
	h := &ctx.Request.Header
	o := access.Origin{Peer: connOf(ctx).peer.address, Host: hostOf(ctx)}
	for name := range h.All() {
		name := string(name)
		o.Forwarded = o.Forwarded || name == "Forwarded" || name == "Via" || name == "X-Real-Ip" || strings.HasPrefix(name, "X-Forwarded-")
	}
	if site := string(h.Peek("Sec-Fetch-Site")); site != "" {
		o.CrossSite = site != "same-origin" && site != "none"
	} else if origin := string(h.Peek("Origin")); origin != "" {
		_, host, _ := strings.Cut(origin, "://")
		o.CrossSite = !strings.EqualFold(host, string(h.Host()))
	}
	return o
}
