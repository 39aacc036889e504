package integration

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/engines/engine"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/mrb/access/login/ldaptest"
)

const annCalls = "[CLIENT_GROUP staff]\nUsers = ann\nCanCall = APP\n"

func TestAClaimedApplicationIsOnlyForMembers(t *testing.T) {
	t.Parallel()
	b := startSecured(t, annCalls+httpEngine(t, "app", showRequest)+httpEngine(t, "open", showRequest))
	b.ready("app", 1)
	b.ready("open", 1)
	for name, call := range map[string]func(user, password string) reply{
		"plain": func(u, p string) reply {
			return b.get("app", "Authorization", wire.Basic(u, p), "Mrb-User", "boss", "Mrb_User", "boss")
		},
		"respelled": func(u, p string) reply { return b.get("%41pp", "Authorization", wire.Basic(u, p)) },
		"Magic":     func(u, p string) reply { return b.do("GET", b.outside("/?appname=app&USER="+u+"&PASS="+p), "") },
		"a form": func(u, p string) reply {
			return b.do("POST", b.outside("/?appname=app"), "USER="+u+"&PASS="+p, "Content-Type", "application/x-www-form-urlencoded")
		},
		"stored": func(u, p string) reply {
			return b.get("app", "Authorization", wire.Basic(u, p), "Prefer", "respond-async, wait=30")
		},
	} {
		t.Log(name)
		seen := call("ann", passwordOf("ann")).ok(t).body
		contains(t, seen, "Mrb-User: ann\r\n", "Mrb-Authenticator: users\r\n")
		lacks(t, seen, "Authorization", passwordOf("ann"), "boss")
		call("supervisor", "s3cret").ok(t)
		call("bob", passwordOf("bob")).denied(t, "CanCall")
		call("", "").fails(t, api.Authentication, api.NeverStarted)
	}
	b.get("app", "Authorization", wire.Basic("ann", "wrong")).fails(t, api.Authentication, api.NeverStarted)
	b.get("app", "Connection", "Upgrade", "Upgrade", "websocket").fails(t, api.Authentication, api.NeverStarted)
	check(t, <-callLater(t.Context(), b.clientOf("ann"), "p"))
	isError(t, <-callLater(t.Context(), b.clientOf("bob"), "p"), api.AccessDenied)
	isError(t, <-callLater(t.Context(), b.goClient(client.Options{}), "p"), api.Authentication)

	for _, target := range []string{"POST /apps/app", "POST /?appname=app"} {
		b.raw(requestHead(target, "Content-Length: 100000", "Expect: 100-continue")).reply().fails(t, api.Authentication, api.NeverStarted)
		b.raw(requestHead(target, "Transfer-Encoding: chunked")).reply().fails(t, api.Authentication, api.NeverStarted)
	}

	lacks(t, b.get("open", "Mrb-User", "boss").ok(t).body, "Mrb-User")
	lacks(t, b.get("open", loginOf("bob")...).ok(t).body, "Authorization")
	for _, own := range []string{wire.Basic("bob", "the application's"), wire.Basic("zed", "his"), "Bearer its"} {
		seen := b.get("open", "Authorization", own).ok(t).body
		contains(t, seen, own)
		lacks(t, seen, "Mrb-User")
	}
}

func TestOneConnectionCarriesManyCallers(t *testing.T) {
	t.Parallel()
	b := startSecured(t, annCalls+httpEngine(t, "app", showRequest))
	b.ready("app", 1)
	c, ann := b.raw(""), "Authorization: "+loginOf("ann")[1]
	for _, step := range []struct {
		header string
		status int
	}{{ann, 200}, {"Accept: */*", 401}, {ann, 200}, {"Authorization: " + loginOf("bob")[1], 403}, {ann, 200}, {ann + "\r\nVia: 1.1 proxy", 403}, {ann, 200}} {
		c.say(requestHead("GET /apps/app", step.header))
		equal(t, step.header, c.reply().status, step.status)
	}
}

