package login

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/crypto/bcrypt"

	"github.com/mrb-broker/mrb/ini"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var home, away = host(1), host(2)

const validity = 10 * time.Second

// host returns an address for documentation. Nothing connects to it.
func host(n int) netip.Addr { return netip.MustParseAddr(fmt.Sprintf("2001:db8:%x::1", n)) }

func hash(t testing.TB, password string) string {
	t.Helper()
	h, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	if err != nil {
		t.Fatal(err)
	}
	return string(h)
}

func config(t testing.TB, users string) *ini.Config {
	t.Helper()
	cfg := &ini.Config{}
	cfg.PasswordSupervisor, cfg.PasswordQuery = "boss", "reader"
	cfg.Login = ini.Login{UsersFile: filepath.Join(t.TempDir(), "users"), CacheValidity: validity, MaxChecks: 2}
	if err := os.WriteFile(cfg.Login.UsersFile, []byte(users), 0o600); err != nil {
		t.Fatal(err)
	}
	return cfg
}

func open(t testing.TB, cfg *ini.Config, previous *Directory) *Directory {
	t.Helper()
	d, err := New(cfg, previous)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.Shutdown)
	return d
}

func expect(t *testing.T, d *Directory, from netip.Addr, user, password string, want error) Account {
	t.Helper()
	account, _, err := d.Check(t.Context(), from, user, password)
	if !errors.Is(err, want) || err != nil && account != (Account{}) {
		t.Errorf("%q with %q: %v, %v; want %v", user, password, account, err, want)
	}
	return account
}

// work stands in for bcrypt, which takes no time on a test's clock. The password "right" is.
type work struct {
	checks, running, most atomic.Int64
	refuse                atomic.Pointer[error]
}

const workTime = 100 * time.Millisecond

// simulate runs a test on a clock of its own.
func simulate(t *testing.T, test func(*testing.T, *Directory, *work)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		d, w := open(t, config(t, ""), nil), new(work)
		d.verify = func(name, password string) (Account, error) {
			if isBrokers(name) {
				return d.lookUp(name, password)
			}
			w.checks.Add(1)
			if n := w.running.Add(1); n > w.most.Load() {
				w.most.Store(n)
			}
			defer w.running.Add(-1)
			time.Sleep(workTime)
			if err := w.refuse.Load(); err != nil {
				return Account{}, *err
			}
			if password != "right" {
				d.budget.charge(workTime)
				return Account{}, ErrWrong
			}
			return Account{name, ByUsers}, nil
		}
		test(t, d, w)
	})
}

// guess sends a new wrong password every 50 ms from each address in turn, and hangs up at once.
func guess(d *Directory, user string, length time.Duration, from func(n int) netip.Addr) {
	gone, hangUp := context.WithCancel(context.Background())
	hangUp()
	for n := range int(length / (50 * time.Millisecond)) {
		_, _, _ = d.Check(gone, from(n), user, fmt.Sprint("guess", n))
		time.Sleep(50 * time.Millisecond)
	}
}

func atHome(int) netip.Addr { return home }

// slow gives home the longest delay.
func slow(d *Directory) {
	for n := range mostFailures {
		d.slowDown.fail(visit{digest{byte(n)}, network(home)})
	}
}

func TestBrokersPasswords(t *testing.T) {
	simulate(t, func(t *testing.T, d *Directory, _ *work) {
		if got := expect(t, d, home, "supervisor", "boss", nil); got != (Account{"supervisor", ByBroker}) {
			t.Error(got)
		}
		expect(t, d, home, "supervisor", "reader", ErrWrong)
		expect(t, d, home, "query", "boss", ErrWrong)
		expect(t, d, home, "query", "reader", nil)
		expect(t, d, home, "Supervisor", "boss", ErrWrong)
		if d.slowDown.hasFailed(network(home)) {
			t.Error("a password under the other name counts as a failure")
		}
		slow(d)
		expect(t, d, home, "supervisor", "reader", ErrWrong) // so that the command line goes on to query
		expect(t, d, home, "query", "reader", nil)
		expect(t, d, home, "query", "guess", ErrBusy)

		cfg := config(t, "")
		cfg.PasswordSupervisor = ""
		d = open(t, cfg, d)
		expect(t, d, away, "supervisor", "", ErrWrong)
		expect(t, d, away, "supervisor", "boss", ErrWrong)
	})
}

