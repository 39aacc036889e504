package integration

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines/engine"
)

func TestEngineSeesTheRequestUntouched(t *testing.T) {
	t.Parallel()
	eachKind(t, "", showRequest, func(t *testing.T, b *broker) {
		c := b.raw("")
		for sent, seen := range map[string]string{
			"/apps/app":                     "/",
			"/apps/APP?x=1":                 "/?x=1",
			"/apps/%61pp/":                  "/",
			"/apps/app//a/../b%2Fc;v=1/./":  "//a/../b%2Fc;v=1/./",
			"/apps/app/é?q=%zz&&a=b+c?":     "/é?q=%zz&&a=b+c?",
			"/apps/app/../../api/engines":   "/../../api/engines",
			"http://localhost/apps/app/abs": "/abs",
		} {
			c.say(requestHead("PROPFIND " + sent))
			contains(t, c.reply().ok(t).body, "PROPFIND "+seen+"\r\n")
		}

		c.say(requestHead("PUT /apps/app/p", "Content-Length: 4", "Twice: 1", "twice: 2", "Cookie: a=1; b=2", "Cookie: c=3",
			"Authorization: Bearer theirs", "Connection: Hop-One", "Connection: keep-alive, hop-two, X-Forwarded-For", "Hop-One: 1", "Hop-Two: 2",
			"Keep-Alive: timeout=5", "TE: trailers", "Proxy-Authorization: Basic eDp5", "Upgrade: h2c",
			"Mrb-Request-Id: 7", "X-Forwarded-For: 192.0.2.1", "X-Forwarded-Proto: https") + "body")
		seen := c.reply().ok(t).body
		contains(t, seen, "Host: localhost\r\n", "Twice: 1\r\nTwice: 2\r\n", "Cookie: a=1; b=2\r\nCookie: c=3\r\n", "Authorization: Bearer theirs\r\n",
			"X-Forwarded-For: 127.0.0.1\r\n", "X-Forwarded-Proto: http\r\n", "X-Forwarded-Prefix: /apps/app\r\n", "\r\n\r\nbody")
		lacks(t, seen, "Hop-", "Connection", "Keep-Alive", "Te:", "Proxy-", "Upgrade", "Mrb-", "192.0.2.1", "https", "User-Agent", "Content-Type")
	})
}

func TestRequesterSeesTheReplyUntouched(t *testing.T) {
	t.Parallel()
	eachKind(t, "", func(w http.ResponseWriter, _ *http.Request) {
		h := w.Header()
		h["Set-Cookie"], h["Link"], h["Content-Type"] = []string{"a=1; Path=/x", "a=2; Path=/y"}, []string{"<a>", "<b>"}, nil
		for name, value := range map[string]string{"Server": "theirs", "Connection": "Hop", "Hop": "1", api.HeaderEngine: "99", api.HeaderError: "-103"} {
			h.Set(name, value)
		}
		w.WriteHeader(http.StatusEarlyHints)
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprint(w, "tea")
	}, func(t *testing.T, b *broker) {
		first, r := b.get("app"), b.get("app")
		equal(t, "reply", fmt.Sprint(r.status, r.body, r.header["Set-Cookie"], r.header["Link"], r.header["Server"]), "418tea[a=1; Path=/x a=2; Path=/y] [<a> <b>] [theirs]")
		lacks(t, fmt.Sprint(r.header), "Hop", "Content-Type", api.HeaderError, "[99")
		equal(t, "engine", r.engine(), b.engines("app")[0].ID)
		id, _ := strconv.Atoi(first.header.Get(api.HeaderRequestID))
		equal(t, "the next id", r.header.Get(api.HeaderRequestID), strconv.Itoa(id+1))
	})
}

// shapes answers "hello" with the query's status, and with a Content-Length or streamed if that says so.
func shapes(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if query.Has("sized") {
		w.Header().Set("Content-Length", "5")
	}
	if status, err := strconv.Atoi(query.Get("status")); err == nil {
		w.WriteHeader(status)
	}
	if query.Has("flush") {
		w.(http.Flusher).Flush()
	}
	fmt.Fprint(w, "hello")
}

