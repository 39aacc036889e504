package integration

import (
	"fmt"
	"net"
	"net/http"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines/engine"
	"github.com/mrb-broker/mrb/internal/need"
)

// needsLoopback skips the test on a system without this loopback address.
func needsLoopback(t *testing.T, address string) {
	l, err := net.Listen("tcp", net.JoinHostPort(address, "0"))
	if err != nil {
		need.Missing(t, "the loopback address "+address)
	}
	l.Close()
}

func (b *broker) rawFrom(source, target string, header ...string) *rawConn {
	b.t.Helper()
	return dialRaw(b.t, source, b.address(), requestHead("GET /apps/"+target, header...))
}

func TestClientsMap(t *testing.T) {
	t.Parallel()
	needsLoopback(t, "127.0.0.2")
	b, s := start(t, `
		LoadBalancing = N
		TrustedProxies = 127.0.0.9
		[APPLICATION_CLIENTS_MAP]
		dev1: 127.0.0.2, 2001:db8::7
		DEV2: localhost, 127.0.1.0/24`), newTurnstile(t)
	ids := map[string]uint64{}
	for _, host := range []string{"central", "dev1", "dev2"} {
		ids[host] = b.joinEngine(engine.Options{Host: host}, s.serve)
	}
	for source, host := range map[string]string{"127.0.0.2": "dev1", "127.0.0.1": "dev2", "127.0.1.77": "dev2", "127.0.0.3": "central"} {
		equal(t, source, b.rawFrom(source, "app/free").reply().ok(t).engine(), ids[host])
	}
	equal(t, "through a proxy", b.rawFrom("127.0.0.9", "app/free", "X-Forwarded-For: 2001:db8::7").reply().engine(), ids["dev1"])
	equal(t, "claimed by anyone else", b.rawFrom("127.0.0.3", "app/free", "X-Forwarded-For: 127.0.0.2").reply().engine(), ids["central"])

	b.rawFrom("127.0.0.2", "app/own")
	own := s.next("/own")
	equal(t, "while its own is busy", b.rawFrom("127.0.0.2", "app/free").reply().engine(), ids["central"])
	own.release()

	b.rawFrom("127.0.0.3", "app/central")
	central := s.next("/central")
	stranger := b.rawFrom("127.0.0.3", "app/free")
	equal(t, "waiting_for", b.queued("app", 1, 1)[0].WaitingFor, api.WaitClientMap)
	equal(t, "a listed client passes it", b.rawFrom("127.0.0.2", "app/free").reply().engine(), ids["dev1"])
	central.release()
	equal(t, "the stranger", stranger.reply().engine(), ids["central"])
}

func TestClientsMapOverIPv6(t *testing.T) {
	t.Parallel()
	needsLoopback(t, "::1")
	b := prepare(t, "BindAddress = ::1\nLoadBalancing = N\n[APPLICATION_CLIENTS_MAP]\ndev1: ::1")
	b.launch()
	b.logged("has started")
	address, ended := fmt.Sprintf("[::1]:%d", b.port), make(chan error, 2)
	for i, host := range []string{"central", "dev1"} {
		go func() {
			ended <- engine.Serve(t.Context(), engine.HTTP(http.HandlerFunc(showRequest)), engine.Options{Broker: address, Application: "app", Host: host})
		}()
		t.Cleanup(func() { check(t, receive(t, "the engine's end", ended)) })
		b.logged(fmt.Sprintf("Engine %d of", i+1))
	}
	r := b.do("GET", "http://"+address+"/apps/app", "")
	contains(t, r.body, "X-Forwarded-For: ::1\r\n")
	equal(t, "engine", r.engine(), 2)
}

func TestTrustedProxies(t *testing.T) {
	t.Parallel()
	needsLoopback(t, "127.0.0.2")
	b := start(t, "TrustedProxies = 127.0.0.2, 10.0.0.0/8")
	b.joinEngine(engine.Options{}, showRequest)
	header := []string{"X-Forwarded-For: 192.0.2.66, 192.0.2.1", "X-Forwarded-For: 10.1.1.1", "X-Forwarded-Proto: https", "X-Forwarded-Prefix: /shop/"}

	contains(t, b.rawFrom("127.0.0.2", "app", header...).reply().body,
		"X-Forwarded-For: 192.0.2.66, 192.0.2.1, 10.1.1.1, 127.0.0.2\r\n", "X-Forwarded-Proto: https\r\n", "X-Forwarded-Prefix: /shop/apps/app\r\n")
	equal(t, "the client", b.lastLogged("app").Client, "192.0.2.1")

	lacks(t, b.rawFrom("127.0.0.3", "app", header...).reply().ok(t).body, "192.0.2", "https", "/shop")
	equal(t, "the client", b.lastLogged("app").Client, "127.0.0.3")
}
