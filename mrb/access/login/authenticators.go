package login

import (
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
)

// errOtherName is for one of the broker's passwords under its other name. The command
// line tries both names, so that is no guess.
var errOtherName = errors.New("the password of the broker's other name")

const (
	ldapWork     = 2 * time.Millisecond // our side of an LDAP check, with its TLS handshake
	ldapNameLife = 365 * 24 * time.Hour
)

func isBrokers(name string) bool { return name == api.UserSupervisor || name == api.UserQuery }

func (l *lasting) brokerPasswords(cfg *ini.Config) map[string]digest {
	// Check refuses an empty password first, so the digest of one matches nothing.
	return map[string]digest{
		api.UserSupervisor: l.digest("", cfg.PasswordSupervisor),
		api.UserQuery:      l.digest("", cfg.PasswordQuery),
	}
}

// authenticator returns the only one that is asked about the name.
func (d *Directory) authenticator(name string) string {
	key := keyOf(name)
	switch _, listed := d.users.byKey[key]; {
	case isBrokers(name):
		return ByBroker
	case listed || d.ldap == nil || isBrokers(key):
		return ByUsers
	}
	return ByLDAP
}

// lookUp does the work of a check, and charges that of a failure to the budget.
func (d *Directory) lookUp(name, password string) (Account, error) {
	key := keyOf(name)
	switch d.authenticator(name) {
	case ByBroker:
		return d.lookUpBrokers(name, password)
	case ByLDAP:
		err := d.ldap.check(d.crew.ctx, name, password)
		if err == nil {
			d.ldapNames.put(key, struct{}{}, time.Now().Add(ldapNameLife))
			return Account{name, ByLDAP}, nil
		}
		if d.budget.charge(ldapWork); !errors.Is(err, ErrWrong) {
			return Account{}, err
		}
	}
	user, listed := d.users.byKey[key]
	if !listed {
		if len(d.users.all) == 0 {
			return Account{}, ErrWrong
		}
		// An unknown name takes the time of some user's hash, and always of the same one.
		pick := d.digest(key, "")
		user = d.users.all[binary.BigEndian.Uint64(pick[:])%uint64(len(d.users.all))]
	}
	began := time.Now()
	if user.matches(password) && listed {
		return Account{user.name, ByUsers}, nil
	}
	d.budget.charge(time.Since(began))
	return Account{}, ErrWrong
}

func (d *Directory) lookUpBrokers(name, password string) (Account, error) {
	given := d.digest("", password)
	is := func(name string) bool {
		want := d.passwords[name]
		return subtle.ConstantTimeCompare(given[:], want[:]) == 1
	}
	switch {
	case is(name):
		return Account{name, ByBroker}, nil
	case is(api.UserSupervisor) || is(api.UserQuery):
		return Account{}, errOtherName
	}
	return Account{}, ErrWrong
}
