package integration

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/engines/engine"
	"github.com/mrb-broker/mrb/internal/wire"
)

func TestStoredWorkWakesEveryKindOfEngine(t *testing.T) {
	t.Parallel()
	const kinds = `
		[APPLICATIONS_LIST]
		native  = testengine,,,,0,1
		http    = testengine -port {port},,,,0,1
		command = cat,,,,0,1
		[APPLICATION command]
		Kind = command
		`
	loader := start(t, kinds)
	b := start(t, kinds+fmt.Sprintf("[REMOTE_APPLICATIONS_LIST]\nremote = 127.0.0.1/%d,,http,0,1", loader.port))
	c := b.goClient(client.Options{})
	for _, kind := range []string{"native", "http", "command", "remote"} {
		queue := c.Queue(kind)
		_, err := queue.Declare(t.Context(), api.QueueSpec{Application: kind})
		check(t, err)
		for _, size := range []int{0, 5, 100 << 10, 1<<20 + 1} {
			body := noise(size)
			a := b.async(kind, body)
			r := b.result(a).ok(t)
			equal(t, fmt.Sprint(kind, " returns ", size), r.body == body, true)
			equal(t, "id and attempt", r.header.Get(api.HeaderRequestID)+"/"+r.attempt(), fmt.Sprint(a.ID, "/1"))
			_, err = c.Publish(t.Context(), &client.Message{Queue: kind, Body: []byte(body)})
			check(t, err)
		}
		eventually(t, kind+" has taken its messages", func() bool {
			view, err := queue.Show(t.Context())
			return err == nil && view.Acknowledged == 4
		})
		load := decode[api.Load](t, b.api("GET", "/api/load?application="+kind, ""))
		equal(t, "total, completed, pending, executing", fmt.Sprint(load.Total, load.Completed, load.Pending, load.Executing), "8 8 0 0")
	}
}

func TestResultIsTheEnginesOwnReply(t *testing.T) {
	t.Parallel()
	large := noise(5 << 20)
	eachKind(t, "[STORE]\nMaxMessageSize = 1M", func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Set-Cookie"] = []string{"a=1", "b=2"}
		switch status, _ := strconv.Atoi(r.URL.Path[1:]); r.URL.Path {
		case "/show":
			showRequest(w, r)
		case "/echo":
			echoBody(w, r)
		case "/stream":
			for i := range 3 {
				fmt.Fprint(w, i)
				_ = http.NewResponseController(w).Flush()
			}
		default:
			w.Header().Set(api.HeaderPending, "Y")
			w.Header().Set("Content-Length", "3")
			w.WriteHeader(status)
			fmt.Fprint(w, "own")
		}
	}, func(t *testing.T, b *broker) {
		for _, status := range []int{202, 302, 404, 500} {
			a := b.async(fmt.Sprint("app/", status), "")
			for range 2 {
				r := b.result(a)
				equal(t, "the result", fmt.Sprint(r.status, r.body, r.header["Set-Cookie"], r.attempt()), fmt.Sprint(status, "own[a=1 b=2]1"))
			}
		}
		equal(t, "streamed", b.result(b.async("app/stream", "")).body, "012")
		equal(t, "large", b.result(b.async("app/echo", large)).body == large, true)
		head := b.do("HEAD", b.outside("/apps/app/200"), "", api.HeaderPrefer, "respond-async")
		equal(t, "of a HEAD", b.result(api.Accepted{Location: head.header.Get("Location")}).ok(t).body, "")

		r := b.post("app/show?a=%20", "body", api.HeaderPrefer, "return=minimal, Respond-Async, wait=30", "X-Own", "kept").ok(t)
		contains(t, r.body, "POST /show?a=%20\r\nHost: "+b.address(), "Prefer: return=minimal\r\n", "X-Own: kept\r\n", "Mrb-Attempt: 1\r\n", "\r\n\r\nbody")
		equal(t, "the engine sees the id once", strings.Count(r.body, "Mrb-Request-Id: "+r.header.Get(api.HeaderRequestID)+"\r\n"), 1)
		equal(t, "fetched again", b.poll(api.Accepted{Location: r.header.Get("Content-Location")}).body, r.body)
	})
}

