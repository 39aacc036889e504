package front

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/monitor/audit"
	"github.com/mrb-broker/mrb/monitor/metrics"
	"github.com/mrb-broker/mrb/mrb/access"
)

// endpoint is one operation of the API. Every one names the right that it needs.
type endpoint struct {
	method, path string // a path has at most one {parameter}
	right        access.Right
	serve        handler
	usage
}

// handler returns the operation's reply: a response, or else a value to send as JSON.
type handler func(*Front, *operation) (any, error)

// endpoints are those of one port.
type endpoints struct {
	list   []endpoint
	advice string // for a path that none of them has
}

func insideEndpoints() *endpoints {
	return &endpoints{
		slices.Concat(healthEndpoints(), controlEndpoints(), messageEndpoints()),
		"this port has the API, such as /api/engines, and applications are on the port before it",
	}
}

func outsideEndpoints() *endpoints {
	return &endpoints{
		slices.Concat(resultEndpoints(), messageEndpoints(), healthEndpoints()),
		"call an application at " + appsPath + "{application}/{program}",
	}
}

func healthEndpoints() []endpoint {
	return []endpoint{
		{http.MethodGet, "/healthz", access.Public, (*Front).health, gives[health]("Show that the broker is alive, and whether it takes durable work")},
		{http.MethodGet, "/readyz", access.Public, (*Front).readiness, gives[health]("Show that the broker has started, and is not shutting down")},
	}
}

func controlEndpoints() []endpoint {
	const get, post = http.MethodGet, http.MethodPost
	return []endpoint{
		{get, "/metrics", access.Read, (*Front).metrics, streams(metrics.ContentType, "Show the metrics, for Prometheus")},
		{get, "/openapi.json", access.Public, (*Front).openAPI, gives[object]("Describe this API")},
		{get, "/api/engines", access.Read, (*Front).engines, lists[api.Engine]("List the engines")},
		{get, "/api/applications", access.Read, (*Front).applications, lists[api.Application]("List the applications")},
		{get, "/api/queue", access.ReadOwn, (*Front).queue, lists[api.Request]("List the pending and executing requests")},
		{get, "/api/log", access.ReadOwn, (*Front).log, lists[api.Request]("List the ended requests, newest first", "engine", "status", "from", "to")},
		{get, "/api/contexts", access.Read, (*Front).contexts, lists[api.Context]("List the open contexts", "engine")},
		{get, "/api/load", access.Read, (*Front).load, gives[api.Load]("Count the requests since the start", "application")},
		{get, "/api/store", access.Read, (*Front).storeStatus, gives[api.Store]("Show the store and its budgets")},
		{get, "/api/backup", access.Control, (*Front).backup, streams(backupType, "Copy the store while it is in use").audited(audit.Broker)},
		{get, "/api/logs", access.Read, (*Front).logs, lists[api.Line]("List recent messages and output", "engine", "wait").lasting()},
		{get, "/api/requests/{id}", access.ReadOwn, (*Front).request, gives[api.Request]("Show a request")},
		{http.MethodPatch, "/api/requests/{id}", access.ChangeOwn, (*Front).prioritize, gives[api.Request]("Change a pending request's priority").takes(api.RequestChange{}).audited(audit.Requests)},
		{http.MethodDelete, "/api/requests/{id}", access.ChangeOwn, (*Front).clear, gives[api.Request]("Remove or cancel a request").audited(audit.Requests)},
		{http.MethodDelete, "/api/contexts/{number}", access.Control, (*Front).closeContext, gives[api.Context]("Close a context").audited(audit.Requests)},
		{post, "/api/applications/{name}/start", access.Control, (*Front).start, gives[api.Engine]("Start one more engine").takes(startBody{}).audited(audit.Engines)},
		{post, "/api/applications/{name}/restart", access.Control, (*Front).restart, gives[api.Application]("Replace the engines, one at a time").audited(audit.Engines)},
		{post, "/api/applications/{name}/stop", access.Control, (*Front).stopApplication, gives[api.Application]("End the engines", "timeout").audited(audit.Engines)},
		{post, "/api/applications/{name}/pause", access.Control, (*Front).pause, gives[api.Application]("Hold requests in the queue").audited(audit.Engines)},
		{post, "/api/applications/{name}/resume", access.Control, (*Front).resumeApplication, gives[api.Application]("Undo a pause").audited(audit.Engines)},
		{post, "/api/engines/{id}/drain", access.Control, (*Front).drain, gives[api.Engine]("Keep new work from an engine").audited(audit.Engines)},
		{post, "/api/engines/{id}/resume", access.Control, (*Front).resumeEngine, gives[api.Engine]("Undo a drain").audited(audit.Engines)},
		{post, "/api/engines/{id}/stop", access.Control, (*Front).stopEngine, gives[api.Engine]("End an engine", "timeout").audited(audit.Engines)},
		{post, "/api/reload", access.Control, (*Front).reload, gives[api.Reloaded]("Read mgrb.ini again").audited(audit.Broker)},
		{post, "/api/shutdown", access.Control, (*Front).shutdown, gives[struct{}]("Begin the shutdown", "timeout").accepted().audited(audit.Broker)},
		{post, "/api/trap", access.Control, (*Front).trap, gives[api.Page[api.TrapResult]]("Send a test trap").audited(audit.Broker)},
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
