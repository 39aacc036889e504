// Package login checks names and passwords against the broker's own two, the users
// file and LDAP. It keeps that work off the hot path, and makes guessing slow.
package login

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/mrb-broker/mrb/ini"
)

// The errors of Check.
var (
	ErrWrong = errors.New("the name or the password is wrong")
	// ErrBusy says nothing of the password.
	ErrBusy = errors.New("too many logins are waiting or have failed; try again shortly")
	// ErrUnavailable is wrapped with its cause, which is for the log and not for the caller.
	ErrUnavailable = errors.New("the LDAP server cannot check logins")
)

// The values of Account.Authenticator.
const (
	ByBroker = "broker"
	ByUsers  = "users"
	ByLDAP   = "ldap"
)

// Account is who has logged in. User is the same however the name was typed.
type Account struct{ User, Authenticator string }

const (
	longestWait = 5 * time.Second  // for a check to begin
	busyPause   = time.Second      // before ErrBusy, so that a caller who retries at once costs little
	wrongLife   = 5 * time.Second  // of the answer ErrWrong, for the same reason
	passLife    = 10 * time.Minute // beyond CacheValidity
)

type digest [sha256.Size]byte

// visit is a name and a password, from one address.
type visit struct {
	pair digest
	from netip.Addr
}

// attempt is a visit with its text. It lives only as long as its check.
type attempt struct {
	visit
	name, password string
}

type answer struct {
	account Account
	until   time.Time
	err     error
}

// cached is a good login.
type cached struct {
	account    Account
	stale      time.Time // from then on, a use refreshes it
	refreshing atomic.Bool
}

// lasting is what a Directory hands on at a reload.
type lasting struct {
	salt     [16]byte
	crew     *crew
	slowDown slowDown
	budget   budget
	// passes holds the visits that were no guess. A pass exempts from the slow-down, never
	// from the check. Without one even the cache is out of reach, or else it would tell
	// a slowed address at once which of its guesses is right.
	passes    table[visit, struct{}]
	ldapNames table[string, struct{}] // that have logged in, by key
}

// Directory checks logins by one configuration. It is safe for concurrent use.
type Directory struct {
	*lasting
	validity  time.Duration
	passwords map[string]digest // by the broker's two names
	users     *users
	ldap      *ldapServer // nil for none
	// slots bounds the checks of each authenticator, so that a server that hangs holds up
	// only its own users. The broker's passwords need none.
	slots map[string]chan struct{}
	// verify is lookUp, or a test's stand-in.
	verify func(name, password string) (Account, error)

	good   table[digest, *cached]
	wrong  table[visit, struct{}]
	visits flights[visit]
	checks flights[digest]
}

// New reads the users file and LDAP's CAFile. It takes over the record of failures
// from previous, which may be nil and stays usable, but checks every login anew.
func New(cfg *ini.Config, previous *Directory) (*Directory, error) {
	d := &Directory{validity: cfg.Login.CacheValidity}
	var usersErr, ldapErr error
	d.users, usersErr = readUsers(cfg.Login.UsersFile)
	d.ldap, ldapErr = newLDAP(cfg.Login.LDAP)
	if err := errors.Join(usersErr, ldapErr); err != nil {
		return nil, err
	}
	if previous == nil {
		d.lasting = &lasting{crew: newCrew()}
		_, _ = rand.Read(d.salt[:]) // never fails
	} else {
		d.lasting = previous.lasting
	}
	if n := max(1, cfg.Login.MaxChecks); previous != nil && cap(previous.slots[ByUsers]) == n {
		d.slots = previous.slots
	} else {
		d.slots = map[string]chan struct{}{ByUsers: make(chan struct{}, n), ByLDAP: make(chan struct{}, n)}
	}
	d.passwords, d.verify = d.brokerPasswords(cfg), d.lookUp
	return d, nil
}

// Shutdown ends the checks of d and of every Directory before and after it, and waits
// for them. It is for the broker's end, not for a reload.
func (d *Directory) Shutdown() { d.crew.stop() }

// Claims reports, without I/O, whether user is one of the broker's two names, is in
// the users file, or has logged in through LDAP.
func (d *Directory) Claims(user string) bool {
	if isBrokers(user) {
		return true
	}
	key := keyOf(user)
	if _, listed := d.users.byKey[key]; listed || d.ldap == nil {
		return listed
	}
	_, _, seen := d.ldapNames.get(key, time.Now())
	return seen
}