func TestMembersTouchTheirOwnRequests(t *testing.T) {
	t.Parallel()
	b, s := startSecured(t, annCalls), newTurnstile(t)
	b.joinEngine(engine.Options{}, s.serve)
	b.later("app/first", loginOf("ann")...)
	s.next("/first")
	waiting := b.submit("app/second", loginOf("ann")...)
	path := b.inside(fmt.Sprint("/api/requests/", b.queued("app", 1, 1)[0].ID))
	b.do("DELETE", path, "", loginOf("bob")...).fails(t, api.NotFound, api.NeverStarted)
	b.do("DELETE", path, "", "Authorization", wire.Basic("ann", "wrong")).fails(t, api.Authentication, api.NeverStarted)
	b.do("PATCH", path, `{"priority": 9}`, loginOf("ann")...).ok(t)
	b.do("DELETE", path, "", loginOf("ann")...).ok(t)
	receive(t, "the error", waiting).fails(t, api.RequestCleared, api.NeverStarted)
}

func TestEncryptionAndCertificateMembers(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	b := prepareTLS(ca, "TrustedProxies = 127.0.0.1\n"+secured+tlsSection+`ClientCA = ca.pem
		[CLIENT_GROUP always]
		Users = ann, "CN=till"
		Authenticators = users, "CN=root"
		Encryption = Y
		CanCall = app
		CanSubscribe = secret
		[CLIENT_GROUP remote]
		Users = ann
		CanPublish = near
		[CLIENT_GROUP never]
		Users = ann
		Encryption = N
		CanPublish = far
		CanSubscribe = far`+httpEngine(t, "app", showRequest))
	b.setUsers("ann")
	b.start()
	b.ready("app", 1)
	overTLS := func(config *tls.Config, header ...string) (int, string) {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+b.address()+"/apps/app", nil)
		if check(t, err); header != nil {
			req.Header.Set(header[0], header[1])
		}
		resp, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(req)
		check(t, err)
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return resp.StatusCode, string(body)
	}
	_, seen := overTLS(ca.trusted(ca.issue("till")), "Authorization", wire.Basic("own", "credentials"))
	contains(t, seen, "Mrb-User: CN=till\r\n", "Mrb-Authenticator: CN=root\r\n", "Authorization")
	_, seen = overTLS(ca.trusted(ca.issue("till")), loginOf("ann")...)
	contains(t, seen, "Mrb-User: ann\r\n")
	status, _ := overTLS(ca.trusted(ca.issue("ann")))
	equal(t, "another subject", status, 403)

	plain, proxied := []string{"X-Forwarded-For", "192.0.2.1"}, []string{"X-Forwarded-Proto", "https"}
	b.as("ann", "GET /apps/app", "").denied(t, "needs TLS")
	b.as("ann", "GET /apps/app", "", proxied...).ok(t)
	b.as("ann", "POST topics/near", "").ok(t)
	b.as("ann", "POST topics/near", "", plain...).denied(t, "needs TLS")
	b.as("ann", "POST topics/far", "", plain...).ok(t)

	// What a group grants only over TLS does not leave through a queue without it.
	const all = `{"subscriptions": [{"topic": "*"}]}`
	b.as("ann", "PUT queues/guarded", all, proxied...).ok(t)
	b.as("ann", "PUT queues/bare", all, plain...).ok(t)
	equal(t, "queues", decode[api.Published](t, b.api("POST", "/messages/topics/secret", "")).Queues, 1)
	b.as("ann", "POST queues/guarded/receive", "", plain...).denied(t, "needs TLS")
	b.as("ann", "PUT queues/guarded", all, plain...).denied(t, "needs TLS")
	b.as("ann", "POST queues/guarded/receive", "", proxied...).ok(t)
}

func TestLDAPMembers(t *testing.T) {
	t.Parallel()
	server := ldaptest.Start(t)
	for _, user := range []string{"lea", "max", "app"} {
		server.Add(user, user, passwordOf(user))
	}
	b := startSecured(t, fmt.Sprintf("[LDAP]\nURL = %s\nCAFile = %s\nUserDN = %s\n", server.SecureURL, server.CAFile, ldaptest.UserDN)+
		"[CLIENT_GROUP staff]\nAuthenticators = ldap\nCanCall = app\n[CLIENT_GROUP engines]\nUsers = app\nCanPublish = *\n"+httpEngine(t, "app", showRequest))
	b.ready("app", 1)
	seen := b.get("app", loginOf("lea")...).ok(t).body
	contains(t, seen, "Mrb-User: lea\r\n", "Mrb-Authenticator: ldap\r\n")
	lacks(t, seen, "Authorization")
	check(t, <-callLater(t.Context(), b.clientOf("lea"), "p"))
	b.get("app", loginOf("ann")...).denied(t, "CanCall")
	b.as("app", "POST topics/t", "").denied(t, "CanPublish")
	b.get("app", "Authorization", wire.Basic("*", passwordOf("lea"))).fails(t, api.Authentication, api.NeverStarted)
	server.Stop()
	lacks(t, b.get("app", loginOf("max")...).fails(t, api.LoginUnavailable, api.NeverStarted).Detail, "127.0.0.1")
}

