package access

import (
	"bytes"
	"context"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"net/netip"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/mrb/access/login"
)

const (
	longestUser = 64
	// checkTimeout bounds the wait for a login, during which a link is not read.
	checkTimeout = 20 * time.Second

	// How long a connection remembers an answer that has no term of its own.
	keepToken     = 2 * time.Second
	keepWrong     = time.Minute
	keepUndecided = time.Second
)

// Caller is who has sent a request, and what one configuration grants it. It does not change.
type Caller struct {
	User    string // verified, or else only claimed
	Owner   string // of its requests; "" for nobody
	Address netip.Addr
	// Until is when to ask again; zero if only a reload can change the answer.
	Until time.Time

	rules *Rules
	grant
	verdict
}

// verdict is what an Authorization value has turned out to be.
type verdict struct {
	account login.Account // if it is verified
	until   time.Time
	failure *api.Error // why it is not
	name    string     // the user that it claims to be
	owner   string     // equal for the same name and password, and shows neither

	claimed   bool // the name is one that the broker knows
	unchecked bool // it is a name and password that nobody has asked about yet
	secret    bool // it is or may be the broker's, so no engine may see it
	lost      bool // it opened a link, and is no longer good
}

func (v *verdict) undecided() bool { return v.failure != nil && v.failure.Code != api.Authentication }

func (c *Caller) verified() bool { return c.client.Authenticator != "" }

func (c *Caller) is(user string) bool { return c.client.Authenticator == byBroker && c.User == user }

// refusal is the code for a caller that lacks a right: logging in may help only one that has not.
func (c *Caller) refusal() api.Code {
	if c.verified() {
		return api.AccessDenied
	}
	return api.Authentication
}

// Authenticator is who vouches for User, or "" if nobody does.
func (c *Caller) Authenticator() string { return c.client.Authenticator }

// Publisher is the caller's name on a message, or "". Where there are groups, it is never a mere claim.
func (c *Caller) Publisher() string {
	switch {
	case c.client.Authenticator == byEngine:
		return "application " + c.User
	case c.verified() || !c.rules.HasGroups():
		return c.User
	}
	return ""
}

// Secret reports whether its Authorization must be kept from engines.
func (c *Caller) Secret() bool { return c.secret }

// Token returns the bearer token in an Authorization value, or "".
func Token(authorization []byte) string { return string(credentials(authorization, "Bearer")) }

func credentials(authorization []byte, scheme string) []byte {
	if given, value, _ := bytes.Cut(authorization, []byte(" ")); bytes.EqualFold(given, []byte(scheme)) {
		return bytes.TrimSpace(value)
	}
	return nil
}

// judge reads an Authorization value. One that it does not understand is nobody's. Unless
// told to insist, it leaves a name alone that the broker does not know.
func (r *Rules) judge(ctx context.Context, authorization []byte, from netip.Addr, insist bool) (v verdict) {
	if token := Token(authorization); token != "" {
		if application := r.Engine(token); application != "" {
			v.account, v.until, v.secret = login.Account{User: application, Authenticator: byEngine}, time.Now().Add(keepToken), true
		}
		return v
	}
	pair, err := base64.StdEncoding.AppendDecode(nil, credentials(authorization, "Basic"))
	name, password, _ := bytes.Cut(pair, []byte(":"))
	if err != nil || len(name) == 0 || len(password) == 0 {
		return v // either alone proves nothing, and may be an API key or a password, from which no owner may be made
	}
	user := string(name)
	v.name, v.owner, v.claimed = user[:min(len(user), longestUser)], r.digest(string(pair)), r.logins.Claims(user)
	if user == api.UserSupervisor || user == api.UserQuery {
		// Check follows, so this tells a guesser nothing before the slow-down has.
		given := []byte(r.digest(string(password)))
		if v.secret = subtle.ConstantTimeCompare(given, []byte(r.supervisor))|subtle.ConstantTimeCompare(given, []byte(r.query)) == 1; v.secret {
			v.owner = r.digest(user) // owners are stored, and nothing made from these passwords may be
		}
		// Where there is no password to guess, these names are like any other.
		if v.claimed = r.supervisor != "" || r.query != ""; !v.claimed {
			return v
		}
	}
	if v.unchecked = !v.claimed && !insist; v.unchecked {
		return v
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	account, until, err := r.logins.Check(ctx, from, user, string(password))
	switch {
	case err == nil:
		v.account, v.until, v.secret, v.owner = account, until, true, ""
	case errors.Is(err, login.ErrWrong):
		v.failure, v.until = api.Refused(api.Authentication, "%v", login.ErrWrong), time.Now().Add(keepWrong)
	default:
		v.failure, v.until = api.Refused(api.LoginUnavailable, "the login cannot be checked now: too many are waiting or have failed, or LDAP does not answer; try again shortly"), time.Now().Add(keepUndecided)
		v.secret, v.owner = true, ""
	}
	r.recordLogin(&v, from, err)
	return v
}

// newCaller takes the first of a verified login, a verified certificate and a spawned engine's token.
func (r *Rules) newCaller(v verdict, shown *Shown, address netip.Addr, channel api.Channel) *Caller {
	account := v.account
	if shown.Issuer != "" && (account.Authenticator == "" || account.Authenticator == byEngine) {
		account = login.Account{User: shown.Subject, Authenticator: shown.Issuer}
	}
	c := &Caller{User: account.User, Address: address, Until: v.until, rules: r, verdict: v}
	c.grant = r.grantOf(api.Client{User: account.User, Authenticator: account.Authenticator, Channel: channel})
	switch account.Authenticator {
	case "":
		c.User, c.Owner = v.name, v.owner
	case byBroker:
		c.Owner = r.digest(c.User)
	case byEngine:
		if !r.HasGroups() {
			break
		}
		fallthrough
	default: // longer than a digest, so that no name and password come to the same
		c.Owner = "m" + r.digest(account.Authenticator+"\x00"+account.User)
	}
	return c
}
