package proxy

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/call"
	"github.com/mrb-broker/mrb/internal/flow"
	"github.com/mrb-broker/mrb/internal/wire"
)

// directWrite is the most that an empty socket takes without blocking.
const directWrite = 8 << 10

// conn is one connection to the server.
type conn struct {
	target *Target

	// Under the target's lock.
	socket    net.Conn
	call      *call.Call
	window    *flow.Window
	cancelled bool
	idleSince time.Time
	reused    bool // it has carried a call before
	second    bool // its call has been sent once already

	// The sender's, until sending is done.
	sending sync.WaitGroup
	out     []byte
	written chan struct{} // set when a goroutine writes, since the server may answer before it reads
	sendErr error

	// The reader's own.
	in     *bufio.Reader
	header fasthttp.ResponseHeader
	reply  call.Reply
}

// assign gives c its next call. The target is locked.
func (c *conn) assign(cl *call.Call) {
	c.call, c.target.busy[cl.ID] = cl, c
	c.sending.Add(1)
}

func (c *conn) halfClose() {
	if socket, ok := c.socket.(interface{ CloseWrite() error }); ok {
		_ = socket.CloseWrite() // if it fails, the reader sees why
	}
}

// run is the connection's life, which starts with a first call.
func (c *conn) run(first *call.Call) {
	t := c.target
	ctx, cancel := context.WithTimeout(t.ctx, t.opts.CommTimeout)
	socket, err := t.opts.Dial(ctx)
	cancel()
	if err == nil {
		err = t.track(c, socket)
	}
	if err != nil {
		cause := unsent(err, c.second)
		t.release(c, false)
		first.Sink.End(cause)
		return
	}
	c.in = bufio.NewReaderSize(socket, wire.MaxReplyHeader)
	c.header.DisableNormalizing()
	c.send(first)
	for {
		_, err := c.in.Peek(1)
		cl := t.claim(c, err != nil)
		if cl == nil {
			_ = t.drop(socket)
			return
		}
		if !c.receive(cl, err) {
			return
		}
	}
}

// send writes the request. It does not block.
func (c *conn) send(cl *call.Call) {
	c.out = append(c.appendHead(c.out[:0], cl), cl.Body...)
	if cl.Large == nil && len(c.out) <= directWrite {
		c.written = nil
		_, c.sendErr = c.socket.Write(c.out)
		c.sending.Done()
		return
	}
	body, written := cl.Large, make(chan struct{})
	c.written = written
	c.target.goroutines.Go(func() {
		defer close(written)
		if _, c.sendErr = c.socket.Write(c.out); c.sendErr == nil && body != nil {
			_, c.sendErr = io.Copy(c.socket, io.NewSectionReader(body, 0, body.Size()))
		}
		if c.sendErr != nil {
			c.halfClose() // if the spool failed, the server must not wait for the rest
		}
	})
	c.sending.Done()
}

// sentAll waits until nothing writes the request any more, and reports whether all of it went.
func (c *conn) sentAll() bool {
	c.sending.Wait()
	if c.written != nil {
		// A server that has answered need not read the rest.
		_ = c.socket.SetWriteDeadline(time.Now())
		<-c.written
		_ = c.socket.SetWriteDeadline(time.Time{})
	}
	return c.sendErr == nil
}

func (c *conn) appendHead(b []byte, cl *call.Call) []byte {
	h := api.Header(append(append(append(append(b, cl.Method...), ' '), cl.URI...), " HTTP/1.1\r\n"...))
	if !hasHost(cl.Header) {
		h = call.AppendLine(h, "Host", c.target.opts.Host)
	}
	h = append(h, cl.Header...)
	if size := cl.Size(); size > 0 || !isSafe(cl.Method) {
		h = append(strconv.AppendInt(append(h, "Content-Length: "...), size, 10), "\r\n"...)
	}
	if cl.Upgrade {
		h = append(h, "Connection: Upgrade\r\nUpgrade: websocket\r\n"...)
	} else if c.target.opts.KeepAlive == 0 {
		h = append(h, "Connection: close\r\n"...)
	}
	return append(h, "\r\n"...)
}

func hasHost(h api.Header) bool {
	for name := range h.All() {
		if call.FieldOf(name) == call.Host {
			return true
		}
	}
	return false
}

func isSafe(method []byte) bool {
	return string(method) == http.MethodGet || string(method) == http.MethodHead
}
