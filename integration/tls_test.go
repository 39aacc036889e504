package integration

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/engines/engine"
	"github.com/mrb-broker/mrb/internal/need"
)

const tlsApp = "[APPLICATIONS_LIST]\napp = testengine -threads 4,,,,1" + tlsSection

// runTool returns all that a program prints, and whether it succeeded.
func runTool(t *testing.T, stdin, name string, args ...string) (string, bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, need.Program(t, name), args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	return string(out), err == nil
}

func (b *broker) dialTLS(config *tls.Config) *tls.Conn {
	b.t.Helper()
	conn, err := tls.Dial("tcp", b.address(), config)
	check(b.t, err)
	b.t.Cleanup(func() { conn.Close() })
	check(b.t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

// refusalOf returns what the command line says when it fails.
func (b *broker) refusalOf(args ...string) string {
	b.t.Helper()
	_, stderr, code := b.try(args...)
	equal(b.t, fmt.Sprint(args, " fails"), code != 0, true)
	return stderr
}

func TestTLSWithCurl(t *testing.T) {
	t.Parallel()
	b := startTLS(newAuthority(t), tlsApp)
	curl := func(stdin, path string, args ...string) string {
		out, ok := runTool(t, stdin, "curl", append(args, "-sS", "--noproxy", "*", "--cacert", b.path("ca.pem"), "https://"+b.address()+path)...)
		equal(t, fmt.Sprintf("curl succeeds (%.200s)", out), ok, true)
		return out
	}
	contains(t, curl("", "/apps/app/show"), `"X-Forwarded-Proto":["https"]`)
	contains(t, b.get("app/show").ok(t).body, `"X-Forwarded-Proto":["http"]`)
	large := noise(3 << 20)
	for _, version := range []string{"--http1.1", "--http1.0"} {
		equal(t, version+" echoes", curl(large, "/apps/app/", version, "--data-binary", "@-") == large, true)
	}
	contains(t, curl("", "/api/engines", "-iL"), fmt.Sprintf("Location: https://127.0.0.1:%d/api/engines", b.port+1), `"application":"app"`)
	contains(t, curl(large, "/apps/none/", "-H", "Expect:", "--data-binary", "@-"), "APP_NOT_FOUND")
}

func TestTLSWithOpenSSL(t *testing.T) {
	t.Parallel()
	b := startTLS(newAuthority(t), tlsApp)
	connect := func(args ...string) (string, bool) {
		return runTool(t, "GET /apps/app/ HTTP/1.0\r\n\r\n", "openssl",
			append([]string{"s_client", "-connect", b.address(), "-CAfile", b.path("ca.pem"), "-verify_return_error", "-ign_eof"}, args...)...)
	}
	for _, version := range []string{"-tls1_2", "-tls1_3"} {
		out, ok := connect(version)
		contains(t, out, "Verification: OK", " 200 OK")
		equal(t, "an orderly end", ok, true)
	}
	out, _ := connect("-tls1_1", "-cipher", "DEFAULT@SECLEVEL=0")
	contains(t, out, "alert protocol version")
	b.configure(tlsApp + "MinVersion = 1.3")
	b.mrb("reload")
	out, _ = connect("-tls1_2")
	contains(t, out, "alert protocol version")
}

func TestClientsVerifyTheBroker(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	b := startTLS(ca, tlsApp+"[APPLICATION by hand]")
	secure := "--broker=tls://" + b.address()
	for _, args := range [][]string{{"call", "app", "--data", "app"}, {"query", "engines"}} {
		contains(t, b.mrb(append(args, "--ca=ca.pem")...), "app")
		cmd := b.command(args...)
		cmd.Env = append(cmd.Env, "MRB_BROKER=https://"+b.address(), "MRB_CA=ca.pem")
		check(t, cmd.Run())
		contains(t, b.refusalOf(append(args, secure)...), "unknown authority", "--ca")
	}
	contains(t, b.refusalOf("call", "app", "--ca=ca.pem", "--broker=localhost:"+strconv.Itoa(b.port)), "by a name that its certificate has")
	contains(t, b.refusalOf("call", "app", "--ca=mgrb.ini"), "mgrb.ini holds no certificate")
	contains(t, b.refusalOf("call", "app", "--cert=none.pem"), "none.pem", "--cert")
	plain := start(t, "")
	contains(t, plain.refusalOf("call", "app", "--broker=tls://"+plain.address()), "does not speak TLS")

	ended := make(chan error, 1)
	go func() {
		ended <- engine.Serve(t.Context(), func(w *engine.Reply, r *engine.Request) { _, _ = io.Copy(w, r) },
			engine.Options{Broker: b.address(), TLS: ca.trusted(nil), Application: "by hand", Logf: t.Logf})
	}()
	t.Cleanup(func() { check(t, <-ended) })
	b.ready("by hand", 1)
	large := noise(3 << 20)
	reply, err := b.goClient(client.Options{TLS: ca.trusted(nil)}).Call(t.Context(), &client.Request{Application: "by hand", Method: "POST", Body: []byte(large)})
	check(t, err)
	equal(t, "the link echoes", string(reply.Body) == large, true)
}

func TestRequestersThatLeaveOrStallOverTLS(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	b := startTLS(ca, "CommTimeout = 4s\n"+tlsApp+"HandshakeTimeout = 2s")
	var stalled []net.Conn
	for _, sent := range []string{"", "\x16\x03\x01"} {
		stalled = append(stalled, sendRaw(t, b.address(), sent))
	}

	// A request that waits is watched, and its connection serves on after that.
	conn := b.dialTLS(ca.trusted(nil))
	in := bufio.NewReader(conn)
	for range 2 {
		fmt.Fprint(conn, "GET /apps/app/?sleep=150ms HTTP/1.1\r\nHost: h\r\n\r\n")
		resp, err := http.ReadResponse(in, nil)
		check(t, err)
		check(t, resp.Body.Close())
		equal(t, "status", resp.StatusCode, 200)
	}
	fmt.Fprint(conn, "GET /apps/app/?gate=never HTTP/1.1\r\nHost: h\r\n\r\n")
	b.queued("app", 0, 1)
	conn.Close()
	b.queued("app", 0, 0)

	// A pause in reading, longer than one write deadline, corrupts nothing. One beyond CommTimeout frees the thread.
	large := noise(24 << 20)
	request := fmt.Sprintf("POST /apps/app/ HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s", len(large), large)
	conn = b.dialTLS(ca.trusted(nil))
	fmt.Fprint(conn, request)
	b.queued("app", 0, 1)
	time.Sleep(2100 * time.Millisecond)
	reply, err := io.ReadAll(conn)
	check(t, err)
	equal(t, "the reply is whole", strings.HasSuffix(string(reply), large), true)
	conn = b.dialTLS(ca.trusted(nil))
	fmt.Fprint(conn, request)
	b.queued("app", 0, 1)
	b.queued("app", 0, 0)
	_, err = io.ReadAll(conn)
	equal(t, "a reply that was cut off fails", err != nil, true)

	for _, conn := range stalled {
		_, err := io.ReadAll(conn)
		check(t, err)
	}
}

func TestCertificateIsReplacedWithoutARestart(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	b := startTLS(ca, tlsApp)
	name := func() string {
		conn := b.dialTLS(ca.trusted(nil))
		defer conn.Close()
		return conn.ConnectionState().PeerCertificates[0].Subject.CommonName
	}
	link := b.goClient(client.Options{TLS: ca.trusted(nil)})
	running := callLater(t.Context(), link, "?gate=open")
	b.queued("app", 0, 1)

	b.write("broker.key", ca.keyPEM())
	b.configure(tlsApp + "[APPLICATION added]")
	for _, command := range []string{"reload", "check"} {
		contains(t, b.refusalOf(command), "[TLS] Certificate", "broker.pem", "Key", "broker.key", "does not match")
	}
	b.logged("the old ones serve on")
	equal(t, "applications", len(list[api.Application](b, "applications", "")), 1)
	equal(t, "after a bad key", name(), "broker")

	b.present(ca.issue("second"))
	b.mrb("reload")
	equal(t, "after a reload", name(), "second")
	b.present(ca.issue("third"))
	eventually(t, "the new files are noticed", func() bool { return name() == "third" })
	b.write("open", "")
	check(t, receive(t, "the call that ran meanwhile", running))
}

func TestClientCertificates(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	b := startTLS(ca, tlsApp+"ClientCA = ca.pem")
	call := func(c *credential) []string { return []string{"call", "app", "--ca=ca.pem", "--cert=" + c.file} }
	good := ca.issue("good")
	server := ca.issue("server", func(c *x509.Certificate) { c.ExtKeyUsage = c.ExtKeyUsage[:1] })
	expired := ca.issue("expired", func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) })
	b.mrb(call(good)...)
	for _, bad := range []*credential{server, expired, newAuthority(t).issue("stranger")} {
		contains(t, b.refusalOf(call(bad)...), "bad certificate", "--cert")
	}
	b.logged("incompatible key usage")
	nameless := callLater(t.Context(), b.goClient(client.Options{TLS: ca.trusted(nil)}), "?gate=never")
	plain := callLater(t.Context(), b.goClient(client.Options{}), "?gate=never")
	b.queued("app", 0, 2)

	b.configure(tlsApp + "ClientCA = ca.pem\nClientAuth = required\nCheckPurpose = N")
	b.mrb("reload")
	equal(t, "a link without a certificate ends", receive(t, "its end", nameless) != nil, true)
	equal(t, "a plain link ends", receive(t, "its end", plain) != nil, true)
	b.mrb(call(server)...)
	contains(t, b.refusalOf("call", "app", "--ca=ca.pem"), "certificate required", "--cert")
	contains(t, b.refusalOf("query", "engines", "--ca=ca.pem"), "certificate required", "--cert")
	contains(t, b.refusalOf("call", "app"), "only TLS with a client certificate")
	b.do("GET", b.inside("/api/engines"), "", "X-Forwarded-For", "10.0.0.1").fails(t, api.BadRequest, api.NeverStarted)
	b.get("app", "Authorization", "Bearer guess").fails(t, api.BadRequest, api.NeverStarted)
	_, token, _ := strings.Cut(b.mrb(append(call(good), "/show")...), "MRB_TOKEN=")
	token, _, _ = strings.Cut(token, `"`)
	b.get("app", "Authorization", "Bearer "+token).ok(t)
}