func TestCallersShareOneCheck(t *testing.T) {
	simulate(t, func(t *testing.T, d *Directory, w *work) {
		var callers sync.WaitGroup
		for n := range 500 {
			callers.Go(func() { expect(t, d, host(n%5), "ann", "right", nil) })
		}
		callers.Wait()
		expect(t, d, host(9), " ANN", "right", nil)
		if n := w.checks.Load(); n != 1 {
			t.Errorf("%d checks", n)
		}
	})
}

func TestSteadyUseNeverWaits(t *testing.T) {
	simulate(t, func(t *testing.T, d *Directory, w *work) {
		_, until, _ := d.Check(t.Context(), home, "ann", "right")
		for end := time.Now().Add(time.Hour); until.Before(end); {
			time.Sleep(time.Until(until))
			slow(d)
			began := time.Now()
			var err error
			_, until, err = d.Check(t.Context(), home, "ann", "right")
			if left := until.Sub(began); err != nil || time.Since(began) > 0 || left <= 0 || left > validity {
				t.Fatalf("%v after %v, valid for %v", err, time.Since(began), left)
			}
		}
		if n := w.checks.Load(); n < 360 || n > 500 {
			t.Errorf("%d checks in an hour", n)
		}
	})
}

func TestRefreshThatFails(t *testing.T) {
	for cause, meanwhile := range map[error]error{ErrWrong: ErrWrong, ErrUnavailable: nil} {
		t.Run(cause.Error(), func(t *testing.T) {
			simulate(t, func(t *testing.T, d *Directory, w *work) {
				expect(t, d, home, "ann", "right", nil)
				w.refuse.Store(&cause)
				time.Sleep(8 * time.Second)
				expect(t, d, home, "ann", "right", nil)
				time.Sleep(time.Second)
				expect(t, d, home, "ann", "right", meanwhile)
				time.Sleep(time.Second)
				expect(t, d, home, "ann", "right", cause)
				if counted := d.slowDown.hasFailed(network(home)); counted != errors.Is(cause, ErrWrong) {
					t.Errorf("counted as a failure: %v", counted)
				}
			})
		})
	}
}

func TestNoCache(t *testing.T) {
	simulate(t, func(t *testing.T, d *Directory, w *work) {
		d.validity = 0
		expect(t, d, home, "ann", "right", nil)
		slow(d)
		expect(t, d, home, "ann", "right", nil)
		if n := w.checks.Load(); n != 2 {
			t.Errorf("%d checks", n)
		}
	})
}

func TestDelays(t *testing.T) {
	simulate(t, func(t *testing.T, d *Directory, _ *work) {
		var delays []time.Duration
		for n := range 10 {
			began := time.Now()
			expect(t, d, home, "query", fmt.Sprint(n), ErrWrong)
			delays = append(delays, time.Since(began))
			expect(t, d, home, "query", "reader", nil) // forgives nothing
		}
		if got := fmt.Sprint(delays); got != "[0s 0s 0s 0s 0s 0s 250ms 500ms 1s 2s]" {
			t.Error(got)
		}
		time.Sleep(10 * failureLife)
		if d.slowDown.hasFailed(network(home)) || len(d.slowDown.lines) > 0 {
			t.Error("the address is not forgotten")
		}
	})
}

func TestSameWrongPairCountsOnce(t *testing.T) {
	simulate(t, func(t *testing.T, d *Directory, w *work) {
		for range 500 {
			expect(t, d, home, "ann", "old", ErrWrong)
			time.Sleep(100 * time.Millisecond)
		}
		began := time.Now()
		if expect(t, d, home, "ann", "right", nil); time.Since(began) != workTime || w.checks.Load() > 12 {
			t.Errorf("waited %v after %d checks", time.Since(began), w.checks.Load())
		}
	})
}

func TestGuessingInParallelAndHangingUp(t *testing.T) {
	simulate(t, func(t *testing.T, d *Directory, w *work) {
		guess(d, "ann", time.Minute, func(n int) netip.Addr {
			return netip.MustParseAddr(fmt.Sprintf("2001:db8:1::%x", n))
		})
		if n := w.checks.Load(); n < mostFailures || n > mostFailures+3 || w.most.Load() != 1 {
			t.Errorf("%d guesses were checked, %d at once", n, w.most.Load())
		}
	})
}

