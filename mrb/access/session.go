package access

import (
	"bytes"
	"context"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/monitor/audit"
)

// Shown is all that a request shows of its caller.
type Shown struct {
	Origin
	Authorization   []byte
	Subject, Issuer string // of a verified client certificate
}

// Session remembers a connection's last caller, so that a request like the one before costs a few
// comparisons. It is for one goroutine; a copy is a session of its own. Its methods may wait for a login.
type Session struct {
	// link says that the credentials were shown once for all requests, and are meant for the broker alone.
	link bool

	authorization   []byte
	subject, issuer string
	caller          *Caller
	proven          verdict // a link's last good one

	// The last application that caller was allowed to call.
	application string
	meter       *audit.Meter
}

// identify returns the caller. Unless told to insist, it checks only a login whose name the broker knows.
func (s *Session) identify(ctx context.Context, r *Rules, shown *Shown, insist bool) *Caller {
	c, address, channel := s.caller, r.Client(shown.Peer, shown.ForwardedFor), r.channel(&shown.Origin)
	holds := c != nil && c.rules == r && bytes.Equal(s.authorization, shown.Authorization) && (c.Until.IsZero() || time.Until(c.Until) > 0)
	if holds && c.unchecked { // a name can become known at any time, by a first login through LDAP
		holds = !insist && (!r.ldap || !r.logins.Claims(c.name))
	}
	if holds && c.Address == address && c.client.Channel == channel && s.subject == shown.Subject && s.issuer == shown.Issuer {
		return c
	}
	var v verdict
	if holds {
		v = c.verdict
	} else {
		v = s.follow(r.judge(ctx, shown.Authorization, address, insist || s.proven.secret))
		s.authorization = bytes.Clone(shown.Authorization)
	}
	s.caller, s.subject, s.issuer, s.application = r.newCaller(v, shown, address, channel), shown.Subject, shown.Issuer, ""
	return s.caller
}

// follow keeps a link whose login has been taken away from going on as a stranger's.
func (s *Session) follow(v verdict) verdict {
	switch {
	case !s.link:
	case v.account.Authenticator != "" && v.account.Authenticator != byEngine:
		s.proven = v
	case s.proven.secret:
		if v.lost, v.owner = true, ""; v.failure == nil {
			v.failure = api.Refused(api.Authentication, "the login of this link has been taken away")
		}
	}
	return v
}

// BecomeLink checks the login of a link that opens, so that its first call need not. That
// refuses nothing: what a wrong or unknown login means depends on what the link then asks for.
func (s *Session) BecomeLink(ctx context.Context, r *Rules, shown *Shown) {
	s.link = true
	s.identify(ctx, r, shown, r.ldap)
}

// Permit returns an error unless the caller has the right. The Permit names the caller even then.
func (s *Session) Permit(ctx context.Context, r *Rules, shown *Shown, need Right) (Permit, *api.Error) {
	if need == Public {
		return Permit{Caller: r.newCaller(verdict{}, shown, r.Client(shown.Peer, shown.ForwardedFor), api.Plain)}, nil
	}
	// The unverified owner of a request is no failed login, unless LDAP might know it.
	insist := r.ldap || r.HasGroups() && need != ReadOwn && need != ChangeOwn
	return s.identify(ctx, r, shown, insist).Permit(&shown.Origin, need)
}

// Call returns an error unless the caller may call the application. It returns the caller even then.
func (s *Session) Call(ctx context.Context, r *Rules, shown *Shown, application string) (*Caller, *api.Error) {
	c := s.identify(ctx, r, shown, s.link && r.ldap)
	if s.application == application {
		return c, nil
	}
	err := c.MayCall(application)
	if err != nil && c.unchecked {
		c = s.identify(ctx, r, shown, true)
		err = c.MayCall(application)
	}
	if err != nil {
		return c, err
	}
	group := ""
	if g := c.caller(application); g != nil {
		group = g.Name
	}
	s.application, s.meter = application, r.Audit.Meter(application, group)
	return c, nil
}

// Count adds the request that Call has just allowed to the usage.
func (s *Session) Count(size int64) {
	if s.meter.Add(audit.Calls, 1); size > 0 {
		s.meter.Add(audit.Bytes, size)
	}
}

// Secret reports whether an Authorization value that does not name the caller must be kept from engines.
func (s *Session) Secret(ctx context.Context, r *Rules, shown *Shown) bool {
	return s.identify(ctx, r, shown, false).secret
}

// Watch is the standing of a caller who has been let in to something that lasts.
type Watch struct {
	session   Session
	undecided time.Time // since when its login could not be checked
}

// patience is how long a watched caller stays while its login cannot be checked, as when a reload has everyone log in at once.
const patience = 30 * time.Second

// Watch returns one for the session's present caller.
func (s *Session) Watch() Watch {
	w := Watch{session: *s}
	if w.session.link = true; !s.link {
		w.session.follow(s.caller.verdict)
	}
	return w
}

// Caller returns the caller under r. It holds on to the last login for a while if that cannot be checked.
func (w *Watch) Caller(ctx context.Context, r *Rules, shown *Shown) *Caller {
	c := w.session.identify(ctx, r, shown, false)
	if !c.undecided() {
		w.undecided = time.Time{}
		return c
	} else if w.undecided.IsZero() {
		w.undecided = time.Now()
	}
	if time.Since(w.undecided) > patience {
		return c
	}
	last := w.session.proven
	last.until = c.Until
	return r.newCaller(last, shown, c.Address, c.client.Channel)
}
