package integration

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines/engine"
)

// The engines here run inside the test, which so decides what each does, and when.

// joinEngine runs a native engine, started by hand, until the test ends, and returns its id.
func (b *broker) joinEngine(opts engine.Options, h http.HandlerFunc) (id uint64) {
	b.t.Helper()
	opts.Broker, opts.Password, opts.Logf = b.address(), b.password, b.t.Logf
	opts.Application, opts.Threads = cmp.Or(opts.Application, "app"), cmp.Or(opts.Threads, 1)
	var newest uint64
	for _, e := range b.engines("") {
		newest = max(newest, e.ID)
	}
	ended := make(chan error, 1)
	go func() { ended <- engine.Serve(b.t.Context(), engine.HTTP(h), opts) }()
	b.t.Cleanup(func() {
		_ = b.cmd.Process.Signal(syscall.SIGTERM) // or an open context would keep the engine for DrainTimeout
		check(b.t, receive(b.t, "the engine's end", ended))
	})
	eventually(b.t, "the engine has joined", func() bool {
		for _, e := range b.engines("") {
			if e.ID > newest && e.Origin == api.ByHand && e.State == api.Ready {
				id = e.ID
			}
		}
		return id != 0
	})
	return id
}

// httpEngine runs an HTTP server until the test ends, and returns the section that makes it an application.
func httpEngine(t *testing.T, application string, h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return fmt.Sprintf("\n[APPLICATION %s]\nAddresses = %s\n", application, server.Listener.Addr())
}

// eachKind runs test twice: with h as a native engine of "app", and as an HTTP one. Both have 16 threads.
func eachKind(t *testing.T, config string, h http.HandlerFunc, test func(t *testing.T, b *broker)) {
	t.Run("native", func(t *testing.T) {
		b := start(t, config)
		b.joinEngine(engine.Options{Threads: 16}, h)
		test(t, b)
	})
	t.Run("http", func(t *testing.T) {
		b := start(t, config+httpEngine(t, "app", h))
		b.ready("app", 1)
		test(t, b)
	})
}

// echoBody answers with the request's body, and begins before it has read all of it.
func echoBody(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).EnableFullDuplex() // a native engine always is
	_, _ = io.Copy(w, r.Body)
}

// showRequest answers with the request as text.
func showRequest(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "%s %s\r\nHost: %s\r\n", r.Method, r.RequestURI, r.Host)
	_ = r.Header.Write(w)
	fmt.Fprintf(w, "\r\n%s", body)
}

// turnstile is a handler that holds each request until the test lets it go, even a
// cancelled one. Only the program /free passes at once.
type turnstile struct {
	t      *testing.T
	visits chan visit
}

// visit is a request that a turnstile holds.
type visit struct {
	*http.Request
	gone chan struct{}
}

func newTurnstile(t *testing.T) *turnstile { return &turnstile{t, make(chan visit, 1000)} }

func (s *turnstile) serve(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/free" {
		v := visit{r, make(chan struct{})}
		s.visits <- v
		select {
		case <-v.gone:
		case <-s.t.Context().Done():
		}
	}
	fmt.Fprint(w, r.URL.Path)
}

// next returns the request that started next, which must be for this program.
func (s *turnstile) next(program string) visit {
	s.t.Helper()
	v := receive(s.t, "the start of "+program, s.visits)
	equal(s.t, "the next to start", v.URL.Path, program)
	return v
}

func (v visit) release() { close(v.gone) }

// heldBroker returns a broker whose application "app" is one engine behind a turnstile.
func heldBroker(t *testing.T, config string, threads int) (*broker, *turnstile) {
	t.Helper()
	b, s := start(t, config), newTurnstile(t)
	b.joinEngine(engine.Options{Threads: threads}, s.serve)
	return b, s
}

// submit is later, and returns once the broker has the request.
func (b *broker) submit(target string, header ...string) <-chan reply {
	b.t.Helper()
	total := func() uint64 { return decode[api.Load](b.t, b.api("GET", "/api/load", "")).Total }
	before, answer := total(), b.later(target, header...)
	eventually(b.t, target+" has arrived", func() bool { return total() > before })
	return answer
}

// lastLogged waits until the application runs nothing, and returns the request that ended last.
func (b *broker) lastLogged(application string) api.Request {
	b.t.Helper()
	b.queued(application, 0, 0)
	return list[api.Request](b, "log", application)[0]
}

// rawConn is a connection on which the test writes HTTP itself.
type rawConn struct {
	*net.TCPConn
	t  *testing.T
	in *bufio.Reader
}

func (b *broker) raw(text string) *rawConn {
	b.t.Helper()
	return dialRaw(b.t, "", b.address(), text)
}

// dialRaw connects from a loopback address, or from any, and sends text.
func dialRaw(t *testing.T, from, to, text string) *rawConn {
	t.Helper()
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}).Dial("tcp", to)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	c := &rawConn{conn.(*net.TCPConn), t, bufio.NewReader(conn)}
	c.say(text)
	return c
}

// requestHead is an HTTP/1.1 request up to its body.
func requestHead(methodAndTarget string, header ...string) string {
	return strings.Join(append([]string{methodAndTarget + " HTTP/1.1", "Host: localhost"}, header...), "\r\n") + "\r\n\r\n"
}

func (c *rawConn) say(text string) {
	c.t.Helper()
	_, err := io.WriteString(c, text)
	check(c.t, err)
}

// begin reads the head of the reply to a request with this method.
func (c *rawConn) begin(method string) (reply, io.Reader) {
	c.t.Helper()
	resp, err := http.ReadResponse(c.in, &http.Request{Method: method}) //nolint:bodyclose // the connection is closed
	check(c.t, err)
	return reply{status: resp.StatusCode, header: resp.Header}, resp.Body
}

// reply reads the next reply. Its err says whether the body broke off.
func (c *rawConn) reply() reply {
	c.t.Helper()
	r, body := c.begin("GET")
	text, err := io.ReadAll(body)
	r.body, r.err = string(text), err
	return r
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Fatalf("%q should not be in:\n%.5000s", part, text)
		}
	}
}
