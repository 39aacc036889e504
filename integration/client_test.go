package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/engines/engine"
)

func (b *broker) goClient(opts client.Options) *client.Client {
	b.t.Helper()
	c, err := client.Dial(b.t.Context(), b.address(), opts)
	check(b.t, err)
	b.t.Cleanup(func() { c.Close() })
	return c
}

func callLater(ctx context.Context, c *client.Client, program string) <-chan error {
	ended := make(chan error, 1)
	go func() {
		_, err := c.Call(ctx, &client.Request{Application: "app", Program: program})
		ended <- err
	}()
	return ended
}

func isError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

// echoesEverySize sends bodies around each limit of the link, all at once.
func echoesEverySize(t *testing.T, b *broker) {
	c := b.goClient(client.Options{})
	var callers sync.WaitGroup
	for _, size := range []int{0, 1, 16 << 10, 16<<10 + 1, 64 << 10, 64<<10 + 1, 256 << 10, 256<<10 + 1, 3 << 20} {
		body := noise(size)
		for _, req := range []client.Request{{Body: []byte(body)}, {BodyReader: strings.NewReader(body)}} {
			callers.Go(func() {
				req.Application = "app"
				if reply, err := c.Call(t.Context(), &req); err != nil || string(reply.Body) != body {
					t.Errorf("the echo of %d bytes differs: %v", size, err)
				}
			})
		}
	}
	callers.Wait()
	b.spoolEmpties()
}

func TestClientSendsAndReceivesEverySize(t *testing.T) {
	t.Parallel()
	eachKind(t, "BrokerTimeout = 0", echoBody, echoesEverySize)
	t.Run("remote", func(t *testing.T) {
		loader := start(t, "[APPLICATIONS_LIST]\napp = testengine -threads 16")
		echoesEverySize(t, start(t, fmt.Sprintf("BrokerTimeout = 0\n[REMOTE_APPLICATIONS_LIST]\napp = 127.0.0.1/%d,,app,1", loader.port)))
	})
}

func TestClientNeverGetsAnothersReply(t *testing.T) {
	t.Parallel()
	eachKind(t, "", echoBody, func(t *testing.T, b *broker) {
		c := b.goClient(client.Options{})
		var callers sync.WaitGroup
		for caller := range 32 {
			callers.Go(func() {
				for i := range 40 {
					ctx, cancel := context.WithCancel(t.Context())
					if i%4 == 0 {
						callers.Go(cancel)
					}
					body := strings.Repeat(fmt.Sprint(caller, i), 1+i*i*i%5000)
					reply, err := c.Call(ctx, &client.Request{Application: "app", Body: []byte(body)})
					if cancel(); err == nil && string(reply.Body) != body || err != nil && (i%4 != 0 || !errors.Is(err, context.Canceled)) {
						t.Errorf("call %d of caller %d went wrong: %v", i, caller, err)
					}
				}
			})
		}
		callers.Wait()
		b.queued("app", 0, 0)
		b.spoolEmpties()
	})
}

func TestClientsUnreadStreamDelaysNoOtherCall(t *testing.T) {
	t.Parallel()
	eachKind(t, "", func(w http.ResponseWriter, r *http.Request) {
		for block := make([]byte, 1000); r.URL.Path == "/endless"; {
			if _, err := w.Write(block); err != nil {
				return
			}
		}
	}, func(t *testing.T, b *broker) {
		c := b.goClient(client.Options{})
		_, body, err := c.Open(t.Context(), &client.Request{Application: "app", Program: "endless"})
		check(t, err)
		for range 20 {
			check(t, receive(t, "a small call", callLater(t.Context(), c, "small")))
		}
		_, err = io.CopyN(io.Discard, body, 2<<20)
		check(t, err)
		body.Close()
		equal(t, "why it ended", b.lastLogged("app").Error.Code, api.RequesterGone)
	})
}

func TestClientCancelsAndCloses(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "", 1)
	c := b.goClient(client.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	running := callLater(ctx, c, "cancelled")
	v := s.next("/cancelled")
	cancel()
	isError(t, receive(t, "the call's end", running), context.Canceled)
	receive(t, "the cancel", v.Context().Done())
	v.release()

	running = callLater(t.Context(), c, "closed")
	v = s.next("/closed")
	waiting := callLater(t.Context(), c, "never")
	b.queued("app", 1, 1)
	check(t, c.Close())
	isError(t, receive(t, "the call's end", running), api.LinkError)
	isError(t, receive(t, "the call's end", waiting), api.LinkError)
	isError(t, <-callLater(t.Context(), c, "late"), client.ErrClosed)
	receive(t, "the cancel", v.Context().Done())
	b.queued("app", 0, 1)
}

func TestClientErrorsLeaveTheLinkUsable(t *testing.T) {
	t.Parallel()
	b := start(t, "MaxRequestSize = 1M")
	b.joinEngine(engine.Options{}, showRequest)
	c, large := b.goClient(client.Options{User: "ann", Password: "hers"}), noise(2<<20)
	for want, req := range map[error]client.Request{
		api.AppNotFound:     {Application: "none", Body: []byte(large)},
		api.RequestTooLarge: {Application: "app", BodyReader: strings.NewReader(large)},
		api.HeaderTooLarge:  {Application: "app", Program: strings.Repeat("x", 70000)},
		api.BadRequest:      {Application: "app", Priority: new(10)},
		api.ContextNotFound: {Application: "app", Context: "made-up"},
		io.ErrNoProgress:    {Application: "app", BodyReader: io.MultiReader(strings.NewReader(large[:500000]), iotest.ErrReader(io.ErrNoProgress))},
	} {
		_, err := c.Call(t.Context(), &req)
		isError(t, err, want)
	}
	reply, err := c.Call(t.Context(), &client.Request{Application: "app", Program: "p?q=1", Priority: new(9), Filter: "f", Context: api.NewContext})
	check(t, err)
	contains(t, string(reply.Body), "GET /p?q=1\r\n", "Mrb-Context: "+reply.Context()+"\r\n")
	r := b.lastLogged("app")
	equal(t, "the log", fmt.Sprint(r.ID, r.Engine, r.Priority, r.Filter, r.User), fmt.Sprint(reply.RequestID(), reply.Engine(), 9, "f", "ann"))
	equal(t, "requests that ran", b.application("app").Served, 1)
	b.spoolEmpties()
}

func TestClientReconnectsAndSendsNothingTwice(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "", 1)
	c := b.goClient(client.Options{})
	before, err := c.Call(t.Context(), &client.Request{Application: "app", Program: "free"})
	check(t, err)
	running := callLater(t.Context(), c, "lost")
	v := s.next("/lost")
	b.signal(syscall.SIGKILL)
	equal(t, "outcome", api.AsError(receive(t, "the call's end", running)).Outcome, api.Unknown)
	v.release()
	b.wait()
	b.start()
	b.ready("app", 1)
	after, err := c.Call(t.Context(), &client.Request{Application: "app", Program: "free"})
	check(t, err)
	equal(t, "ids rise across a restart", after.RequestID() > before.RequestID()+1, true)
	equal(t, "requests since the restart", b.application("app").Served, 1)
}
