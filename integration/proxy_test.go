package integration

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/mrb-broker/mrb/api"
)

// verbatim answers with the request's body as the bytes of a response, and closes.
func verbatim(w http.ResponseWriter, r *http.Request) {
	text, _ := io.ReadAll(r.Body)
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		_, _ = conn.Write(text)
		conn.Close()
	}
}

func TestOddRepliesOfAnHTTPEngine(t *testing.T) {
	t.Parallel()
	b := start(t, httpEngine(t, "app", verbatim)+"KeepAlive = 0")
	b.ready("app", 1)
	for text, code := range map[string]api.Code{
		"":                           api.EngineLost,
		"HTTP/1.1 200 OK\r\nHalf: a": api.EngineLost,
		"SSH-2.0\r\n\r\n":            api.EngineFailed,
		"HTTP/1.1 101 Switching Protocols\r\n\r\n":                          api.EngineFailed,
		"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n": api.EngineFailed,
		"HTTP/1.1 200 OK\r\nBig: " + strings.Repeat("x", 40000):             api.EngineFailed,
	} {
		b.post("app", text).fails(t, code, api.Unknown)
	}
	for _, text := range []string{
		"HTTP/1.0 200 OK\r\n\r\nhello",
		"HTTP/1.1 200\r\ncontent-length: 5\r\n\r\nhello, and more",
		"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTrailer: Sum\r\n\r\n2;x=y\r\nhe\r\n3\r\nllo\r\n0\r\nSum: 1\r\n\r\n",
	} {
		equal(t, text, b.post("app", text).ok(t).body, "hello")
	}
}

func TestOnlyASafeRequestIsSentAgain(t *testing.T) {
	t.Parallel()
	var runs atomic.Int32
	b := start(t, httpEngine(t, "app", func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/always" && runs.Add(1) > 0 || r.URL.Path == "/once" && runs.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
	})+"KeepAlive = 1m")
	b.ready("app", 1)
	onUsedConnection := func(method, program string, want int32) reply {
		b.get("app").ok(t)
		runs.Store(0)
		r := b.do(method, b.outside("/apps/app/"+program), "")
		equal(t, "runs of "+method+" "+program, runs.Load(), want)
		return r
	}
	for _, method := range []string{"POST", "PUT", "DELETE"} {
		onUsedConnection(method, "once", 1).fails(t, api.EngineLost, api.Unknown)
	}
	onUsedConnection("GET", "once", 2).ok(t)
	onUsedConnection("GET", "always", 2).fails(t, api.EngineLost, api.Unknown)
}

func TestEngineThatDiesInMidRequest(t *testing.T) {
	t.Parallel()
	b := start(t, `
		Reload = Y
		[APPLICATIONS_LIST]
		native = testengine,,,,1
		web    = testengine -port {port},,,,1`)
	for _, app := range []string{"native", "web"} {
		b.post(app+"?exit=1&note="+app, "order").fails(t, api.EngineLost, api.Unknown)
		eventually(t, "it is replaced", func() bool { return b.application(app).Restarts == 1 })
		equal(t, "the next request", b.post(app, "next").ok(t).body, "next")
		equal(t, "runs", strings.Count(b.read(app), "\n"), 1)
	}
}

func TestRefusedConnectionGoesToAnotherEngine(t *testing.T) {
	t.Parallel()
	first, second := httptest.NewServer(http.HandlerFunc(echoBody)), httptest.NewServer(http.HandlerFunc(echoBody))
	t.Cleanup(second.Close)
	b := start(t, fmt.Sprintf("LoadBalancing = N\n[APPLICATION app]\nAddresses = %s, %s", first.Listener.Addr(), second.Listener.Addr()))
	b.ready("app", 2)
	first.Close()
	equal(t, "body", b.post("app", "order").ok(t).body, "order")
}

func TestEngineThatClosesIdleConnections(t *testing.T) {
	t.Parallel()
	const idle = 30 * time.Millisecond
	var posts sync.Map
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if _, again := posts.LoadOrStore(r.Method+r.RequestURI, true); again && r.Method == http.MethodPost {
			t.Errorf("%s ran twice", r.RequestURI)
		}
	}))
	server.Config.IdleTimeout = idle
	server.Start()
	t.Cleanup(server.Close)
	b := start(t, fmt.Sprintf("[APPLICATION reusing]\nAddresses = %[1]s\n[APPLICATION fresh]\nAddresses = %[1]s\nKeepAlive = 0", server.Listener.Addr()))
	for i := range 30 {
		for _, method := range []string{"GET", "POST"} {
			time.Sleep(idle + time.Duration(i%10-5)*time.Millisecond/2)
			if r := b.do(method, b.outside(fmt.Sprint("/apps/reusing/a", i)), ""); method == "GET" {
				r.ok(t)
			} else if r.status != 200 {
				r.fails(t, api.EngineLost, api.Unknown)
			}
		}
		b.post(fmt.Sprint("fresh/b", i), "").ok(t)
	}
}

