// Package engine is the core that runs in a native engine: it registers with the
// broker, and runs a handler for each request.
//
//	err := engine.Serve(ctx, func(w *engine.Reply, r *engine.Request) {
//		io.Copy(w, r)
//	}, engine.Options{Threads: 8})
package engine

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/secure"
	"github.com/mrb-broker/mrb/internal/wire"
)

// Handler answers one request. Its thread is free, and the reply ends, when it
// returns; it keeps neither argument. HTTP makes one from an http.Handler.
type Handler func(w *Reply, r *Request)

// Options describes an engine. A spawned engine needs only Threads.
type Options struct {
	// Threads is how many requests run at once; the CPU count by default.
	Threads int
	// MaxThreads is the hard limit when the broker has FloatingLicense, and lets
	// this engine borrow others' threads; Threads by default.
	MaxThreads int
	// Priority is the engine's LoadBalancingPriority, 1 to 5; its application's by default.
	Priority int

	// Broker is [tls://]host:BrokerPort; $MRB_BROKER or 127.0.0.1:5115 by default.
	Broker string
	// TLS, if set, is used whatever Broker says, except by a spawned engine. Without it, a tls://
	// address is verified against $MRB_CA or the system's roots, and is shown $MRB_CERT and $MRB_KEY.
	TLS *tls.Config
	// Application is the name to serve; $MRB_APPLICATION by default.
	Application string
	// User is the login of an engine started by hand: one in a group with CanServe, or supervisor by default.
	User string
	// Password is that user's; $MRB_PASSWORD by default.
	Password string
	// Host is the name that EnginesPriority and the clients map know; the host name by default.
	Host string

	// OnContextEnd, if set, is told when a context that this engine held has
	// closed, so that its state can go. It must not block.
	OnContextEnd func(id string)
	// Logf reports a lost link or a handler's panic; log.Printf by default.
	Logf func(format string, args ...any)
}

// The delay before an engine started by hand dials again.
const (
	firstRedial = 50 * time.Millisecond
	lastRedial  = 2 * time.Second
)

// Serve runs the engine. It returns nil when the broker tells it to end or, after
// finishing its running requests, when ctx ends. A spawned engine returns an
// error when its broker is gone; one started by hand reconnects, and returns an
// error only if the broker refuses it.
func Serve(ctx context.Context, handler Handler, opts Options) error {
	dialer, spawned, err := opts.complete()
	if err != nil {
		return err
	}
	for delay := firstRedial; ; delay = min(2*delay, lastRedial) {
		conn, err := dialer.Dial(ctx)
		if err == nil {
			s := newSession(conn, handler, &opts, !spawned)
			if err = s.run(ctx); s.welcomed {
				delay = firstRedial
			}
		}
		_, refused := errors.AsType[*api.Error](err)
		switch {
		case err == nil || ctx.Err() != nil:
			return nil //nolint:nilerr // the caller asked for the end
		case spawned || refused && !passes(err):
			return fmt.Errorf("broker at %s: %w", opts.Broker, err)
		case delay == firstRedial:
			opts.Logf("no link to the broker at %s; trying again until there is: %v", opts.Broker, err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(delay):
		}
	}
}

// passes reports whether a refusal may be over by the next try.
func passes(err error) bool {
	return errors.Is(err, api.ShuttingDown) || errors.Is(err, api.EngineLost) || errors.Is(err, api.LoginUnavailable) || errors.Is(err, api.AuditUnavailable)
}

// complete fills in the defaults, and returns the way to the broker.
func (o *Options) complete() (d wire.Dialer, spawned bool, err error) {
	token := os.Getenv(api.EnvToken)
	spawned = token != "" && (o.Broker == "" || o.Broker == os.Getenv(api.EnvBroker))
	broker, err := api.ParseBroker(cmp.Or(o.Broker, os.Getenv(api.EnvBroker)))
	if err != nil {
		return d, false, err
	}
	o.Broker = broker.String()
	if o.Application = cmp.Or(o.Application, os.Getenv(api.EnvApplication)); o.Application == "" {
		return d, false, errors.New("an engine started by hand must name its application")
	}
	if o.Threads < 0 || o.MaxThreads < 0 || o.MaxThreads > 0 && o.MaxThreads < o.Threads {
		return d, false, fmt.Errorf("threads (%d) must be positive, and within the most threads (%d)", o.Threads, o.MaxThreads)
	}
	o.Threads = cmp.Or(o.Threads, min(runtime.NumCPU(), cmp.Or(o.MaxThreads, runtime.NumCPU())))
	o.MaxThreads = cmp.Or(o.MaxThreads, o.Threads)
	if o.Host == "" {
		o.Host, _ = os.Hostname() // without one, the broker shows our address
	}
	if o.Logf == nil {
		o.Logf = log.Printf
	}
	d = wire.Dialer{Address: broker.Inside(), Role: wire.RoleEngine, Timeout: wire.DefaultTimeout}
	if spawned {
		d.Authorization = "Bearer " + token
		return d, true, nil
	}
	if password := cmp.Or(o.Password, os.Getenv(api.EnvPassword)); password != "" {
		d.Authorization = wire.Basic(cmp.Or(o.User, api.UserSupervisor), password)
	}
	d.TLS, err = secure.For(broker, o.TLS)
	return d, false, err
}
