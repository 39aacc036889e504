package engine

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/wire"
)

// Reply is the answer to a request. Up to 64 KB of body is held, and sent with
// Status and Header in one piece when the handler returns. Past that, or after
// Flush, Status and Header are sent and the body streams.
type Reply struct {
	Status int // 200 unless changed
	Header api.Header

	request *Request
	out     wire.Outbox // has a window once the reply streams
	held    []byte
	err     error
}

func (w *Reply) reset(conn *wire.Conn, r *Request) {
	*w = Reply{
		Status: http.StatusOK, Header: w.Header[:0], held: w.held[:0],
		request: r, out: wire.Outbox{Conn: conn, Stream: r.ID},
	}
}

// Write adds to the body. It waits for a slow requester, and fails once nobody reads.
func (w *Reply) Write(p []byte) (n int, err error) {
	if len(w.held)+len(p) > wire.MaxChunk && w.Flush() == nil && len(p) >= wire.MaxChunk {
		n, w.err = w.out.Write(p)
		return n, w.err
	}
	if w.err != nil {
		return 0, w.err
	}
	w.held = append(w.held, p...)
	return len(p), nil
}

// Flush sends what has been written so far.
func (w *Reply) Flush() error {
	switch {
	case w.err != nil:
	case w.out.Window == nil:
		w.out.Window = w.request.openWindow(len(w.held))
		w.sendHead(false)
	default:
		_, w.err = w.out.Write(w.held)
	}
	w.held = w.held[:0]
	return w.err
}

// Abort breaks the reply off. The requester gets the error ENGINE_FAILED with
// err's text or, if the reply had begun, sees that it is incomplete. An
// api.Error with the code RunTimeLimit keeps its code.
func (w *Reply) Abort(err error) {
	if w.err == nil {
		w.err = err
	}
}

func (w *Reply) sendHead(end bool) {
	if len(w.Header) > wire.MaxReplyHeader {
		w.Abort(fmt.Errorf("its reply has %d bytes of headers, and the limit is %d", len(w.Header), wire.MaxReplyHeader))
		return
	}
	w.out.Conn.SendReply(w.out.Stream, &wire.Reply{Status: w.Status, Header: w.Header, Body: w.held}, end)
}

// settle sends what a streamed reply still holds, which may wait for credit.
func (w *Reply) settle() {
	if w.out.Window != nil {
		_ = w.Flush() // finish reports a failure
	}
}

// finish sends the last frame. It never blocks.
func (w *Reply) finish() {
	switch {
	case w.err != nil:
	case w.out.Window == nil:
		w.sendHead(true)
	default:
		w.out.Conn.SendData(w.out.Stream, nil, true)
	}
	if w.err != nil {
		code, detail := api.EngineFailed, w.err.Error()
		if limit, ok := errors.AsType[*api.Error](w.err); ok && limit.Code == api.RunTimeLimit {
			code, detail = limit.Code, limit.Detail
		}
		w.out.Conn.SendError(w.out.Stream, api.Interrupted(code, "%s", detail))
	}
}
