package integration

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/wire"
)

const loggedGroup = `
[CLIENT_GROUP shop]
Users = ann, keeper
CanCall = app
CanPublish = *
CanSubscribe = *
LogPublish = orders.*
LogAcknowledge = orders.paid
`

func TestTheAuditTrail(t *testing.T) {
	t.Parallel()
	b := startSecured(t, "Categories = connections, logins, broker, engines, requests, queues, messages, usage\n"+loggedGroup+httpEngine(t, "app", echoBody))
	b.ready("app", 1)
	b.as("ann", "POST /apps/app", "12345").ok(t)
	b.as("bob", "GET /apps/app", "").denied(t, "CanCall")
	b.get("app", "Authorization", wire.Basic("eve", "wrong"))
	b.as("ann", "PUT queues/q", everyTopic).ok(t)
	b.as("ann", "POST topics/orders.paid", "x").ok(t)
	b.as("ann", "POST topics/news", "x").ok(t)
	b.as("ann", "POST transactions", `{"publish": [{"topic": "orders.new", "body": "x"}]}`).ok(t)
	for _, m := range decode[api.Page[api.Message]](t, b.as("ann", "POST queues/q/receive?max=9", "")).Items {
		b.as("ann", "POST queues/q/ack", `{"receipts": ["`+m.Receipt+`"]}`).ok(t)
	}
	b.api("POST", "/api/applications/app/pause", "").ok(t)
	b.api("DELETE", "/api/requests/999", "")
	b.signal(syscall.SIGHUP)
	b.logged("Reloaded")
	b.mrb("shutdown")
	b.wait()

	trail := b.trail()
	contains(t, trail, "broker|start|||\n", "broker|reload|||\n", "broker|POST /api/shutdown||supervisor|\n", "broker|stop|||\n",
		"connections|connect|", "connections|disconnect|", "logins|call|app|bob|denied\n", "logins|login||eve|failed: ",
		"queues|PUT /messages/queues/{name}|q|ann|\n", "engines|POST /api/applications/{name}/pause|app|supervisor|\n",
		"requests|DELETE /api/requests/{id}|999|supervisor|\n", "requests|DELETE /api/requests/{id}|999|supervisor|failed: ",
		"messages|publish|orders.paid|ann|\n", "messages|publish|orders.new|ann|\n", "messages|acknowledge|orders.paid|ann|\n")
	lacks(t, trail, "|news|", "acknowledge|orders.new")
	equal(t, "records of ann's login", strings.Count(trail, "logins|login||ann|\n"), 1)
	contains(t, b.read("audit.log"), `"address":"127.0.0.1","groups":["shop"]`,
		`"requests":1,"published":0,"acknowledged":0,"bytes":5`, `"requests":0,"published":3,"acknowledged":3,"bytes":3`)
}

func TestWhatCannotBeRecordedIsRefused(t *testing.T) {
	t.Parallel()
	b := startSecured(t, "Required = Y\n"+loggedGroup)
	b.as("ann", "PUT queues/q", everyTopic).ok(t)
	b.unlink("audit.log")
	check(t, os.Mkdir(b.path("audit.log"), 0o700))
	eventually(t, "the broker has missed its file", func() bool { return b.as("ann", "POST queues/q/resume", "").status != 200 })
	b.as("ann", "DELETE queues/q", "").fails(t, api.AuditUnavailable, api.NeverStarted)
	b.as("ann", "POST topics/orders.paid", "refused").fails(t, api.AuditUnavailable, api.NeverStarted)
	b.as("ann", "POST topics/news", "not logged").ok(t)
	equal(t, "taken", b.takenBy("ann", "q"), "not logged;")
	b.unlink("audit.log")
	eventually(t, "it records again", func() bool { return b.as("ann", "DELETE queues/q", "").status == 200 })
}

