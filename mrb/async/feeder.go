package async

import (
	"context"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/nudge"
	"github.com/mrb-broker/mrb/messages"
	"github.com/mrb-broker/mrb/mrb/router"
)

// parkedRetry is how often a lane whose stand-in was refused tries again.
const parkedRetry = 500 * time.Millisecond

// lane is a lane of the store that has something ready. The backlog stays in the
// store: only a bodiless stand-in for its head waits in dispatch.
type lane struct {
	messages.Head
	next   *attempt // the stand-in; nil while the lane is parked
	warned bool
}

// Run keeps a stand-in in dispatch for each lane, and starts an attempt when one
// wins a thread. When ctx ends it cancels the attempts, and waits for them.
func (r *Runner) Run(ctx context.Context) {
	defer r.attempts.Wait()
	var heads []messages.Head
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			r.takeAnswers(ctx)
			return
		case <-r.core.Fed():
		case <-r.answered:
		case <-retry:
			retry = nil
			for _, l := range r.lanes {
				if l.next == nil && !r.standIn(l) {
					retry = time.After(parkedRetry)
				}
			}
		}
		claimed, parked := r.takeAnswers(ctx)
		heads = r.core.Heads(heads[:0], r.router.SetBacklog)
		for _, h := range heads {
			parked = !r.follow(h) || parked
		}
		// Only now that their lanes have new stand-ins, or lesser work could take the threads that they free.
		for _, a := range claimed {
			a.begin(ctx)
		}
		if clear(heads); parked && retry == nil {
			retry = time.After(parkedRetry)
		}
	}
}

// follow brings a lane's stand-in up to date. It reports false if the lane is parked.
func (r *Runner) follow(h messages.Head) bool {
	l := r.lanes[h.Lane]
	if l == nil {
		l = new(lane)
		r.lanes[h.Lane] = l
	}
	moved := l.Application != h.Application
	l.Head = h
	// A stand-in that no longer waits is among the answers, and its claim brings the lane back here.
	if l.next != nil && (h.Ready == 0 || moved) && l.next.request.Withdraw() {
		l.next.request.Release()
		l.next = nil
	}
	switch {
	case l.next != nil:
		l.next.request.Follow(placeOf(h))
	case h.Ready > 0:
		return r.standIn(l)
	default:
		delete(r.lanes, h.Lane)
	}
	return true
}

func placeOf(h messages.Head) router.Place {
	return router.Place{ID: h.ID, Priority: h.Priority, Waited: h.Waited, Ready: h.Ready}
}

// standIn queues a stand-in for the lane, and reports false if its application is unknown.
func (r *Runner) standIn(l *lane) bool {
	route, err := r.router.Route([]byte(l.Application))
	if err != nil {
		r.park(l, err)
		return false
	}
	a := &attempt{runner: r, lane: l, request: r.router.NewRequest(route), begun: make(chan struct{}), left: make(chan struct{})}
	applyLaneKey(a.request, l.Key)
	l.next = a
	a.request.StandIn(placeOf(l.Head), a)
	return true
}

// park leaves a lane's work in the store until it can run.
func (r *Runner) park(l *lane, why *api.Error) {
	if !l.warned && why.Code != api.ShuttingDown {
		l.warned = true
		r.monitor.Logger().Warn().Str("application", l.Application).Msgf("Stored work for %q stays parked: %s", l.Application, why.Detail)
	}
}

// answer is called by the router, which may be running on Run's own goroutine.
func (r *Runner) answer(a *attempt) {
	r.mu.Lock()
	r.answers = append(r.answers, a)
	r.mu.Unlock()
	nudge.Send(r.answered)
}

// takeAnswers claims a message for each stand-in that has won a thread, unless ctx has ended.
// It also reports whether any lane was parked.
func (r *Runner) takeAnswers(ctx context.Context) (claimed []*attempt, parked bool) {
	r.mu.Lock()
	answers := r.answers
	r.answers = nil
	r.mu.Unlock()
	for _, a := range answers {
		l := a.lane
		l.next = nil
		// A context that is gone does not come back, so that is the request's result.
		if a.refusal != nil && a.refusal.Code != api.ContextNotFound {
			if r.park(l, a.refusal); l.Ready == 0 {
				delete(r.lanes, l.Lane)
			}
			a.request.Release()
			parked = true
			continue
		}
		if a.isRequest = l.Requests; ctx.Err() == nil {
			a.claim = r.core.Claim(l.Lane)
		}
		if a.claim == nil {
			a.yield()
			a.request.Release()
			continue
		}
		claimed = append(claimed, a)
	}
	return claimed, parked
}
