package engines

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/nudge"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/monitor"
)

const (
	// shortestGrace is the time to end in for an engine whose work is not waited for.
	shortestGrace = time.Second
	// exitLag is how long a process whose link has ended gets to show why.
	exitLag = 250 * time.Millisecond
)

// exitError is the failure of a process that ended by itself.
type exitError struct {
	code   int
	reason string
}

func (e exitError) Error() string { return "ended with " + e.reason }

// end returns once nothing is left of the engine, or the shutdown can wait no
// longer. cause is nil if it was retired; the result is why it failed, if it did.
func (e *engine) end(cause error) error {
	f := e.fleet
	f.mu.Lock()
	grace, state := e.grace, e.activity()
	if !state.Drained || state.Overdue || !isClosed(e.ready) {
		grace = shortestGrace
	}
	if e.seat != nil {
		e.seat.Detach()
	}
	e.cancel() // under the lock, so that no link registers after l is read
	l := e.link
	f.mu.Unlock()

	if cause == nil || errors.Is(cause, errRetired) {
		cause = nil
		if !e.askToEnd(l, grace) {
			e.release(l) // its process lives on, and the next start kills it
			return nil
		}
	} else {
		cause = e.explain(cause, l)
	}
	if e.process != nil {
		e.process.Kill()
		<-e.process.Done()
	}
	e.release(l)
	return cause
}

// askToEnd gives the engine grace to end in. It reports whether what is left may be killed.
func (e *engine) askToEnd(l *link, grace time.Duration) bool {
	f := e.fleet
	exited, ended := e.endings()
	if l != nil {
		l.conn.SendJSON(wire.TypeTerminate, 0, wire.Terminate{GraceMS: grace.Milliseconds()})
	}
	if e.process != nil {
		if ended = exited; l == nil {
			e.process.Terminate()
		}
	}
	if ended == nil {
		return true
	}
	select {
	case <-ended:
		return true
	case <-time.After(grace):
		return true
	case <-f.stopped: // ShutdownTimeout takes the place of grace
	}
	select {
	case <-ended:
		return true
	case <-f.deadline:
	}
	if e.process != nil && !f.killLeft {
		e.process.Terminate()
	}
	return f.killLeft
}

// explain turns the first sign of an engine's loss into its cause.
func (e *engine) explain(cause error, l *link) error {
	if errors.Is(cause, errUnlinked) {
		if e.process != nil {
			select {
			case <-e.process.Done():
				cause = errExited
			case <-time.After(exitLag):
			}
		}
		if peer, told := errors.AsType[wire.PeerError](l.conn.Err()); told && e.origin == api.Remote {
			return loaderSays{peer.Cause}
		}
	}
	switch {
	case errors.Is(cause, errUnlinked):
		return fmt.Errorf("%w: %w", cause, l.conn.Err())
	case errors.Is(cause, errExited):
		return exitError{e.process.Exit().Code, e.process.Exit().Reason}
	}
	return cause
}

// release closes the engine's connections, which ends the requests that still run on it.
func (e *engine) release(l *link) {
	if l != nil {
		l.close()
	}
	if e.server != nil {
		e.server.Close()
	}
	if e.claim != nil {
		e.claim.Close()
	}
	e.helpers.Wait()
}

// forget removes an ended engine, and starts what takes its place. The fleet is locked.
func (e *engine) forget(cause error) {
	f, a := e.fleet, e.app
	delete(f.engines, e.id)
	delete(f.tokens, e.token)
	a.engines = slices.DeleteFunc(a.engines, func(other *engine) bool { return other == e })
	asked := e.retiring() && !e.deserted
	if e.failure = cause; cause == nil && e.deserted {
		e.failure = errors.New("chose to end")
	}
	if asked || cause == nil && e.pool == nil {
		e.failure = nil
		e.event(monitor.EngineStopped, "has ended: %s", e.reason)
	} else {
		e.recordExit()
		e.event(monitor.EngineLost, "%v", e.failure)
	}
	switch {
	case f.stopping || e.pool == nil:
	case e.heir != nil:
		e.next = f.launch(e.pool, *e.heir)
	case e.origin == api.Lent: // its borrower decides
	case e.trial && !isClosed(e.ready):
		e.giveBack()
	case !asked && !e.covered:
		e.recover()
	case asked && isClosed(e.ready):
		e.settle()
	}
	f.publish(a)
	nudge.Send(f.changed)
	close(e.gone)
}

func (e *engine) recordExit() {
	exit := &api.Exit{Engine: e.id, Time: time.Now(), Code: -1, Reason: e.failure.Error()}
	if exited, ok := errors.AsType[exitError](e.failure); ok {
		exit.Code = exited.code
	}
	if e.process != nil {
		exit.Output = e.process.Exit().Output
	}
	e.app.lastExit = exit
}

// recover is the watchdog's answer to a lost engine: a reload, and a back-off if it keeps happening.
func (e *engine) recover() {
	f, p, a := e.fleet, e.pool, e.app
	attempt, wasReady := e.attempt+1, isClosed(e.ready)
	if attempt >= loopLength && p.attempt < loopLength {
		f.event(monitor.CrashLoop, a, "%q is in a crash loop, and restarts with a growing delay: engine %d %v", a.Name, e.id, e.failure)
	}
	p.attempt, p.due = max(p.attempt, attempt), time.Now().Add(backOff(attempt))
	away := e.origin == api.Remote && loaderIsAway(e.failure)
	reload := f.cfg.Reload || away
	if reload && (e.permanent || wasReady && !away) {
		a.restarts++
		p.owed = append(p.owed, order{permanent: e.permanent, arguments: e.arguments, attempt: attempt, due: p.due})
		f.payOwed(a)
	}
	// Requests need not wait for an engine that cannot start. A single failure may be bad luck.
	_, slow := errors.AsType[startTimeout](e.failure)
	hope := slices.ContainsFunc(a.engines, func(o *engine) bool { return o.working() || o.heir != nil || o.coming() && o.attempt == 0 }) ||
		slices.ContainsFunc(a.pools, func(o *pool) bool { return o.attempt == 0 && o.canGrow() })
	if !wasReady && !away && !hope && (slow || attempt > 1 || !reload && !p.canGrow()) {
		f.dispatcher.RefuseWaiting(a.Name, e.startFailed())
	}
}

// settle ends the back-off that this engine was a part of. The fleet is locked.
func (e *engine) settle() {
	if e.attempt > 0 {
		e.attempt = 0
		e.fleet.calm(e.pool)
	}
}

// startFailed is the error for those who waited for an engine that has ended.
func (e *engine) startFailed() *api.Error {
	return api.Refused(api.StartFailed, "engine %d could not start: it %v; for its output, run: mrb logs --engine %d",
		e.id, cmp.Or(e.failure, errRetired), e.id)
}

// loaderSays is a loader's own account of why a remote engine ended.
type loaderSays struct{ cause *api.Error }

func (e loaderSays) Error() string { return "failed at its loader: " + e.cause.Detail }

// loaderIsAway reports whether a remote engine failed through no fault of its own.
func loaderIsAway(failure error) bool {
	says, ok := errors.AsType[loaderSays](failure)
	return !ok || says.cause.Code != api.EngineLost && says.cause.Code != api.StartFailed
}
