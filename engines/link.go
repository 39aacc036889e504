package engines

import (
	"errors"
	"io"
	"sync"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/call"
	"github.com/mrb-broker/mrb/internal/flow"
	"github.com/mrb-broker/mrb/internal/wire"
)

var (
	errCancelled = errors.New("the request was cancelled")
	errClosed    = errors.New("the broker ended the engine")
)

// link is the broker's end of an engine's link, and the Target of its calls. A
// call's stream is its request id.
type link struct {
	conn    *wire.Conn
	loader  bool // the other end is a broker, whose errors are passed on as they are
	done    chan struct{}
	uploads sync.WaitGroup

	// The reader's own.
	notify func() // set once it has registered
	reply  call.Reply

	mu       sync.Mutex
	calls    map[uint64]flight // nil once the link has ended
	alive    time.Time
	draining bool
}

// flight is a call on a link.
type flight struct {
	*call.Call
	window  *flow.Window // of a large request body
	replied bool
	spent   int // of the reply's credit
}

func newLink(conn *wire.Conn, loader bool) *link {
	return &link{conn: conn, loader: loader, done: make(chan struct{}), calls: map[uint64]flight{}}
}

// serve reads the link until it ends. register is given its first frame, and
// returns what to call when the engine asks to drain.
func (l *link) serve(register func(wire.Register) (notify func(), err error)) error {
	cause := l.conn.Serve(func(f *wire.Frame) (err error) {
		if l.notify != nil {
			return l.receive(f)
		}
		var r wire.Register
		if f.Type != wire.TypeRegister {
			return f.Unexpected()
		} else if err := f.JSON(&r); err != nil {
			return err
		}
		l.notify, err = register(r)
		return err
	})
	l.mu.Lock()
	calls := l.calls
	l.calls = nil
	l.mu.Unlock()
	for _, c := range calls {
		c.end()
		c.Sink.End(api.Interrupted(api.EngineLost, "the engine was lost while it ran the request (%v); see: mrb logs", cause))
	}
	l.uploads.Wait()
	close(l.done)
	return cause
}

// close ends the link, and returns once its calls have ended.
func (l *link) close() {
	l.conn.Close(errClosed)
	select {
	case <-l.done:
	case <-time.After(exitLag): // it does not read our last frames
		l.conn.Abort(errClosed)
		<-l.done
	}
}

func (c flight) end() {
	if c.window != nil {
		c.window.Close(errCancelled)
	}
}

// Start sends the call. The lock keeps a Cancel's frame behind the request's.
func (l *link) Start(c *call.Call) {
	head := wire.Request{Method: c.Method, URI: c.URI, Header: c.Header, Size: c.Size(), Body: c.Body}
	l.mu.Lock()
	if ended := l.calls == nil; ended || c.Cancelled.Load() {
		l.mu.Unlock()
		c.Sink.End(call.NotSent(wire.ErrClosed))
		return
	}
	defer l.mu.Unlock()
	l.conn.SendRequest(c.ID, &head, c.Large == nil)
	if c.Large == nil {
		l.calls[c.ID] = flight{Call: c}
		return
	}
	out, body := wire.Outbox{Conn: l.conn, Stream: c.ID, Window: flow.NewWindow(0)}, c.Large
	l.calls[c.ID] = flight{Call: c, window: out.Window}
	l.uploads.Go(func() {
		if out.SendAll(io.NewSectionReader(body, 0, body.Size())) != nil {
			l.Cancel(out.Stream) // if the spool failed, the engine must not wait for the rest
		}
	})
}

func (l *link) Cancel(id uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c, ok := l.calls[id]; ok {
		c.end()
		l.conn.Send(wire.TypeCancel, id, nil)
	}
}

func (l *link) Grant(id uint64, n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c, ok := l.calls[id]; ok {
		n = min(n, c.spent)
		c.spent -= n
		l.calls[id] = c
		l.conn.SendCredit(id, n)
	}
}

func (l *link) endContext(id string) { l.conn.Send(wire.TypeContextEnd, 0, []byte(id)) }

func (l *link) lastAlive() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.alive
}

func (l *link) asksToDrain() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.draining
}

func (l *link) receive(f *wire.Frame) error {
	switch f.Type {
	case wire.TypeReply, wire.TypeData:
		return l.receiveReply(f)
	case wire.TypeError:
		return l.receiveError(f)
	case wire.TypeCredit:
		n, err := f.Credit()
		l.mu.Lock()
		if c := l.calls[f.Stream]; c.window != nil {
			c.window.Grant(n)
		}
		l.mu.Unlock()
		return err
	case wire.TypeAlive, wire.TypeDrain:
		l.mu.Lock()
		l.alive, l.draining = time.Now(), l.draining || f.Type == wire.TypeDrain
		l.mu.Unlock()
		if !l.loader { // a loader's reader waits for room too, and the two would wait for each other
			l.conn.WaitRoom()
		}
		l.conn.Send(wire.TypeAlive, 0, nil)
		l.notify()
		return nil
	}
	return f.Unexpected()
}

func (l *link) receiveReply(f *wire.Frame) (err error) {
	var r wire.Reply
	first := f.Type == wire.TypeReply
	if first {
		err = f.Reply(&r)
	} else {
		r.Body, err = f.Data()
	}
	if err != nil {
		return err
	}
	c, err := l.advance(f, first, len(r.Body))
	if err != nil {
		return err
	}
	if first {
		l.reply = call.Reply{Status: r.Status, Header: r.Header, Body: r.Body, Whole: f.End}
		c.Sink.Reply(&l.reply)
		return nil
	}
	if len(r.Body) > 0 {
		c.Sink.Data(r.Body)
	}
	if f.End {
		c.Sink.End(nil)
	}
	return nil
}

// advance checks that a frame of a reply comes in its turn and within its credit.
func (l *link) advance(f *wire.Frame, first bool, size int) (*call.Call, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c, ok := l.calls[f.Stream]
	switch c.spent += size; {
	case !ok:
		return nil, errNoSuchStream(f)
	case first == c.replied:
		return nil, f.Unexpected()
	case c.spent > flow.Credit:
		return nil, wire.Malformed("%v", flow.ErrOverrun)
	case f.End:
		c.end()
		delete(l.calls, f.Stream)
	default:
		c.replied = true
		l.calls[f.Stream] = c
	}
	return c.Call, nil
}

func errNoSuchStream(f *wire.Frame) error {
	return wire.Malformed("stream %d is no running request; answer each request once, under its own stream", f.Stream)
}

func (l *link) receiveError(f *wire.Frame) error {
	cause := new(api.Error)
	if err := f.JSON(cause); err != nil {
		return err
	}
	l.mu.Lock()
	c, ok := l.calls[f.Stream]
	delete(l.calls, f.Stream)
	l.mu.Unlock()
	if !ok {
		return errNoSuchStream(f)
	}
	c.end()
	refused := cause.Outcome == api.NeverStarted && !c.replied
	switch {
	case refused && (cause.Code == api.AppInUse || cause.Code == api.EngineLost):
		cause = call.NotSent(errors.New(cause.Detail))
	case refused && l.loader && cause.Code.Name() != "":
		cause = api.Refused(cause.Code, "%s", cause.Detail)
	case l.loader && cause.Code.Name() != "", cause.Code == api.RunTimeLimit:
		cause = api.Interrupted(cause.Code, "%.1000s", cause.Detail)
	default:
		cause = api.Interrupted(api.EngineFailed, "the engine gave the request up: %.1000s", cause.Detail)
	}
	c.Sink.End(cause)
	return nil
}
