package proxy

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/textproto"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/call"
	"github.com/mrb-broker/mrb/internal/wire"
)

// fasthttp's ContentLength for a body without one.
const (
	chunked    = -1
	untilClose = -2
)

var chunks = sync.Pool{New: func() any { return new([wire.MaxChunk]byte) }}

// receive passes on the reply to cl, and reports whether the connection lives on.
// early is the error from waiting for its first byte.
func (c *conn) receive(cl *call.Call, early error) bool {
	if early != nil {
		again := c.reused && isSafe(cl.Method) && !cl.Cancelled.Load()
		if c.finish(false); again {
			c.target.start(cl, false) // the server closed an idle connection just as we used it
		} else {
			cl.Sink.End(lost(early))
		}
		return false
	}
	if err := c.readHead(); err != nil {
		c.finish(false)
		cl.Sink.End(err)
		return false
	}
	r, size := &c.reply, c.header.ContentLength()
	if r.Status == http.StatusSwitchingProtocols && cl.Upgrade {
		c.sentAll()
		c.target.release(c, false)
		r.Whole, r.Tunnel = true, &tunnel{c.socket, c.in, c.target}
		cl.Sink.Reply(r)
		return false
	}
	if string(cl.Method) == http.MethodHead || r.Status < 200 || r.Status == http.StatusNoContent || r.Status == http.StatusNotModified {
		size = 0
	}
	keep := !c.header.ConnectionClose() && size != untilClose && r.Status >= 200
	if size >= 0 && c.in.Buffered() >= size {
		r.Body, _ = c.in.Peek(size)
		_, _ = c.in.Discard(size) // the bytes stay where they are until the next read
		r.Whole = true
		keep = c.finish(keep)
		cl.Sink.Reply(r)
		return keep
	}
	if err := c.stream(cl, size); err != nil {
		c.finish(false)
		cl.Sink.End(lost(err))
		return false
	}
	keep = c.finish(keep)
	cl.Sink.End(nil)
	return keep
}

// finish frees the connection before the call ends, so that the next call can use it.
func (c *conn) finish(keep bool) bool {
	if keep = c.target.release(c, c.sentAll() && keep && c.in.Buffered() == 0); !keep {
		_ = c.target.drop(c.socket)
	}
	return keep
}

// readHead reads the final status and headers into c.reply.
func (c *conn) readHead() *api.Error {
	for status := 0; status < 200 && status != http.StatusSwitchingProtocols; status = c.header.StatusCode() {
		err := c.header.Read(c.in)
		_, tooLarge := errors.AsType[*fasthttp.ErrSmallBuffer](err)
		_, broken := errors.AsType[net.Error](err)
		switch {
		case tooLarge:
			return api.Interrupted(api.EngineFailed, "the engine's reply has more than %d bytes of headers", wire.MaxReplyHeader)
		case broken || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			return lost(io.ErrUnexpectedEOF)
		case err != nil:
			return api.Interrupted(api.EngineFailed, "the engine's reply is not valid HTTP/1.1: %.200v", err)
		}
	}
	c.header.SetNoDefaultContentType(true)
	c.reply = call.Reply{Status: c.header.StatusCode(), Header: c.reply.Header[:0]}
	for name, value := range c.header.All() {
		c.reply.Header = call.AppendLine(c.reply.Header, name, value)
	}
	return nil
}

// stream passes the body on as it comes, as fast as the requester takes it.
func (c *conn) stream(cl *call.Call, size int) error {
	var body io.Reader = c.in
	limited := &io.LimitedReader{R: c.in, N: int64(size)}
	if size == chunked {
		body = httputil.NewChunkedReader(c.in)
	} else if size >= 0 {
		body = limited
	}
	window := c.target.openWindow(c, 0)
	cl.Sink.Reply(&c.reply)
	buf := chunks.Get().(*[wire.MaxChunk]byte)
	defer chunks.Put(buf)
	for {
		n, err := body.Read(buf[:])
		if _, err := window.Spend(buf[:n], wire.MaxChunk, cl.Sink.Data); err != nil {
			return err
		}
		switch {
		case err == nil:
		case !errors.Is(err, io.EOF):
			return err
		case size == chunked:
			return skipTrailers(c.in)
		case limited.N > 0:
			return io.ErrUnexpectedEOF
		default:
			return nil
		}
	}
}

func skipTrailers(in *bufio.Reader) error {
	for {
		line, err := in.ReadSlice('\n')
		if err != nil || len(textproto.TrimBytes(line)) == 0 {
			return err
		}
	}
}

// tunnel is a connection that has switched to WebSocket.
type tunnel struct {
	net.Conn
	in     io.Reader
	target *Target
}

func (t *tunnel) Read(p []byte) (int, error) { return t.in.Read(p) }
func (t *tunnel) Close() error               { return t.target.drop(t.Conn) }
