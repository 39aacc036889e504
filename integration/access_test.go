package integration

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/engines/engine"
	"github.com/mrb-broker/mrb/internal/wire"
)

// guardedCalls is every operation of the inside port, by the letter of its right: Public,
// Read, read Own, cHange own and Control. Each is aimed so that it changes nothing.
var guardedCalls = map[string][]string{
	"P": {"GET /healthz", "GET /readyz", "GET /openapi.json"},
	"R": {
		"GET /api/engines", "HEAD /api/engines", "GET /api/applications", "GET /api/contexts", "GET /api/load", "GET /api/logs", "GET /metrics",
		"GET /api/store", "GET /messages/queues", "GET /messages/queues/none", "GET /messages/applications/none", "GET /messages/transactions",
	},
	"O": {"GET /api/queue", "GET /api/log", "GET /api/requests/9"},
	"H": {"PATCH /api/requests/9", "DELETE /api/requests/9"},
	"C": {
		"DELETE /api/contexts/9", "POST /api/applications/none/start", "POST /api/applications/none/restart", "POST /api/applications/none/stop",
		"POST /api/applications/none/pause", "POST /api/applications/none/resume", "POST /api/engines/9/drain", "POST /api/engines/9/resume",
		"POST /api/engines/9/stop", "POST /api/reload", "POST /api/shutdown?timeout=invalid", "POST /api/trap", "engine", "broker", "tunnel",
		"GET /api/backup", "POST /messages/topics/none", "POST /messages/queues/none", "PUT /messages/queues/none%21", "DELETE /messages/queues/none",
		"POST /messages/queues/none/receive", "POST /messages/queues/none/consume", "POST /messages/queues/none/ack", "POST /messages/queues/none/nack",
		"POST /messages/queues/none/return", "POST /messages/queues/none/extend", "POST /messages/queues/none/pause", "POST /messages/queues/none/resume",
		"GET /messages/queues/none/messages", "POST /messages/queues/none/purge",
		"GET /messages/queues/none/dead", "POST /messages/queues/none/dead/replay", "POST /messages/queues/none/dead/purge",
		"GET /messages/applications/none/dead", "POST /messages/applications/none/dead/replay", "POST /messages/applications/none/dead/purge",
		"POST /messages/transactions", "POST /messages/transactions/none/commit", "POST /messages/transactions/none/rollback", "DELETE /messages/transactions/none",
	},
}

func TestAccessToEveryOperation(t *testing.T) {
	t.Parallel()
	as := func(user, password string) string { return "Authorization: " + wire.Basic(user, password) }
	const local = "Accept: */*"
	supervisor, query, owner := as("supervisor", "s3cret"), as("query", "qu3ry"), as("ann", "hers")
	for config, callers := range map[string]map[string]string{
		"": {
			local: "PROHC", owner: "PROHC", "Origin: http://localhost": "PROHC", "Sec-Fetch-Site: same-origin": "PROHC",
			"X-Forwarded-For: 127.0.0.1": "P", "forwarded: for=127.0.0.1": "P", "Via: 1.1 proxy": "P", "Host: example.test": "P",
			"Origin: http://localhost:5115": "P", "Origin: null": "P", "Sec-Fetch-Site: same-site": "P",
			owner + "\r\nVia: 1.1 proxy": "POH",
		},
		"PasswordQuery = qu3ry": {local: "PHC", query: "PROHC", query + "\r\nVia: 1.1 proxy": "PRO", as("query", "wrong"): "PHC"},
		"PasswordSupervisor = s3cret": {
			local: "P", supervisor: "PROHC", query: "P", owner: "POH", as("ann", ""): "P", as("ann", "s3cret"): "POH",
			as("supervisor", "wrong"): "P", as("supervisor", ""): "P", "Authorization: Bearer s3cret": "P",
			supervisor + "\r\nVia: 1.1 proxy": "PROHC", supervisor + "\r\nSec-Fetch-Site: cross-site": "PRO",
		},
		"PasswordSupervisor = s3cret\nPasswordQuery = qu3ry": {
			local: "P", supervisor: "PROHC", query: "PRO", owner: "POH", as("supervisor", "qu3ry"): "P", as("query", "s3cret"): "P",
		},
	} {
		b := start(t, config)
		for header, rights := range callers {
			for right, calls := range guardedCalls {
				for _, call := range calls {
					head := requestHead(call, header)
					if !strings.Contains(call, " ") {
						head = linkHead(call, header)
					}
					if strings.HasPrefix(header, "Host:") {
						head = strings.Replace(head, "Host: localhost\r\n", "", 1)
					}
					c := dialRaw(t, "", b.insideAddress(), head)
					r, _ := c.begin(strings.Fields(call)[0])
					c.Close()
					refused := r.status == 403 || r.status == 401 && r.header.Get("WWW-Authenticate") != ""
					if refused == strings.Contains(rights, right) || r.status == 405 || r.status >= 500 {
						t.Errorf("with %q, %s with %q got %d", config, call, header, r.status)
					}
				}
			}
		}
	}
}