func TestKeepAliveLimitsReuse(t *testing.T) {
	t.Parallel()
	peer := func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RemoteAddr) }
	b := start(t, httpEngine(t, "long", peer)+"KeepAlive = 1m"+httpEngine(t, "short", peer)+"KeepAlive = 20ms"+httpEngine(t, "off", peer)+"KeepAlive = 0")
	for app, reused := range map[string]bool{"long": true, "short": false, "off": false} {
		first := b.get(app).ok(t).body
		time.Sleep(30 * time.Millisecond)
		equal(t, app, b.get(app).ok(t).body == first, reused)
	}
}

func TestHTTPEngineHoldsItsThreadUntilItAnswers(t *testing.T) {
	t.Parallel()
	s := newTurnstile(t)
	b := start(t, httpEngine(t, "app", s.serve)+"Threads = 1")
	c := b.raw(requestHead("GET /apps/app/left"))
	left := s.next("/left")
	c.Close()
	receive(t, "the cancel", left.Context().Done())
	next := b.submit("app/free")
	b.queued("app", 1, 1)
	left.release()
	receive(t, "the next reply", next).ok(t)
}

func echoSocket(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/socket" {
		http.Error(w, "no socket here", http.StatusTeapot)
	} else if c, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"chat"}}); err == nil {
		conn := websocket.NetConn(context.Background(), c, websocket.MessageBinary)
		defer conn.Close()
		for lines := bufio.NewReader(conn); ; {
			line, err := lines.ReadString('\n')
			if _, _ = io.WriteString(conn, line); err != nil || line == "bye\n" {
				return
			}
		}
	}
}

// talksWebSocket checks the tunnels to an application of one thread, which echoes lines at /socket.
func talksWebSocket(t *testing.T, b *broker) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var conns []net.Conn
	for range 3 {
		c, _, err := websocket.Dial(ctx, b.outside("/apps/app/socket"), &websocket.DialOptions{Subprotocols: []string{"chat"}}) //nolint:bodyclose // Dial does
		check(t, err)
		equal(t, "subprotocol", c.Subprotocol(), "chat")
		conns = append(conns, websocket.NetConn(ctx, c, websocket.MessageBinary))
	}
	e := b.engines("app")[0]
	equal(t, "tunnels and busy threads", fmt.Sprint(e.Tunnels, e.Busy), "3 0")
	equal(t, "a refused upgrade", b.get("app/other", "Connection", "Upgrade", "Upgrade", "websocket").status, http.StatusTeapot)
	for i, line := range []string{"hello\n", strings.Repeat("x", 300000) + "\n", "bye\n"} {
		_, err := io.WriteString(conns[i], line)
		check(t, err)
		got, err := bufio.NewReader(conns[i]).ReadString('\n')
		check(t, err)
		equal(t, "the echo", got == line, true)
	}
	_, err := conns[2].Read(make([]byte, 1))
	equal(t, "the engine's close", err, io.EOF)
	conns[0].Close()
	conns[1].Close()
	eventually(t, "the tunnels have closed", func() bool { return b.engines("app")[0].Tunnels == 0 })
}

func TestWebSocket(t *testing.T) {
	t.Parallel()
	talksWebSocket(t, start(t, httpEngine(t, "app", echoSocket)+"Threads = 1"))
}

func TestWebSocketThroughALoader(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(echoSocket))
	t.Cleanup(server.Close)
	loader := start(t, fmt.Sprintf(`
		PasswordSupervisor = loader's
		[APPLICATIONS_LIST]
		app = testengine -port {port} -relay %s
		[APPLICATION app]
		Threads = 1`, server.URL))
	talksWebSocket(t, start(t, fmt.Sprintf("[REMOTE_APPLICATIONS_LIST]\napp = 127.0.0.1/%d,loader's,app,1", loader.port)))
}
