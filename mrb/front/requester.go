package front

import (
	"maps"
	"slices"
	"sync"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/call"
	"github.com/mrb-broker/mrb/internal/flow"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/mrb/router"
	"github.com/mrb-broker/mrb/mrb/spool"
)

// Limits of one requester's link. QueueMaxSize and the engines' threads usually bind first.
const (
	maxCalls   = 1 << 18
	maxUploads = 1 << 12
)

// requester is the broker's end of a requester's link, or of an asking broker's.
type requester struct {
	front   *Front
	conn    *wire.Conn
	peer    *peer
	spare   sync.Pool
	uploads sync.WaitGroup

	// For an asking broker: where all of its requests go.
	route *router.Route
	loan  uint64

	mu        sync.Mutex
	calls     map[uint64]*linkCall
	uploading int
}

// linkCall is the Sink of one stream.
type linkCall struct {
	requester *requester
	stream    uint64
	job       job

	inbox *flow.Inbox // set until a large body has arrived and the request is submitted
	large bool
	left  bool // cancelled meanwhile
}

func (f *Front) newRequester(conn *wire.Conn, from *peer) *requester {
	r := &requester{front: f, conn: conn, peer: from, calls: map[uint64]*linkCall{}}
	r.spare.New = func() any { return &linkCall{requester: r} }
	return r
}

// borrow sends the link's requests to one lent engine.
func (r *requester) borrow(application string, engine uint64) (func(*wire.Frame) error, error) {
	route, err := r.front.Router.Route([]byte(application))
	if route == nil {
		return nil, err
	}
	r.route, r.loan = route, engine
	return r.receive, nil
}

// leave cancels what is left when the link has ended.
func (r *requester) leave() {
	r.mu.Lock()
	streams := slices.Sorted(maps.Keys(r.calls))
	r.mu.Unlock()
	for _, stream := range slices.Backward(streams) { // waiting ones first, or they would take the freed threads
		r.cancel(stream, false)
	}
	r.uploads.Wait()
}

func (r *requester) receive(f *wire.Frame) error {
	switch f.Type {
	case wire.TypeRequest:
		r.conn.WaitRoom() // a requester that does not read gets nothing more to read
		return r.receiveRequest(f)
	case wire.TypeData:
		return r.receiveData(f)
	case wire.TypeCancel:
		r.cancel(f.Stream, true)
		return nil
	case wire.TypeCredit:
		n, err := f.Credit()
		r.conn.WaitRoom()
		if q := r.hold(f.Stream, false); q != nil {
			q.Grant(n)
			q.Release()
		}
		return err
	}
	return f.Unexpected()
}

func (r *requester) receiveRequest(f *wire.Frame) error {
	var in wire.Request
	if err := f.Request(&in); err != nil {
		return err
	}
	q, content, limit, refusal := r.newJob(&in, r.front.settings.Load())
	if refusal == nil {
		if refusal = limit.Check(in.Size); refusal != nil {
			q.Release()
		}
	}
	if refusal != nil {
		r.conn.SendError(f.Stream, refusal)
		return nil
	}
	c := r.spare.Get().(*linkCall)
	c.stream, c.job = f.Stream, q
	c.large = !f.End || len(in.Body) > spool.Small || int64(len(in.Body)) != in.Size
	if c.large {
		c.inbox = flow.NewInbox(func(n int) { r.conn.SendCredit(c.stream, n) })
	}
	switch added, err := r.add(c); {
	case !added:
		q.Release()
		return err
	case c.large:
		inbox, size := c.inbox, in.Size
		r.uploads.Go(func() { c.upload(content, inbox, size, limit) })
		return deliver(inbox, in.Body, f.End)
	}
	content.Body = append(content.Body, in.Body...)
	q.Submit(c)
	return nil
}

// newJob returns what a request frame asks for, where its body goes, and how large that may be.
func (r *requester) newJob(in *wire.Request, s *settings) (job, *call.Call, spool.Limit, *api.Error) {
	h := head{method: in.Method, uri: in.URI, header: in.Header}
	if len(in.Application) > 0 || r.loan != 0 {
		q, err := r.newRequest(in.Application, &h, s)
		if err != nil {
			return nil, nil, spool.Limit{}, err
		}
		if r.loan == 0 {
			r.peer.session.Count(min(in.Size, s.requestLimit.Size))
		}
		return r.front.jobOf(q, &h), &q.Call, s.requestLimit, nil
	}
	op, _, err := r.front.find(r.front.outside, &h)
	if err == nil {
		err = op.authorize(r.peer, s.rules)
	}
	if err != nil {
		return nil, nil, spool.Limit{}, err
	}
	return op, op.content, s.bodyLimit(op.endpoint), nil
}

