package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/flow"
	"github.com/mrb-broker/mrb/internal/wire"
)

var errBodyClosed = errors.New("the reply's body is closed")

// link is the calls in flight on one connection.
type link struct {
	conn  *wire.Conn
	spare sync.Pool

	mu    sync.Mutex
	last  uint64
	calls map[uint64]*pending // nil once the link has ended
}

// pending is one call. Its fields change under the link's lock, and begun is
// signalled exactly once: when the reply begins, or when the call fails before that.
type pending struct {
	begun  chan struct{}
	buf    []byte
	window *flow.Window // of a streamed request
	reply  *Reply
	inbox  *flow.Inbox // of a streamed reply
	err    error
}

func newPending() any { return &pending{begun: make(chan struct{}, 1)} }

// call returns once the reply has begun. The body is nil if the reply came whole.
func (l *link) call(ctx context.Context, req *Request) (*Reply, *replyBody, error) {
	p := l.spare.Get().(*pending)
	stream, err := l.send(ctx, p, req)
	if err != nil {
		return nil, nil, err
	}
	if done := ctx.Done(); done == nil {
		<-p.begun
	} else {
		select {
		case <-p.begun:
		case <-done:
			l.cancel(stream, ctx.Err())
			<-p.begun
		}
	}
	if p.inbox != nil {
		stop := context.AfterFunc(ctx, func() { l.cancel(stream, ctx.Err()) })
		return p.reply, &replyBody{p.inbox, l, stream, stop}, nil
	}
	reply, err := p.reply, p.err
	p.window, p.reply, p.err = nil, nil, nil
	l.spare.Put(p)
	return reply, nil, err
}

func (l *link) send(ctx context.Context, p *pending, req *Request) (stream uint64, err error) {
	var head wire.Request
	if head, p.buf = req.encode(p.buf); head.HeadSize() > wire.MaxHead {
		return 0, api.Refused(api.HeaderTooLarge, "the program and headers take %d bytes; send less, or move it to the body", head.HeadSize())
	}
	rest := req.BodyReader
	switch {
	case rest != nil:
		head.Size = -1
	case len(req.Body) > wire.MaxChunk:
		rest = bytes.NewReader(req.Body)
	default:
		head.Body = req.Body
	}
	if rest != nil {
		p.window = flow.NewWindow(0)
	}
	l.conn.WaitRoom()
	l.mu.Lock()
	if l.calls == nil {
		l.mu.Unlock()
		return 0, api.Refused(api.LinkError, "the link to the broker has ended: %v", l.conn.Err())
	}
	l.last++
	stream = l.last
	l.calls[stream] = p
	l.mu.Unlock()
	l.conn.SendRequest(stream, &head, rest == nil)
	if rest != nil {
		l.upload(ctx, wire.Outbox{Conn: l.conn, Stream: stream, Window: p.window}, rest)
	}
	return stream, nil
}

func (l *link) upload(ctx context.Context, out wire.Outbox, body io.Reader) {
	defer context.AfterFunc(ctx, func() { l.cancel(out.Stream, ctx.Err()) })()
	if err := out.SendAll(body); err != nil {
		l.cancel(out.Stream, fmt.Errorf("send the request's body: %w", err))
	}
}

// cancel ends a call, unless it has ended, and tells the broker.
func (l *link) cancel(stream uint64, cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p := l.calls[stream]; p != nil {
		l.end(stream, p, cause)
		l.conn.Send(wire.TypeCancel, stream, nil)
	}
}

// end is the last use of p by anyone but its caller. l.mu is held.
func (l *link) end(stream uint64, p *pending, err error) {
	delete(l.calls, stream)
	if p.inbox != nil {
		p.inbox.End(err)
		return
	}
	p.begin(err)
}

func (p *pending) begin(err error) {
	if p.window != nil {
		p.window.Close(io.ErrClosedPipe)
	}
	p.err = err
	p.begun <- struct{}{}
}

// fail ends every call, once the link has ended.
func (l *link) fail(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for stream, p := range l.calls {
		l.end(stream, p, api.Interrupted(api.LinkError, "the link to the broker ended before the reply did: %v", cause))
	}
	l.calls = nil
}

func (l *link) receive(f *wire.Frame) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.calls[f.Stream]
	switch {
	case p == nil: // late for a cancelled call
	case f.Type == wire.TypeReply && p.reply == nil:
		return l.receiveReply(f, p)
	case f.Type == wire.TypeData && p.inbox != nil:
		data, err := f.Data()
		if err == nil {
			err = p.inbox.Put(data)
		}
		if err == nil && f.End {
			l.end(f.Stream, p, nil)
		}
		return err
	case f.Type == wire.TypeCredit && p.window != nil:
		n, err := f.Credit()
		p.window.Grant(n)
		return err
	case f.Type == wire.TypeError:
		cause := new(api.Error)
		if err := f.JSON(cause); err != nil {
			return err
		}
		l.end(f.Stream, p, cause)
	default:
		return f.Unexpected()
	}
	return nil
}

func (l *link) receiveReply(f *wire.Frame, p *pending) error {
	var head wire.Reply
	if err := f.Reply(&head); err != nil {
		return err
	}
	n, stream := len(head.Header), f.Stream
	if f.End {
		text := append(append(make([]byte, 0, n+len(head.Body)), head.Header...), head.Body...)
		p.reply = &Reply{Status: head.Status, Header: text[:n:n], Body: text[n:]}
		l.end(stream, p, nil)
		return nil
	}
	p.reply = &Reply{Status: head.Status, Header: bytes.Clone(head.Header)}
	p.inbox = flow.NewInbox(func(n int) { l.conn.SendCredit(stream, n) })
	defer p.begin(nil)
	return p.inbox.Put(head.Body)
}

// replyBody is the body of a streamed reply.
type replyBody struct {
	*flow.Inbox
	link   *link
	stream uint64
	stop   func() bool
}

func (b *replyBody) Close() error {
	b.stop()
	b.link.cancel(b.stream, errBodyClosed)
	return nil
}
