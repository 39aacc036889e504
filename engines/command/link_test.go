//go:build unix

package command_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/engines/command"
	"github.com/mrb-broker/mrb/engines/engine"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fixture is a command engine whose link is joined straight to a requester's:
// both speak the same frames, so no broker need stand between them.
type fixture struct {
	*client.Client
	handled chan struct{} // signalled when a request's thread is free again

	mu  sync.Mutex
	log strings.Builder
}

func (f *fixture) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.Write(p)
}

func (f *fixture) logged() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.String()
}

func shell(script string, args ...string) command.Options {
	return command.Options{Command: append([]string{"sh", "-c", script, "sh"}, args...)}
}

func start(t *testing.T, opts command.Options) *fixture {
	t.Helper()
	f := &fixture{handled: make(chan struct{}, 16)}
	opts.Stderr = f
	handler, err := command.Handler(opts)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var parts sync.WaitGroup
	t.Cleanup(parts.Wait)
	t.Cleanup(func() { listener.Close() })
	parts.Go(func() { join(listener) })
	parts.Go(func() {
		broker := fmt.Sprint("127.0.0.1:", listener.Addr().(*net.TCPAddr).Port-1)
		err := engine.Serve(t.Context(), func(w *engine.Reply, r *engine.Request) {
			handler(w, r)
			f.handled <- struct{}{}
		}, engine.Options{Broker: broker, Application: "test", Threads: 4})
		if err != nil {
			t.Error(err)
		}
	})
	if f.Client, err = client.Dial(context.Background(), listener.Addr().String(), client.Options{}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	return f
}

// join upgrades two connections, and passes the bytes of each to the other.
func join(listener net.Listener) {
	var conns [2]net.Conn
	for i := range conns {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		if _, err := http.ReadRequest(bufio.NewReader(conn)); err != nil {
			return
		}
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\n\r\n")
		conns[i] = conn
	}
	var copies sync.WaitGroup
	for i, conn := range conns {
		copies.Go(func() {
			_, _ = io.Copy(conn, conns[1-i]) // either end's close ends both
			conn.Close()
		})
	}
	copies.Wait()
}

func (f *fixture) call(t *testing.T, req client.Request) *client.Reply {
	t.Helper()
	reply, err := f.Call(t.Context(), &req)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}