func TestRepliesWithoutABodyKeepTheConnection(t *testing.T) {
	t.Parallel()
	eachKind(t, "", shapes, func(t *testing.T, b *broker) {
		c := b.raw("")
		for _, shape := range []string{"", "sized", "flush", "sized&flush"} {
			for _, status := range []int{200, 204, 304} {
				method := map[bool]string{true: "HEAD", false: "GET"}[status == 200]
				c.say(requestHead(fmt.Sprintf("%s /apps/app?status=%d&%s", method, status, shape)))
				r, _ := c.begin(method)
				equal(t, "status", r.status, status)
				if status == 200 && shape != "flush" {
					equal(t, "length of HEAD "+shape, r.header.Get("Content-Length"), "5")
				}
				c.say(requestHead("GET /apps/app?" + shape))
				equal(t, "the next reply", c.reply().ok(t).body, "hello")
			}
		}
	})
}

func TestHTTP10(t *testing.T) {
	t.Parallel()
	eachKind(t, "", shapes, func(t *testing.T, b *broker) {
		for _, shape := range []string{"", "flush", "sized&flush"} {
			for method, body := range map[string]string{"GET": "hello", "HEAD": ""} {
				text, err := io.ReadAll(b.raw(method + " /apps/app?" + shape + " HTTP/1.0\r\n\r\n").in)
				check(t, err)
				head, got, _ := strings.Cut(string(text), "\r\n\r\n")
				equal(t, method+" "+shape, got, body)
				contains(t, head, " 200 ")
				lacks(t, head, "chunked")
			}
		}
		c := b.raw(strings.Repeat("GET /apps/app HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", 2))
		equal(t, "two replies on one connection", c.reply().body+c.reply().body, "hellohello")
	})
}

func TestPipelinedAndSlowRequestsShareAConnection(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "BrokerTimeout = 150ms", 1)
	c := b.raw(requestHead("GET /apps/app/free") + requestHead("POST /apps/app/slow", "Content-Length: 2") + "hi")
	slow := s.next("/slow")
	equal(t, "the first reply does not wait for the second", c.reply().body, "/free")

	outwait := func() { b.get("app/free").fails(t, api.AppInUse, api.NeverStarted) } // by now the connection is watched
	outwait()
	c.say(requestHead("GET /apps/app/third"))
	outwait()
	slow.release()
	equal(t, "second", c.reply().body, "/slow")
	third := s.next("/third")
	outwait()
	third.release()
	equal(t, "third", c.reply().body, "/third")
	c.say(requestHead("GET /apps/app/free"))
	equal(t, "after a slow request", c.reply().body, "/free")
}

func TestUploads(t *testing.T) {
	t.Parallel()
	eachKind(t, "MaxRequestSize = 2M", echoBody, func(t *testing.T, b *broker) {
		c := b.raw("")
		for _, size := range []int{0, 1, 8 << 10, 16 << 10, 16<<10 + 1, 64<<10 + 1, 1<<20 + 1, 2 << 20} {
			body := noise(size)
			c.say(requestHead("POST /apps/app", fmt.Sprint("Content-Length: ", size)) + body)
			equal(t, fmt.Sprint("sized ", size), c.reply().ok(t).body == body, true)
			c.say(requestHead("POST /apps/app", "Transfer-Encoding: chunked") + chunkOf(body[:size/2]) + chunkOf(body[size/2:]) + "0\r\nSum: 1\r\n\r\n")
			equal(t, fmt.Sprint("chunked ", size), c.reply().ok(t).body == body, true)
		}

		c.say(requestHead("POST /apps/app", "Content-Length: 2", "Expect: 100-continue"))
		equal(t, "the go-ahead", c.reply().status, 100)
		c.say("hi")
		equal(t, "after it", c.reply().ok(t).body, "hi")
		served := b.application("app").Served

		b.raw(requestHead("POST /apps/app", "Content-Length: 3000000", "Expect: 100-continue")).reply().fails(t, api.RequestTooLarge, api.NeverStarted)
		b.raw(requestHead("POST /apps/none", "Content-Length: 2", "Expect: 100-continue")).reply().fails(t, api.AppNotFound, api.NeverStarted)
		contains(t, b.post("app", noise(2<<20+1)).fails(t, api.RequestTooLarge, api.NeverStarted).Detail, "MaxRequestSize")
		b.raw(requestHead("POST /apps/app", "Transfer-Encoding: chunked")+chunkOf(noise(3<<20))).reply().fails(t, api.RequestTooLarge, api.NeverStarted)

		for _, cut := range []string{
			requestHead("POST /apps/app", "Content-Length: 12000") + noise(10000),
			requestHead("POST /apps/app", "Content-Length: 100000") + noise(50000),
			requestHead("POST /apps/app", "Content-Length: 2000000") + noise(1500000),
			requestHead("POST /apps/app", "Transfer-Encoding: chunked") + chunkOf("no last chunk"),
			requestHead("POST /apps/app", "Transfer-Encoding: chunked") + "4001\r\n" + noise(0x4001) + "XX0\r\n\r\n",
		} {
			c := b.raw(cut)
			check(t, c.CloseWrite())
			c.reply().fails(t, api.BadRequest, api.NeverStarted)
		}
		equal(t, "requests that reached the engine", b.application("app").Served, served)
		b.spoolEmpties()
	})
}

