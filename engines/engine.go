package engines

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines/process"
	"github.com/mrb-broker/mrb/engines/proxy"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/nudge"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/monitor"
)

// engine is one engine, from its start to its end.
type engine struct {
	fleet *Fleet
	id    uint64
	app   *application
	pool  *pool // nil if it was started by hand
	order
	origin  api.Origin
	slot    int
	token   string
	started time.Time

	nudge      chan struct{}      // makes its goroutine look again
	registered chan wire.Register // gets one value, once it can take requests
	ready      chan struct{}      // closed once it does
	gone       chan struct{}      // closed once it is forgotten
	helpers    sync.WaitGroup     // its prober, and the link to its loader
	ctx        context.Context    // ends when it is retired, or lost
	cancel     context.CancelFunc

	// Its parts, which depend on origin and kind.
	process *process.Process
	link    *link
	server  *proxy.Target
	prober  *prober
	seat    Seat

	kind    ini.Kind
	hosts   []string  // the one to show first
	address string    // of an HTTP server
	port    int       // that we chose for it
	claim   io.Closer // on that
	pid     int
	offered wire.Register
	state   api.EngineState
	since   time.Time
	readyAt time.Time
	watchdog

	blocked   bool
	dismissed bool          // nothing may take its place
	reason    string        // why it is retired; "" if it is not
	drainBy   time.Time     // when running work stops mattering
	grace     time.Duration // to end in, once it has drained
	leaving   chan struct{} // closed when it is retired
	covered   bool          // another engine takes its place already
	heir      *order        // to start as soon as it is gone
	next      *engine       // what has taken its place
	failure   error         // why it ended unasked
}

// add records a new engine. The fleet is locked.
func (f *Fleet) add(a *application, p *pool, o order, origin api.Origin) *engine {
	f.lastID++
	e := &engine{
		fleet: f, id: f.lastID, app: a, pool: p, order: o, origin: origin, kind: cmp.Or(o.recipe.Kind, ini.Native),
		started: time.Now(), state: api.Starting, since: time.Now(), hosts: hostNames(f.hostname, "localhost"),
		nudge: make(chan struct{}, 1), registered: make(chan wire.Register, 1),
		ready: make(chan struct{}), gone: make(chan struct{}), leaving: make(chan struct{}),
	}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	taken := map[int]bool{}
	for _, other := range a.engines {
		taken[other.slot] = taken[other.slot] || other.origin == origin || other.local() && e.local()
	}
	for taken[e.slot] {
		e.slot++
	}
	f.engines[e.id], a.engines = e, append(a.engines, e)
	return e
}

// launch starts an engine of the pool. The fleet is locked, and not stopping.
func (f *Fleet) launch(p *pool, o order) *engine {
	o.recipe = cmp.Or(o.recipe, p.recipe)
	origin := o.recipe.Origin
	if o.borrower != "" {
		origin = api.Lent
	}
	e := f.add(p.app, p, o, origin)
	if host, _, err := net.SplitHostPort(o.recipe.Address); err == nil {
		e.hosts = f.namesOf(host, "")
	}
	f.publish(p.app)
	f.tasks.Go(e.live)
	return e
}

// live is the engine's goroutine.
func (e *engine) live() {
	err := e.start()
	if err == nil {
		err = e.watch()
	}
	err = e.end(err)
	e.fleet.mu.Lock()
	defer e.fleet.mu.Unlock()
	e.forget(err)
}

// errRetired ends a start that is not wanted any more.
var errRetired = errors.New("was retired before it was ready")

// startTimeout is the failure of an engine that did not become ready.
type startTimeout time.Duration

func (t startTimeout) Error() string {
	return fmt.Sprintf("was not ready within StartTimeout (%v)", time.Duration(t))
}

// start returns once the engine takes requests.
func (e *engine) start() (err error) {
	f := e.fleet
	f.mu.Lock()
	limit, cfg := e.app.StartTimeout, f.cfg
	f.mu.Unlock()
	timeout := time.After(limit)
	switch e.origin {
	case api.Spawned, api.Lent:
		err = e.spawn(cfg)
	case api.Remote:
		err = e.borrow(cfg)
	case api.Address:
		e.serveHTTP(e.recipe.Address, cfg)
		timeout = nil // something else runs it, and may take its time
	}
	if err == nil {
		exited, unlinked := e.endings()
		select {
		case r := <-e.registered:
			return e.attach(r)
		case <-exited:
			err = errExited
		case <-unlinked:
			err = errUnlinked
		case <-timeout:
			err = startTimeout(limit)
		case <-e.leaving:
			err = errRetired
		}
	}
	return err
}

// The ways that an engine is lost. end finds out more.
var (
	errExited   = errors.New("exited")
	errUnlinked = errors.New("lost its link")
)

