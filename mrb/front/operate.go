package front

import (
	"bytes"
	"net/http"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/mrb/spool"
)

// This file makes an operation of an HTTP request, or of a link's.

// serveInside is the port after BrokerPort.
func (f *Front) serveInside(ctx *fasthttp.RequestCtx) {
	if path, _, _ := bytes.Cut(requestTarget(ctx), []byte("?")); string(path) != wire.Path {
		f.operate(ctx, f.inside)
	} else if err := f.upgradeInside(ctx); err != nil {
		refuse(ctx, err)
	}
}

func (f *Front) operate(ctx *fasthttp.RequestCtx, among *endpoints) {
	s, c := f.settings.Load(), connOf(ctx)
	h := head{method: ctx.Method(), uri: requestTarget(ctx), header: ctx.Request.Header.RawHeaders()}
	op, allowed, err := f.find(among, &h)
	if err == nil {
		err = op.authorize(readOrigin(ctx), s.rules)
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

// find returns the operation that h asks for, or else any other methods that its path takes.
func (f *Front) find(among *endpoints, h *head) (op *operation, allowed []string, err *api.Error) {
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
		if err := e.checkQuery(args); err != nil {
			return nil, nil, err
		}
		op = f.newOperation(e)
		op.parameter, op.args, op.header = parameter, slices.Clone(args), slices.Clone(h.header)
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

// readOrigin has the connection show its request, with what tells a browser's from a program's.
func readOrigin(ctx *fasthttp.RequestCtx) *peer {
	c, h := connOf(ctx), &ctx.Request.Header
	c.peer.readShown(h.RawHeaders())
	o, site, origin := &c.peer.shown.Origin, string(h.Peek("Sec-Fetch-Site")), string(h.Peek("Origin"))
	switch o.Host = hostOf(ctx); {
	case !c.inside: // every page here is an engine's, and none the broker's
		o.CrossSite = origin != "" || site != "" && site != "none"
	case site != "":
		o.CrossSite = site != "same-origin" && site != "none"
	case origin != "":
		_, host, _ := strings.Cut(origin, "://")
		o.CrossSite = !strings.EqualFold(host, string(h.Host()))
	}
	return &c.peer
}