func TestMessagesOnBrokerPortAreForProgramsWithTheRight(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	publish := func(header ...string) reply { return b.do("POST", b.outside("/messages/topics/t"), "", header...) }
	publish().ok(t)
	for _, header := range [][]string{{"Origin", "http://" + b.address()}, {"Sec-Fetch-Site", "same-origin"}, {"Via", "1.1 proxy"}} {
		publish(header...).fails(t, api.AccessDenied, api.NeverStarted)
	}
	earlier := b.goClient(client.Options{})
	b.reloadWith("PasswordSupervisor = s3cret\nPasswordQuery = qu3ry").ok(t)
	publish().fails(t, api.Authentication, api.NeverStarted)
	publish("Authorization", "Bearer guessed").fails(t, api.Authentication, api.NeverStarted)
	publish("Authorization", wire.Basic("supervisor", "s3cret")).ok(t)
	reader := b.goClient(client.Options{User: "query", Password: "qu3ry"})
	for c, want := range map[*client.Client]error{earlier: api.Authentication, reader: api.AccessDenied} {
		_, err := c.Publish(t.Context(), &client.Message{Topic: "t"})
		isError(t, err, want)
	}
	_, err := reader.Queues(t.Context(), client.Range{})
	check(t, err)
}

func TestOwnersTouchOnlyTheirOwnRequests(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "PasswordSupervisor = s3cret", 1)
	ann, impostor := wire.Basic("ann", "hers"), wire.Basic("ann", "guessed")
	as := func(who, method, path, body string) reply {
		return b.do(method, b.inside(path), body, "Authorization", who)
	}
	b.get("app/free", "Authorization", ann).ok(t)
	b.get("app/free").ok(t)
	b.later("app/anyones")
	s.next("/anyones")
	overHTTP := b.submit("app/http", "Authorization", ann)
	overLink := callLater(t.Context(), b.goClient(client.Options{User: "ann", Password: "hers"}), "link")
	queue := b.queued("app", 2, 1)
	b.mrb("reload")

	count := func(who, path string) int {
		return len(decode[api.Page[api.Request]](t, as(who, "GET", path, "")).Items)
	}
	equal(t, "queue and log", fmt.Sprint(count(ann, "/api/queue"), count(ann, "/api/log"), count(impostor, "/api/queue"), count(impostor, "/api/log")), "2 1 0 0")
	for i, r := range queue {
		path := fmt.Sprint("/api/requests/", r.ID)
		for _, method := range []string{"GET", "PATCH", "DELETE"} {
			as(impostor, method, path, `{"priority": 9}`).fails(t, api.NotFound, api.NeverStarted)
			if mine := as(ann, method, path, `{"priority": 9}`); i < 2 {
				mine.ok(t)
			} else {
				mine.fails(t, api.NotFound, api.NeverStarted)
			}
		}
	}
	receive(t, "the error", overHTTP).fails(t, api.RequestCleared, api.NeverStarted)
	isError(t, receive(t, "the error", overLink), api.RequestCleared)
}

func TestBrokersPasswordsReachNoEngineOrLog(t *testing.T) {
	t.Parallel()
	const config = "PasswordSupervisor = s3cret\nPasswordQuery = qu3ry\nLog = broker.log F R"
	eachKind(t, config, showRequest, func(t *testing.T, b *broker) {
		secrets := []string{"s3cret", "qu3ry", "hers"}
		for _, pair := range [][2]string{{"supervisor", "s3cret"}, {"query", "qu3ry"}, {"query", "s3cret"}, {"supervisor", "qu3ry"}} {
			basic := wire.Basic(pair[0], pair[1])
			secrets = append(secrets, strings.TrimPrefix(basic, "Basic "))
			seen := b.get("app", "Authorization", basic, "Authorization", "basic  "+basic[6:]).ok(t).body
			seen += b.do("GET", b.outside("/?appname=app&user="+pair[0]+"&pass="+pair[1]), "").ok(t).body
			req := client.Request{Application: "app"}
			req.Header.Add("Authorization", basic)
			reply, err := b.goClient(client.Options{User: pair[0], Password: pair[1]}).Call(t.Context(), &req)
			check(t, err)
			lacks(t, seen+string(reply.Body), append(secrets, "Authorization")...)
			b.raw(requestHead("GET /apps/app", "Authorization: "+basic+"\x01")).reply().fails(t, api.BadRequest, api.NeverStarted)
		}
		theirs := wire.Basic("ann", "hers")
		contains(t, b.get("app?token=hers", "Authorization", theirs).body, theirs)
		lacks(t, b.mrb("call", "app")+b.mrb("cmdl", "-APP=app", "-PRG=p", "-PASSWORD=s3cret"), "Authorization")

		shown := b.api("GET", "/api/log", "").ok(t).body + b.api("GET", "/api/logs", "").ok(t).body
		b.mrb("shutdown")
		b.wait()
		contains(t, b.read("broker.log"), "ann")
		lacks(t, shown+b.console.String()+b.read("broker.log")+b.read("BrokerActivity.log"), append(secrets, theirs[6:])...)
	})
}