func (r *requester) newRequest(application []byte, h *head, s *settings) (q *router.Request, err *api.Error) {
	route := r.route
	if route == nil {
		route, err = r.front.Router.Route(application)
	}
	if err != nil {
		return nil, err
	}
	q = r.front.Router.NewRequest(route)
	if h.prefix = route.Prefix; r.loan == 0 {
		err = describe(q, s.rules, r.peer, h)
	} else if err = h.check(); err == nil { // the asking broker has described it
		h.copyTo(q)
		q.Header, q.Loan, q.Address = append(q.Header, h.header...), r.loan, r.peer.address
	}
	if err != nil {
		q.Release()
		return nil, err
	}
	return q, nil
}

// add records a call, or refuses it. An error ends the link.
func (r *requester) add(c *linkCall) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case c.stream == 0 || r.calls[c.stream] != nil:
		return false, wire.Malformed("stream %d is 0 or in use; give each request a new one", c.stream)
	case len(r.calls) >= maxCalls || c.large && r.uploading >= maxUploads:
		r.conn.SendError(c.stream, api.Refused(api.QueueLimit, "one link carries at most %d requests, and %d uploads, at once", maxCalls, maxUploads))
		return false, nil
	case c.large:
		r.uploading++
	}
	r.calls[c.stream] = c
	return true, nil
}

func (r *requester) receiveData(f *wire.Frame) error {
	p, err := f.Data()
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.calls[f.Stream]; err == nil && c != nil && c.inbox != nil {
		return deliver(c.inbox, p, f.End)
	}
	return err // the rest of a body that was refused is harmless
}

func deliver(inbox *flow.Inbox, p []byte, end bool) error {
	if err := inbox.Put(p); err != nil {
		return wire.Malformed("%v", err)
	}
	if end {
		inbox.End(nil)
	}
	return nil
}

// upload spools a large body, and then submits the request.
func (c *linkCall) upload(content *call.Call, inbox *flow.Inbox, size int64, limit spool.Limit) {
	r, q := c.requester, c.job
	q.Hold()
	defer q.Release()
	err := r.front.Spool.Read(content, patientInbox{inbox, r.front.settings.Load().commTimeout}, max(size, -1), limit)
	if err != nil {
		c.End(err)
	} else {
		q.Submit(c)
	}
	r.mu.Lock()
	left := c.left
	c.inbox = nil
	r.uploading--
	r.mu.Unlock()
	if left && err == nil {
		q.Cancel()
	}
}

// hold returns a reference to the stream's request, if that is submitted and has not ended.
func (r *requester) hold(stream uint64, cancelling bool) job {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.calls[stream]
	switch {
	case c == nil:
		return nil
	case cancelling && c.inbox != nil:
		c.left = true
		c.inbox.End(api.Refused(api.RequesterGone, "the requester left before it had sent the body"))
		return nil
	}
	c.job.Hold()
	return c.job
}

// cancel gives a stream up, because the requester has asked to, or has gone.
func (r *requester) cancel(stream uint64, asked bool) {
	q := r.hold(stream, true)
	if q == nil {
		return
	}
	if op, ok := q.(*operation); ok && asked {
		op.withdraw()
	} else {
		q.Cancel()
	}
	q.Release()
}

func (c *linkCall) Reply(reply *call.Reply) {
	r, stream := c.requester, c.stream
	if reply.Whole {
		c.end()
	}
	r.conn.SendReply(stream, &wire.Reply{Status: reply.Status, Header: reply.Header, Body: reply.Body}, reply.Whole)
}

func (c *linkCall) Data(p []byte) { c.requester.conn.SendData(c.stream, p, false) }

func (c *linkCall) End(err *api.Error) {
	r, stream := c.requester, c.stream
	if c.end(); err != nil {
		r.conn.SendError(stream, err)
	} else {
		r.conn.SendData(stream, nil, true)
	}
}

// end forgets the call before its last frame goes, after which its stream may be used again.
func (c *linkCall) end() {
	r := c.requester
	r.mu.Lock()
	delete(r.calls, c.stream)
	r.mu.Unlock()
	c.job.Release()
	if !c.large {
		r.spare.Put(c)
	}
}
