package access

import (
	"net/netip"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/monitor/audit"
)

func rulesOf(t *testing.T, cfg *ini.Config) *Rules {
	t.Helper()
	log, err := audit.New(cfg, func(string) {})
	if err != nil {
		t.Fatal(err)
	}
	r, err := New(cfg, Sources{Salt: "salt", Audit: log, Engine: func(string) string { return "" }}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Shutdown)
	return r
}

func TestOnlyALocalCallerControlsAnOpenBroker(t *testing.T) {
	rules := rulesOf(t, new(ini.Config))
	for c, allowed := range map[[2]string]bool{
		{"127.0.0.1", "LOCALHOST"}: true, {"::1", "::1"}: true, {"127.0.0.2", "127.0.0.1"}: true,
		{"192.0.2.1", "localhost"}: false, {"127.0.0.1", "localhost.example.test"}: false, {"127.0.0.1", "0.0.0.0"}: false, {"127.0.0.1", ""}: false,
	} {
		// No password is set, so no password is the right one.
		shown := Shown{Origin: Origin{Peer: netip.MustParseAddr(c[0]), Host: c[1]}, Authorization: []byte(wire.Basic("supervisor", "any"))}
		if p, err := new(Session).Permit(t.Context(), rules, &shown, Control); (err == nil) != allowed || p.Secret() {
			t.Errorf("from %s to %q: %v", c[0], c[1], err)
		}
	}
}

func TestANameOrAPasswordAloneIsNobody(t *testing.T) {
	cfg := new(ini.Config)
	cfg.PasswordSupervisor = "s3cret"
	rules := rulesOf(t, cfg)
	for _, value := range []string{wire.Basic("an API key", ""), wire.Basic("", "s3cret"), wire.Basic("", "a guess"), "Basic !!!", "Basic", "Digest YTpi", ""} {
		if v := rules.judge(t.Context(), []byte(value), netip.Addr{}, true); v != (verdict{}) {
			t.Errorf("%q is %+v", value, v)
		}
	}
}

func TestANameMeansOneKindOfClient(t *testing.T) {
	cfg := &ini.Config{Applications: []*ini.Application{{Name: "reports"}}}
	users := []string{"ann", "reports", "CN=till"}
	cfg.Labels = map[string]ini.Labels{"ann": 1, "reports": 2, "CN=till": 4}
	cfg.Groups = []*ini.Group{
		{Name: "named ", Users: users}, {Name: "ldap ", Users: users, Authenticators: []string{"ldap"}},
		{Name: "mixed ", Users: users, Authenticators: []string{"ldap", "engine"}}, {Name: "issued ", Authenticators: []string{"CN=CA"}}, {Name: "open"},
	}
	rules := rulesOf(t, cfg)
	type want struct {
		groups string
		labels ini.Labels
	}
	for who, want := range map[[2]string]want{
		{"ann", "users"}: {"named open", 1}, {"ann", "ldap"}: {"named ldap mixed open", 1}, {"ann", ""}: {"open", 0},
		{"Reports", "engine"}: {"named mixed open", 2}, {"reports", "ldap"}: {"ldap open", 0}, {"reports", "users"}: {"open", 0},
		{"CN=till", "CN=CA"}: {"named issued open", 4}, {"CN=till", "ldap"}: {"open", 0}, {"ann", "CN=CA"}: {"issued open", 0},
	} {
		g, groups := rules.grantOf(api.Client{User: who[0], Authenticator: who[1], Channel: api.Encrypted}), ""
		for _, group := range g.groups {
			groups += group.Name
		}
		if groups != want.groups || g.labels != want.labels {
			t.Errorf("%q: in %q with the labels %b, want %v", who, groups, g.labels, want)
		}
	}
}

func TestOnlyATrustedProxyIsBelievedOfTLS(t *testing.T) {
	cfg := new(ini.Config)
	cfg.TrustedProxies = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	rules := rulesOf(t, cfg)
	for _, c := range []struct {
		peer, proto string
		encrypted   bool
		want        api.Channel
	}{
		{"10.0.0.1", "https", false, api.Encrypted}, {"10.0.0.1", "http", true, api.Plain}, {"10.0.0.1", "https, http", false, api.Plain},
		{"192.0.2.1", "https", false, api.Plain}, {"192.0.2.1", "http", true, api.Encrypted}, {"192.0.2.1", "", false, api.Plain},
		{"127.0.0.1", "", false, api.Local}, {"127.0.0.1", "https", false, api.Plain},
	} {
		o := Origin{Peer: netip.MustParseAddr(c.peer), OnThisHost: c.peer == "127.0.0.1", Encrypted: c.encrypted, Forwarded: c.proto != "", ForwardedProto: []byte(c.proto)}
		if got := rules.channel(&o); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestClientIsTheLastAddressThatAProxyVouchesFor(t *testing.T) {
	cfg := new(ini.Config)
	cfg.TrustedProxies = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	for forwarded, want := range map[string]string{
		"": "10.0.0.1", "unknown": "10.0.0.1", "192.0.2.1, ": "10.0.0.1", "192.0.2.1,junk,10.0.0.2": "10.0.0.2",
		"192.0.2.66, 192.0.2.1, 10.0.0.2": "192.0.2.1", "192.0.2.1:4711": "192.0.2.1", "::ffff:192.0.2.1": "192.0.2.1", "[2001:db8::1]:80": "2001:db8::1",
	} {
		if got := rulesOf(t, cfg).Client(netip.MustParseAddr("10.0.0.1"), []byte(forwarded)); got.String() != want {
			t.Errorf("%q: got %v, want %s", forwarded, got, want)
		}
	}
}

func TestARepeatedCallAllocatesNothing(t *testing.T) {
	cfg := new(ini.Config)
	cfg.Groups = []*ini.Group{{Name: "tills", Users: []string{"CN=till"}, CanCall: []string{"app"}}}
	rules, session := rulesOf(t, cfg), new(Session)
	shown := &Shown{Origin: Origin{Encrypted: true}, Authorization: []byte(wire.Basic("its", "own")), Subject: "CN=till", Issuer: "CN=CA"}
	if n := testing.AllocsPerRun(100, func() {
		if _, err := session.Call(t.Context(), rules, shown, "app"); err != nil {
			t.Fatal(err)
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestOnlyAnEnginesTokenIsSecretAndOthersAreLookedUpOnce(t *testing.T) {
	rules, session, lookUps := rulesOf(t, new(ini.Config)), new(Session), 0
	rules.Engine = func(token string) string {
		lookUps++
		return map[string]string{"ours": "app"}[token]
	}
	isSecret := func(authorization string) bool {
		c, _ := session.Call(t.Context(), rules, &Shown{Authorization: []byte(authorization)}, "app")
		return c.Secret()
	}
	if first := isSecret("Bearer theirs"); first || isSecret("Bearer theirs") || lookUps != 1 || !session.caller.Until.IsZero() {
		t.Errorf("an application's own token is secret, or is looked up again: %d times so far", lookUps)
	}
	if !isSecret("Bearer ours") || !isSecret("bearer  ours") {
		t.Error("an engine's token is not secret")
	}
}
