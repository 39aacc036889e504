package engines

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/monitor"
)

var errSilentBorrower = errors.New("the asking broker does not answer I-AM-ALIVE")

// Requests handles the frames of the requests for a lent engine.
type Requests func(application string, engine uint64) (func(*wire.Frame) error, error)

// loan is this broker as a loader: one engine, started for the broker at the other end of conn.
type loan struct {
	conn       *wire.Conn
	engine     *engine
	requests   func(*wire.Frame) error
	interval   chan time.Duration
	unanswered atomic.Int32
}

// ServeLoan runs an asking broker's link until it ends, and then ends the engine. vet may refuse the loan.
func (f *Fleet) ServeLoan(conn *wire.Conn, requests Requests, vet func(application string) error) {
	l := &loan{conn: conn, interval: make(chan time.Duration, 1)}
	late := f.expectFirstFrame(conn)
	defer late.Stop()
	ctx, cancel := context.WithCancel(context.Background())
	var speaker sync.WaitGroup
	_ = conn.Serve(func(frame *wire.Frame) (err error) { // the engine's event reports the end
		if l.engine != nil {
			return l.receive(frame)
		}
		late.Stop()
		var name string
		if l.engine, name, err = f.lend(frame, vet); err != nil {
			return err
		}
		speaker.Go(func() { l.speak(ctx) })
		l.requests, err = requests(name, l.engine.id)
		return err
	})
	cancel()
	speaker.Wait()
	if l.engine != nil {
		l.release(0, "the link to "+l.engine.borrower+" has ended")
	}
}

func (f *Fleet) lend(frame *wire.Frame, vet func(string) error) (e *engine, application string, err error) {
	var load wire.Load
	if frame.Type != wire.TypeLoad {
		return nil, "", frame.Unexpected()
	} else if err := frame.JSON(&load); err != nil {
		return nil, "", err
	} else if err := vet(load.Application); err != nil {
		return nil, "", err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	a, err := f.application(load.Application)
	if err != nil {
		return nil, "", err
	}
	i := slices.IndexFunc(a.pools, func(p *pool) bool { return p.recipe.Origin == api.Spawned })
	if i < 0 {
		return nil, "", errNoEntry(a)
	}
	p := a.pools[i]
	borrower := "the broker " + load.Broker[:min(len(load.Broker), maxNameLength)]
	f.event(monitor.Instruction, a, "Told by %s to start an engine of %q", borrower, a.Name)
	if p.recall == nil {
		return f.launch(p, order{borrower: borrower}), a.Name, nil
	}
	e = f.launch(p, order{borrower: borrower, recipe: p.recall.recipe, trial: true})
	p.recall.lent <- e
	p.recall = nil
	return e, a.Name, nil
}

// speak tells the asking broker what its engine would, until ctx ends.
func (l *loan) speak(ctx context.Context) {
	e, f := l.engine, l.engine.fleet
	if e.await(ctx) != nil {
		if ctx.Err() == nil {
			l.conn.Close(e.refusal())
		}
		return
	}
	f.mu.Lock()
	r := e.offered
	r.Kind, r.Engine, r.Host, r.PID = string(e.kind), e.id, f.hostname, e.pid
	beat := time.Tick(f.cfg.CommTimeout) // until the borrower, which may be gone by now, names its interval
	f.mu.Unlock()
	l.conn.SendJSON(wire.TypeRegister, 0, r)
	for leaving := e.leaving; ; {
		select {
		case <-ctx.Done():
			return
		case interval := <-l.interval:
			beat = time.Tick(interval)
		case <-beat:
			if l.unanswered.Add(1) > endedAfter {
				l.conn.Abort(errSilentBorrower)
			}
			l.conn.Send(wire.TypeAlive, 0, nil)
		case <-leaving:
			l.conn.Send(wire.TypeDrain, 0, nil)
			leaving = nil
		case <-e.gone:
			if e.failure == nil {
				l.conn.Close(wire.ErrClosed)
			} else {
				l.conn.Close(api.Interrupted(api.EngineLost, "engine %d %v", e.id, e.failure))
			}
			return
		}
	}
}

// refusal tells a borrower why its engine, which is gone, never became ready. After
// anything but START_FAILED it asks again, whatever its Reload says.
func (e *engine) refusal() *api.Error {
	switch {
	case isClosed(e.fleet.stopped):
		return errShuttingDown()
	case e.failure == nil:
		return api.Refused(api.Conflict, "engine %d %v", e.id, errRetired)
	case e.trial: // the next one gets the old recipe
		return api.Refused(api.Conflict, "engine %d %v", e.id, e.failure)
	}
	return api.Refused(api.StartFailed, "engine %d %v", e.id, e.failure)
}

func (l *loan) receive(f *wire.Frame) error {
	switch f.Type {
	case wire.TypeWelcome:
		var w wire.Welcome
		err := f.JSON(&w)
		select {
		case <-l.interval:
		default:
		}
		l.interval <- time.Duration(w.AliveMS) * time.Millisecond
		return err
	case wire.TypeAlive:
		l.unanswered.Store(0)
	case wire.TypeTerminate:
		var t wire.Terminate
		err := f.JSON(&t)
		l.release(time.Duration(t.GraceMS)*time.Millisecond, l.engine.borrower+" is done with it")
		return err
	case wire.TypeContextEnd:
		l.engine.fleet.mu.Lock()
		defer l.engine.fleet.mu.Unlock()
		if to := l.engine.link; to != nil {
			to.endContext(string(f.Payload))
		}
	default:
		return l.requests(f)
	}
	return nil
}

func (l *loan) release(drain time.Duration, reason string) {
	e := l.engine
	e.fleet.mu.Lock()
	defer e.fleet.mu.Unlock()
	if e.released = true; !isClosed(e.gone) {
		e.retire(drain, reason)
	}
}

// DialLent connects to a lent HTTP engine, for a WebSocket of its borrower's.
func (f *Fleet) DialLent(id uint64) (net.Conn, error) {
	f.mu.Lock()
	e, err := f.engine(id)
	timeout := f.cfg.CommTimeout
	if err == nil && (e.origin != api.Lent || e.address == "") {
		err = api.Refused(api.Conflict, "%v is not a lent HTTP engine", e)
	}
	if err != nil {
		f.mu.Unlock()
		return nil, err
	}
	address := e.address
	f.mu.Unlock()
	return net.DialTimeout("tcp", address, timeout)
}