// serveAs runs an engine started by hand, and gives what it ends with.
func (b *broker) serveAs(user, application string) <-chan error {
	ended := make(chan error, 1)
	opts := engine.Options{Broker: b.address(), Application: application, User: user, Password: passwordOf(user), Logf: func(string, ...any) {}}
	go func() { ended <- engine.Serve(b.t.Context(), engine.HTTP(http.HandlerFunc(echoBody)), opts) }()
	return ended
}

func TestCanServe(t *testing.T) {
	t.Parallel()
	b := startSecured(t, "[CLIENT_GROUP workers]\nUsers = bob\nCanServe = app, echo\n")
	isError(t, receive(t, "the refusal", b.serveAs("ann", "app")), api.AccessDenied)
	isError(t, receive(t, "the refusal", b.serveAs("bob", "other")), api.AccessDenied)
	b.serveAs("bob", "app")
	b.ready("app", 1)
	cmd := b.command("engine", "--user", "bob", "--application", "echo", "--echo")
	cmd.Env = append(cmd.Env, "MRB_PASSWORD="+passwordOf("bob"))
	runBeside(t, cmd)
	b.ready("echo", 1)
	equal(t, "the reply", b.post("echo", "hello").ok(t).body, "hello")
	contains(t, b.trail(), "engines|register|app|bob|\n", "logins|register|other|bob|denied", "logins|link|engine|ann|denied")
}

func TestAReloadReachesOpenLinks(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]api.Code{"a right": api.AccessDenied, "a login": api.Authentication} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := "[CLIENT_GROUP staff]\nUsers = ann, bob\nCanCall = app\nCanServe = served\nCanSubscribe = *\n" + httpEngine(t, "app", echoSocket)
			b := startSecured(t, config)
			b.ready("app", 1)
			ann, bob, served, kept := b.clientOf("ann"), b.clientOf("bob"), b.serveAs("ann", "served"), b.serveAs("bob", "served")
			check(t, <-callLater(t.Context(), ann, "p"))
			b.ready("served", 2)
			b.as("ann", "PUT queues/q", "").ok(t)
			header := "Authorization: " + loginOf("ann")[1]
			waiting, pushed := b.raw(requestHead("POST /messages/queues/q/receive?wait=1h", header)), b.raw(linkHead("requester", header))
			pushed.begin("GET")
			equal(t, "the stream", pushed.operate(1, "POST", "/messages/queues/q/consume"), 200)
			socket, _, err := websocket.Dial(t.Context(), b.outside("/apps/app/socket"), //nolint:bodyclose // Dial does
				&websocket.DialOptions{Subprotocols: []string{"chat"}, HTTPHeader: http.Header{"Authorization": loginOf("ann")[1:]}})
			check(t, err)
			defer socket.CloseNow() //nolint:errcheck // it has been closed
			eventually(t, "both consume", func() bool { return decode[api.Queue](t, b.api("GET", "/messages/queues/q", "")).Consumers == 2 })

			if want == api.AccessDenied {
				config = strings.Replace(config, "ann, ", "", 1)
			} else {
				b.setUsers("bob")
			}
			b.reloadWith(secured + config).ok(t)
			isError(t, <-callLater(t.Context(), ann, "p"), want)
			isError(t, receive(t, "the engine's end", served), want)
			waiting.reply().fails(t, want, api.NeverStarted)
			pushed.failsWith(1, want)
			eventually(t, "the WebSocket has closed", func() bool { return b.engines("app")[0].Tunnels == 0 })
			check(t, <-callLater(t.Context(), bob, "p"))
			b.ready("served", 1)
			equal(t, "ends of the other engine", len(kept), 0)
		})
	}
}
