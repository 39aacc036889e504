package engine_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines/engine"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/internal/wire/wiretest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// standIn is a broker that runs script for each frame of an engine's.
func standIn(script func(*wire.Conn, *wire.Frame)) (address string, stop func()) {
	inside, stop := wiretest.Listen(script)
	return fmt.Sprint(":", inside-1), stop
}

func ask(c *wire.Conn, stream uint64, uri string) {
	c.SendRequest(stream, &wire.Request{Method: []byte("GET"), URI: []byte(uri)}, true)
}

func terminate(c *wire.Conn) { c.SendJSON(wire.TypeTerminate, 0, wire.Terminate{GraceMS: 60000}) }

// asksOnce sends one request, prints the reply's body, and ends the engine.
func asksOnce(uri string) func(*wire.Conn, *wire.Frame) {
	return func(c *wire.Conn, f *wire.Frame) {
		var r wire.Reply
		if f.Type == wire.TypeRegister {
			ask(c, 1, uri)
		} else if f.Reply(&r) == nil {
			fmt.Print(string(r.Body))
			terminate(c)
		}
	}
}

func Example() {
	broker, stop := standIn(asksOnce("/greet?name=world"))
	defer stop()

	// An engine that the broker spawns leaves out Broker and Application.
	err := engine.Serve(context.Background(), func(w *engine.Reply, r *engine.Request) {
		w.Header.Add("Content-Type", "text/plain")
		fmt.Fprintf(w, "hello, %s\n", r.Query().Get("name"))
	}, engine.Options{Threads: 8, Broker: broker, Application: "greeter"})
	if err != nil {
		log.Print(err)
	}
	// Output: hello, world
}

func serve(ctx context.Context, t *testing.T, script func(*wire.Conn, *wire.Frame), handler engine.Handler) error {
	broker, stop := standIn(script)
	defer stop()
	return engine.Serve(ctx, handler, engine.Options{Threads: 1, Broker: broker, Application: "app", Logf: t.Logf})
}

func TestThreadCountHoldsAndAFailedHandlerFreesItsThread(t *testing.T) {
	var answers []string
	ended := make(chan struct{})
	err := serve(t.Context(), t, func(c *wire.Conn, f *wire.Frame) {
		var e api.Error
		if f.Type == wire.TypeError && f.JSON(&e) == nil {
			answers = append(answers, fmt.Sprint(f.Stream, " ", e.Name, " ", e.Outcome))
		}
		switch f.Stream {
		case 0:
			ask(c, 1, "/wait")
			ask(c, 2, "/one-too-many")
		case 2:
			c.Send(wire.TypeCancel, 1, nil)
		case 1:
			ask(c, 3, "/panic")
		case 3:
			ask(c, 4, "/headers")
		case 4:
			terminate(c)
			close(ended)
		}
	}, func(w *engine.Reply, r *engine.Request) {
		switch r.Program() {
		case "/wait":
			<-r.Context().Done()
			w.Abort(r.Context().Err())
		case "/headers":
			w.Header.Add("Big", strings.Repeat("x", 70000))
		default:
			panic("broken")
		}
	})
	<-ended
	want := []string{"2 APP_IN_USE never_started", "1 ENGINE_FAILED unknown", "3 ENGINE_FAILED unknown", "4 ENGINE_FAILED unknown"}
	if err != nil || !slices.Equal(answers, want) {
		t.Errorf("got %q, and then %v", answers, err)
	}
}

func TestLostLinkWakesAWriterAndIsDialledAgain(t *testing.T) {
	var links atomic.Int32
	var writeErr error
	err := serve(t.Context(), t, func(c *wire.Conn, f *wire.Frame) {
		switch {
		case f.Type != wire.TypeRegister:
			c.Close(io.EOF)
		case links.Add(1) == 1:
			ask(c, 1, "/")
		default:
			c.Close(api.Refused(api.BadRequest, "not again"))
		}
	}, func(w *engine.Reply, _ *engine.Request) { _, writeErr = w.Write(make([]byte, 1<<20)) })
	if writeErr == nil || links.Load() != 2 || !errors.Is(err, api.BadRequest) {
		t.Errorf("the write ended with %v, and Serve with %v after %d links", writeErr, err, links.Load())
	}
}

func TestEndOfTheContextServesARequestThatWasOnItsWay(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	served := false
	err := serve(ctx, t, func(c *wire.Conn, f *wire.Frame) {
		switch f.Type {
		case wire.TypeRegister:
			cancel()
		case wire.TypeDrain:
			ask(c, 1, "/")
		default:
			terminate(c)
		}
	}, func(_ *engine.Reply, r *engine.Request) { served = r.Context().Err() == nil })
	if err != nil || !served {
		t.Errorf("served: %v; Serve returned %v", served, err)
	}
}