func TestWaitingForAResult(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "BrokerTimeout = 20ms\nRequesterTimeout = 30ms", 1)
	running := b.async("app/running", "")
	held := s.next("/running")
	waiting := b.async("app/waiting", "", api.HeaderPrefer, "wait=0.1") // past both timeouts
	equal(t, "the second", fmt.Sprintf("%s %d", waiting.Status, waiting.Attempt), fmt.Sprint(api.Pending, " 0"))
	now := b.do("GET", b.outside(running.Location), "", api.HeaderPrefer, "wait=0.05").pending(t)
	equal(t, "the first", fmt.Sprintf("%s %d", now.Status, now.Attempt), fmt.Sprint(api.Executing, " 1"))

	for _, guess := range []string{fmt.Sprint(running.ID), fmt.Sprint(running.ID, "-"), strings.TrimPrefix(running.Location, "/results/") + "A", "x"} {
		for _, method := range []string{"GET", "DELETE"} {
			b.do(method, b.outside("/results/"+guess), "").fails(t, api.NotFound, api.NeverStarted)
		}
	}
	// Neither a fetcher nor a submitter that leaves takes the request with it.
	b.raw(requestHead("GET "+running.Location, "Prefer: wait=30")).Close()
	submitter := b.raw(requestHead("GET /apps/app/left", "Prefer: respond-async, wait=30"))
	b.queued("app", 2, 1)
	submitter.Close()
	check(t, held.Context().Err())
	held.release()
	s.next("/waiting").release()
	s.next("/left").release()
	equal(t, "the result", b.result(running).body, "/running")
}

func TestCancellingAnAsynchronousRequest(t *testing.T) {
	t.Parallel()
	s := newTurnstile(t)
	eachKind(t, "", s.serve, func(t *testing.T, b *broker) {
		running := b.async("app/running", "")
		held := s.next("/running")
		b.mrb("pause", "app")
		pending, delayed := b.async("app/pending", ""), b.async("app/delayed", "", api.HeaderDelay, "1h")
		for a, outcome := range map[api.Accepted]api.Outcome{pending: api.NeverStarted, delayed: api.NeverStarted, running: api.Unknown} {
			b.cancelAsync(a)
			equal(t, "id", b.poll(a).fails(t, api.RequestCleared, outcome).RequestID, a.ID)
		}
		receive(t, "the engine's cancel", held.Context().Done())
		b.queued("app", 0, 1) // the thread is the engine's until it answers
		held.release()
		b.mrb("resume", "app")
		for _, a := range []api.Accepted{pending, delayed, running} {
			equal(t, "in the log", b.attemptsOf(a, 1)[0].Status, api.Cleared)
			equal(t, "the result stays", b.poll(a).status, 409)
			b.cancelAsync(a)
			b.poll(a).fails(t, api.NotFound, api.NeverStarted)
		}
		b.result(b.async("app/free", "")).ok(t)
		equal(t, "cancelled requests that started", len(s.visits), 0)
		equal(t, "cleared", decode[api.Load](t, b.api("GET", "/api/load", "")).Cleared, 3)
	})
}

func TestDelayAndResultTTL(t *testing.T) {
	t.Parallel()
	b := start(t, "[APPLICATIONS_LIST]\napp = testengine,,,,1\n[APPLICATION app]\nResultTTL = 500ms")
	b.post("app", "", api.HeaderDelay, "1").fails(t, api.BadRequest, api.NeverStarted)
	b.postAsync("app", "", api.HeaderDelay, "soon").fails(t, api.BadRequest, api.NeverStarted)
	b.postAsync("none", "").fails(t, api.AppNotFound, api.NeverStarted)
	began := time.Now()
	r := b.postAsync("app", "x", api.HeaderDelay, "600ms", api.HeaderPrefer, "wait=30", api.HeaderIdempotencyKey, "k")
	equal(t, "it outlives ResultTTL while it waits", r.body, "x")
	equal(t, "it was delayed", time.Since(began) >= 599*time.Millisecond, true)
	eventually(t, "the result has gone", func() bool { return b.poll(api.Accepted{Location: r.header.Get("Content-Location")}).status == 404 })
	eventually(t, "its key is free", func() bool { return b.postAsync("app", "y", api.HeaderIdempotencyKey, "k").status == 202 })
}

func TestKeyFindsTheFirstRequestAfterARestart(t *testing.T) {
	t.Parallel()
	b := start(t, "[APPLICATIONS_LIST]\napp = testengine -port {port},,,,0,1\nother = testengine")
	const target = "app?note=runs&status=201"
	as := func(user string, more ...string) []string {
		return append(more, api.HeaderIdempotencyKey, "k", "Authorization", wire.Basic(user, "pw"))
	}
	b.mrb("pause", "app")
	first := b.async(target, "x", as("ann")...)
	b.killOutright()
	b.start()
	r := b.result(first)
	equal(t, "the result", fmt.Sprint(r.status, r.body), "201x")

	again := b.async(target, "x", as("ann")...)
	equal(t, "sent again", fmt.Sprint(again.Location, again.Duplicate), fmt.Sprint(first.Location, true))
	equal(t, "with a wait", b.postAsync(target, "x", as("ann", api.HeaderPrefer, "wait=30")...).status, 201)
	equal(t, "runs", strings.Count(b.read("runs"), "\n"), 1)
	for _, r := range []reply{
		b.postAsync(target, "y", as("ann")...), b.postAsync("app/else", "x", as("ann")...),
		b.postAsync(target, "x", as("ann", api.HeaderContext, "another")...),
	} {
		r.fails(t, api.KeyReused, api.NeverStarted)
	}
	for _, a := range []api.Accepted{
		b.async(target, "x", as("bob")...), b.async(target, "x", api.HeaderIdempotencyKey, "k"), b.async("other", "x", as("ann")...),
	} {
		equal(t, "another sender's or target's is a duplicate", a.Duplicate, false)
	}
}

