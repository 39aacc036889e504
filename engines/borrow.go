package engines

import (
	"context"
	"fmt"
	"io"
	"net"
	"strconv"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines/proxy"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/call"
	"github.com/mrb-broker/mrb/internal/nudge"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/monitor"
)

// A remote engine is a link to a loader, which starts the engine, answers for it
// as an engine would, and ends it with the link. So every kind of engine works, and
// the loader never needs to reach the asking broker. lend.go is the other end.

// borrow asks the engine's loader to start it.
func (e *engine) borrow(cfg *ini.Config) error {
	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	e.helpers.Go(func() {
		select {
		case <-e.leaving:
			cancel()
		case <-ctx.Done():
		}
	})
	e.fleet.mu.Lock()
	dialer := e.loaderDialer(wire.RoleBroker)
	e.fleet.mu.Unlock()
	conn, err := dialer.Dial(ctx)
	if err != nil {
		return fmt.Errorf("could not be asked of its loader at %s: %w", e.recipe.Address, err)
	}
	conn.SendJSON(wire.TypeLoad, 0, wire.Load{Application: e.recipe.RemoteName, Broker: cfg.BrokerName})
	l := newLink(conn, true)
	e.fleet.mu.Lock()
	e.link = l
	e.event(monitor.EngineSpawned, "is starting at its loader")
	e.fleet.mu.Unlock()
	e.helpers.Go(func() {
		_ = l.serve(func(r wire.Register) (func(), error) { // end reads the cause from the link
			e.registered <- r
			return func() { nudge.Send(e.nudge) }, nil
		})
	})
	return nil
}

// loaderDialer is the way to the engine's loader. The fleet is locked.
func (e *engine) loaderDialer(role wire.Role) wire.Dialer {
	loader, _ := api.ParseBroker(e.recipe.Address) // ini has checked it
	d := wire.Dialer{Address: loader.Inside(), Role: role, Timeout: e.fleet.cfg.CommTimeout}
	if e.recipe.TLS {
		d.TLS = e.fleet.LoaderTLS()
	}
	if password := e.pool.entry.Password; password != "" {
		d.Authorization = wire.Basic(api.UserSupervisor, password)
	}
	return d
}

// linkTarget returns the Target of an engine on a link. The fleet is locked.
func (e *engine) linkTarget(r wire.Register) call.Target {
	if e.origin != api.Remote || e.kind != ini.HTTP {
		return e.link
	}
	dialer := e.loaderDialer(wire.RoleTunnel)
	dialer.Header.Add(api.HeaderEngine, strconv.FormatUint(r.Engine, 10))
	e.server = proxy.New(proxy.Options{
		Host: e.hosts[0], CommTimeout: dialer.Timeout,
		Dial: func(ctx context.Context) (net.Conn, error) {
			dialer := dialer
			if dialer.TLS != nil {
				dialer.TLS = e.fleet.LoaderTLS() // the engine may outlive a certificate
			}
			conn, in, err := dialer.Upgrade(ctx)
			return upgraded{conn, in}, err
		},
	})
	return remoteServer{e.link, e.server}
}

// remoteServer is a remote HTTP engine. A WebSocket does not fit in a link, so it
// gets a connection of its own through the loader.
type remoteServer struct {
	link    *link
	tunnels *proxy.Target
}

func (s remoteServer) Start(c *call.Call) {
	if c.Upgrade {
		s.tunnels.Start(c)
	} else {
		s.link.Start(c)
	}
}

func (s remoteServer) Cancel(id uint64) {
	s.link.Cancel(id)
	s.tunnels.Cancel(id)
}

func (s remoteServer) Grant(id uint64, n int) {
	s.link.Grant(id, n)
	s.tunnels.Grant(id, n)
}

type upgraded struct {
	net.Conn
	in io.Reader
}

func (u upgraded) Read(p []byte) (int, error) { return u.in.Read(p) }
