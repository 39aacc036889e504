package integration

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/wire"
)

// requester sends each request on a connection of its own, so it never sends one twice.
var requester = &http.Transport{DisableKeepAlives: true, DisableCompression: true}

// reply is a whole HTTP response.
type reply struct {
	status int
	header http.Header
	body   string
	err    error // set by later, in place of the rest
}

// open sends a request. header holds names and values in turn.
func open(ctx context.Context, method, url string, body io.Reader, header ...string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Add(header[i], header[i+1])
	}
	req.Host = cmp.Or(req.Header.Get("Host"), req.Host)
	return requester.RoundTrip(req)
}

// send is open, and reads the whole reply.
func send(ctx context.Context, method, url string, body io.Reader, header ...string) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	resp, err := open(ctx, method, url, body, header...)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return reply{status: resp.StatusCode, header: resp.Header, body: string(text)}, err
}

func (b *broker) outside(path string) string { return "http://" + b.address() + path }
func (b *broker) inside(path string) string {
	return fmt.Sprintf("http://127.0.0.1:%d%s", b.port+1, path)
}

// do sends a request that must get a whole reply.
func (b *broker) do(method, url, body string, header ...string) reply {
	b.t.Helper()
	r, err := send(b.t.Context(), method, url, strings.NewReader(body), header...)
	check(b.t, err)
	return r
}

// get calls an application: "echo/program?query".
func (b *broker) get(target string, header ...string) reply {
	b.t.Helper()
	return b.do("GET", b.outside("/apps/"+target), "", header...)
}

func (b *broker) post(target, body string, header ...string) reply {
	b.t.Helper()
	return b.do("POST", b.outside("/apps/"+target), body, header...)
}

// later is get in the background.
func (b *broker) later(target string, header ...string) <-chan reply {
	answer := make(chan reply, 1)
	go func() {
		r, err := send(b.t.Context(), "GET", b.outside("/apps/"+target), nil, header...)
		r.err = err
		answer <- r
	}()
	return answer
}

// api calls the inside port as the supervisor.
func (b *broker) api(method, path, body string) reply {
	b.t.Helper()
	return b.do(method, b.inside(path), body, "Authorization", wire.Basic(api.UserSupervisor, b.password))
}

// ok requires a 2xx status.
func (r reply) ok(t *testing.T) reply {
	t.Helper()
	if r.status/100 != 2 {
		t.Fatalf("got %d %.500s (%v), want success", r.status, r.body, r.err)
	}
	return r
}

// fails requires one of the broker's own errors.
func (r reply) fails(t *testing.T, code api.Code, outcome api.Outcome) api.Error {
	t.Helper()
	var e api.Error
	_ = json.Unmarshal([]byte(r.body), &e) // anything else leaves no code
	if e.Code != code || e.Outcome != outcome || e.Status != r.status ||
		r.header.Get(api.HeaderError) != strconv.Itoa(int(code)) || r.header.Get("Content-Type") != api.ProblemType {
		t.Fatalf("got %d %.500s (%v), want %v with the outcome %s", r.status, r.body, r.err, code, outcome)
	}
	return e
}

// engine is the id of the engine that answered.
func (r reply) engine() uint64 {
	id, _ := strconv.ParseUint(r.header.Get(api.HeaderEngine), 10, 64)
	return id
}

// decode reads the JSON of a successful reply.
func decode[T any](t *testing.T, r reply) (v T) {
	t.Helper()
	check(t, json.Unmarshal([]byte(r.ok(t).body), &v))
	return v
}

// list returns the items of /api/{what} for an application, or for all.
func list[T any](b *broker, what, application string) []T {
	b.t.Helper()
	return decode[api.Page[T]](b.t, b.api("GET", "/api/"+what+"?limit=10000&application="+url.QueryEscape(application), "")).Items
}

func (b *broker) engines(application string) []api.Engine {
	b.t.Helper()
	return list[api.Engine](b, "engines", application)
}

func (b *broker) application(name string) api.Application {
	b.t.Helper()
	return list[api.Application](b, "applications", name)[0]
}

// ready waits until the application has exactly n engines, all ready, and returns them.
func (b *broker) ready(application string, n int) (engines []api.Engine) {
	b.t.Helper()
	eventually(b.t, fmt.Sprintf("%s has %d engines, all ready", application, n), func() bool {
		engines = b.engines("")
		all, ready := 0, engines[:0]
		for _, e := range engines {
			if e.Application == application {
				if all++; e.State == api.Ready {
					ready = append(ready, e)
				}
			}
		}
		engines = ready
		return all == n && len(ready) == n
	})
	return engines
}

// queued waits until the application has so many pending and executing requests, and returns them.
func (b *broker) queued(application string, pending, executing int) []api.Request {
	b.t.Helper()
	eventually(b.t, fmt.Sprintf("%s has %d pending and %d executing requests", application, pending, executing), func() bool {
		a := b.application(application)
		return a.Pending == pending && a.Busy == executing
	})
	return list[api.Request](b, "queue", application)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%.5000s", part, text)
		}
	}
}

// eventually waits for a state of another process, which offers no event for it.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func receive[T any](t *testing.T, what string, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(patience):
		t.Fatalf("waited in vain for %s", what)
		panic("unreachable")
	}
}
