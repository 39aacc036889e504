// Package engines keeps the fleet: it starts engines, watches them, replaces
// them, and follows demand. Each engine has one goroutine for its whole life.
package engines

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines/process"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/names"
	"github.com/mrb-broker/mrb/monitor"
)

// Fleet is all the engines of a broker.
type Fleet struct {
	// LoaderTLS returns how to dial a loader whose entry asks for TLS. Set it before Apply.
	LoaderTLS func() *tls.Config

	dispatcher Dispatcher
	monitor    *monitor.Monitor
	spawner    *process.Spawner
	self       string // our own binary, which runs command engines
	hostname   string

	tasks    sync.WaitGroup // engines and rolls
	changed  chan struct{}  // wakes Run
	stopped  chan struct{}  // closed when shutdown begins
	deadline chan struct{}  // closed when it may wait no longer

	// mu guards these, and all that changes in an application, pool or engine.
	mu       sync.Mutex
	moved    sync.Cond // broadcast by publish
	cfg      *ini.Config
	apps     map[string]*application // by names.Key
	engines  map[uint64]*engine
	tokens   map[string]*engine
	lastID   uint64
	stopping bool
	killLeft bool // at the deadline
}

// application is the engines under one name.
type application struct {
	*ini.Application
	listedIn *ini.Config // nil if only engines started by hand have named it
	pools    []*pool
	engines  []*engine // of its pools, and started by hand; oldest first
	supply   Supply    // as last told to the dispatcher
	restarts int
	lastExit *api.Exit
}

// New returns a fleet that starts nothing before Apply.
func New(d Dispatcher, m *monitor.Monitor, spawner *process.Spawner) (*Fleet, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	hostname, err := os.Hostname()
	f := &Fleet{
		dispatcher: d, monitor: m, spawner: spawner, self: self, hostname: hostname,
		changed: make(chan struct{}, 1), stopped: make(chan struct{}), deadline: make(chan struct{}),
		apps: map[string]*application{}, engines: map[uint64]*engine{}, tokens: map[string]*engine{},
	}
	f.moved.L = &f.mu
	return f, err
}

// Run follows demand, and samples CPU and memory, until ctx ends.
func (f *Fleet) Run(ctx context.Context) {
	var sampler sync.WaitGroup
	defer sampler.Wait()
	sampler.Go(func() {
		for sleep(ctx, time.Second) {
			f.spawner.Sample()
		}
	})
	// The pause after each pass keeps a flood of waiting requests from making this loop spin.
	for next := time.Second; sleep(ctx, time.Millisecond); next = f.scale() {
		select {
		case <-ctx.Done():
		case <-f.dispatcher.Wanted():
		case <-f.changed:
		case <-time.After(next):
		}
	}
}

// Shutdown asks every engine to end, and waits for that for up to timeout. With
// TerminateEnginesDuringShutdown, what is left then is killed.
func (f *Fleet) Shutdown(timeout time.Duration) {
	f.mu.Lock()
	f.stopping, f.killLeft = true, f.cfg.TerminateEnginesDuringShutdown && timeout > 0
	close(f.stopped)
	for _, e := range f.engines {
		// Running requests get most of the time. The rest is for the engine to end in.
		e.retire(timeout-min(timeout/4, time.Second), "the broker shuts down")
	}
	f.mu.Unlock()
	timer := time.AfterFunc(timeout, func() { close(f.deadline) })
	f.tasks.Wait()
	timer.Stop()
}

// application finds an application. The fleet is locked.
func (f *Fleet) application(name string) (*application, error) {
	if f.stopping {
		return nil, errShuttingDown()
	}
	if a := f.apps[names.Key(name)]; a != nil {
		return a, nil
	}
	return nil, api.Refused(api.AppNotFound, "there is no application %.100q; check the name against mgrb.ini, or run: mrb query applications", name)
}

func errShuttingDown() *api.Error {
	return api.Refused(api.ShuttingDown, "the broker is shutting down")
}

func (f *Fleet) event(kind monitor.EventKind, a *application, format string, args ...any) {
	f.monitor.Event(monitor.Event{Kind: kind, Application: a.Name, Message: fmt.Sprintf(format, args...)})
}

// until waits for a change among the engines. The fleet is locked, except while this waits.
func (f *Fleet) until(holds func() bool) {
	for !holds() {
		f.moved.Wait()
	}
}

// unlocked runs wait without the fleet's lock.
func (f *Fleet) unlocked(wait func()) {
	f.mu.Unlock()
	defer f.mu.Lock()
	wait()
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