// endings returns the channels that close when the process and the link end; nil where there is none.
func (e *engine) endings() (exited, unlinked <-chan struct{}) {
	e.fleet.mu.Lock()
	defer e.fleet.mu.Unlock()
	if e.process != nil {
		exited = e.process.Done()
	}
	if e.link != nil {
		unlinked = e.link.done
	}
	return exited, unlinked
}

// attach hands a ready engine to the dispatcher.
func (e *engine) attach(r wire.Register) (err error) {
	f := e.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	if e.retiring() {
		return errRetired
	}
	e.offered, e.pid = r, cmp.Or(e.pid, r.PID)
	offer := Offer{
		ID: e.id, Application: e.app.Name, Threads: r.Threads, MaxThreads: r.MaxThreads, Priority: r.Priority,
		Supervised: e.pool != nil && e.origin != api.Address, ByHand: e.origin == api.ByHand, Lent: e.origin == api.Lent,
		MaxRequests: e.recipe.MaxRequests, Notify: func() { nudge.Send(e.nudge) },
	}
	if e.origin == api.Remote {
		e.kind, e.hosts = ini.Kind(r.Kind), f.namesOf(e.hosts[0], r.Host)
	} else if e.origin == api.Spawned && r.Host != "" {
		e.hosts = hostNames(r.Host, e.hosts...)
	}
	if offer.Target, offer.Hosts = e.server, e.hosts; e.link != nil {
		offer.Target, offer.ContextEnded = e.linkTarget(r), e.link.endContext
		e.welcome()
	}
	if e.kind != ini.Process {
		if e.seat, err = f.dispatcher.Attach(offer); err != nil {
			return fmt.Errorf("was refused: %w", err)
		}
	}
	if e.readyAt, e.heard, e.looked = time.Now(), time.Now(), time.Now(); e.pool != nil {
		e.pool.threads = r.Threads
	}
	e.replaces = nil
	close(e.ready)
	e.refresh()
	e.event(monitor.EngineStarted, "is ready with %d threads", r.Threads)
	f.publish(e.app)
	nudge.Send(f.changed)
	return nil
}

// await returns once the engine is ready, or else with why it never will be.
func (e *engine) await(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-e.ready:
	case <-e.gone:
	}
	if isClosed(e.ready) {
		return nil
	}
	return e.startFailed()
}

// retire stops new work, lets running work go on for drain, and then ends the
// engine. A second call can only shorten that time. The fleet is locked.
func (e *engine) retire(drain time.Duration, reason string) {
	if by := time.Now().Add(drain); !e.retiring() || by.Before(e.drainBy) {
		e.drainBy, e.grace = by, max(drain, shortestGrace)
	}
	if !e.retiring() {
		e.reason = reason
		close(e.leaving)
		if e.seat != nil {
			e.seat.SetDraining(true)
		}
		e.refresh()
		e.fleet.publish(e.app)
	}
	nudge.Send(e.nudge)
}

func (e *engine) retiring() bool { return e.reason != "" }

// local reports whether this broker runs the engine's process.
func (e *engine) local() bool { return e.origin == api.Spawned || e.origin == api.Lent }

// working reports whether the engine has become ready, and is to stay.
func (e *engine) working() bool { return isClosed(e.ready) && !e.retiring() }

// coming reports whether the engine will soon take this broker's requests, if all goes well.
func (e *engine) coming() bool {
	return !isClosed(e.ready) && !e.retiring() && e.origin != api.Address && e.origin != api.Lent
}

// decided reports whether the engine's start is over, for better or worse.
func (e *engine) decided() bool { return isClosed(e.ready) || isClosed(e.gone) }

// activity is what the dispatcher knows; an engine without a seat has no work.
func (e *engine) activity() Activity {
	if e.seat == nil {
		return Activity{Drained: true, Reachable: true}
	}
	return e.seat.Activity()
}

// refresh works out the engine's state. The fleet is locked.
func (e *engine) refresh() {
	state := api.Ready
	switch activity := e.activity(); {
	case e.retiring(), e.blocked && !activity.Drained:
		state = api.Draining
	case !isClosed(e.ready):
		state = api.Starting
	case e.blocked:
		state = api.Blocked
	case !activity.Reachable:
		state = api.Unresponsive
	}
	if state != e.state {
		e.state, e.since = state, time.Now()
	}
}

func (e *engine) String() string { return fmt.Sprintf("engine %d of %q", e.id, e.app.Name) }

// event reports something that the engine is or has done. The fleet is locked.
func (e *engine) event(kind monitor.EventKind, format string, args ...any) {
	where := cmp.Or(e.address, e.hosts[0])
	if e.pid != 0 {
		where = fmt.Sprintf("%s, pid %d", where, e.pid)
	}
	e.fleet.monitor.Event(monitor.Event{
		Kind: kind, Application: e.app.Name, Engine: e.id, Host: e.hosts[0],
		Message: fmt.Sprintf("Engine %d of %q (%s) %s", e.id, e.app.Name, where, fmt.Sprintf(format, args...)),
	})
}