func TestWithoutControlHeadersNothingIsStored(t *testing.T) {
	t.Parallel()
	b := start(t, httpEngine(t, "app", showRequest)+"ControlHeaders = N")
	b.ready("app", 1)
	r := b.postAsync("app", "", api.HeaderDelay, "1h")
	equal(t, "status", r.status, 200)
	contains(t, r.body, "Prefer: respond-async")
	_, err := b.goClient(client.Options{}).Submit(t.Context(), &client.Request{Application: "app"}, client.SubmitOptions{})
	isError(t, err, api.Conflict)
	equal(t, "results", decode[api.Store](t, b.api("GET", "/api/store", "")).Results, 0)
}

func TestTheBrokersPasswordsAreNeverStored(t *testing.T) {
	t.Parallel()
	const password = "supervisor-secret"
	b := start(t, "PasswordSupervisor = "+password)
	b.joinEngine(engine.Options{}, showRequest)
	basic := wire.Basic(api.UserSupervisor, password)
	secrets := []string{password, strings.TrimPrefix(basic, "Basic ")}
	for _, a := range []api.Accepted{
		b.async("app/marker", "", "Authorization", basic, api.HeaderIdempotencyKey, "k"),
		b.do("GET", b.outside("/?appname=app&prgname=p&user=supervisor&pass="+password), "", api.HeaderPrefer, "respond-async").pending(t),
		{Location: strings.TrimSpace(b.mrb("call", "app", "--async", "--user", api.UserSupervisor))},
	} {
		lacks(t, b.result(a).ok(t).body, append(secrets, "Authorization")...)
	}
	contains(t, b.result(b.async("app", "", "Authorization", "Bearer its-own")).body, "Authorization: Bearer its-own")
	b.async("app", "", "Authorization", basic, api.HeaderDelay, "1h")
	b.killOutright()
	var files strings.Builder
	check(t, filepath.WalkDir(b.path("mrb-data"), func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path) // a folder has none
		files.Write(content)
		return err
	}))
	contains(t, files.String(), "/marker")
	lacks(t, files.String(), secrets...)
	b.start() // for the engine to end
	b.ready("app", 1)
}

func TestAsynchronousRequestsFromTheClientAndTheCommandLine(t *testing.T) {
	t.Parallel()
	b, ctx := start(t, "[APPLICATIONS_LIST]\napp = testengine -threads 4,,,,1"), t.Context()
	c, body := b.goClient(client.Options{}), noise(1<<20)
	a, err := c.Submit(ctx, &client.Request{Application: "app", Program: "?gate=go&status=202", BodyReader: strings.NewReader(body)}, client.SubmitOptions{})
	check(t, err)
	_, err = c.Result(ctx, a.Location, 0)
	equal(t, "pending", errors.As(err, new(*client.PendingError)), true)
	location := strings.TrimSpace(b.mrb("call", "app", "p?gate=go", "--async", "--data", "hello", "--idempotency-key", "k"))
	_, _, code := b.try("result", location)
	equal(t, "the exit code while it is pending", code, 9)

	b.write("go", "")
	r, err := c.Result(ctx, b.outside(a.Location), client.Forever)
	check(t, err)
	equal(t, "the engine's own 202", r.Status == 202 && string(r.Body) == body, true)
	check(t, c.Cancel(ctx, a.Location))
	_, err = c.Result(ctx, a.Location, 0)
	isError(t, err, api.NotFound)
	equal(t, "mrb result", b.mrb("result", location, "--wait"), "hello")
	equal(t, "the same key", b.mrb("call", "app", "p?gate=go", "--async", "--data", "hello", "--idempotency-key", "k"), location+"\n")

	location = strings.TrimSpace(b.mrb("call", "app", "--async", "--delay", "1h"))
	b.mrb("result", location, "--cancel")
	_, stderr, _ := b.try("result", location)
	contains(t, stderr, "REQUEST_CLEARED")
	_, location, _ = strings.Cut(b.mrb("cmdl", "-APPNAME=app", "-PRGNAME=show", "-NOWAIT"), "Location : ")
	contains(t, b.mrb("result", strings.TrimSpace(location), "--wait"), `"URI":"/show`)
}
