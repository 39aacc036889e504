package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/wire"
)

// openAPI is the part of /openapi.json that replies are held to.
type openAPI struct {
	Paths map[string]map[string]struct {
		Parameters []struct {
			Name, In string
			Schema   jsonSchema
		}
		Responses map[string]struct {
			Content map[string]struct{ Schema jsonSchema }
		}
	}
	Components struct{ Schemas map[string]jsonSchema }
}

type jsonSchema struct {
	Ref        string `json:"$ref"`
	Type       string
	AnyOf      []jsonSchema
	Items      *jsonSchema
	Properties map[string]jsonSchema
	Required   []string
}

// fault says how v differs from s. It is stricter than JSON Schema: every field must be described.
func (o *openAPI) fault(s jsonSchema, v any) error {
	if s.Ref != "" {
		s = o.Components.Schemas[strings.TrimPrefix(s.Ref, "#/components/schemas/")]
	}
	if slices.ContainsFunc(s.AnyOf, func(s jsonSchema) bool { return o.fault(s, v) == nil }) {
		return nil
	}
	fits := false
	switch v := v.(type) {
	case nil:
		fits = s.Type == "null"
	case bool:
		fits = s.Type == "boolean"
	case string:
		fits = s.Type == "string"
	case float64:
		fits = s.Type == "number" || s.Type == "integer" && v == math.Trunc(v)
	case []any:
		fits = s.Type == "array"
		for i := 0; fits && i < len(v); i++ {
			if err := o.fault(*s.Items, v[i]); err != nil {
				return err
			}
		}
	case map[string]any:
		for name, field := range v {
			if err := o.fault(s.Properties[name], field); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		fits = s.Type == "object" && !slices.ContainsFunc(s.Required, func(name string) bool { _, has := v[name]; return !has })
	}
	if !fits {
		return fmt.Errorf("%v is not a %q with the fields %v", v, s.Type, s.Required)
	}
	return nil
}

func TestOpenAPIDescribesEveryReply(t *testing.T) {
	t.Parallel()
	b := start(t, `
		PasswordSupervisor = secret
		BrokerTimeout = 0
		EnableFilters = Y
		Filters = batch:50%
		[APPLICATIONS_LIST]
		echo   = mrb engine --echo --threads 2,,,,1
		broken = sh -c "echo no; exit 3",,,,1
		[SNMP]
		NMSAddress = `+discardingReceiver(t))
	spec := decode[openAPI](t, b.do("GET", b.inside("/openapi.json"), "")) // without a password
	manual, err := os.ReadFile("../docs/api.md")
	check(t, err)
	untried := map[string]bool{}
	for path, methods := range spec.Paths {
		for method, op := range methods {
			untried[strings.ToUpper(method)+" "+path] = true
			contains(t, string(manual), "`"+strings.ToUpper(method)+" "+path+"`")
			for _, p := range op.Parameters {
				equal(t, path+" gives a type for "+p.Name, p.Schema.Type != "", true)
			}
		}
	}
	try := func(endpoint string, parameter any, body, status string) {
		t.Helper()
		delete(untried, endpoint)
		method, path, _ := strings.Cut(endpoint, " ")
		value := fmt.Sprint(parameter)
		r := b.api(method, strings.NewReplacer("{id}", value, "{name}", value, "{number}", value).Replace(path), body)
		if status != "default" {
			equal(t, endpoint+" "+r.body, strconv.Itoa(r.status), status)
		}
		var v any = r.body
		if kind := r.header.Get("Content-Type"); strings.HasSuffix(kind, "json") {
			check(t, json.Unmarshal([]byte(r.body), &v))
		}
		if err := spec.fault(spec.Paths[path][strings.ToLower(method)].Responses[status].Content[r.header.Get("Content-Type")].Schema, v); err != nil {
			t.Errorf("%s: %v", endpoint, err)
		}
	}

	engine := b.get("echo", api.HeaderContext, api.NewContext).ok(t).engine()
	try("POST /api/applications/{name}/pause", "echo", "", "200")
	answer := b.later("echo", api.HeaderFilter, "batch")
	id := b.queued("echo", 1, 0)[0].ID
	try("PATCH /api/requests/{id}", id, `{"priority": 9}`, "200")
	try("GET /api/queue", nil, "", "200")
	try("DELETE /api/requests/{id}", id, "", "200")
	receive(t, "the cleared request's answer", answer)
	try("GET /api/requests/{id}", id, "", "200")
	try("GET /api/requests/{id}", id+100, "", "default")
	for _, path := range []string{"/healthz", "/readyz", "/metrics", "/api/engines", "/api/applications", "/api/log", "/api/contexts", "/api/load", "/api/logs"} {
		try("GET "+path, nil, "", "200")
	}
	tryMessageEndpoints(b, try)
	try("DELETE /api/contexts/{number}", list[api.Context](b, "contexts", "echo")[0].Number, "", "200")
	try("POST /api/applications/{name}/start", "echo", `{"arguments": []}`, "200")
	for _, verb := range []string{"drain", "resume", "stop"} {
		try("POST /api/engines/{id}/"+verb, engine, "", "200")
	}
	for _, verb := range []string{"resume", "restart", "stop"} {
		try("POST /api/applications/{name}/"+verb, "echo", "", "200")
	}
	b.configure("PasswordSupervisor = secret\n[SNMP]\nNMSAddress = " + discardingReceiver(t))
	try("POST /api/reload", nil, "", "200")
	try("POST /api/trap", nil, "", "200")
	try("POST /api/shutdown", nil, "", "202")
	equal(t, "endpoints that were not tried", fmt.Sprint(slices.Sorted(maps.Keys(untried))), "[GET /openapi.json POST /messages/queues/{name}/consume]")
}

func tryMessageEndpoints(b *broker, try func(endpoint string, parameter any, body, status string)) {
	const queue, transaction = " /messages/queues/{name}", " /messages/transactions"
	try("PUT"+queue, "q", `{"subscriptions": [{"topic": "t", "filter": "size > 0"}], "max_attempts": 1}`, "200")
	for _, verb := range []string{"extend", "return", "ack", "nack"} {
		try("POST /messages/topics/{name}", "t", "text", "200")
		try("POST"+queue+"/"+verb, "q", receiptsOf(b.take("q", 1)...), "200")
	}
	try("POST"+queue, "q", "\xff", "200")
	try("POST"+queue+"/receive", "q", "", "200")
	for _, call := range []string{"GET", "GET/messages", "GET/dead", "POST/dead/replay", "POST/dead/purge", "POST/purge", "POST/pause", "POST/resume"} {
		method, rest, _ := strings.Cut(call, "/")
		rest = strings.TrimSuffix("/"+rest, "/")
		try(method+queue+rest, "q", "", "200")
		if rest == "" || strings.HasPrefix(rest, "/dead") {
			try(method+" /messages/applications/{name}"+rest, "echo", "", "200")
		}
	}
	for _, verb := range []string{"commit", "rollback"} {
		try("POST"+transaction, nil, `{"prepare": "x", "publish": [{"queue": "q"}]}`, "200")
		try("GET"+transaction, nil, "", "200")
		try("POST"+transaction+"/{name}/"+verb, "x", "", "200")
	}
	try("DELETE"+transaction+"/{name}", "x", "", "default")
	for _, path := range []string{"/messages/queues", "/api/store", "/api/backup"} {
		try("GET "+path, nil, "", "200")
	}
	try("DELETE"+queue, "q", "", "200")
}

func discardingReceiver(t *testing.T) string {
	t.Helper()
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn.LocalAddr().String()
}

func TestMetricsCountRequestsAndNeedTheRightToRead(t *testing.T) {
	t.Parallel()
	b := start(t, `
		PasswordSupervisor = secret
		PasswordQuery = reader
		QueueMaxSize = 0
		[APPLICATIONS_LIST]
		echo = mrb engine --echo --threads 3,,,,2`)
	b.get("ECHO/private-program").ok(t)
	b.api("POST", "/api/applications/echo/pause", "").ok(t)
	b.get("echo").fails(t, api.QueueLimit, api.NeverStarted)

	b.do("GET", b.inside("/metrics"), "").fails(t, api.Authentication, api.NeverStarted)
	r := b.do("GET", b.inside("/metrics"), "", "Authorization", wire.Basic(api.UserQuery, "reader")).ok(t)
	contains(t, r.header.Get("Content-Type"), "text/plain; version=0.0.4")
	contains(t, r.body,
		`mrb_requests_total{application="echo"} 2`, `mrb_requests_ended_total{application="echo",status="completed"} 1`,
		`mrb_requests_refused_total{application="echo"} 1`, `mrb_request_run_seconds_count{application="echo"} 1`,
		`mrb_engines{application="echo",state="ready"} 2`, `mrb_threads{application="echo"} 6`, `mrb_paused{application="echo"} 1`,
		"mrb_log_dropped_bytes_total 0", "process_resident_memory_bytes", "go_goroutines")
	equal(t, "a requester's text is in the metrics", strings.Contains(r.body, "private-program"), false)
}
