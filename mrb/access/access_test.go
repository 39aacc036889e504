package access

import (
	"net/netip"
	"testing"

	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/wire"
)

func TestOnlyALocalCallerControlsAnOpenBroker(t *testing.T) {
	rules := New(new(ini.Config), "salt")
	for c, allowed := range map[[2]string]bool{
		{"127.0.0.1", "LOCALHOST"}: true, {"::1", "::1"}: true, {"127.0.0.2", "127.0.0.1"}: true,
		{"192.0.2.1", "localhost"}: false, {"127.0.0.1", "localhost.example.test"}: false, {"127.0.0.1", "0.0.0.0"}: false, {"127.0.0.1", ""}: false,
	} {
		// No password is set, so no password is the right one.
		id := rules.Identify([]byte(wire.Basic("supervisor", "any")))
		if _, err := rules.Check(id, Origin{Peer: netip.MustParseAddr(c[0]), Host: c[1]}, Control); (err == nil) != allowed || id.IsBrokers() {
			t.Errorf("from %s to %q: %v", c[0], c[1], err)
		}
	}
}

func TestANameAloneIsNobody(t *testing.T) {
	rules := New(new(ini.Config), "salt")
	for _, value := range []string{wire.Basic("an API key", ""), "Basic !!!", "Basic", "Digest YTpi", ""} {
		if id := rules.Identify([]byte(value)); id != (Identity{}) {
			t.Errorf("%q is %+v", value, id)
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
		if got := New(cfg, "salt").Client(netip.MustParseAddr("10.0.0.1"), []byte(forwarded)); got.String() != want {
			t.Errorf("%q: got %v, want %s", forwarded, got, want)
		}
	}
}
