// Package access says who a caller is and what it may do, for HTTP and the link alike.
package access

import (
	"crypto/sha256"
	"net/netip"
	"sync"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/names"
	"github.com/mrb-broker/mrb/monitor/audit"
	"github.com/mrb-broker/mrb/mrb/access/login"
)

// Right is what an operation needs.
type Right uint8

// The rights.
const (
	Public     Right = iota + 1
	Read             // every query
	ReadOwn          // Read, or else the caller's own requests
	ChangeOwn        // Control, or else the caller's own requests
	Control          // everything
	Serve            // Control, or else CanServe
	ReadQueues       // Read, or else a member's own queues and transactions
	UseQueues        // Control, or else the same
	MakeQueues       // Control, or else CanSubscribe
	Send             // Control, or else what a member may publish and deliver
)

func (r Right) reads() bool     { return r == Read || r == ReadOwn || r == ReadQueues }
func (r Right) messaging() bool { return r >= ReadQueues }

// Sources is what outlives a configuration.
type Sources struct {
	Salt   string // secret; under the same one, owners stay the same
	Audit  *audit.Log
	Engine func(token string) (application string) // of a spawned engine that runs, or ""
}

// Rules is the access settings of one configuration. It does not change.
type Rules struct {
	Sources
	logins            *login.Directory
	ldap              bool
	supervisor, query string // digests of the passwords; "" for none
	trusted           []netip.Prefix

	groups       []*group
	ungrouped    *audit.Meter
	claimed      applications    // only members may call these
	applications map[string]bool // that mgrb.ini declares, by key
	labels       map[string]ini.Labels
	grants       sync.Map // api.Client to *grant, for the owners of queues

	mu       sync.Mutex
	recorded map[arrival]int64 // when a login was last recorded, in Unix seconds
}

// New returns cfg's rules. Failed logins are remembered from previous, which may be nil.
func New(cfg *ini.Config, from Sources, previous *Rules) (*Rules, error) {
	r := &Rules{
		Sources: from, trusted: cfg.TrustedProxies, ldap: cfg.Login.LDAP.URL != "", ungrouped: from.Audit.Meter("", ""),
		claimed: applications{}, applications: map[string]bool{}, labels: map[string]ini.Labels{}, recorded: map[arrival]int64{},
	}
	if cfg.PasswordSupervisor != "" {
		r.supervisor = r.digest(cfg.PasswordSupervisor)
	}
	if cfg.PasswordQuery != "" {
		r.query = r.digest(cfg.PasswordQuery)
	}
	for _, app := range cfg.Applications {
		r.applications[names.Key(app.Name)] = true
	}
	for name, labels := range cfg.Labels {
		if r.labels[name] = labels; r.applications[names.Key(name)] {
			r.labels[names.Key(name)] = labels
		}
	}
	for _, g := range cfg.Groups {
		r.groups = append(r.groups, &group{g, applications{}.with(g.CanCall), applications{}.with(g.CanServe), from.Audit.Meter("", g.Name)})
		r.claimed.with(g.CanCall)
	}
	var failures *login.Directory
	if previous != nil {
		failures = previous.logins
	}
	var err error
	r.logins, err = login.New(cfg, failures)
	return r, err
}

func (r *Rules) digest(text string) string {
	sum := sha256.Sum256([]byte(r.Salt + text))
	return string(sum[:])
}

// Shutdown ends the checks of logins, under these rules and all before them.
func (r *Rules) Shutdown() { r.logins.Shutdown() }

// HasGroups reports whether there is any client group.
func (r *Rules) HasGroups() bool { return len(r.groups) > 0 }

// Permit is a caller's leave to begin one operation. Its methods judge what the operation then asks for.
type Permit struct {
	*Caller
	// Requests is whose requests it may touch; "" for everyone's.
	Requests string
	// Confined holds it to what its groups grant, and to its own queues and transactions.
	Confined bool
}

// Permit returns an error unless the caller has the right.
func (c *Caller) Permit(from *Origin, need Right) (Permit, *api.Error) {
	r, all := c.rules, Permit{Caller: c}
	guarded := r.supervisor != "" || need.reads() && r.query != ""
	own, grouped := need == ReadOwn || need == ChangeOwn, r.HasGroups() && (need.messaging() || need == Serve)
	// Whoever logs in to what groups govern acts as that client, even where it could do all without.
	named := grouped && (c.verified() || c.failure != nil) && c.User != api.UserSupervisor
	switch {
	case need == Public:
		return all, nil
	case from.CrossSite && !need.reads(): // a browser adds the password to any page's request
		return all, api.Refused(api.AccessDenied, "another origin's page cannot control the broker")
	case c.is(api.UserSupervisor), c.is(api.UserQuery) && need.reads(), !guarded && from.local() && (!named || c.is(api.UserQuery)):
		return all, nil
	case need.messaging() && !grouped && c.client.Authenticator == byEngine:
		return all, nil
	case c.failure != nil && (c.claimed || c.lost || !own || c.undecided()):
		return all, c.failure
	case grouped && from.CrossSite:
		return all, api.Refused(api.AccessDenied, "another origin's page cannot use a group's rights")
	case grouped && c.has(need):
		return Permit{Caller: c, Confined: true}, nil
	case c.is(api.UserQuery):
		return all, api.Refused(api.AccessDenied, "PasswordQuery only reads; this needs the user %s with PasswordSupervisor", api.UserSupervisor)
	case own && c.Owner != "":
		return Permit{Caller: c, Requests: c.Owner}, nil
	case grouped:
		return all, c.denial(need.wanted(), func(g *grant) bool { return g.has(need) })
	case !guarded:
		return all, api.Refused(api.AccessDenied, "without PasswordSupervisor, only a caller on the broker's host may do this, directly and through localhost; set that password in mgrb.ini")
	case need.reads() && r.query != "":
		return all, api.Refused(c.refusal(), "this needs the user %s with PasswordQuery, or %s with PasswordSupervisor", api.UserQuery, api.UserSupervisor)
	}
	return all, api.Refused(c.refusal(), "this needs the user %s with PasswordSupervisor", api.UserSupervisor)
}

// wanted names what a member needs for the right.
func (r Right) wanted() string {
	switch r {
	case Serve:
		return "CanServe"
	case MakeQueues:
		return "CanSubscribe"
	}
	return "CanPublish, CanDeliver or CanSubscribe"
}

// MayCall returns an error unless the caller may call the application.
func (c *Caller) MayCall(application string) *api.Error {
	switch claimed := c.rules.claimed.has(application); {
	case c.failure != nil && (claimed || c.lost || c.claimed && c.undecided()):
		return c.failure
	case !claimed || c.is(api.UserSupervisor) || c.caller(application) != nil:
		return nil
	}
	return c.denial("CanCall for the application "+quote(application), func(g *grant) bool { return g.caller(application) != nil })
}

// MayServe returns an error unless the caller may register an engine of the application.
func (p Permit) MayServe(application string) *api.Error {
	return p.require("CanServe for the application ", application, func(g *grant) bool {
		return g.first(func(g *group) bool { return g.serves.has(application) }) != nil
	})
}

// require returns a denial if the caller is confined, and its grant fails the test.
func (p Permit) require(right, subject string, holds func(*grant) bool) *api.Error {
	if !p.Confined || holds(&p.grant) {
		return nil
	}
	return p.denial(right+quote(subject), holds)
}
