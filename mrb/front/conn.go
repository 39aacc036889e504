package front

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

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

type listener struct {
	net.Listener
	front *Front
}

// Accept outlasts a lack of descriptors, which would end fasthttp's Serve.
func (l listener) Accept() (net.Conn, error) {
	for warned := false; ; warned = true {
		accepted, err := l.Listener.Accept()
		switch {
		case err == nil:
			return l.front.adopt(accepted), nil
		case errors.Is(err, net.ErrClosed):
			return nil, io.EOF
		case !warned:
			l.front.Monitor.Logger().Warn().Err(err).Msg("Cannot accept connections for now")
		}
		time.Sleep(watchAfter)
	}
}

// conn is a requester's connection. It fails a write that stalls, and notices
// when the requester leaves while its request waits or runs.
type conn struct {
	net.Conn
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

func (f *Front) adopt(accepted net.Conn) *conn {
	c := &conn{Conn: socket.Quicken(accepted), front: f}
	c.out = stall.Writer{Conn: c.Conn, Limit: f.settings.Load().commTimeout}
	from, _ := netip.ParseAddrPort(c.RemoteAddr().String())
	c.peer.address = from.Addr().Unmap().WithZone("")
	c.peer.text = c.peer.address.String()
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
	if len(c.peeked) > 0 {
		n := copy(p, c.peeked)
		c.peeked = c.peeked[n:]
		return n, nil
	}
	return c.Conn.Read(p)
}

func (c *conn) Close() (err error) {
	c.closing.Do(func() {
		if tcp, ok := c.Conn.(interface{ CloseWrite() error }); ok && c.linger && tcp.CloseWrite() == nil {
			_ = c.SetReadDeadline(time.Now().Add(lingerTime))
			_, _ = io.Copy(io.Discard, c.Conn)
		}
		c.timer.Stop()
		err = c.Conn.Close()
		c.front.mu.Lock()
		delete(c.front.conns, c)
		c.front.mu.Unlock()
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

// takeOver keeps fasthttp from answering, and has it close the connection after the handler.
func takeOver(ctx *fasthttp.RequestCtx) {
	ctx.HijackSetNoResponse(true)
	ctx.Hijack(func(net.Conn) {})
}