// Check returns the account of a name and password, and until when the caller may rely
// on that. A caller who asks again then is answered from the cache. Otherwise Check may
// block. The error is ErrWrong, ErrBusy, which the end of ctx also gives, or ErrUnavailable.
func (d *Directory) Check(ctx context.Context, from netip.Addr, user, password string) (a Account, until time.Time, err error) {
	name := plain(user)
	if name == "" || password == "" || isBrokers(name) && name != user {
		return Account{}, time.Time{}, ErrWrong
	}
	try, now := attempt{visit{d.digest(name, password), network(from)}, name, password}, time.Now()
	if _, expiry, passed := d.passes.get(try.visit, now); passed {
		if known, ok := d.recall(try, now); ok {
			if expiry.Sub(now) < d.validity+passLife/2 {
				d.grantPass(try.visit)
			}
			return known.account, known.until, nil
		}
	}
	if _, _, wrong := d.wrong.get(try.visit, now); wrong {
		return Account{}, time.Time{}, ErrWrong
	}
	// The check does not end with ctx, so a guess counts even if its caller hangs up.
	got := d.visits.join(d.crew, try.visit, func() answer { return d.admit(try) }).wait(ctx)
	if errors.Is(got.err, ErrBusy) {
		sleep(ctx, busyPause-time.Since(now))
	}
	return got.account, got.until, got.err
}

// recall answers from the cache, and begins the refresh of a stale entry.
func (d *Directory) recall(try attempt, now time.Time) (answer, bool) {
	entry, expiry, ok := d.good.get(try.pair, now)
	switch {
	case !ok:
		return answer{}, false
	case now.Before(entry.stale):
		return answer{account: entry.account, until: entry.stale}, true
	case entry.refreshing.CompareAndSwap(false, true):
		d.check(try, now.Add(longestWait), unlimited)
	}
	return answer{account: entry.account, until: expiry}, true
}

// admit takes a visit through the slow-down and its check, and records the outcome.
func (d *Directory) admit(try attempt) answer {
	deadline, credit := time.Now().Add(longestWait), unlimited
	if _, _, passed := d.passes.get(try.visit, time.Now()); !passed {
		leave, ok := d.slowDown.enter(d.crew.ctx, lineID{try.from, d.authenticator(try.name)}, deadline)
		if !ok {
			return answer{err: ErrBusy}
		}
		defer leave()
		if credit = newcomerCredit; d.slowDown.hasFailed(try.from) {
			credit = suspectCredit
		}
	}
	got, ok := d.recall(try, time.Now())
	if !ok {
		got = d.check(try, deadline, credit).wait(d.crew.ctx)
	}
	switch {
	case got.err == nil:
		d.grantPass(try.visit)
	case errors.Is(got.err, errOtherName):
		d.grantPass(try.visit)
		got.err = ErrWrong
	case errors.Is(got.err, ErrWrong):
		d.passes.remove(try.visit)
		d.wrong.put(try.visit, struct{}{}, time.Now().Add(min(wrongLife, d.validity)))
		d.slowDown.fail(try.visit)
	}
	return got
}

// check begins or joins the one check of a name and password, which updates the cache.
func (d *Directory) check(try attempt, deadline time.Time, credit time.Duration) *flight {
	return d.checks.join(d.crew, try.pair, func() answer {
		if slots := d.slots[d.authenticator(try.name)]; slots != nil {
			if !d.budget.takeSlot(d.crew.ctx, slots, deadline, credit) {
				return answer{err: ErrBusy}
			}
			defer func() { <-slots }()
		}
		account, err := d.verify(try.name, try.password)
		if errors.Is(err, ErrWrong) {
			d.good.remove(try.pair)
		}
		if err != nil {
			return answer{err: err}
		}
		now := time.Now()
		entry := &cached{account: account, stale: now.Add(d.validity / 4 * 3)}
		d.good.put(try.pair, entry, now.Add(d.validity))
		return answer{account: account, until: entry.stale}
	})
}

func (d *Directory) grantPass(v visit) {
	d.passes.put(v, struct{}{}, time.Now().Add(d.validity+passLife))
}

func (l *lasting) digest(name, password string) digest {
	text := append(make([]byte, 0, 192), l.salt[:]...)
	text = binary.AppendUvarint(text, uint64(len(name)))
	return sha256.Sum256(append(append(text, name...), password...))
}