func TestNoPasswordOrTokenIsKeptOrShown(t *testing.T) {
	t.Parallel()
	b, token := startWithToken(t, loggedGroup+httpEngine(t, "app", showRequest)+httpEngine(t, "open", showRequest))
	secrets, shown := []string{"s3cret", "qu3ry", passwordOf("ann"), passwordOf("bob")}, ""
	lacks(t, b.read("keeper.env"), secrets...)
	for _, authorization := range []string{loginOf("ann")[1], loginOf("bob")[1], wire.Basic("supervisor", "s3cret"), wire.Basic("query", "qu3ry"), token[1]} {
		secrets = append(secrets, strings.Fields(authorization)[1])
		for _, application := range []string{"app", "open"} {
			shown += b.get(application, "Authorization", authorization).body
			shown += b.get(application, "Authorization", authorization, "Authorization", loginOf("ann")[1]).body
			shown += b.get(application, "Authorization", authorization, "Prefer", "respond-async", "Mrb-Delay", "1h", "Idempotency-Key", "k").body
		}
		shown += b.do("PUT", b.outside("/messages/queues/q"), everyTopic, "Authorization", authorization).body
		shown += b.do("POST", b.outside("/messages/topics/orders.paid"), "", "Authorization", authorization).body
	}
	shown += b.do("GET", b.outside("/?appname=app&user=ann&pass="+passwordOf("ann")), "").ok(t).body
	shown += b.get("app", "Authorization", wire.Basic(passwordOf("ann"), "ann")).body // in each other's fields
	location := b.get("open", "Prefer", "respond-async", "Mrb-Delay", "1h").ok(t).header.Get("Location")
	b.do("DELETE", b.outside(location), "").ok(t)
	for _, path := range []string{"/api/log", "/api/logs", "/api/queue", "/api/engines", "/api/backup", "/metrics", "/messages/queues/q/messages"} {
		shown += b.api("GET", path, "").ok(t).body
	}
	b.mrb("shutdown")
	b.wait()
	_, admits, _ := strings.Cut(location, "-")
	lacks(t, b.read("audit.log"), admits)
	check(t, filepath.WalkDir(b.dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() && d.Name() != "mgrb.ini" && !strings.HasPrefix(d.Name(), "keeper.") {
			content, _ := os.ReadFile(path)
			shown += string(content)
		}
		return err
	}))
	contains(t, shown, "Mrb-User: keeper", "orders.paid")
	lacks(t, shown+b.console.String(), secrets...)
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	b := startSecured(t, loggedGroup+"[APPLICATIONS_LIST]\nenv = env,,,,1\n[APPLICATION env]\nKind = command\n")
	b.ready("env", 1)
	const text = "x\r\nforged: \x1b[2J\"}\n"
	seen := b.get("env", "Proxy", "http://192.0.2.1", "Mrb_User", "boss", "Authorization", wire.Basic(text, "p")).ok(t).body
	lacks(t, seen, "192.0.2.1", "HTTP_MRB_USER")
	contains(t, b.get("env", loginOf("ann")...).ok(t).body, "HTTP_MRB_USER=ann\n")
	b.as("bob", "DELETE queues/x%0D%0Aforged:%20%1b%5B2J%22%7D%0A", "").denied(t, "CanSubscribe")
	b.as("ann", "PUT queues/q", everyTopic).ok(t)
	b.as("ann", "POST transactions", `{"publish": [{"topic": "t", "label": "1\r\nforged: y"}]}`).fails(t, api.BadRequest, api.NeverStarted)
	b.as("ann", "POST transactions", `{"publish": [{"topic": "t", "content_type": "a\r\nMrb-Label: 1", "body": "unlabelled"}]}`).ok(t)
	equal(t, "taken", b.takenBy("ann", "q"), "unlabelled;")
	b.mrb("shutdown")
	b.wait()
	contains(t, b.trail(), text)
	lacks(t, b.read("audit.log")+b.read("broker.log")+b.read("BrokerActivity.log")+b.console.String(), "\nforged", "\x1b[2J")
}

func TestLoggedPublishesKeepALinksOrder(t *testing.T) {
	t.Parallel()
	const n = 500
	b := prepare(t, strings.Replace(secured, "Buffer = 1\n", "", 1)+loggedGroup)
	b.setUsers("ann")
	b.start()
	b.as("ann", "PUT queues/q", everyTopic).ok(t)
	link, frames := b.raw(linkHead("requester", "Authorization: "+loginOf("ann")[1])), ""
	link.begin("GET")
	for i := range n {
		frames += frameOf(frameRequest, endFlag, uint64(i+1), string(make([]byte, 8))+textField("")+textField("POST")+textField(fmt.Sprint("/messages/topics/orders.", i))+textField(""))
	}
	link.say(frames)
	for range n {
		link.frame(frameReply)
	}
	taken := b.take("q", n)
	equal(t, "messages", len(taken), n)
	for i, m := range taken {
		equal(t, "the topic", m.Topic, fmt.Sprint("orders.", i))
	}
	b.mrb("shutdown")
	b.wait()
	equal(t, "records", strings.Count(b.trail(), "messages|publish|"), n)
}