func TestRevocationEndsSessionsAndLinks(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	ann, bob := ca.issue("ann"), ca.issue("bob")
	b := prepareTLS(ca, tlsApp+"ClientCA = ca.pem\nCRL = crl")
	b.write("crl", string(ca.revoke(time.Hour)))
	b.start()
	resuming := ca.trusted(ann)
	resuming.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	visit := func() (resumed bool, err error) {
		conn := b.dialTLS(resuming)
		fmt.Fprint(conn, "GET /apps/app/ HTTP/1.0\r\n\r\n")
		_, err = io.ReadAll(conn)
		return conn.ConnectionState().DidResume, err
	}
	for _, want := range []bool{false, true} {
		resumed, err := visit()
		check(t, err)
		equal(t, "resumed", resumed, want)
	}
	anns := callLater(t.Context(), b.goClient(client.Options{TLS: ca.trusted(ann)}), "?gate=never")
	bobs := callLater(t.Context(), b.goClient(client.Options{TLS: ca.trusted(bob)}), "?gate=never")
	b.queued("app", 0, 2)

	b.write("crl", asPEM("X509 CRL", ca.revoke(time.Hour, ann)))
	equal(t, "the revoked link ends", receive(t, "its end", anns) != nil, true)
	_, err := visit()
	contains(t, fmt.Sprint(err), "bad certificate")
	b.queued("app", 0, 1)

	b.write("crl", string(newAuthority(t).revoke(time.Hour)))
	contains(t, b.refusalOf("reload"), "[TLS] CRL", "no certificate in ClientCA has signed")
	equal(t, "ends of the other link", len(bobs), 0)

	b.write("crl", string(ca.revoke(2*time.Second)))
	b.mrb("reload")
	equal(t, "a link ends with its list", receive(t, "its end", bobs) != nil, true)
	contains(t, b.refusalOf("call", "app", "--ca=ca.pem", "--cert="+bob.file), "bad certificate")
}

