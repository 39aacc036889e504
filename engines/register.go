package engines

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/names"
	"github.com/mrb-broker/mrb/internal/nudge"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/monitor"
)

// Limits of a registration.
const (
	maxThreads    = 100_000
	maxNameLength = 255
)

// KnowsToken reports whether a spawned engine was given this token, and may register with it.
func (f *Fleet) KnowsToken(token string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	e := f.tokens[token]
	return e != nil && e.awaitsLink()
}

func (e *engine) awaitsLink() bool {
	return e.link == nil && e.ctx.Err() == nil && (e.kind == ini.Native || e.kind == ini.Command)
}

// ApplicationOf returns the application of the running engine that was given this token, or "".
func (f *Fleet) ApplicationOf(token string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if e := f.tokens[token]; e != nil {
		return e.app.Name
	}
	return ""
}

// ServeEngine runs an engine's link until it ends. The caller has checked the
// token of a spawned engine. One started by hand has none, and serves only what vet allows.
func (f *Fleet) ServeEngine(conn *wire.Conn, token string, peer netip.Addr, vet func(application string) error) {
	l := newLink(conn, false)
	late := f.expectFirstFrame(conn)
	defer late.Stop()
	err := l.serve(func(r wire.Register) (func(), error) {
		late.Stop()
		err := checkRegister(r)
		if err == nil && token == "" {
			err = vet(r.Application)
		}
		if err != nil {
			return nil, err
		}
		e, err := f.register(l, r, token, peer)
		if err != nil {
			return nil, err
		}
		return func() { nudge.Send(e.nudge) }, nil
	})
	if l.notify == nil && !errors.Is(err, wire.ErrClosed) {
		f.monitor.Event(monitor.Event{Kind: monitor.Fault, Message: fmt.Sprintf("An engine at %v could not register: %v", peer, err)})
	}
}

// expectFirstFrame ends a link that does not say what it is for within CommTimeout, unless the timer is stopped.
func (f *Fleet) expectFirstFrame(conn *wire.Conn) *time.Timer {
	f.mu.Lock()
	defer f.mu.Unlock()
	limit := f.cfg.CommTimeout
	return time.AfterFunc(limit, func() { conn.Close(wire.Malformed("no first frame came within CommTimeout (%v)", limit)) })
}

func (f *Fleet) register(l *link, r wire.Register, token string, peer netip.Addr) (*engine, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	e := f.tokens[token]
	switch {
	case f.stopping:
		return nil, errShuttingDown()
	case token == "":
		a, err := f.admit(r.Application)
		if err != nil {
			return nil, err
		}
		e = f.add(a, nil, order{recipe: &recipe{}}, api.ByHand)
		if e.hosts = hostNames(cmp.Or(r.Host, peer.String()), peer.String()); peer.IsLoopback() && r.Host == f.hostname {
			e.hosts = append(e.hosts, "localhost")
		}
		f.tasks.Go(e.live)
	case e == nil || !e.awaitsLink():
		return nil, api.Refused(api.Authentication, "the token in %s has been used, or its engine has ended", api.EnvToken)
	case r.Application != "" && names.Key(r.Application) != names.Key(e.app.Name):
		return nil, api.Refused(api.AccessDenied, "this engine was started for %q, and cannot serve %q", e.app.Name, r.Application)
	}
	e.link = l
	e.registered <- r
	return e, nil
}

// admit returns the application that an engine started by hand may serve. The fleet is locked.
func (f *Fleet) admit(name string) (*application, error) {
	if name == "" || strings.Contains(name, "/") {
		return nil, api.Refused(api.BadRequest, "an engine must name its application, without a slash")
	}
	a := f.apps[names.Key(name)]
	if a == nil {
		a = f.declare(f.cfg.Undeclared(name))
	}
	if a.Kind == ini.Process {
		return nil, api.Refused(api.Conflict, "%q has Kind = process, and takes no requests", a.Name)
	}
	return a, nil
}

func checkRegister(r wire.Register) error {
	for _, name := range []string{r.Application, r.Host} {
		if len(name) > maxNameLength || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
			return api.Refused(api.BadRequest, "an application or host name has at most %d bytes, and no control characters", maxNameLength)
		}
	}
	switch {
	case r.Threads < 1 || max(r.Threads, r.MaxThreads) > maxThreads:
		return api.Refused(api.BadRequest, "an engine states 1 to %d threads, not %d", maxThreads, max(r.Threads, r.MaxThreads))
	case r.Priority < 0 || r.Priority > 5:
		return api.Refused(api.BadRequest, "an engine's priority is 1 to 5, not %d", r.Priority)
	}
	return nil
}
