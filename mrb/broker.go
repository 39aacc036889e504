// Package mrb is the broker: it wires the parts together, starts them, reloads
// them and shuts them down.
package mrb

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines"
	"github.com/mrb-broker/mrb/engines/process"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/monitor"
	"github.com/mrb-broker/mrb/monitor/audit"
	"github.com/mrb-broker/mrb/mrb/access"
	"github.com/mrb-broker/mrb/mrb/async"
	"github.com/mrb-broker/mrb/mrb/certs"
	"github.com/mrb-broker/mrb/mrb/front"
	"github.com/mrb-broker/mrb/mrb/router"
	"github.com/mrb-broker/mrb/mrb/spool"
)

// Options is how to run a broker.
type Options struct {
	ConfigPath string           // "" is ./mgrb.ini, if there is one
	Console    io.Writer        // gets the log
	Reload     <-chan os.Signal // each value reloads
}

type broker struct {
	opts    Options
	monitor *monitor.Monitor
	router  *router.Router
	fleet   *engines.Fleet
	front   *front.Front
	async   *async.Runner
	certs   certs.Store
	audit   *audit.Log
	sources access.Sources
	durable

	started  atomic.Bool
	stopping atomic.Bool         // set under mu
	shutdown chan *time.Duration // holds the first request for one

	mu    sync.Mutex // held while a configuration is applied
	cfg   *ini.Config
	rules *access.Rules
}

// Serve runs a broker until ctx ends or it is told to shut down.
func Serve(ctx context.Context, opts Options) error {
	cfg, err := ini.Load(opts.ConfigPath)
	if err != nil {
		return api.Refused(api.ConfigInvalid, "%v", err)
	}
	// The ports come first: a second broker must fail before it touches the first one's files.
	outside, err := listen(cfg.BindAddress, cfg.BrokerPort, "BrokerPort")
	if err != nil {
		return err
	}
	defer outside.Close()
	inside, err := listen(cfg.BindAddress, cfg.BrokerPort+1, "the port after BrokerPort")
	if err != nil {
		return err
	}
	defer inside.Close()
	data, err := openDataDir(cfg.DataDir)
	if err != nil {
		return fmt.Errorf("DataDir %s: %w", cfg.DataDir, err)
	}
	defer data.unlock()
	b := &broker{opts: opts, cfg: cfg, shutdown: make(chan *time.Duration, 1)}
	commitCerts, err := b.certs.Prepare(cfg.TLS)
	if err != nil {
		return api.Refused(api.ConfigInvalid, "%v", err)
	}
	commitCerts()
	if b.monitor, err = monitor.New(cfg, opts.Console); err != nil {
		return err
	}
	defer background(b.monitor.Run)()
	if b.audit, err = audit.New(cfg, func(message string) { b.event(monitor.Fault, "%s", message) }); err != nil {
		return api.Refused(api.ConfigInvalid, "%v", err)
	}
	defer background(b.audit.Run)()
	return b.run(ctx, data, outside, inside)
}

func listen(address netip.Addr, port int, name string) (net.Listener, error) {
	l, err := net.Listen("tcp", netip.AddrPortFrom(address, uint16(port)).String())
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("port %d (%s) is in use on %v; stop what listens there, or choose another BrokerPort", port, name, address)
	} else if err != nil {
		return nil, fmt.Errorf("listen on %s; check BindAddress and BrokerPort: %w", name, err)
	}
	return l, nil
}

// background starts run, and returns what stops it and waits for it.
func background(run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { run(ctx) })
	return func() {
		cancel()
		wg.Wait()
	}
}