func TestSlowDownSparesOthers(t *testing.T) {
	simulate(t, func(t *testing.T, d *Directory, _ *work) {
		expect(t, d, home, "ann", "right", nil)
		var guesser sync.WaitGroup
		defer guesser.Wait()
		guesser.Go(func() { guess(d, "ann", time.Minute, atHome) })
		for n := range 4 {
			time.Sleep(validity + time.Second)
			began := time.Now()
			expect(t, d, home, "ann", "right", nil)
			expect(t, d, host(10+n), fmt.Sprint("user", n), "right", nil)
			if took := time.Since(began); took > 2*workTime {
				t.Errorf("two logins took %v", took)
			}
		}
	})
}

func TestCacheTellsASlowedAddressNothing(t *testing.T) {
	simulate(t, func(t *testing.T, d *Directory, _ *work) {
		expect(t, d, away, "ann", "right", nil)
		slow(d)
		for _, password := range []string{"right", "wrong"} {
			began := time.Now()
			if expect(t, d, home, "ann", password, ErrBusy); time.Since(began) != busyPause {
				t.Errorf("%s took %v", password, time.Since(began))
			}
		}
	})
}

func TestOneAddressCannotFillTheSlots(t *testing.T) {
	simulate(t, func(t *testing.T, d *Directory, _ *work) {
		var callers sync.WaitGroup
		var busy atomic.Int64
		for n := range 2 * crewSize {
			callers.Go(func() {
				if _, _, err := d.Check(t.Context(), home, fmt.Sprint("user", n), "right"); errors.Is(err, ErrBusy) {
					busy.Add(1)
				}
			})
		}
		synctest.Wait()
		began := time.Now()
		if expect(t, d, away, "ann", "right", nil); time.Since(began) != workTime {
			t.Errorf("another address waited %v", time.Since(began))
		}
		if callers.Wait(); busy.Load() < 2*crewSize-longestLine || time.Since(began) > longestWait+workTime {
			t.Errorf("%d were refused, the last after %v", busy.Load(), time.Since(began))
		}
	})
}

func TestFloodFromManyAddresses(t *testing.T) {
	simulate(t, func(t *testing.T, d *Directory, w *work) {
		expect(t, d, home, "ann", "right", nil)
		const length = 2 * time.Minute
		guess(d, "ann", length, func(n int) netip.Addr { return host(10 + n) })
		if used := time.Duration(w.checks.Load()) * workTime; used > length/4 || w.most.Load() > 2 {
			t.Errorf("failures took %v of %v, %d at once", used, length, w.most.Load())
		}
		expect(t, d, home, "ann", "right", nil)
		expect(t, d, away, "supervisor", "boss", nil)
	})
}

func TestReload(t *testing.T) {
	simulate(t, func(t *testing.T, d *Directory, _ *work) {
		ann := "ann:" + hash(t, "right") + "\n"
		d = open(t, config(t, ann+"bob:"+hash(t, "right")), d)
		expect(t, d, home, "ann", "right", nil)
		expect(t, d, home, "bob", "right", nil)
		slow(d)
		d = open(t, config(t, ann+"bob:"+hash(t, "new")), d)
		expect(t, d, home, "ann", "right", nil)
		expect(t, d, home, "bob", "right", ErrWrong)
		expect(t, d, home, "bob", "new", ErrBusy)
		expect(t, d, away, "bob", "new", nil)
		d.Shutdown()
		expect(t, d, host(3), "bob", "new", ErrBusy)
	})
}

func TestNetwork(t *testing.T) {
	t.Parallel()
	for from, want := range map[string]string{
		"192.0.2.1": "192.0.2.1", "::ffff:192.0.2.2": "192.0.2.2", "2001:db8:0:1:2:3:4:5": "2001:db8:0:1::", "fe80::1%eth0": "fe80::",
	} {
		if got := network(netip.MustParseAddr(from)); got.String() != want {
			t.Errorf("%s counts as %s", from, got)
		}
	}
}

func TestTableIsBounded(t *testing.T) {
	t.Parallel()
	var tab table[int, int]
	now := time.Now()
	tab.put(-1, 0, now.Add(time.Hour))
	for n := range 2 * tableSize {
		tab.put(n, n, now.Add(time.Minute))
	}
	if _, _, kept := tab.get(-1, now); !kept || len(tab.rows) != tableSize {
		t.Errorf("%d rows; the longest-lived is kept: %v", len(tab.rows), kept)
	}
}

func BenchmarkCachedCheck(b *testing.B) {
	password := strings.Repeat("p", 24)
	d := open(b, config(b, "ann:"+hash(b, password)), nil)
	b.ReportAllocs()
	for b.Loop() {
		if _, _, err := d.Check(context.Background(), home, "ann", password); err != nil {
			b.Fatal(err)
		}
	}
}
