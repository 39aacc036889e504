package router

import (
	"net"
	"net/http"
	"strconv"
	"sync"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/call"
	"github.com/mrb-broker/mrb/internal/wire"
)

// relay is a Request as its engine's Sink. It checks the reply, adds the
// broker's headers, and passes it on for as long as the requester waits.
type relay Request

// replyState belongs to the goroutine that reads the reply.
type replyState struct {
	out      call.Reply
	declared int64 // Content-Length, or -1
	received int64
	bodiless bool
}

func (s *relay) Reply(in *call.Reply) {
	q := (*Request)(s)
	err := q.prepareReply(in)
	switch {
	case in.Whole:
		q.finish(in.Status, err, true)
	case err != nil:
		q.abandon(q.seat, err)
	default:
		q.mu.Lock()
		if q.status, q.delivered = in.Status, q.reply.complete(); q.sink != nil {
			q.sink.Reply(&q.reply.out)
		}
		q.mu.Unlock()
	}
}

func (s *relay) Data(p []byte) {
	q := (*Request)(s)
	if err := q.reply.count(p, false); err != nil {
		q.abandon(q.seat, err)
		return
	}
	q.mu.Lock()
	if q.delivered = q.reply.complete(); q.sink != nil {
		q.sink.Data(p)
	}
	q.mu.Unlock()
}

func (s *relay) End(err *api.Error) {
	q := (*Request)(s)
	if call.IsNotSent(err) && !q.Cancelled.Load() {
		now := q.router.lock()
		q.router.dispatcher.Return(&q.ticket, now)
		q.router.unlock()
		return
	}
	if err == nil {
		err = q.reply.count(nil, true)
	}
	q.finish(q.status, err, false)
}

// finish frees the thread before it answers, so that a requester who then sends
// again finds the thread free, and one who asks finds the request in the log.
func (q *Request) finish(status int, err *api.Error, whole bool) {
	r, out := q.router, &q.reply.out
	sink, cause := q.takeSink()
	if err = q.stamp(err); cause != nil {
		err = cause
	}
	now := r.lock()
	if out.Tunnel != nil {
		r.dispatcher.CountTunnel(&q.seat.engine, +1, now)
		out.Tunnel = &tunnel{Conn: out.Tunnel, seat: q.seat}
	}
	r.dispatcher.Finish(&q.ticket, status, err, now)
	r.record(q, status, err, now)
	r.unlock()
	switch {
	case whole && err == nil:
		sink.Reply(out)
	case out.Tunnel != nil:
		out.Tunnel.Close()
		fallthrough
	default:
		if sink != nil {
			sink.End(err)
		}
	}
	q.leave()
}

// prepareReply makes the requester's reply from the engine's.
func (q *Request) prepareReply(in *call.Reply) *api.Error {
	s := &q.reply
	h := s.out.Header[:0]
	s.out, s.declared = *in, -1
	s.out.Header = h
	s.bodiless = in.Status == http.StatusNoContent || in.Status == http.StatusNotModified || string(q.Method) == http.MethodHead
	if (in.Status < 200 || in.Status > 999) && in.Tunnel == nil {
		return badReply("%d is not a final HTTP status", in.Status)
	}
	if err := in.Header.Check(); err != nil {
		return badReply("%v", err)
	}
	var connection []byte
	for name, value := range in.Header.All() {
		switch call.FieldOf(name) {
		case call.HopByHop, call.Reserved, call.Context, call.Upgrade:
			continue
		case call.Connection:
			connection = call.JoinValues(connection, value)
			continue
		case call.ContentLength:
			n, err := strconv.ParseUint(string(value), 10, 63)
			if err != nil || s.declared >= 0 {
				return badReply("its Content-Length is not one number")
			}
			s.declared = int64(n)
		}
		h = call.AppendLine(h, name, value)
	}
	if connection != nil {
		h = call.DropListed(h, connection)
	}
	if len(h) > wire.MaxReplyHeader {
		return badReply("it has %d bytes of headers, and the limit is %d", len(h), wire.MaxReplyHeader)
	}
	s.out.Header = q.appendOwnHeaders(h)
	return s.count(in.Body, in.Whole)
}

func (q *Request) appendOwnHeaders(h api.Header) api.Header {
	h = strconv.AppendUint(append(h, api.HeaderRequestID+": "...), q.ID, 10)
	h = append(append(h, "\r\n"...), q.seat.headerLine...)
	if len(q.Context) > 0 && !q.EndContext {
		h = call.AppendLine(h, api.HeaderContext, q.Context)
	}
	if q.Route.Cookie != "" && q.Loan == 0 && q.standIn.owner == nil && string(q.Cookie) != q.seat.cookie {
		h = call.AppendLine(h, "Set-Cookie", q.Route.Cookie+"="+q.seat.cookie+"; Path=/; HttpOnly; SameSite=Lax")
	}
	return h
}

// count holds the body to its Content-Length, so that a short one never looks complete.
func (s *replyState) count(p []byte, last bool) *api.Error {
	s.received += int64(len(p))
	if s.declared >= 0 && !s.bodiless && (s.received > s.declared || last && s.received < s.declared) {
		return badReply("its Content-Length is %d, but its body has %d bytes", s.declared, s.received)
	}
	return nil
}

// complete reports whether the body has reached its Content-Length.
func (s *replyState) complete() bool { return s.received == s.declared && !s.bodiless }

func badReply(format string, args ...any) *api.Error {
	return api.Interrupted(api.EngineFailed, "the engine's reply is invalid: "+format, args...)
}

// tunnel keeps its engine from idle retirement until it closes.
type tunnel struct {
	net.Conn
	seat   *seat
	closed sync.Once
}

func (t *tunnel) Close() error {
	t.closed.Do(func() {
		r := t.seat.router
		r.dispatcher.CountTunnel(&t.seat.engine, -1, r.lock())
		r.unlock()
	})
	return t.Conn.Close()
}