func TestRevocationOfAnIssuer(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	branch := ca.issue("branch", asAuthority)
	const config = tlsApp + "ClientCA = issuers.pem\nCRL = crl\n"
	b := prepareTLS(ca, config)
	b.write("issuers.pem", branch.pem+ca.pem)
	lists := func(all ...[]byte) {
		var text strings.Builder
		for _, der := range all {
			text.WriteString(asPEM("X509 CRL", der))
		}
		b.write("crl", text.String())
	}
	call := []string{"call", "app", "--ca=ca.pem", "--cert=" + branch.issue("ann").file}
	lists(ca.revoke(time.Hour, branch), branch.revoke(time.Hour))
	b.start()
	b.mrb(call...)
	b.configure(config + "CheckWholeChain = Y")
	b.mrb("reload")
	b.refusalOf(call...)
	b.logged(`"CN=branch" is revoked`)
	lists(ca.revoke(time.Hour), branch.revoke(time.Hour))
	b.mrb("reload")
	b.mrb(call...)
	lists(ca.revoke(time.Hour))
	b.mrb("reload")
	b.refusalOf(call...)
}

func TestLoaderOverTLS(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	server := httptest.NewServer(http.HandlerFunc(echoSocket))
	t.Cleanup(server.Close)
	loader := startTLS(ca, "[APPLICATIONS_LIST]\napp = testengine -port {port} -relay "+server.URL+"\n[APPLICATION app]\nKind = http"+tlsSection+"ClientCA = ca.pem\nClientAuth = required")
	entry := fmt.Sprintf("[REMOTE_APPLICATIONS_LIST]\napp = tls://127.0.0.1/%d,,app,1\n", loader.port)
	contains(t, startTLS(ca, entry+tlsSection).application("app").LastExit.Reason, "unknown authority", "CA in [TLS]")
	contains(t, startTLS(ca, entry+"[TLS]\nCA = ca.pem").application("app").LastExit.Reason, "certificate required")

	b := startTLS(ca, entry+tlsSection+"CA = ca.pem")
	equal(t, "a request over the link", b.get("app/other").status, http.StatusTeapot)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	c, _, err := websocket.Dial(ctx, "wss://"+b.address()+"/apps/app/socket", //nolint:bodyclose // Dial does
		&websocket.DialOptions{HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: ca.trusted(nil)}}})
	check(t, err)
	defer c.CloseNow() //nolint:errcheck // the test is over
	check(t, c.Write(ctx, websocket.MessageBinary, []byte("hello\n")))
	_, message, err := c.Read(ctx)
	check(t, err)
	equal(t, "the echo", string(message), "hello\n")
}

