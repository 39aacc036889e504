package front

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/flow"
	"github.com/mrb-broker/mrb/internal/socket"
	"github.com/mrb-broker/mrb/internal/stall"
)

const (
	// watchAfter is how long a request waits before its connection is watched. Most
	// end sooner, and so pay for no goroutine or system call.
	watchAfter = 50 * time.Millisecond
	// lingerTime lets a requester that is still sending read why it was refused.
	lingerTime = 2 * time.Second
)

var noDeadline time.Time

// conn is a requester's connection. It fails a write that stalls, and notices
// when the requester leaves while its request waits or runs.
type conn struct {
	net.Conn // socket or either
	socket   net.Conn
	either   *eitherConn // nil if the broker has no certificate
	entrance
	begun   bool        // it has been read
	excused atomic.Bool // it was served in the plain only because certificates are optional

	front    *Front
	out      stall.Writer
	linger   bool
	closing  sync.Once
	peer     peer
	exchange exchange

	timer   *time.Timer
	mu      sync.Mutex
	waiter  canceler
	peeking chan struct{} // closed when the background read returns
	peeked  []byte        // what it read of a pipelined request
}

type canceler interface{ Cancel() }

func (f *Front) adopt(accepted net.Conn, from entrance) *conn {
	c := &conn{socket: socket.Quicken(accepted), front: f, entrance: from}
	if c.Conn = c.socket; f.Certs.Current().Server != nil {
		c.either = &eitherConn{Conn: c.socket}
		c.Conn = c.either
	}
	c.out = stall.Writer{Conn: c.Conn, Limit: f.settings.Load().commTimeout}
	c.peer.address = addressOf(c.RemoteAddr())
	c.peer.text, c.peer.conn = c.peer.address.String(), c
	c.recordConnection("connect")
	c.exchange = exchange{conn: c, step: make(chan struct{}, 2)}
	c.timer = time.AfterFunc(time.Hour, c.peek)
	f.open.Add(1)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.conns[c] = struct{}{}
	return c
}

func connOf(ctx *fasthttp.RequestCtx) *conn { return ctx.Conn().(*conn) }

func (c *conn) Write(p []byte) (int, error) { return c.out.Write(p) }

// SetWriteDeadline does nothing: out owns that deadline.
func (c *conn) SetWriteDeadline(time.Time) error { return nil }

// Read is never called between watch and unwatch.
func (c *conn) Read(p []byte) (int, error) {
	if !c.begun {
		c.begun = true
		return c.readFirst(p)
	}
	if len(c.peeked) > 0 {
		n := copy(p, c.peeked)
		c.peeked = c.peeked[n:]
		return n, nil
	}
	return c.Conn.Read(p)
}

func (c *conn) Close() (err error) {
	c.closing.Do(func() {
		if s := c.session(); s != nil {
			_ = s.CloseWrite() // it tells the requester that nothing was cut off
		}
		if tcp, ok := c.socket.(interface{ CloseWrite() error }); ok && c.linger && tcp.CloseWrite() == nil {
			_ = c.SetReadDeadline(time.Now().Add(lingerTime))
			_, _ = io.Copy(io.Discard, c.socket)
		}
		c.timer.Stop()
		c.recordConnection("disconnect")
		err = c.Conn.Close()
		c.front.mu.Lock()
		delete(c.front.conns, c)
		c.front.mu.Unlock()
		c.front.seats.leave(c.entrance)
		c.front.open.Done()
	})
	return err
}

// watch cancels w if the requester leaves before unwatch.
func (c *conn) watch(w canceler) {
	c.mu.Lock()
	c.waiter = w
	c.mu.Unlock()
	c.timer.Reset(watchAfter)
}

func (c *conn) peek() {
	c.mu.Lock()
	if c.waiter == nil || c.peeking != nil || len(c.peeked) > 0 {
		c.mu.Unlock()
		return
	}
	waiter, done := c.waiter, make(chan struct{})
	defer close(done)
	c.peeking = done
	_ = c.SetReadDeadline(noDeadline)
	c.mu.Unlock()
	first := make([]byte, 1)
	n, err := c.Conn.Read(first)
	if c.peeked = first[:n]; err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		waiter.Cancel()
	}
}

// unwatch returns once the waiter will not be cancelled any more.
func (c *conn) unwatch() {
	c.mu.Lock()
	done := c.peeking
	c.waiter = nil
	c.mu.Unlock()
	if done == nil {
		return
	}
	_ = c.SetReadDeadline(time.Unix(1, 0))
	<-done
	_ = c.SetReadDeadline(noDeadline)
	c.mu.Lock()
	c.peeking = nil
	c.mu.Unlock()
}

// patientReader is a request's body, which may take any time but may not stall.
type patientReader struct {
	io.Reader
	conn *conn
}

func (r patientReader) Read(p []byte) (int, error) {
	_ = r.conn.SetReadDeadline(time.Now().Add(r.conn.out.Limit)) // if it fails, so does the read
	return r.Reader.Read(p)
}

// patientInbox is a request's body on a link, with the same limit.
type patientInbox struct {
	inbox *flow.Inbox
	limit time.Duration
}

func (r patientInbox) Read(p []byte) (int, error) {
	defer time.AfterFunc(r.limit, func() {
		r.inbox.End(api.Refused(api.BadRequest, "nothing of the body has arrived for %v (CommTimeout); send it again", r.limit))
	}).Stop()
	return r.inbox.Read(p)
}

// reset ends the connection so that the requester knows that its reply is incomplete.
func (c *conn) reset() {
	if tcp, ok := c.socket.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0) // it fails only if the connection has gone
	}
	c.socket.Close()
}

// takeOver keeps fasthttp from answering, and has it close the connection after the handler.
func takeOver(ctx *fasthttp.RequestCtx) {
	ctx.HijackSetNoResponse(true)
	ctx.Hijack(func(net.Conn) {})
}
