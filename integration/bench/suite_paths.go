package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/valyala/fasthttp"

	"github.com/mrb-broker/mrb/client"
)

func pathsSuite(ctx context.Context, b *bench) {
	b.section("Other paths", "The callers are written in Go. Bodies are echoed, and have 128 bytes unless the case says otherwise.")
	end := b.rateTable()
	for _, large := range []work{{callers: 16, size: 64 << 10}, {callers: 4, size: 1 << 20}, {callers: 1, size: 100 << 20}} {
		name := sizeName(large.size)
		b.compare(ctx, large.callers, large.size,
			match{ours: overHTTP(name+" over HTTP", native(""), appPath, nil)}, match{ours: &side{name: name + " over the link", run: streamOverLink}})
	}
	plain := overHTTP("HTTP to native engines", native(""), appPath, nil)
	b.compare(ctx, 64, smallBody,
		match{ours: overHTTP("`Sticky = cookie`", native(tuning("Sticky = cookie")), appPath, keepCookie), peer: plain},
		match{ours: overHTTP("Magic's URL form", native(""), "/scripts/mgrqispi.dll?appname="+application+"&prgname=run&arguments=-N2026,-AMarch", nil), peer: plain},
		match{ours: overHTTP("`Log` at level S: two lines a request", native("Log = broker.log F S"), appPath, nil), peer: plain},
		match{ours: overHTTP("Native engines of a loader", remote(nativeEngine, ""), appPath, nil), peer: plain},
		match{ours: overHTTP("HTTP servers of a loader", remote(httpEngine, tuning("Threads = %d", engineThreads)), appPath, nil), peer: plain},
		match{ours: webSocketTrips("WebSocket round trips", true), peer: webSocketTrips("No broker", false)})
	command := func(s *scope) (*broker, error) {
		return startBroker(s, 1, entry("cat", 1, 1)+tuning("Kind = command\nThreads = 4"))
	}
	b.compare(ctx, 4, smallBody, match{ours: overHTTP("`cat` as a command engine", command, appPath, nil), peer: &side{name: "Bare fork and exec", run: forkAndExec}})
	end()

	defer b.table("The first request, with no engine running", "ms")()
	kinds := []entrant[float64]{{"A native engine", coldStart(nativeEngine)}, {"An HTTP server", coldStart(httpEngine)}}
	for i, times := range alternate(ctx, b, "Cold start", b.rounds, kinds...) {
		b.row(kinds[i].name, figure(times))
	}
}

func overHTTP(name string, start func(*scope) (*broker, error), path string, lines headerLines) *side {
	return &side{name: name, run: func(s *scope, w work, set settings) (result, error) {
		b, err := start(s)
		if err != nil {
			return result{}, err
		}
		return closedLoop(s, w, set, httpCallers(s, w, b.address, path, lines))
	}}
}

func native(config string) func(*scope) (*broker, error) {
	return func(s *scope) (*broker, error) { return startNative(s, config) }
}

// remote has a second broker start the engines.
func remote(command func(*scope) string, section string) func(*scope) (*broker, error) {
	return func(s *scope) (*broker, error) {
		password := rand.Text()
		loader, err := startBroker(s, 0, "PasswordSupervisor = "+password+"\n"+entry(command(s), 0, engines)+section)
		if err != nil {
			return nil, err
		}
		return startBroker(s, engines, fmt.Sprintf("[REMOTE_APPLICATIONS_LIST]\n%s = %s,%s,,%d,%[4]d", application, loader.address, password, engines))
	}
}

func keepCookie(_ int, first *fasthttp.ResponseHeader) (string, error) {
	if first == nil {
		return "", nil
	}
	cookie, _, _ := strings.Cut(string(first.Peek("Set-Cookie")), ";")
	if cookie == "" {
		return "", errors.New("the first reply set no cookie")
	}
	return "Cookie: " + cookie + "\r\n", nil
}

// streamOverLink uses the Go client, since "mrb bench" holds its replies whole and takes no body of 100 MB.
func streamOverLink(s *scope, w work, set settings) (result, error) {
	b, err := startNative(s, "")
	if err != nil {
		return result{}, err
	}
	link, err := b.dial()
	if err != nil {
		return result{}, err
	}
	req := &client.Request{Application: application, Body: w.body()}
	once := func() error {
		reply, body, err := link.Open(s.ctx, req)
		if err != nil {
			return err
		}
		defer body.Close()
		size, err := io.Copy(io.Discard, body)
		return errors.Join(err, w.checkEcho(reply.Status, int(size)))
	}
	return closedLoop(s, w, set, func(int) (func() error, error) { return once, once() })
}

func webSocketTrips(name string, throughBroker bool) *side {
	return &side{name: name, run: func(s *scope, w work, set settings) (result, error) {
		address, err := startRole(s, "websocket", halfOfCores())
		if err != nil {
			return result{}, err
		}
		if throughBroker {
			b, err := startInFront(s, "", []string{address}, engineThreads)
			if err != nil {
				return result{}, err
			}
			address = b.address
		}
		body := w.body()
		return closedLoop(s, w, set, func(int) (func() error, error) {
			conn, _, err := websocket.Dial(s.ctx, "ws://"+address+appPath, nil) //nolint:bodyclose // the library closes it
			if err != nil {
				return nil, err
			}
			s.atEnd(func() { _ = conn.CloseNow() })
			return func() error {
				if err := conn.Write(context.Background(), websocket.MessageBinary, body); err != nil {
					return err
				}
				_, reply, err := conn.Read(context.Background())
				return errors.Join(err, w.checkEcho(http.StatusOK, len(reply)))
			}, nil
		})
	}}
}

func forkAndExec(s *scope, w work, set settings) (result, error) {
	cat, err := exec.LookPath("cat")
	if err != nil {
		return result{}, err
	}
	body := w.body()
	once := func() error {
		cmd := exec.Command(cat)
		cmd.Stdin = bytes.NewReader(body)
		reply, err := cmd.Output()
		return errors.Join(err, w.checkEcho(http.StatusOK, len(reply)))
	}
	return closedLoop(s, w, set, func(int) (func() error, error) { return once, nil })
}

func coldStart(command func(*scope) string) func(*scope) (float64, error) {
	return func(s *scope) (float64, error) {
		b, err := startBroker(s, 0, entry(command(s), 0, 1))
		if err != nil {
			return 0, err
		}
		began := time.Now()
		_, _, err = fetch(s, http.MethodGet, b.url(appPath), nil)
		return milliseconds(time.Since(began)), err
	}
}
