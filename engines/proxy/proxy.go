// Package proxy runs calls on a plain HTTP server.
package proxy

import (
	"context"
	"errors"
	"net"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/call"
	"github.com/mrb-broker/mrb/internal/flow"
)

var (
	errClosed    = errors.New("the broker has closed its connections to the engine")
	errCancelled = errors.New("the request was cancelled")
)

// shortestKeepAlive is as far as an engine's early closes lower KeepAlive.
const shortestKeepAlive = 10 * time.Millisecond

// Options describes the server.
type Options struct {
	Host        string // for a call without a Host header
	Dial        func(context.Context) (net.Conn, error)
	KeepAlive   time.Duration // how long an idle connection is used again
	CommTimeout time.Duration
}

// Target is one HTTP server. Each call has a connection to itself, and each
// connection a goroutine that always reads, so one that the server closes while
// idle is dropped before a call can meet it.
type Target struct {
	opts       Options
	ctx        context.Context
	cancel     context.CancelFunc
	goroutines sync.WaitGroup

	mu        sync.Mutex
	keepAlive time.Duration
	idle      []*conn // longest idle first
	busy      map[uint64]*conn
	sockets   map[net.Conn]struct{} // tunnels too
	sweeping  bool
	outgoing  []posted      // for the writer
	wake      chan struct{} // nil until there is a writer
}

// New returns a Target without connections.
func New(opts Options) *Target {
	t := &Target{opts: opts, keepAlive: opts.KeepAlive, busy: map[uint64]*conn{}, sockets: map[net.Conn]struct{}{}}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

// Close ends every call and tunnel, and waits until they have ended.
func (t *Target) Close() {
	t.mu.Lock()
	t.cancel()
	for socket := range t.sockets {
		socket.Close()
	}
	for _, c := range t.busy {
		if c.window != nil {
			c.window.Close(errClosed)
		}
	}
	t.mu.Unlock()
	t.goroutines.Wait()
}

// Start sends the call on an idle connection, or on a new one.
func (t *Target) Start(cl *call.Call) { t.start(cl, true) }

func (t *Target) start(cl *call.Call, reuse bool) {
	t.mu.Lock()
	var refusal error
	switch n := len(t.idle); {
	case t.ctx.Err() != nil:
		refusal = errClosed
	case cl.Cancelled.Load():
		refusal = errCancelled
	case reuse && n > 0 && time.Since(t.idle[n-1].idleSince) < t.keepAlive:
		c := t.idle[n-1]
		t.idle = t.idle[:n-1]
		c.assign(cl)
		t.post(c, cl)
	default:
		c := &conn{target: t, second: !reuse}
		c.assign(cl)
		t.goroutines.Go(func() { c.run(cl) })
	}
	t.mu.Unlock()
	if refusal != nil {
		cl.Sink.End(unsent(refusal, !reuse))
	}
}

type posted struct {
	conn *conn
	call *call.Call
}

// post has the writer send a call. The target is locked, and open.
func (t *Target) post(c *conn, cl *call.Call) {
	if t.wake == nil {
		t.wake = make(chan struct{}, 1)
		t.goroutines.Go(t.write)
	}
	if t.outgoing = append(t.outgoing, posted{c, cl}); len(t.outgoing) == 1 {
		select {
		case t.wake <- struct{}{}:
		default:
		}
	}
}

// write sends the calls on reused connections in bursts. A server on the same host
// then wakes once for many, and does not take our core after each.
func (t *Target) write() {
	var burst []posted
	for open := true; open; {
		select {
		case <-t.wake:
			runtime.Gosched() // calls that are about to start join this burst
		case <-t.ctx.Done():
		}
		t.mu.Lock()
		burst, t.outgoing, open = t.outgoing, burst[:0], t.ctx.Err() == nil
		t.mu.Unlock()
		for _, p := range burst {
			p.conn.send(p.call)
		}
	}
}

// unsent is the error of a call that could not be written. After a first try it may have run.
func unsent(cause error, second bool) *api.Error {
	if second {
		return lost(cause)
	}
	return call.NotSent(cause)
}

func lost(cause error) *api.Error {
	return api.Interrupted(api.EngineLost, "the engine's connection ended before its reply did (%v); see the engine's output", cause)
}

// Cancel half-closes the call's connection. Its thread is free once the server answers or closes.
func (t *Target) Cancel(id uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c := t.busy[id]; c != nil {
		c.cancelled = true
		c.halfClose()
		if c.window != nil {
			c.window.Close(errCancelled)
		}
	}
}

// Grant lets n more bytes of the call's reply through.
func (t *Target) Grant(id uint64, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c := t.busy[id]; c != nil && c.window != nil {
		c.window.Grant(n)
	}
}

// openWindow returns the credit of c's reply, of which spent bytes are passed on.
func (t *Target) openWindow(c *conn, spent int) *flow.Window {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.window = flow.NewWindow(spent); c.cancelled || t.ctx.Err() != nil {
		c.window.Close(errCancelled)
	}
	return c.window
}

// release takes the call off c, and reports whether c now waits for another.
func (t *Target) release(c *conn, reusable bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.busy, c.call.ID)
	c.call, c.window, c.reused, c.second = nil, nil, true, false
	if !reusable || c.cancelled || t.keepAlive == 0 {
		return false
	}
	c.idleSince = time.Now()
	t.idle = append(t.idle, c)
	if !t.sweeping && t.ctx.Err() == nil {
		t.sweeping = true
		t.goroutines.Go(t.sweep)
	}
	return true
}

// sweep closes the connections that are too old to use, for as long as there are any.
func (t *Target) sweep() {
	for every, more := time.Tick(max(t.opts.KeepAlive/2, shortestKeepAlive)), true; more; {
		select {
		case <-t.ctx.Done():
			return
		case <-every:
		}
		t.mu.Lock()
		for len(t.idle) > 0 && time.Since(t.idle[0].idleSince) >= t.keepAlive {
			t.idle[0].socket.Close()
			t.idle = t.idle[1:]
		}
		more = len(t.idle) > 0
		t.sweeping = more
		t.mu.Unlock()
	}
}

// claim returns the call that c's reader has woken for. If there is none, the
// server has closed the idle connection, or spoken out of turn.
func (t *Target) claim(c *conn, closed bool) *call.Call {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := -1
	if c.call == nil {
		if i = slices.Index(t.idle, c); i >= 0 {
			t.idle = slices.Delete(t.idle, i, i+1)
		}
	}
	if i >= 0 && closed {
		// The server's own limit is lower than ours: stay well clear of it from now on.
		t.keepAlive = min(t.keepAlive, max(time.Since(c.idleSince)/2, shortestKeepAlive))
	}
	return c.call
}

// track records an open socket, or closes it if the Target is closed.
func (t *Target) track(c *conn, socket net.Conn) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.ctx.Err() != nil:
		socket.Close()
		return errClosed
	case c.cancelled:
		socket.Close()
		return errCancelled
	}
	c.socket, t.sockets[socket] = socket, struct{}{}
	return nil
}

func (t *Target) drop(socket net.Conn) error {
	t.mu.Lock()
	delete(t.sockets, socket)
	t.mu.Unlock()
	return socket.Close()
}