func TestAnEngineThatEchoesHeadersConfirmsNoGuess(t *testing.T) {
	t.Parallel()
	b := start(t, "PasswordSupervisor = s3cret\n"+httpEngine(t, "app", showRequest))
	for _, name := range []string{"", " ", "Supervisor", "supervisor ", "stranger"} {
		for _, guess := range []string{"s3cret", "wrong"} {
			contains(t, b.get("app", "Authorization", wire.Basic(name, guess)).ok(t).body, wire.Basic(name, guess))
		}
	}
}

func TestNoAuthorizationGetsTheResultOfAnAddress(t *testing.T) {
	t.Parallel()
	b := start(t, httpEngine(t, "app", echoBody))
	location := func(header ...string) string {
		return b.async("app", "x", append(header, api.HeaderIdempotencyKey, "k")...).Location
	}
	first := location()
	equal(t, "the same sender finds it", location(), first)
	equal(t, "another finds it", location("Authorization", "127.0.0.1") == first, false)
}

func TestALinksLoginIsCheckedAtItsUpgrade(t *testing.T) {
	t.Parallel()
	b := startSecured(t, "")
	for _, authorization := range []string{loginOf("ann")[1], wire.Basic("bob", "wrong"), loginOf("stranger")[1]} {
		r, _ := b.raw(linkHead("requester", "Authorization: "+authorization)).begin("GET")
		equal(t, "the upgrade", r.status, http.StatusSwitchingProtocols)
	}
	contains(t, b.trail(), "logins|login||ann|\n", "logins|login||bob|failed")
	lacks(t, b.trail(), "(unknown)")
}

func TestAnUnknownParameterIsRefused(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	for path, advice := range map[string]string{
		"/api/engines?limit=1&app=e": `"app"; it takes application, limit, cursor`,
		"/api/queue?engine=1":        `"engine"`,
		"/api/store?limit":           "it takes none",
	} {
		contains(t, b.api("GET", path, "").fails(t, api.BadRequest, api.NeverStarted).Detail, advice)
	}
	b.api("POST", "/api/shutdown?timout=1h", "").fails(t, api.BadRequest, api.NeverStarted)
	equal(t, "a page", b.api("GET", "/messages/transactions?limit=1&cursor=0&", "").ok(t).body, "{\"items\":[]}\n")
}

func TestEngineStartedByHandNeedsThePassword(t *testing.T) {
	t.Parallel()
	b := start(t, "PasswordSupervisor = s3cret")
	isError(t, engine.Serve(t.Context(), engine.HTTP(http.HandlerFunc(echoBody)), engine.Options{Broker: b.address(), Application: "app", Password: "wrong"}), api.Authentication)
	b.joinEngine(engine.Options{}, echoBody)
	equal(t, "anyone may call it", b.post("app", "hello").ok(t).body, "hello")
}

func TestEveryOperationIsInTheAccessTable(t *testing.T) {
	t.Parallel()
	described := decode[struct{ Paths map[string]map[string]any }](t, start(t, "").api("GET", "/openapi.json", ""))
	tested := strings.NewReplacer("/9", "/*", "/none", "/*", "?", " ").Replace(fmt.Sprint(guardedCalls))
	contains(t, fmt.Sprint(described.Paths), "/api/shutdown")
	for path, operations := range described.Paths {
		for method := range operations {
			if method != "parameters" && !strings.HasPrefix(path, "/apps/") {
				contains(t, tested, strings.ToUpper(method)+" "+regexp.MustCompile(`{\w+}`).ReplaceAllString(path, "*"))
			}
		}
	}
}
