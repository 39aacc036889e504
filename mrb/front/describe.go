package front

import (
	"bytes"
	"crypto/rand"
	"net/netip"

	"golang.org/x/net/http/httpguts"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/call"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/mrb/access"
	"github.com/mrb-broker/mrb/mrb/router"
)

// peer is the other end of a connection.
type peer struct {
	address netip.Addr
	text    string

	conn *conn

	shown       access.Shown // by its last request, or by a link's upgrade
	session     access.Session
	stray       access.Session // for an Authorization that does not name the caller
	application string         // of its last call
}

// head is a request without its body, as a requester sent it.
type head struct {
	method, uri []byte
	prefix      []byte // what came before uri in the URL
	header      api.Header
	http        bool // it did not come over a link
	wishes           // describe finds them
}

// check keeps a request from breaking the HTTP that an engine reads.
func (h *head) check() *api.Error {
	valid := len(h.method) > 0 && string(h.method) != "CONNECT"
	for _, c := range h.method {
		valid = valid && httpguts.IsTokenRune(rune(c))
	}
	if !valid {
		return api.Refused(api.BadRequest, "%.20q is not a method that an engine can be sent", h.method)
	}
	for _, c := range h.uri {
		if c <= ' ' || c == 0x7f {
			return api.Refused(api.BadRequest, "the program holds a space or a control character; percent-encode it")
		}
	}
	if err := h.header.Check(); err != nil {
		return api.Refused(api.BadRequest, "%v", err)
	}
	return nil
}

// copyTo fills in the method and URI of q.
func (h *head) copyTo(q *router.Request) {
	if len(h.uri) == 0 || h.uri[0] != '/' {
		q.URI = append(q.URI, '/')
	}
	q.Method, q.URI = append(q.Method, h.method...), append(q.URI, h.uri...)
}

// describe fills in all of q but its body. It is the one place that decides what
// an engine sees of a request, and what a requester may ask of dispatch.
func describe(q *router.Request, rules *access.Rules, from *peer, h *head) *api.Error {
	if err := h.check(); err != nil {
		return err
	}
	h.copyTo(q)
	authorizations := make([][]byte, 0, maxAuthorizations)
	var connection, upgrade []byte
	var forwarded forwarding
	for name, value := range h.header.All() {
		switch field := call.FieldOf(name); field {
		case call.HopByHop, call.Reserved, call.ContentLength, call.Label:
			continue
		case call.Connection:
			connection = call.JoinValues(connection, value)
			continue
		case call.Upgrade:
			upgrade = value
			continue
		case call.ForwardedFor, call.ForwardedProto, call.ForwardedPrefix:
			if rules.Trusts(from.address) {
				forwarded.note(field, value)
			}
			continue
		case call.Authorization:
			authorizations = append(authorizations, value)
			continue
		case call.IdempotencyKey:
			h.key = string(value)
		case call.Prefer:
			if q.Route.ControlHeaders {
				if value = h.prefer(value); len(value) == 0 {
					continue
				}
			}
		case call.Delay:
			if q.Route.ControlHeaders {
				var err *api.Error
				if h.delay, err = readDuration(name, value); err != nil {
					return err
				}
			}
			continue
		case call.Cookie:
			readCookie(q, value)
		case call.Priority, call.Filter, call.Context, call.ContextEnd:
			if !q.Route.ControlHeaders {
				continue
			}
			var err *api.Error
			if value, err = control(q, field, value); err != nil {
				return err
			}
		}
		q.Header = call.AppendLine(q.Header, name, value)
	}
	if h.delay > 0 && !h.async {
		return api.Refused(api.BadRequest, "%s is for an asynchronous request; add Prefer: respond-async", api.HeaderDelay)
	}
	if connection != nil {
		q.Header = call.DropListed(q.Header, connection)
		q.Upgrade = h.http && bytes.EqualFold(upgrade, []byte("websocket"))
	}
	q.Header = forwarded.appendTo(q.Header, from, h.prefix)
	if err := from.admitCall(q, rules, h, authorizations, &forwarded); err != nil {
		return err
	}
	if size := len(q.Method) + len(q.URI) + len(q.Header); size > wire.MaxReplyHeader {
		return api.Refused(api.HeaderTooLarge, "the program and headers take %d bytes; send less, or move it to the body", size)
	}
	return nil
}

// control applies one of the Mrb- headers, and returns the value that the engine sees.
func control(q *router.Request, field call.Field, value []byte) ([]byte, *api.Error) {
	switch field {
	case call.Priority:
		var err *api.Error
		q.Priority, err = readPriority(value)
		return value, err
	case call.Filter:
		q.Filter = append(q.Filter[:0], value...)
	case call.Context:
		if len(q.Context) > 0 { // an engine might read the one that dispatch did not check
			return nil, api.Refused(api.BadRequest, "%s is given twice", api.HeaderContext)
		}
		if q.NewContext = bytes.EqualFold(value, []byte(api.NewContext)); q.NewContext {
			value = []byte(rand.Text())
		}
		q.Context = append(q.Context, value...)
	case call.ContextEnd:
		if q.EndContext = bytes.EqualFold(value, []byte("Y")); !q.EndContext && !bytes.EqualFold(value, []byte("N")) {
			return nil, api.Refused(api.BadRequest, "%s is Y or N, not %.20q", api.HeaderContextEnd, value)
		}
	}
	return value, nil
}

func readPriority(value []byte) (int, *api.Error) {
	if len(value) != 1 || value[0] < '0' || value[0] > '9' {
		return 0, api.Refused(api.BadRequest, "%s is a number from 0 to 9, not %.20q", api.HeaderPriority, value)
	}
	return int(value[0] - '0'), nil
}

func readCookie(q *router.Request, cookies []byte) {
	if q.Route.Cookie == "" {
		return
	}
	for cookie := range bytes.SplitSeq(cookies, []byte(";")) {
		if name, value, _ := bytes.Cut(bytes.TrimSpace(cookie), []byte("=")); string(name) == q.Route.Cookie {
			q.Cookie = append(q.Cookie[:0], value...)
		}
	}
}

// forwarding is what a trusted proxy has said of a request. Anyone else's word is dropped.
type forwarding struct{ clients, proto, prefix []byte }

func (f *forwarding) note(field call.Field, value []byte) {
	switch field {
	case call.ForwardedProto:
		f.proto = value
	case call.ForwardedPrefix:
		f.prefix = bytes.TrimSuffix(value, []byte("/"))
	default:
		f.clients = call.JoinValues(f.clients, value)
	}
}

func (f *forwarding) appendTo(h api.Header, from *peer, prefix []byte) api.Header {
	if h = append(h, "X-Forwarded-For: "...); len(f.clients) > 0 {
		h = append(append(h, f.clients...), ", "...)
	}
	if h = append(append(h, from.text...), "\r\nX-Forwarded-Proto: "...); len(f.proto) > 0 {
		h = append(h, f.proto...)
	} else if from.conn.encrypted() {
		h = append(h, "https"...)
	} else {
		h = append(h, "http"...)
	}
	return append(append(append(append(h, "\r\nX-Forwarded-Prefix: "...), f.prefix...), prefix...), "\r\n"...)
}
