package login

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/mrb/access/login/ldaptest"
)

func withLDAP(t *testing.T, settings ini.LDAP, users string) *ini.Config {
	cfg := config(t, users)
	cfg.Login.LDAP = settings
	cfg.Login.LDAP.Timeout = time.Minute
	return cfg
}

func searching(url, filter string) ini.LDAP {
	return ini.LDAP{URL: url, BaseDN: ldaptest.BaseDN, Filter: filter, BindDN: ldaptest.BindDN, BindPassword: ldaptest.BindPassword}
}

func TestLDAP(t *testing.T) {
	t.Parallel()
	server := ldaptest.Start(t)
	const odd = `#o,u=x+(*)\"`
	for _, name := range []string{"Ann Lee", odd, "bob", "supervisor"} {
		server.Add(name, "staff", "right")
	}
	for way, settings := range map[string]ini.LDAP{
		"UserDN":   {URL: server.URL, UserDN: ldaptest.UserDN},
		"search":   searching(server.URL, "(uid={user})"),
		"StartTLS": {URL: server.URL, UserDN: ldaptest.UserDN, StartTLS: true, CAFile: server.CAFile},
		"ldaps":    {URL: server.SecureURL, UserDN: ldaptest.UserDN, CAFile: server.CAFile},
	} {
		t.Run(way, func(t *testing.T) {
			cfg := withLDAP(t, settings, "bob:"+hash(t, "local"))
			d := open(t, cfg, nil)
			if d.Claims("ann lee") {
				t.Error("claimed before any login")
			}
			for typed, user := range map[string]string{"Ann Lee": "ann lee", " ANN   lee ": "ann lee", "Ａnn\u00a0Lee": "ann lee", odd: odd} {
				if got := expect(t, d, home, typed, "right", nil); got != (Account{user, ByLDAP}) {
					t.Errorf("%q is %v", typed, got)
				}
			}
			if d = open(t, cfg, d); !d.Claims("Ann  Lee") {
				t.Error("not claimed after a login and a reload")
			}
			expect(t, d, home, "ann lee", "wrong", ErrWrong)
			expect(t, d, home, "ann lee", "", ErrWrong)
			expect(t, d, home, "bob", "local", nil)
			for n, name := range []string{
				"nobody", "ann*", "*", "x)(uid=ann lee", `ann\20lee`, "ann lee,dc=example", "ann lee\x00", "\xff",
				"bob", "BOB ", "ｂob", "b\u200bob", "supervisor", "Supervisor", "ſupervisor",
			} {
				expect(t, d, host(10+n), name, "right", ErrWrong)
			}
		})
	}
}

func TestLDAPNeedsExactlyOneMatch(t *testing.T) {
	t.Parallel()
	server := ldaptest.Start(t)
	for n, want := range []error{nil, ErrWrong, ErrWrong} {
		server.Add(fmt.Sprint("user", n), "lee", "right")
		expect(t, open(t, withLDAP(t, searching(server.URL, "(sn={user})"), ""), nil), home, "lee", "right", want)
	}
}

func TestLDAPUnavailable(t *testing.T) {
	t.Parallel()
	server := ldaptest.Start(t)
	server.Add("ann", "lee", "right")
	unavailable := func(settings ini.LDAP, cause string) {
		t.Helper()
		_, _, err := open(t, withLDAP(t, settings, ""), nil).Check(t.Context(), home, "ann", "right")
		if said := fmt.Sprint(err); !strings.HasPrefix(said, ErrUnavailable.Error()) || !strings.Contains(said, cause) || strings.Contains(said, "secret") {
			t.Errorf("%v; want %q", err, cause)
		}
	}
	unavailable(ini.LDAP{URL: server.URL, UserDN: ldaptest.UserDN, StartTLS: true}, "certificate")
	unavailable(ini.LDAP{URL: server.SecureURL, UserDN: ldaptest.UserDN}, "certificate")
	unavailable(ini.LDAP{URL: strings.Replace(server.SecureURL, "127.0.0.1", "localhost", 1), UserDN: ldaptest.UserDN, CAFile: server.CAFile}, "match localhost")
	settings := searching(server.URL, "(uid={user})")
	settings.BindPassword = "another-secret"
	unavailable(settings, "BindDN")
	settings.BindDN = ""
	unavailable(settings, "BaseDN")

	d := open(t, withLDAP(t, searching(server.URL, "(uid={user})"), ""), nil)
	server.Delete("ann")
	expect(t, d, home, "ann", "right", ErrWrong)
	server.Stop()
	expect(t, d, away, "ann", "right", ErrUnavailable)
}

func TestLDAPThatHangs(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	url := "://" + listener.Addr().String()

	cfg := withLDAP(t, ini.LDAP{URL: "ldap" + url, UserDN: ldaptest.UserDN}, "bob:"+hash(t, "right"))
	cfg.Login.MaxChecks = 1
	d, ended := open(t, cfg, nil), make(chan struct{})
	go func() {
		defer close(ended)
		_, _, _ = d.Check(t.Context(), home, "ann", "right")
	}()
	conn, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	expect(t, d, home, "bob", "right", nil)
	expect(t, d, home, "supervisor", "boss", nil)
	d.Shutdown()
	<-ended

	for _, settings := range []ini.LDAP{{URL: "ldap" + url}, {URL: "ldap" + url, StartTLS: true}, {URL: "ldaps" + url}} {
		settings.UserDN, settings.Timeout = ldaptest.UserDN, 50*time.Millisecond
		cfg.Login.LDAP = settings
		expect(t, open(t, cfg, nil), home, "ann", "right", ErrUnavailable)
	}
}

func TestFaultsOfLDAPSettings(t *testing.T) {
	t.Parallel()
	const url = "ldap://127.0.0.1"
	for want, settings := range map[string]ini.LDAP{
		"URL":    {URL: "http://127.0.0.1"},
		"Filter": searching(url, "((uid={user})"),
		"CAFile": {URL: url, UserDN: ldaptest.UserDN, CAFile: "missing.pem"},
		"no PEM": {URL: url, UserDN: ldaptest.UserDN, CAFile: config(t, "text").Login.UsersFile},
	} {
		if _, err := New(withLDAP(t, settings, ""), nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v; want %q", err, want)
		}
	}
}
