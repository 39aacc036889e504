package client_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/internal/wire/wiretest"
)

// script is a client whose broker is played by the test.
type script struct {
	*client.Client
	asked chan asked
}

// asked is a request that waits for the test's reply.
type asked struct {
	line, header, body string
	conn               *wire.Conn
	stream             uint64
}

func newScript(t *testing.T) *script {
	t.Helper()
	s := &script{asked: make(chan asked, 16)}
	port, stop := wiretest.Listen(func(c *wire.Conn, f *wire.Frame) {
		if r := new(wire.Request); f.Type == wire.TypeRequest && f.Request(r) == nil {
			s.asked <- asked{fmt.Sprintf("%s %s%s", r.Method, r.Application, r.URI), string(r.Header), string(r.Body), c, f.Stream}
		}
	})
	t.Cleanup(stop)
	var err error
	if s.Client, err = client.Dial(t.Context(), fmt.Sprint(":", port), client.Options{}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func (s *script) next(t *testing.T) asked {
	t.Helper()
	select {
	case a := <-s.asked:
		return a
	case <-time.After(time.Minute):
		t.Fatal("no request came")
		return asked{}
	}
}

func (a asked) reply(status int, header, body string) {
	a.conn.SendReply(a.stream, &wire.Reply{Status: status, Header: api.Header(header), Body: []byte(body)}, true)
}

// answer replies to the next request, and returns that as text.
func (s *script) answer(status int, header, body string) <-chan string {
	sent := make(chan string, 1)
	go func() {
		a := <-s.asked
		sent <- a.line + "|" + strings.ReplaceAll(a.header, "\r\n", "|") + a.body
		a.reply(status, header, body)
	}()
	return sent
}

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func TestPublish(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	sent := s.answer(200, "Mrb-Message-Id: 7\r\nMrb-Queues: 2\r\nMrb-Duplicate: Y\r\n", "")
	got, err := s.Publish(t.Context(), &client.Message{
		Topic: "a/b", Body: []byte("x"), Priority: new(0), Delay: 500 * time.Microsecond, TTL: time.Minute, IdempotencyKey: "k\r\nA: b",
	})
	const want = "POST /messages/topics/a%2Fb|Mrb-Delay: 0.0005|Mrb-TTL: 60|Idempotency-Key: k  A: b|Mrb-Priority: 0|x"
	if text := <-sent; err != nil || got != (api.Published{ID: 7, Queues: 2, Duplicate: true}) || text != want {
		t.Errorf("sent %s, and got %+v, %v", text, got, err)
	}
	if _, err := s.Publish(t.Context(), &client.Message{Topic: "t", Queue: "q"}); !errors.Is(err, api.BadRequest) {
		t.Errorf("a topic and a queue: %v", err)
	}
}

func TestAnEmptySelectionPurgesNothing(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	sent := s.answer(200, "", `{"count":1}`)
	for _, ids := range [][]uint64{nil, {}, {3}} {
		if got, err := s.Queue("q").Dead().Purge(t.Context(), client.Selection{IDs: ids}); err != nil || got.Count != len(ids) {
			t.Fatalf("%v: %+v, %v", ids, got, err)
		}
	}
	if text := <-sent; text != `POST /messages/queues/q/dead/purge|Content-Type: application/json|{"ids":[3]}` {
		t.Error(text)
	}
}

func TestResultTellsPendingFromAnEngines202(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	const pending, body = "Mrb-Pending: Y\r\n", `{"id":4,"status":"pending"}`
	sent := s.answer(202, pending, body)
	_, err := s.Result(t.Context(), "/results/token", 0)
	if p, ok := errors.AsType[*client.PendingError](err); !ok || p.ID != 4 || <-sent != "GET /results/token|" {
		t.Errorf("without a wait: %v", err)
	}
	last := make(chan string, 1)
	go func() {
		<-s.answer(202, pending, body)
		last <- <-s.answer(202, "", body)
	}()
	reply, err := s.Result(t.Context(), "http://broker/results/token", client.Forever)
	if text := <-last; err != nil || string(reply.Body) != body || text != "GET /results/token|Prefer: wait=3600|" {
		t.Errorf("sent %s, and got %+v, %v", text, reply, err)
	}
}

func TestCancelDeletesOnlyAResult(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	sent := s.answer(204, "", "")
	if err := s.Cancel(t.Context(), "/messages/queues/q"); err != nil || <-sent != "DELETE /results/q|" {
		t.Error(err)
	}
}

func TestSubmitKnowsARequestThatRanAtOnce(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.answer(202, "Mrb-Engine: 1\r\n", `{"id":1}`)
	if _, err := s.Submit(t.Context(), &client.Request{Application: "site"}, client.SubmitOptions{}); !errors.Is(err, api.Conflict) {
		t.Error(err)
	}
}

func TestTheTokenGoesOnlyToItsBroker(t *testing.T) {
	given := make(chan string, 1)
	listen := func() string {
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { given <- r.Header.Get("Authorization") }))
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	own, other := listen(), listen()
	t.Setenv(api.EnvBroker, own)
	t.Setenv(api.EnvToken, "token")
	for _, c := range []struct{ broker, user, want string }{
		{"", "", "Bearer token"}, {own, "", "Bearer token"}, {other, "", ""}, {own, "ann", wire.Basic("ann", "")},
	} {
		_, _ = client.Dial(t.Context(), c.broker, client.Options{User: c.user}) // the server is no broker
		if got := <-given; got != c.want {
			t.Errorf("%+v gave %q", c, got)
		}
	}
}