func chunkOf(text string) string {
	if text == "" {
		return ""
	}
	return fmt.Sprintf("%x\r\n%s\r\n", len(text), text)
}

func TestBadRequestsGetAClearError(t *testing.T) {
	t.Parallel()
	b := start(t, "CommTimeout = 1\nMaxRequestSize = 2M")
	b.joinEngine(engine.Options{}, echoBody)
	stalled := b.raw(requestHead("POST /apps/app", "Content-Length: 2000000") + noise(1500000))
	for request, code := range map[string]api.Code{
		"\x16\x03\x01 not HTTP\r\n\r\n":                                         api.BadRequest,
		requestHead("GET /apps/app", "Big: "+strings.Repeat("x", 17000)):        api.HeaderTooLarge,
		requestHead("GET /apps/app/" + strings.Repeat("x", 17000)):              api.HeaderTooLarge,
		requestHead("GET /apps/app", "Mrb-Priority: 10"):                        api.BadRequest,
		requestHead("GET /apps/app", "Mrb-Context-End: maybe"):                  api.BadRequest,
		requestHead("GET /apps/app", "Mrb-Context: new", "Mrb-Context: x"):      api.BadRequest,
		requestHead("GET /apps/app", "Two words: x"):                            api.BadRequest,
		requestHead("POST /apps/app", "Content-Length: 1", "Content-Length: 2"): api.BadRequest,
		requestHead("CONNECT /apps/app"):                                        api.BadRequest,
		requestHead("GET /apps/%zz"):                                            api.BadRequest,
		requestHead("GET /apps/"):                                               api.AppNotFound,
		requestHead("GET /apps/none/x"):                                         api.AppNotFound,
		requestHead("GET /elsewhere"):                                           api.NotFound,
		requestHead("OPTIONS *"):                                                api.NotFound,
		requestHead("GET /link"):                                                api.LinkError,
	} {
		c := b.raw(request)
		c.reply().fails(t, code, api.NeverStarted)
		c.Close()
	}
	equal(t, "the stalled upload holds no thread", b.post("app", "fine", "Big", strings.Repeat("x", 15000)).ok(t).body, "fine")
	stalled.reply().fails(t, api.BadRequest, api.NeverStarted)
	b.spoolEmpties()
}

func TestControlHeadersCanBeIgnored(t *testing.T) {
	t.Parallel()
	b := start(t, "EnableFilters = Y\nFilters = a:50%\nAllowReserve = N\n[APPLICATION app]\nControlHeaders = N")
	b.joinEngine(engine.Options{}, showRequest)
	r := b.get("app", "Mrb-Priority", "9", "Mrb-Filter", "unlisted", "Mrb-Context", "new", "Mrb-Context-End", "?").ok(t)
	lacks(t, r.body, "Mrb-")
	equal(t, "context", r.header.Get(api.HeaderContext), "")
	equal(t, "priority", b.lastLogged("app").Priority, api.DefaultPriority)
	b.do("GET", b.outside("/?appname=app&priority=9&ctx=unknown"), "").ok(t)
	equal(t, "priority as a parameter", b.lastLogged("app").Priority, api.DefaultPriority)
}

func TestBrokerPortAndTheNext(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.joinEngine(engine.Options{}, echoBody)
	for _, path := range []string{"/api/engines?limit=1", "/monitor/"} {
		r := b.do("GET", b.outside(path), "")
		equal(t, "redirect", fmt.Sprint(r.status, r.header.Get("Location")), "307"+b.inside(path))
	}
	b.do("GET", b.outside("/healthz"), "").ok(t)
	b.do("GET", b.inside("/apps/app"), "").fails(t, api.NotFound, api.NeverStarted)

	second := prepare(t, "")
	second.port = b.port
	second.configure("")
	second.launch()
	equal(t, "a second broker on the port fails", second.wait() != 0, true)
	contains(t, second.console.String(), "BrokerPort", strconv.Itoa(b.port))
	b.get("app").ok(t)
}