// The broker has a network of its own, in which 10.9.0.2 stands for another host.
func TestPlainOnlyFromTheBrokersHost(t *testing.T) {
	t.Parallel()
	need.Root(t)
	ca := newAuthority(t)
	b := prepareTLS(ca, "BindAddress = 10.9.0.1\nPasswordSupervisor = secret\n"+tlsApp+"\n[CLIENT_GROUP all]\nEncryption = remote\nCanCall = app")
	b.present(ca.issue("broker", func(c *x509.Certificate) { c.IPAddresses = []net.IP{{10, 9, 0, 1}} }))
	b.within = []string{need.Program(t, "unshare"), "--net", "sh", "-c", `$0 link set lo up && $0 address add 10.9.0.1/24 dev lo && exec "$@"`, need.Program(t, "ip")}
	b.launch()
	b.logged("has started")
	curl := func(from, scheme string, port int, path string) string {
		out, _ := runTool(t, "", "nsenter", "--net", "--target", strconv.Itoa(b.cmd.Process.Pid), need.Program(t, "curl"), "-sSi", "--noproxy", "*",
			"--interface", from, "--cacert", b.path("ca.pem"), fmt.Sprintf("%s://10.9.0.1:%d%s", scheme, port, path))
		return out
	}
	for port, path := range map[int]string{b.port: "/apps/app/", b.port + 1: "/healthz"} {
		contains(t, curl("10.9.0.1", "http", port, path), "200 OK")
		contains(t, curl("10.9.0.2", "https", port, path), "200 OK")
		contains(t, curl("10.9.0.2", "http", port, path), "400 Bad Request", "only TLS from other hosts")
	}
}
