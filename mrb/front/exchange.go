package front

import (
	"io"
	"net"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/call"
	"github.com/mrb-broker/mrb/internal/flow"
	"github.com/mrb-broker/mrb/mrb/access"
)

// exchange is the Sink of an HTTP request. A connection has one, and uses it for each request.
type exchange struct {
	conn *conn
	step chan struct{} // signalled when the reply begins and, if it streams, when it ends

	ctx    *fasthttp.RequestCtx
	job    job
	err    *api.Error
	inbox  *flow.Inbox // of a streamed reply
	size   int         // of that, or chunked
	tunnel net.Conn
}

// run submits q, and makes its reply the response. It takes over the reference to q.
func (x *exchange) run(ctx *fasthttp.RequestCtx, q job) {
	x.ctx, x.job, x.err, x.inbox, x.tunnel = ctx, q, nil, nil, nil
	q.Submit(x)
	x.conn.watch(q)
	<-x.step
	switch {
	case x.inbox == nil:
		x.conn.unwatch()
		q.Release()
		if x.err != nil {
			writeProblem(ctx, x.err)
		} else if x.tunnel != nil {
			x.switchProtocols()
		}
	case x.size == chunked && !ctx.Request.Header.IsHTTP11():
		x.streamUntilClose()
	default:
		ctx.Response.ImmediateHeaderFlush = true
		ctx.SetBodyStream((*replyBody)(x), x.size)
	}
}

func (x *exchange) Reply(r *call.Reply) {
	h := &x.ctx.Response.Header
	h.DisableNormalizing()
	h.SetStatusCode(r.Status)
	x.size = chunked
	for name, value := range r.Header.All() {
		if h.AddBytesKV(name, value); !r.Whole && call.FieldOf(name) == call.ContentLength {
			x.size = h.ContentLength()
		}
	}
	if x.tunnel = r.Tunnel; r.Whole {
		x.ctx.Response.SetBody(r.Body)
	} else {
		x.inbox = flow.NewInbox(x.job.Grant)
		x.Data(r.Body)
	}
	x.step <- struct{}{}
}

func (x *exchange) Data(p []byte) { _ = x.inbox.Put(p) } // the Target keeps to its credit

func (x *exchange) End(err *api.Error) {
	switch {
	case x.inbox == nil:
		x.err = err
	case err == nil:
		x.inbox.End(nil)
	default:
		x.inbox.End(err)
	}
	x.step <- struct{}{}
}

// replyBody is an exchange as fasthttp's body stream. When it ends in an error,
// fasthttp closes the connection without the body's end.
type replyBody exchange

func (b *replyBody) Read(p []byte) (int, error) { return b.inbox.Read(p) }
func (b *replyBody) SupportsBodyWriteTo() bool  { return true }

func (b *replyBody) WriteTo(w io.Writer) (int64, error) {
	if b.size != chunked {
		w = b.conn // fasthttp flushes only chunks. It has flushed the head, so nothing is overtaken.
	}
	return b.inbox.WriteTo(w)
}

// Close cancels the request unless it has ended.
func (b *replyBody) Close() error {
	b.conn.unwatch()
	if len(b.step) == 0 {
		b.job.Cancel()
	}
	<-b.step
	b.job.Release()
	return nil
}

// streamUntilClose answers an HTTP/1.0 requester, such as nginx by default, which cannot read chunks.
func (x *exchange) streamUntilClose() {
	defer (*replyBody)(x).Close()
	takeOver(x.ctx)
	x.ctx.SetConnectionClose()
	_, err := x.conn.Write(x.ctx.Response.Header.Header())
	if err == nil && !x.ctx.IsHead() {
		_, err = x.inbox.WriteTo(x.conn)
	}
	if err != nil {
		x.conn.reset() // nothing else can say that the body is incomplete
	}
}

func (x *exchange) switchProtocols() {
	x.ctx.Response.Header.Set("Connection", "Upgrade")
	x.ctx.Response.Header.Set("Upgrade", "websocket")
	from, tunnel := &x.conn.peer, x.tunnel
	application := from.application
	defer x.conn.front.guard(from.standing(), application,
		func(c *access.Caller) *api.Error { return c.MayCall(application) }, func(*api.Error) { tunnel.Close() })()
	splice(x.ctx, tunnel)
}

// splice sends the response's head, and then passes bytes both ways until either end closes.
func splice(ctx *fasthttp.RequestCtx, engine net.Conn) {
	takeOver(ctx)
	c := connOf(ctx)
	defer engine.Close()
	if _, err := c.Write(ctx.Response.Header.Header()); err != nil || c.SetReadDeadline(noDeadline) != nil {
		return
	}
	var up sync.WaitGroup
	up.Go(func() {
		_, _ = io.Copy(engine, c) // any end of one direction ends both
		engine.Close()
	})
	_, _ = io.Copy(c, engine)
	c.Conn.Close()
	engine.Close()
	up.Wait()
}
