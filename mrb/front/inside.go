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
	usage
}

func endpoints() []endpoint {
	const get, post = http.MethodGet, http.MethodPost
	return []endpoint{
		{get, "/healthz", access.Public, (*Front).health, gives[health]("Show that the broker is alive")},
		{get, "/readyz", access.Public, (*Front).readiness, gives[health]("Show that the broker has started, and is not shutting down")},
		{get, "/metrics", access.Read, (*Front).metrics, gives[exposition]("Show the metrics, for Prometheus")},
		{get, "/openapi.json", access.Public, (*Front).openAPI, gives[object]("Describe this API")},
		{get, "/api/engines", access.Read, (*Front).engines, lists[api.Engine]("List the engines")},
		{get, "/api/applications", access.Read, (*Front).applications, lists[api.Application]("List the applications")},
		{get, "/api/queue", access.ReadOwn, (*Front).queue, lists[api.Request]("List the pending and executing requests")},
		{get, "/api/log", access.ReadOwn, (*Front).log, lists[api.Request]("List the ended requests, newest first", "engine", "status", "from", "to")},
		{get, "/api/contexts", access.Read, (*Front).contexts, lists[api.Context]("List the open contexts", "engine")},
		{get, "/api/load", access.Read, (*Front).load, gives[api.Load]("Count the requests since the start", "application")},
		{get, "/api/logs", access.Read, (*Front).logs, lists[api.Line]("List recent messages and output", "engine", "wait")},
		{get, "/api/requests/{id}", access.ReadOwn, (*Front).request, gives[api.Request]("Show a request")},
		{http.MethodPatch, "/api/requests/{id}", access.ChangeOwn, (*Front).prioritize, gives[api.Request]("Change a pending request's priority").takes(api.RequestChange{})},
		{http.MethodDelete, "/api/requests/{id}", access.ChangeOwn, (*Front).clear, gives[api.Request]("Remove or cancel a request")},
		{http.MethodDelete, "/api/contexts/{number}", access.Control, (*Front).closeContext, gives[api.Context]("Close a context")},
		{post, "/api/applications/{name}/start", access.Control, (*Front).start, gives[api.Engine]("Start one more engine").takes(startBody{})},
		{post, "/api/applications/{name}/restart", access.Control, (*Front).restart, gives[api.Application]("Replace the engines, one at a time")},
		{post, "/api/applications/{name}/stop", access.Control, (*Front).stopApplication, gives[api.Application]("End the engines", "timeout")},
		{post, "/api/applications/{name}/pause", access.Control, (*Front).pause, gives[api.Application]("Hold requests in the queue")},
		{post, "/api/applications/{name}/resume", access.Control, (*Front).resumeApplication, gives[api.Application]("Undo a pause")},
		{post, "/api/engines/{id}/drain", access.Control, (*Front).drain, gives[api.Engine]("Keep new work from an engine")},
		{post, "/api/engines/{id}/resume", access.Control, (*Front).resumeEngine, gives[api.Engine]("Undo a drain")},
		{post, "/api/engines/{id}/stop", access.Control, (*Front).stopEngine, gives[api.Engine]("End an engine", "timeout")},
		{post, "/api/reload", access.Control, (*Front).reload, gives[api.Reloaded]("Read mgrb.ini again")},
		{post, "/api/shutdown", access.Control, (*Front).shutdown, gives[struct{}]("Begin the shutdown", "timeout").accepted()},
		{post, "/api/trap", access.Control, (*Front).trap, gives[api.Page[api.TrapResult]]("Send a test trap")},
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
	} else if text, ok := reply.(exposition); ok {
		ctx.Success(expositionType, text)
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
