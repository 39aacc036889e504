package front

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/call"
	"github.com/mrb-broker/mrb/mrb/access"
	"github.com/mrb-broker/mrb/mrb/router"
)

// This file tells package access what a request shows of its caller, and carries out what that decides.

// maxAuthorizations bounds the logins that one request can have checked.
const maxAuthorizations = 4

// readShown makes the header of an HTTP request what its connection shows. It borrows from h.
func (p *peer) readShown(h api.Header) {
	p.shown = access.Shown{Origin: access.Origin{Peer: p.address, OnThisHost: p.conn.onThisHost, Encrypted: p.conn.encrypted()}}
	for name, value := range h.All() {
		switch call.FieldOf(name) {
		case call.Authorization:
			p.shown.Authorization = value
		case call.ForwardedFor:
			p.shown.ForwardedFor = call.JoinValues(p.shown.ForwardedFor, value)
		case call.ForwardedProto:
			p.shown.ForwardedProto = call.JoinValues(p.shown.ForwardedProto, value)
		}
		p.shown.Forwarded = p.shown.Forwarded || isForwarding(name)
	}
}

func isForwarded(h api.Header) bool {
	for name := range h.All() {
		if isForwarding(name) {
			return true
		}
	}
	return false
}

func isForwarding(name []byte) bool {
	is := func(name []byte, other string) bool {
		return len(name) == len(other) && bytes.EqualFold(name, []byte(other))
	}
	const prefix = "x-forwarded-"
	return is(name, "forwarded") || is(name, "via") || is(name, "x-real-ip") || is(name[:min(len(name), len(prefix))], prefix)
}

// show returns what the connection shows now.
func (p *peer) show() *access.Shown {
	p.shown.Subject, p.shown.Issuer, _ = p.conn.certificate()
	return &p.shown
}

// keepShown copies what is borrowed from a request.
func keepShown(s access.Shown) access.Shown {
	s.Authorization, s.ForwardedFor, s.ForwardedProto = slices.Clone(s.Authorization), slices.Clone(s.ForwardedFor), slices.Clone(s.ForwardedProto)
	return s
}

// becomeLink fixes what the upgrade has shown for all that follows.
func (p *peer) becomeLink() {
	f := p.conn.front
	p.shown = keepShown(p.shown)
	p.session.BecomeLink(f.ctx, f.settings.Load().rules, p.show())
}

// admitCall refuses a request that its caller may not send. Otherwise it names the caller to the
// router and the engine, and passes on those of its Authorization values that are not the broker's.
func (p *peer) admitCall(q *router.Request, rules *access.Rules, h *head, authorizations [][]byte, forwarded *forwarding) *api.Error {
	if len(authorizations) > maxAuthorizations {
		return api.Refused(api.BadRequest, "the request has %d Authorization headers; send one", len(authorizations))
	}
	switch {
	case !h.http:
	case rules.HasGroups() || len(authorizations) > 0 || q.Upgrade:
		p.readShown(h.header)
	default: // describe has found all that matters
		p.shown = access.Shown{Origin: access.Origin{Peer: p.address, ForwardedFor: forwarded.clients}}
	}
	ctx := p.conn.front.ctx
	caller, err := p.session.Call(ctx, rules, p.show(), q.Route.Name)
	if err != nil {
		return caller.Denied("call", q.Route.Name, err)
	}
	for _, value := range authorizations {
		secret := caller.Secret()
		if !bytes.Equal(value, p.shown.Authorization) {
			other := p.shown
			other.Authorization = value
			secret = p.stray.Secret(ctx, rules, &other)
		}
		if !secret {
			q.Header, h.credential = call.AppendLine(q.Header, "Authorization", value), value
		}
	}
	if by := caller.Authenticator(); by != "" {
		q.Header.Add(api.HeaderUser, caller.User)
		q.Header.Add(api.HeaderAuthenticator, by)
	}
	p.application = q.Route.Name
	q.Caller = router.Caller{Address: rules.Client(p.address, forwarded.clients), User: caller.User, Owner: caller.Owner}
	return nil
}

// standing is a caller who has been let in to something that lasts.
type standing struct {
	watch access.Watch
	shown access.Shown
}

// standing returns that of the request which has just been let in.
func (p *peer) standing() *standing { return &standing{p.session.Watch(), keepShown(p.shown)} }

// guard runs check now, after each reload and when the caller's login runs out, until stop. It gives end the first error.
func (f *Front) guard(s *standing, target string, check func(*access.Caller) *api.Error, end func(*api.Error)) (stop func()) {
	ctx, cancel := context.WithCancel(f.ctx)
	var guard sync.WaitGroup
	guard.Go(func() {
		for ctx.Err() == nil {
			now := f.settings.Load()
			caller := s.watch.Caller(ctx, now.rules, &s.shown)
			if err := check(caller); err != nil && ctx.Err() == nil {
				end(caller.Denied("go on", target, err))
				return
			}
			var lapse <-chan time.Time
			if !caller.Until.IsZero() {
				lapse = time.After(max(time.Until(caller.Until), time.Second))
			}
			select {
			case <-ctx.Done():
			case <-now.superseded:
			case <-lapse:
			}
		}
	})
	return func() {
		cancel()
		guard.Wait()
	}
}