// run starts the parts, and stops them in the reverse order.
func (b *broker) run(ctx context.Context, data *dataDir, outside, inside net.Listener) (err error) {
	cfg := b.cfg
	spawner := process.NewSpawner(data.path("engines"))
	killed, err := spawner.Open()
	if err != nil {
		return err
	}
	defer spawner.Close()
	b.router = router.New(b.monitor, data.lastID)
	if b.fleet, err = engines.New(b.router, b.monitor, spawner); err != nil {
		return err
	}
	b.fleet.LoaderTLS = b.certs.Client
	b.sources = access.Sources{Salt: data.salt, Audit: b.audit, Engine: b.fleet.ApplicationOf}
	if b.rules, err = access.New(cfg, b.sources, nil); err != nil {
		return api.Refused(api.ConfigInvalid, "%v", err)
	}
	defer b.rules.Shutdown()
	if err := b.record("start", "", nil); err != nil {
		return fmt.Errorf("[AUDIT] has Required: %w", err)
	}
	defer func() { _ = b.record("stop", "", err) }() // it is too late to refuse
	if err := b.openStore(data.path("store")); err != nil {
		return err
	}
	defer background(func(ctx context.Context) { data.keepIDs(ctx, b.router.LastID, b.monitor.Logger()) })()
	defer background(b.core.Run)()
	b.async = async.New(b.core, b.router, b.monitor)
	b.front = &front.Front{Broker: b, Router: b.router, Fleet: b.fleet, Monitor: b.monitor, Messages: b.core, Async: b.async, Certs: &b.certs, Audit: b.audit}
	if b.front.Spool, err = spool.Open(data.path("spool"), b.core); err != nil {
		return err
	}

	scheme := "http"
	if cfg.TLS.Certificate != "" {
		scheme = "https"
	}
	b.event(monitor.BrokerStarted, "Broker %s has started: applications at %s://%v/apps/, the API at %[2]s://%[4]v/api/", cfg.BrokerName, scheme, outside.Addr(), inside.Addr())
	defer b.event(monitor.BrokerStopped, "Broker %s has stopped", cfg.BrokerName)
	if killed > 0 {
		b.event(monitor.Fault, "Killed %d processes that the last broker here left running", killed)
	}
	_, wait := b.apply(cfg, b.router.Prepare(ctx, cfg))
	defer background(b.router.Run)()
	defer background(b.fleet.Run)()
	defer background(b.async.Run)()
	defer background(func(ctx context.Context) { b.front.Serve(ctx, outside, inside) })()

	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() {
		_ = wait() // each engine that failed has had its event
		b.started.Store(true)
	})
	var timeout *time.Duration
	for running := true; running; {
		select {
		case <-b.opts.Reload:
			tasks.Go(b.reloadBySignal)
		case timeout = <-b.shutdown:
			running = false
		case <-ctx.Done():
			running = false
		}
	}
	b.stop(timeout)
	return nil
}

func (b *broker) stop(timeout *time.Duration) {
	b.mu.Lock()
	if b.stopping.Store(true); timeout == nil {
		timeout = &b.cfg.ShutdownTimeout
	}
	b.mu.Unlock()
	b.event(monitor.Instruction, "Told to shut down within %v", *timeout)
	b.async.Stop()
	b.router.Stop()
	b.fleet.Shutdown(*timeout)
}

// Shutdown begins the shutdown.
func (b *broker) Shutdown(timeout *time.Duration) {
	select {
	case b.shutdown <- timeout:
	default:
	}
}

// Ready returns nil once the first engines have started or failed to, and until shutdown.
func (b *broker) Ready() error {
	switch {
	case b.stopping.Load():
		return errShuttingDown()
	case !b.started.Load():
		return api.Refused(api.AppInUse, "the broker is starting its first engines")
	}
	return nil
}

func errShuttingDown() error { return api.Refused(api.ShuttingDown, "the broker is shutting down") }

// record tells the audit log of what the broker does, or has failed to, with no request to do so.
func (b *broker) record(action, detail string, failure error) error {
	r := audit.Record{Category: audit.Broker, Action: action, Detail: detail}
	if failure != nil {
		r.Outcome = "failed: " + api.AsError(failure).Detail
	}
	return b.audit.Write(r)
}

func (b *broker) event(kind monitor.EventKind, format string, args ...any) {
	b.monitor.Event(monitor.Event{Kind: kind, Message: fmt.Sprintf(format, args...)})
}
