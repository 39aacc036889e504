package access

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/names"
	"github.com/mrb-broker/mrb/monitor/audit"
	"github.com/mrb-broker/mrb/mrb/access/login"
)

// The authenticators that have rules of their own.
const (
	byBroker = login.ByBroker
	byEngine = "engine"
)

type group struct {
	*ini.Group
	calls, serves applications
	meter         *audit.Meter
}

// applications is a set of their keys, in which * is all.
type applications map[string]bool

func (a applications) with(list []string) applications {
	for _, name := range list {
		a[names.Key(name)] = true
	}
	return a
}

func (a applications) has(name string) bool {
	return len(a) > 0 && (a["*"] || a[name] || a[names.Key(name)])
}

// grant is what a client's groups give it.
type grant struct {
	client api.Client
	groups []*group
	labels ini.Labels
}

func (r *Rules) grantOf(c api.Client) grant {
	g := grant{client: c}
	if !r.HasGroups() {
		return g
	}
	switch {
	case c.Authenticator == byEngine:
		g.labels = r.labels[names.Key(c.User)]
	case r.answersToName(c) && !r.applications[names.Key(c.User)]:
		g.labels = r.labels[c.User]
	}
	for _, candidate := range r.groups {
		if r.lists(candidate, c) && candidate.isMetBy(c.Channel) && (!candidate.LabelRequired || g.labels != 0) {
			g.groups = append(g.groups, candidate)
		}
	}
	return g
}

// answersToName keeps logins and certificates apart: a name with = is a subject, and no other is.
func (r *Rules) answersToName(c api.Client) bool {
	return c.Authenticator != "" && strings.Contains(c.User, "=") == strings.Contains(c.Authenticator, "=")
}

// lists reports whether each of the group's lists is empty or has the client. In Users, an
// application's name means its engines and no login, unless Authenticators leaves engines out.
func (r *Rules) lists(g *group, c api.Client) bool {
	vouches := func(authenticator string) bool {
		return len(g.Authenticators) == 0 || slices.Contains(g.Authenticators, authenticator)
	}
	switch key := names.Key(c.User); {
	case !vouches(c.Authenticator):
		return false
	case len(g.Users) == 0:
		return true
	case c.Authenticator == byEngine:
		return slices.ContainsFunc(g.Users, func(user string) bool { return names.Key(user) == key })
	case r.applications[key] && vouches(byEngine):
		return false
	}
	return r.answersToName(c) && slices.Contains(g.Users, c.User)
}

func (g *group) isMetBy(channel api.Channel) bool {
	return channel == api.Encrypted || g.Encryption == ini.EncryptNever || g.Encryption == ini.EncryptRemote && channel == api.Local
}

// first returns the first of its groups that passes the test, or nil.
func (g *grant) first(test func(*group) bool) *group {
	if i := slices.IndexFunc(g.groups, test); i >= 0 {
		return g.groups[i]
	}
	return nil
}

func (g *grant) caller(application string) *group {
	return g.first(func(g *group) bool { return g.calls.has(application) })
}

func (g *grant) has(need Right) bool {
	return nil != g.first(func(g *group) bool {
		switch need {
		case Serve:
			return len(g.CanServe) > 0
		case MakeQueues:
			return len(g.CanSubscribe) > 0
		}
		return len(g.CanSubscribe)+len(g.CanPublish)+len(g.CanDeliver) > 0
	})
}

// denial names the missing right, or else says that the caller would have it over TLS.
func (c *Caller) denial(right string, holds func(*grant) bool) *api.Error {
	overTLS := c.client
	overTLS.Channel = api.Encrypted
	if g := c.rules.grantOf(overTLS); holds(&g) && c.client != overTLS {
		return api.Refused(api.AccessDenied, "the group that grants %s needs TLS; write the broker's address with https:// or tls://", right)
	} else if !c.verified() {
		return api.Refused(api.Authentication, "this needs a login, in a group that has %s", right)
	}
	return api.Refused(api.AccessDenied, "no group of %s has %s", quote(c.User), right)
}

func quote(name string) string { return fmt.Sprintf("%.100q", name) }
