package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"testing"

	"go.uber.org/goleak"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/internal/wire/wiretest"
)

// standIn is a broker whose one application, echo, misbehaves in the way that the program names.
func standIn() (address string, stop func()) {
	port, stop := wiretest.Listen(func(c *wire.Conn, f *wire.Frame) {
		var r wire.Request
		if f.Type != wire.TypeRequest || f.Request(&r) != nil {
			return
		}
		switch program := string(r.URI); {
		case string(r.Application) != "echo":
			c.SendError(f.Stream, api.Refused(api.AppNotFound, "no such application"))
		case program == "/malformed":
			c.Send(wire.TypeReply, f.Stream, nil)
		case program == "/hangup":
			c.Close(io.EOF)
		default:
			c.SendReply(f.Stream, &wire.Reply{Status: 200, Body: r.Body}, program != "/unended")
		}
	})
	return fmt.Sprint(":", port), stop
}

func Example() {
	broker, stop := standIn() // in place of "127.0.0.1:5115"
	defer stop()

	ctx := context.Background()
	c, err := client.Dial(ctx, broker, client.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	defer c.Close()
	for _, application := range []string{"echo", "missing"} {
		reply, err := c.Call(ctx, &client.Request{Application: application, Body: []byte("hello")})
		if refusal, ok := errors.AsType[*api.Error](err); ok {
			fmt.Println(refusal.Name, refusal.Outcome)
		} else if err == nil {
			fmt.Println(reply.Status, string(reply.Body))
		}
	}
	// Output:
	// 200 hello
	// APP_NOT_FOUND never_started
}

func TestLostLinksFailTheirCallsAndLeakNothing(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	broker, stop := standIn()
	defer stop()
	c, err := client.Dial(t.Context(), broker, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for program, end := range map[string]error{"malformed": api.LinkError, "hangup": api.LinkError, "cancel": context.Canceled} {
		ctx, cancel := context.WithCancel(t.Context())
		_, body, err := c.Open(ctx, &client.Request{Application: "echo", Program: "unended", Body: []byte("the start")})
		if err != nil {
			t.Fatal(err)
		}
		if program == "cancel" {
			cancel()
		}
		_, callErr := c.Call(ctx, &client.Request{Application: "echo", Program: program})
		if got, err := io.ReadAll(body); string(got) != "the start" || !errors.Is(err, end) || !errors.Is(callErr, end) {
			t.Errorf("%s: the call ended with %v, and the stream with %q and %v", program, callErr, got, err)
		}
		body.Close()
		cancel()
	}
	if err := errors.Join(c.Close(), c.Close()); err != nil {
		t.Error(err)
	}
}
