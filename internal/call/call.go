// Package call is the one shape of a request inside the broker, whoever sent it
// and whichever engine runs it.
package call

import (
	"io"
	"net"
	"sync/atomic"

	"github.com/mrb-broker/mrb/api"
)

// Call is a whole request, ready for an engine. A Target reads it only between
// Start and the call's end, after which its memory is used again.
type Call struct {
	ID      uint64
	Method  []byte
	URI     []byte
	Header  api.Header // without hop-by-hop headers and Content-Length
	Body    []byte     // a small body, or else:
	Large   Body
	Upgrade bool // asks for a WebSocket

	// Sink takes the reply.
	Sink Sink
	// Cancelled is set before Target.Cancel is called. Start checks it, since a
	// Cancel that overtakes Start finds nothing to cancel.
	Cancelled atomic.Bool
}

// Body is a large request body. Reads after Close fail, and do no harm.
type Body interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

// Size is the length of the request's body.
func (c *Call) Size() int64 {
	if c.Large != nil {
		return c.Large.Size()
	}
	return int64(len(c.Body))
}

// Target runs calls: an engine on a link, or an HTTP server. No method blocks.
type Target interface {
	// Start sends the call, which ends when its thread is free again. One that the
	// engine never saw ends with an error from NotSent, and may go to another.
	Start(c *Call)
	// Cancel asks the engine to give the call up. The call still ends through its Sink.
	Cancel(id uint64)
	// Grant lets n more bytes of the call's reply through.
	Grant(id uint64, n int)
}

// Sink takes a reply: one whole Reply, or else End, exactly once, after any
// Reply and Data. It runs on the goroutine that reads from the engine, so it
// never blocks; what it is given is borrowed, and bounded by flow.Credit.
type Sink interface {
	Reply(r *Reply)
	Data(p []byte)
	End(err *api.Error)
}

// Reply is the start of a reply, or all of it.
type Reply struct {
	Status int
	Header api.Header
	Body   []byte
	Whole  bool
	Tunnel net.Conn // after status 101; the Sink closes it
}

// NotSent returns the error of a call that no engine has seen.
func NotSent(cause error) *api.Error {
	return api.Refused(api.EngineLost, "the engine did not take the request: %v", cause)
}

// IsNotSent reports whether err comes from NotSent.
func IsNotSent(err *api.Error) bool {
	return err != nil && err.Code == api.EngineLost && err.Outcome == api.NeverStarted
}
