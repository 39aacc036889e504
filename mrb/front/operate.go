package front

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/mrb/access"
	"github.com/mrb-broker/mrb/mrb/spool"
)

// This file makes an operation of an HTTP request, or of a link's.

// serveInside is the port after BrokerPort.
func (f *Front) serveInside(ctx *fasthttp.RequestCtx) {
	if path, _, _ := bytes.Cut(requestTarget(ctx), []byte("?")); string(path) != wire.Path {
		f.operate(ctx, f.inside, originOf(ctx))
	} else if err := f.upgradeInside(ctx); err != nil {
		refuse(ctx, err)
	}
}

func (f *Front) operate(ctx *fasthttp.RequestCtx, among *endpoints, origin access.Origin) {
	s, c := f.settings.Load(), connOf(ctx)
	h := head{method: ctx.Method(), uri: requestTarget(ctx), header: ctx.Request.Header.RawHeaders()}
	id := f.identify(c.peer.identify(s.rules, ctx.Request.Header.Peek("Authorization")))
	op, allowed, err := f.find(among, &h, c.peer.senderAs(id, s.rules, ctx.Request.Header.Peek("X-Forwarded-For")))
	if err == nil {
		op.owner, err = s.rules.Check(id, origin, op.endpoint.right)
	}
	if body, size := requestBody(ctx); err == nil && size != 0 {
		err = f.Spool.Read(op.content, body, size, s.bodyLimit(op.endpoint))
	}
	if err == nil {
		c.exchange.run(ctx, op)
		return
	}
	if refuse(ctx, err); op != nil {
		op.Release()
	} else if allowed != nil {
		ctx.Response.Header.Set("Allow", strings.Join(allowed, ", "))
	}
}

// identify adds the application of a spawned engine's token.
func (f *Front) identify(id access.Identity) access.Identity {
	if id.Token != "" {
		id.Application = f.Fleet.ApplicationOf(id.Token)
	}
	return id
}

func (p *peer) senderAs(id access.Identity, rules *access.Rules, forwardedFor []byte) sender {
	s := sender{address: p.text}
	if client := rules.Client(p.address, forwardedFor); client != p.address {
		s.address = client.String()
	}
	if id.Application != "" {
		s.name = "application " + id.Application
	}
	s.name = cmp.Or(s.name, id.User, s.address)
	s.key = cmp.Or(id.Owner, s.name)
	return s
}

// find returns the operation that h asks for, or else any other methods that its path takes.
func (f *Front) find(among *endpoints, h *head, from sender) (op *operation, allowed []string, err *api.Error) {
	target, args, _ := bytes.Cut(h.uri, []byte("?"))
	path := string(target)
	for i := range among.list {
		e := &among.list[i]
		parameter, ok := e.match(path)
		if !ok {
			continue
		}
		if e.method != string(h.method) && (e.method != http.MethodGet || string(h.method) != http.MethodHead) {
			allowed = append(allowed, e.method)
			continue
		}
		if err := h.header.Check(); err != nil {
			return nil, nil, api.Refused(api.BadRequest, "%v", err)
		}
		op = f.newOperation(e)
		op.parameter, op.args, op.header, op.from = parameter, slices.Clone(args), slices.Clone(h.header), from
		return op, nil, nil
	}
	if allowed == nil {
		return nil, nil, api.Refused(api.NotFound, "nothing is at this path; %s", among.advice)
	}
	return nil, allowed, api.Refused(api.MethodNotAllowed, "this path takes %s", strings.Join(allowed, " or "))
}

// maxOperationBody bounds the body of an operation that carries no messages.
const maxOperationBody = 1 << 20

func (s *settings) bodyLimit(e *endpoint) spool.Limit {
	switch e.carries {
	case oneMessage:
		return s.messageLimit
	case manyMessages: // base64 and escapes need room
		return spool.Limit{Size: 2*s.messageLimit.Size + maxOperationBody, Name: "twice MaxMessageSize"}
	}
	return spool.Limit{Size: maxOperationBody, Name: "an operation's limit"}
}

// originOf reads what a request shows of where it comes from.
func originOf(ctx *fasthttp.RequestCtx) access.Origin {
	h := &ctx.Request.Header
	o := access.Origin{Peer: connOf(ctx).peer.address, Host: hostOf(ctx)}
	for name := range h.All() {
		name := string(name)
		o.Forwarded = o.Forwarded || name == "Forwarded" || name == "Via" || name == "X-Real-Ip" || strings.HasPrefix(name, "X-Forwarded-")
	}
	if site := string(h.Peek("Sec-Fetch-Site")); site != "" {
		o.CrossSite = site != "same-origin" && site != "none"
	} else if origin := string(h.Peek("Origin")); origin != "" {
		_, host, _ := strings.Cut(origin, "://")
		o.CrossSite = !strings.EqualFold(host, string(h.Host()))
	}
	return o
}

// outsideOriginOf is originOf on BrokerPort, where every page is an engine's, and none the broker's.
func outsideOriginOf(ctx *fasthttp.RequestCtx) access.Origin {
	o, h := originOf(ctx), &ctx.Request.Header
	o.CrossSite = o.CrossSite || len(h.Peek("Origin")) > 0 || string(h.Peek("Sec-Fetch-Site")) == "same-origin"
	return o
}
