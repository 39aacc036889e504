// Package access says who a caller is and what it may do, for HTTP and the link alike.
package access

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"net/netip"
	"slices"
	"strings"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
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
	ReadQueues       // Read, or else a spawned engine
	UseQueues        // Control, or else a spawned engine
)

// Rules is the access settings of one configuration. It does not change.
type Rules struct {
	supervisor, query string // digests of the passwords; "" for none
	salt              string
	trusted           []netip.Prefix
}

// New returns cfg's rules. Under the same salt, which is secret, owners stay the same.
func New(cfg *ini.Config, salt string) *Rules {
	r := &Rules{salt: salt, trusted: cfg.TrustedProxies}
	if cfg.PasswordSupervisor != "" {
		r.supervisor = r.digest(cfg.PasswordSupervisor)
	}
	if cfg.PasswordQuery != "" {
		r.query = r.digest(cfg.PasswordQuery)
	}
	return r
}

func (r *Rules) digest(text string) string {
	sum := sha256.Sum256([]byte(r.salt + text))
	return string(sum[:])
}

// Identity is what an Authorization header says.
type Identity struct {
	User  string
	Owner string // equal for the same name and password, and shows neither
	Token string // a bearer token, which may be a spawned engine's
	// Application is that engine's, once the caller has checked the token.
	Application string

	supervisor, query bool
	brokers           bool
}

// IsBrokers reports whether the credentials hold one of the broker's passwords,
// with one of its user names or with none. No engine may see them.
func (id Identity) IsBrokers() bool { return id.brokers }

const longestUser = 64

// Identify reads an Authorization value. One that it does not understand is nobody's.
func (r *Rules) Identify(authorization []byte) Identity {
	scheme, value, _ := bytes.Cut(authorization, []byte(" "))
	value = bytes.TrimSpace(value)
	if bytes.EqualFold(scheme, []byte("Bearer")) {
		return Identity{Token: string(value)}
	}
	pair, err := base64.StdEncoding.AppendDecode(nil, value)
	user, password, _ := bytes.Cut(pair, []byte(":"))
	if !bytes.EqualFold(scheme, []byte("Basic")) || err != nil || len(password) == 0 {
		return Identity{} // a name alone proves nothing, and may itself be an API key
	}
	id := Identity{User: string(user[:min(len(user), longestUser)]), Owner: r.digest(string(pair))}
	if id.User == api.UserSupervisor || id.User == api.UserQuery || id.User == "" {
		given := []byte(r.digest(string(password)))
		supervisor := subtle.ConstantTimeCompare(given, []byte(r.supervisor)) == 1
		query := subtle.ConstantTimeCompare(given, []byte(r.query)) == 1
		id.supervisor, id.query = supervisor && id.User == api.UserSupervisor, query && id.User == api.UserQuery
		if id.brokers = supervisor || query; id.brokers {
			id.Owner = r.digest(id.User) // owners are stored, and nothing made from these passwords may be
		}
	}
	return id
}

// Origin is where a request comes from, as far as the request shows.
type Origin struct {
	Peer      netip.Addr
	Host      string // the Host header, without its port
	Forwarded bool   // it has a forwarding header
	CrossSite bool   // another origin's page sent it
}

// local is true only of a program on this host, or of the broker's own page there.
func (o Origin) local() bool {
	host, _ := netip.ParseAddr(o.Host)
	return o.Peer.IsLoopback() && !o.Forwarded && !o.CrossSite && (host.IsLoopback() || strings.EqualFold(o.Host, "localhost"))
}

// Check returns an error unless the caller has the right. If it has that only
// over its own requests, owner says whose they are.
func (r *Rules) Check(id Identity, from Origin, need Right) (owner string, err *api.Error) {
	reads := need == Read || need == ReadOwn || need == ReadQueues
	guarded := r.supervisor != "" || reads && r.query != ""
	switch {
	case need == Public:
		return "", nil
	case from.CrossSite && !reads: // a browser adds the password to any page's request
		return "", api.Refused(api.AccessDenied, "another origin's page cannot control the broker")
	case id.supervisor, id.query && reads, !guarded && from.local(), id.Application != "" && (need == ReadQueues || need == UseQueues):
		return "", nil
	case id.query:
		return "", api.Refused(api.AccessDenied, "PasswordQuery only reads; this needs the user %s with PasswordSupervisor", api.UserSupervisor)
	case guarded && (id.User == api.UserSupervisor || id.User == api.UserQuery):
		return "", api.Refused(api.Authentication, "the password of the user %s is wrong", id.User)
	case id.Owner != "" && (need == ReadOwn || need == ChangeOwn):
		return id.Owner, nil
	case !guarded:
		return "", api.Refused(api.AccessDenied, "without PasswordSupervisor, only a caller on the broker's host may do this, directly and through localhost; set that password in mgrb.ini")
	case reads && r.query != "":
		return "", api.Refused(api.Authentication, "this needs the user %s with PasswordQuery, or %s with PasswordSupervisor", api.UserQuery, api.UserSupervisor)
	}
	return "", api.Refused(api.Authentication, "this needs the user %s with PasswordSupervisor", api.UserSupervisor)
}

// Trusts reports whether the address is one of TrustedProxies.
func (r *Rules) Trusts(address netip.Addr) bool {
	return slices.ContainsFunc(r.trusted, func(p netip.Prefix) bool { return p.Contains(address) })
}

// Client returns the requester's address: the last one in X-Forwarded-For that a
// trusted proxy vouches for.
func (r *Rules) Client(peer netip.Addr, forwardedFor []byte) netip.Addr {
	for len(forwardedFor) > 0 && r.Trusts(peer) {
		comma := bytes.LastIndexByte(forwardedFor, ',')
		hop := string(bytes.TrimSpace(forwardedFor[comma+1:]))
		address, err := netip.ParseAddr(hop)
		if withPort, portErr := netip.ParseAddrPort(hop); portErr == nil {
			address = withPort.Addr()
		} else if err != nil {
			break
		}
		peer, forwardedFor = address.Unmap().WithZone(""), forwardedFor[:max(comma, 0)]
	}
	return peer
}
