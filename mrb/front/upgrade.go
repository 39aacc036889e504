package front

import (
	"context"
	"net"
	"strconv"

	"github.com/valyala/fasthttp"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/monitor/audit"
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
	from := readOrigin(ctx)
	from.becomeLink()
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
	from, need := readOrigin(ctx), access.Control
	if token := access.Token(from.shown.Authorization); role == wire.RoleEngine && token != "" {
		if !f.Fleet.KnowsToken(token) {
			return api.Refused(api.Authentication, "the token in %s has been used, or its engine has ended", api.EnvToken)
		}
		f.upgrade(ctx, func(link *wire.Conn) { f.Fleet.ServeEngine(link, token, from.address, nil) })
		return nil
	} else if role == wire.RoleEngine {
		need = access.Serve
	}
	permit, err := from.session.Permit(f.ctx, f.settings.Load().rules, from.show(), need)
	if err != nil {
		return permit.Denied("link", string(role), err)
	}
	j := &joining{front: f, standing: from.standing(), need: need, stop: func() {}}
	switch role {
	case wire.RoleEngine:
		f.upgrade(ctx, func(link *wire.Conn) {
			f.Fleet.ServeEngine(link, "", from.address, j.vet(link, "register"))
			j.stop()
		})
	case wire.RoleBroker:
		f.upgrade(ctx, func(link *wire.Conn) {
			r := f.newRequester(link, from)
			defer r.leave()
			f.Fleet.ServeLoan(link, r.borrow, j.vet(link, "borrow"))
			j.stop()
		})
	case wire.RoleTunnel:
		return f.tunnelToLent(ctx)
	default:
		return api.Refused(api.LinkError, "%s is %s or %s on this port; requesters use BrokerPort", wire.HeaderRole, wire.RoleEngine, wire.RoleBroker)
	}
	return nil
}

// joining is an engine started by hand, or an asking broker.
type joining struct {
	front    *Front
	standing *standing
	need     access.Right
	stop     func() // of its guard
}

// vet returns what judges the application that the link names, and from then on ends the link if it loses its right.
func (j *joining) vet(link *wire.Conn, action string) func(application string) error {
	return func(application string) error {
		f, s := j.front, j.standing
		check := func(c *access.Caller) *api.Error {
			p, err := c.Permit(&s.shown.Origin, j.need)
			if err != nil {
				return err
			}
			return p.MayServe(application)
		}
		caller := s.watch.Caller(f.ctx, f.settings.Load().rules, &s.shown)
		if err := caller.Denied(action, application, check(caller)); err != nil {
			return err
		} else if err := f.record(caller.Record(audit.Engines, action, application)); err != nil {
			return err
		}
		j.stop = f.guard(s, application, check, func(err *api.Error) { link.Close(err) })
		return nil
	}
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
