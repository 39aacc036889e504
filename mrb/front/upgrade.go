package front

import (
	"context"
	"net"
	"strconv"

	"github.com/valyala/fasthttp"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/mrb/access"
)

// checkUpgrade returns the role that a request for /link asks for.
func checkUpgrade(ctx *fasthttp.RequestCtx) (wire.Role, *api.Error) {
	h := &ctx.Request.Header
	if asked := h.Peek("Upgrade"); string(asked) != wire.Protocol || !ctx.IsGet() || h.ContentLength() > 0 || h.ContentLength() == chunked {
		return "", api.Refused(api.LinkError, "%s takes a GET with Upgrade: %s, the version of the link that this broker speaks; the request has %.40q", wire.Path, wire.Protocol, asked)
	}
	return wire.Role(h.Peek(wire.HeaderRole)), nil
}

func switchToLink(ctx *fasthttp.RequestCtx) {
	ctx.SetStatusCode(fasthttp.StatusSwitchingProtocols)
	ctx.Response.Header.Set("Connection", "Upgrade")
	ctx.Response.Header.Set("Upgrade", wire.Protocol)
}

// upgrade accepts the link, and runs serve on it until it ends or the broker does.
func (f *Front) upgrade(ctx *fasthttp.RequestCtx, serve func(*wire.Conn)) {
	c := connOf(ctx)
	switchToLink(ctx)
	ctx.Hijack(func(in net.Conn) {
		link := wire.NewConn(c.Conn, in, f.settings.Load().commTimeout)
		defer context.AfterFunc(f.ctx, func() { link.Close(api.Refused(api.ShuttingDown, "the broker has shut down")) })()
		serve(link)
	})
}

// upgradeRequester is /link on BrokerPort.
func (f *Front) upgradeRequester(ctx *fasthttp.RequestCtx) {
	role, err := checkUpgrade(ctx)
	if err == nil && role != "" && role != wire.RoleRequester {
		err = api.Refused(api.LinkError, "this port is for requesters; engines and brokers use the next one, %d", f.settings.Load().insidePort)
	}
	if err != nil {
		refuse(ctx, err)
		return
	}
	from, rules, h := &connOf(ctx).peer, f.settings.Load().rules, &ctx.Request.Header
	from.fixed, from.origin = f.identify(rules.Identify(h.Peek("Authorization"))), outsideOriginOf(ctx)
	from.sender = from.senderAs(from.fixed, rules, h.Peek("X-Forwarded-For"))
	f.upgrade(ctx, func(link *wire.Conn) {
		r := f.newRequester(link, from)
		defer r.leave()
		_ = link.Serve(r.receive) // the requester is told why it ended
	})
}

// upgradeInside is /link on the inside port.
func (f *Front) upgradeInside(ctx *fasthttp.RequestCtx) *api.Error {
	role, err := checkUpgrade(ctx)
	if err != nil {
		return err
	}
	from, rules := &connOf(ctx).peer, f.settings.Load().rules
	id := rules.Identify(ctx.Request.Header.Peek("Authorization"))
	if role != wire.RoleEngine || id.Token == "" {
		_, err = rules.Check(id, originOf(ctx), access.Control)
	} else if !f.Fleet.KnowsToken(id.Token) {
		err = api.Refused(api.Authentication, "the token in %s has been used, or its engine has ended", api.EnvToken)
	}
	switch {
	case err != nil:
	case role == wire.RoleEngine:
		f.upgrade(ctx, func(link *wire.Conn) { f.Fleet.ServeEngine(link, id.Token, from.address) })
	case role == wire.RoleBroker:
		f.upgrade(ctx, func(link *wire.Conn) {
			r := f.newRequester(link, from)
			defer r.leave()
			f.Fleet.ServeLoan(link, r.borrow)
		})
	case role == wire.RoleTunnel:
		return f.tunnelToLent(ctx)
	default:
		err = api.Refused(api.LinkError, "%s is %s or %s on this port; requesters use BrokerPort", wire.HeaderRole, wire.RoleEngine, wire.RoleBroker)
	}
	return err
}

func (f *Front) tunnelToLent(ctx *fasthttp.RequestCtx) *api.Error {
	id, _ := strconv.ParseUint(string(ctx.Request.Header.Peek(api.HeaderEngine)), 10, 64) // there is no engine 0
	engine, err := f.Fleet.DialLent(id)
	if err != nil {
		return api.AsError(err)
	}
	switchToLink(ctx)
	splice(ctx, engine)
	return nil
}
