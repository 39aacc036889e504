package ini

import (
	"cmp"
	"errors"
	"net/url"
	"runtime"
	"strings"
	"time"
)

func (c *Config) loginKeys() []key {
	l := &c.Login
	return []key{
		{name: "UsersFile", field: c.file(&l.UsersFile),
			meaning: "Users and their bcrypt hashes, as `mrb passwd` or `htpasswd -B` writes them"},
		{name: "CacheValidity", initial: "10s", field: seconds(&l.CacheValidity, 0),
			meaning: "How long a good login is remembered. 0: each is checked anew"},
		{name: "MaxChecks", derived: "half the cores, at least 1", field: number(&l.MaxChecks, 1, noLimit),
			meaning: "How many passwords are checked at once"},
	}
}

func (l *Login) check(place, keySet) { l.MaxChecks = cmp.Or(l.MaxChecks, max(1, runtime.NumCPU()/2)) }

// needs is the scope of a key that depends on another.
func needs(name string, value *string) scope {
	return scope{"with `" + name + "`", func() string {
		if *value == "" {
			return "has no effect without a valid " + name + "; set that, or remove this"
		}
		return ""
	}}
}

func (c *Config) ldapKeys() []key {
	l := &c.Login.LDAP
	on, search := needs("URL", &l.URL), needs("BaseDN", &l.BaseDN)
	return []key{
		{name: "URL", field: ldapURL(&l.URL),
			meaning: "The directory server. Without it, LDAP is off"},
		{name: "StartTLS", derived: "`Y` for `ldap://` beyond loopback", field: flag(&l.StartTLS), only: on,
			meaning: "Encrypt an `ldap://` connection. Beyond loopback it cannot be turned off"},
		{name: "CAFile", derived: "the system's", field: c.file(&l.CAFile), only: on,
			meaning: "The authorities that verify the server, in PEM"},
		{name: "UserDN", field: template(&l.UserDN, "a name such as uid={user},dc=example,dc=com", `^.+=.+$|^\{user\}@.+$|^.+\\\{user\}$`), only: on,
			meaning: "The name that a user binds as. Set this or `BaseDN`"},
		{name: "BaseDN", field: matching(&l.BaseDN, "a name such as dc=example,dc=com", `^[^"]+=.+$`, trim), only: on,
			meaning: "Where to search for a user's entry"},
		{name: "Filter", initial: "(uid={user})", field: template(&l.Filter, "a filter such as (uid={user})", `^\(.+\)$`), only: search,
			meaning: "What finds the user's entry"},
		{name: "BindDN", derived: "anonymous", field: label(&l.BindDN), only: search,
			meaning: "The account that searches"},
		{name: "BindPassword", field: secret(&l.BindPassword, 1), only: needs("BindDN", &l.BindDN),
			meaning: "Its password; required"},
		{name: "Timeout", initial: "5s", field: seconds(&l.Timeout, time.Millisecond), only: on,
			meaning: "The longest wait for the server"},
	}
}

func ldapURL(p *string) field {
	const accepts = "ldap://host[:port] or ldaps://host[:port]"
	return bind(p, accepts, spaceComment(), func(text string) (string, error) {
		scheme, host, _ := strings.Cut(strings.TrimSuffix(text, "/"), "://")
		scheme = strings.ToLower(scheme)
		_, err := parseHostPort(host, 1, highestPort)
		if _, urlErr := url.Parse(text); err != nil || urlErr != nil || strings.Contains(host, "/") || scheme != "ldap" && scheme != "ldaps" {
			return "", errors.New("is not valid; write " + accepts + ", and nothing more") // unquoted, since it may hold a password
		}
		return scheme + "://" + host, nil
	}, asIs)
}

// template is text in which the user's name is filled in.
func template(p *string, accepts, pattern string) field {
	f := matching(p, accepts, pattern, trim)
	set := f.set
	f.set = func(text string) error {
		if !strings.Contains(text, "{user}") {
			return errors.New("lacks {user}, so every name would stand for the same entry; write " + accepts)
		}
		return set(text)
	}
	return f
}

func (c *Config) checkLDAP(in place, given keySet) {
	l := &c.Login.LDAP
	if given["URL"] && l.URL == "" {
		return // every check below would only echo that fault
	}
	checkScopes(c.ldapKeys(), given, in)
	server, err := url.Parse(l.URL)
	if err != nil || l.URL == "" {
		return
	}
	addr, _ := parseBindAddress(server.Hostname())
	exposed := server.Scheme == "ldap" && !addr.IsLoopback()
	l.StartTLS = l.StartTLS || exposed && !given["StartTLS"]
	switch {
	case exposed && !l.StartTLS:
		in.at("StartTLS").failf("is N, so passwords would cross the network in the clear; remove it, or use ldaps://")
	case server.Scheme == "ldaps" && l.StartTLS:
		in.at("StartTLS").failf("is for ldap://, and ldaps:// is encrypted from the start; remove it")
	case server.Scheme == "ldap" && !l.StartTLS && l.CAFile != "":
		in.at("CAFile").warnf("has no effect until StartTLS = Y")
	}
	if given["UserDN"] == given["BaseDN"] {
		in.failf("needs one way to find a user; set either UserDN or BaseDN")
	}
	if given["BindDN"] && !given["BindPassword"] {
		in.at("BindPassword").failf("is missing; BindDN needs it")
	}
}
