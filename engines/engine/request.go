package engine

import (
	"bytes"
	"context"
	"io"
	"net/url"
	"sync"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/flow"
	"github.com/mrb-broker/mrb/internal/wire"
)

// Request is a request for an engine, and the reader of its body.
type Request struct {
	ID     uint64
	Header api.Header
	Size   int64 // of the body

	text        []byte // backs the method, URI, header and a small body
	method, uri []byte
	small       bytes.Reader
	inbox       *flow.Inbox // a large body

	mu     sync.Mutex
	cause  error // why it was cancelled
	ctx    context.Context
	stop   context.CancelCauseFunc
	window *flow.Window // of a streamed reply
}

// Method is the HTTP method.
func (r *Request) Method() string { return string(r.method) }

// URI is the program's path and the query, as the requester sent them: "/report?year=2026".
func (r *Request) URI() string { return string(r.uri) }

// Program is the path of the URI, still percent-encoded: "/report".
func (r *Request) Program() string {
	path, _, _ := bytes.Cut(r.uri, []byte("?"))
	return string(path)
}

// Query is the parsed query, without any malformed pairs. It is nil if there is none.
func (r *Request) Query() url.Values {
	_, query, found := bytes.Cut(r.uri, []byte("?"))
	if !found {
		return nil
	}
	values, _ := url.ParseQuery(string(query))
	return values
}

func (r *Request) Read(p []byte) (int, error) {
	if r.inbox != nil {
		return r.inbox.Read(p)
	}
	return r.small.Read(p)
}

// WriteTo writes the rest of the body to w.
func (r *Request) WriteTo(w io.Writer) (int64, error) {
	if r.inbox != nil {
		return r.inbox.WriteTo(w)
	}
	return r.small.WriteTo(w)
}

// Context ends when nobody waits for the reply any more. The thread stays taken
// until the handler returns.
func (r *Request) Context() context.Context {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx == nil {
		if r.ctx, r.stop = context.WithCancelCause(context.Background()); r.cause != nil {
			r.stop(r.cause)
		}
	}
	return r.ctx
}

func (r *Request) reset(conn *wire.Conn, f *wire.Frame, head *wire.Request) {
	r.ID, r.Size = f.Stream, head.Size
	r.cause, r.ctx, r.stop, r.window, r.inbox = nil, nil, nil, nil, nil
	r.text = append(append(append(append(r.text[:0], head.Method...), head.URI...), head.Header...), head.Body...)
	rest := r.text
	next := func(n int) (part []byte) {
		part, rest = rest[:n:n], rest[n:]
		return part
	}
	r.method, r.uri, r.Header = next(len(head.Method)), next(len(head.URI)), next(len(head.Header))
	r.small.Reset(rest)
	if !f.End {
		id := r.ID
		r.inbox = flow.NewInbox(func(n int) { conn.SendCredit(id, n) })
		_ = r.inbox.Put(rest) // one chunk is within any credit
	}
}

func (r *Request) receive(f *wire.Frame) error {
	p, err := f.Data()
	if err != nil {
		return err
	}
	if r.inbox == nil {
		return f.Unexpected()
	}
	if err = r.inbox.Put(p); f.End {
		r.inbox.End(nil)
	}
	return err
}

// openWindow returns the credit of the reply, of which spent bytes are sent.
func (r *Request) openWindow(spent int) *flow.Window {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.window = flow.NewWindow(spent); r.cause != nil {
		r.window.Close(r.cause)
	}
	return r.window
}

func (r *Request) grant(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.window != nil {
		r.window.Grant(n)
	}
}

// cancel wakes a handler that reads, writes or waits on the context.
func (r *Request) cancel(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cause != nil {
		return
	}
	r.cause = cause
	if r.stop != nil {
		r.stop(cause)
	}
	if r.inbox != nil {
		r.inbox.End(cause)
	}
	if r.window != nil {
		r.window.Close(cause)
	}
}
