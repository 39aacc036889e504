package front

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/call"
	"github.com/mrb-broker/mrb/internal/flow"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/mrb/access"
	"github.com/mrb-broker/mrb/mrb/router"
)

// job is what a requester waits for: a request for an engine, or an operation of
// the broker's own. Either answers into a Sink, so HTTP and the link carry both alike.
type job interface {
	Submit(call.Sink)
	Cancel()
	Grant(n int)
	Hold()
	Release()
}

// operation is one call of an endpoint.
type operation struct {
	front     *Front
	endpoint  *endpoint
	parameter string // from the path
	args      []byte // the query
	header    api.Header
	from      sender
	permit    access.Permit
	standing  *standing                 // of one that lasts
	revoked   atomic.Pointer[api.Error] // why that was ended
	owner     string                    // set when the caller may touch only its own requests
	content   *call.Call                // the body
	request   *router.Request           // to store; it holds the body
	wishes    wishes                    // of that
	err       error                     // the first fault that its readers have found

	own  call.Call
	refs atomic.Int32
	sink call.Sink

	mu      sync.Mutex
	ctx     context.Context // of serve; it ends when the caller leaves
	cancel  context.CancelFunc
	window  *flow.Window
	left    bool
	inOrder bool // it left by a cancel frame
}

// sender is who calls an operation.
type sender struct {
	name    string // as the envelope shows it
	address string
	key     string // whose Idempotency-Keys are its own
}

func (f *Front) newOperation(e *endpoint) *operation {
	op := &operation{front: f, endpoint: e}
	op.content = &op.own
	op.refs.Store(1)
	return op
}

func (op *operation) Hold() { op.refs.Add(1) }

func (op *operation) Release() {
	switch {
	case op.refs.Add(-1) > 0:
	case op.request != nil:
		op.request.Release()
	case op.own.Large != nil:
		op.own.Large.Close()
	}
}

// Submit runs the operation. It does not wait for it.
func (op *operation) Submit(sink call.Sink) {
	op.sink = sink
	op.Hold()
	defer op.Release()
	if quick := op.endpoint.quick; quick == nil || op.content.Large != nil || !quick(op.front, op) {
		op.Hold()
		op.front.operations.Go(op.run)
	}
}

func (op *operation) run() {
	defer op.Release()
	op.mu.Lock()
	if op.ctx, op.cancel = context.WithCancel(op.front.ctx); op.left {
		op.cancel()
	}
	op.mu.Unlock()
	defer op.cancel()
	if op.standing != nil {
		defer op.watch()()
	}
	op.answer(op.serve())
}

// serve keeps a handler's panic from ending other requests.
func (op *operation) serve() (reply any, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = op.front.panicked(p, debug.Stack())
		}
	}()
	reply, err = op.perform()
	if r, _ := reply.(response); r.write == nil { // a stream must be written, to be closed
		err = op.cause(err)
	}
	return reply, err
}

// cause returns err, unless the operation was ended because its caller has lost a right.
func (op *operation) cause(err error) error {
	if revoked := op.revoked.Load(); revoked != nil {
		return revoked
	}
	return err
}

func (op *operation) Cancel() {
	op.mu.Lock()
	defer op.mu.Unlock()
	if op.left = true; op.cancel != nil {
		op.cancel()
	}
}

// withdraw is Cancel by a caller that is still there to say so.
func (op *operation) withdraw() {
	op.mu.Lock()
	op.inOrder = true
	op.mu.Unlock()
	op.Cancel()
}

func (op *operation) withdrawn() bool {
	op.mu.Lock()
	defer op.mu.Unlock()
	return op.inOrder
}

func (op *operation) Grant(n int) {
	op.mu.Lock()
	defer op.mu.Unlock()
	if op.window != nil {
		op.window.Grant(n)
	}
}

// response is a handler's reply when that is not just JSON with the endpoint's status.
type response struct {
	status int
	header api.Header
	body   []byte                // all of the body, or else:
	write  func(io.Writer) error // writes it; an error breaks the reply off
}

// ownHeader is the header of a reply that the broker has written.
func ownHeader(contentType string) api.Header {
	h := call.AppendLine(make(api.Header, 0, 192), "Content-Type", contentType)
	return append(h, "X-Content-Type-Options: nosniff\r\nCache-Control: no-store\r\n"...)
}

func jsonResponse(status int, v any) response {
	text, _ := json.Marshal(v) // views are plain data
	return response{status: status, header: ownHeader("application/json"), body: append(text, '\n')}
}

func (r response) withLength(size int64) response {
	r.header = call.AppendLine(r.header, "Content-Length", strconv.FormatInt(size, 10))
	return r
}

// answer gives the sink a handler's result. It waits only for a body that does not fit one frame.
func (op *operation) answer(reply any, err error) {
	if err != nil {
		op.sink.End(api.AsError(err))
		return
	}
	r, ok := reply.(response)
	if !ok {
		r = jsonResponse(op.endpoint.status, reply)
	}
	if r.write == nil && len(r.body) <= wire.MaxChunk {
		op.sink.Reply(&call.Reply{Status: r.status, Header: r.header, Body: r.body, Whole: true})
		return
	}
	if r.write == nil {
		r = r.withLength(int64(len(r.body)))
		r.write = copying(bytes.NewReader(r.body))
	}
	window := flow.NewWindow(0)
	op.mu.Lock()
	op.window = window
	op.mu.Unlock()
	defer context.AfterFunc(op.ctx, func() { window.Close(errLeft) })()
	op.sink.Reply(&call.Reply{Status: r.status, Header: r.header})
	if err := r.write(sinkWriter{op.sink, window}); err != nil {
		op.sink.End(api.AsError(op.cause(err)))
	} else {
		op.sink.End(nil)
	}
}

var errLeft = api.Interrupted(api.RequesterGone, "the requester has left, or the broker is shutting down")

func copying(r io.Reader) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.Copy(w, r)
		return err
	}
}

// sinkWriter writes a body to a Sink, within its credit.
type sinkWriter struct {
	sink   call.Sink
	window *flow.Window
}

func (w sinkWriter) Write(p []byte) (written int, err error) {
	return w.window.Spend(p, wire.MaxChunk, w.sink.Data)
}

var noContent = response{status: http.StatusNoContent}

// patiently runs change and, if the store is full, again when there is room, for up to WaitForRoom.
func (op *operation) patiently(change func() error) error {
	ctx, cancel := context.WithTimeout(op.ctx, op.front.settings.Load().waitForRoom)
	defer cancel()
	for {
		err := change()
		if !errors.Is(err, api.StoreFull) || !op.front.Messages.WaitForRoom(ctx, op.content.Size()) {
			return err
		}
	}
}
