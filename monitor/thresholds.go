package monitor

import (
	"fmt"
	"time"

	"github.com/mrb-broker/mrb/monitor/internal/text"
)

// Sample is the state of one application. Totals count from its start.
type Sample struct {
	Application string
	Started     uint64        // total of requests that left the queue, to run or by timing out
	Waited      time.Duration // total of their waits
	Pending     int
	PendingWait time.Duration // of the pending requests together, so far
	Refused     uint64        // total of -198
	TimedOut    uint64        // total of -104 and -110
	Engines     []EngineSample
}

// EngineSample is the state of one engine.
type EngineSample struct {
	ID      uint64
	Host    string
	Served  uint64        // total
	Ran     time.Duration // total
	Busy    int
	Running time.Duration // of the running requests together, so far
}

const (
	minWindow = 3 * time.Second
	maxWindow = time.Minute

	queueCalm = 5 * time.Second // without a refusal, before a queue has recovered
)

type watchedApplication struct {
	waits              window
	refusals, timeouts tally
	fullAt             time.Time // of the last refusal
	startedThen        uint64
	engines            map[uint64]*watchedEngine
}

type watchedEngine struct {
	host string
	runs window
}

// observation is one call of observe, and gathers the events that are admitted.
type observation struct {
	*alarms
	now    time.Time
	events []Event
}

func (a *alarms) observe(now time.Time, samples []Sample) []Event {
	o := observation{alarms: a, now: now}
	gone := a.applications
	a.applications = make(map[string]*watchedApplication, len(samples))
	for _, s := range samples {
		w := gone[s.Application]
		if w == nil {
			w = &watchedApplication{}
		}
		delete(gone, s.Application)
		a.applications[s.Application] = w
		o.waitTime(w, s)
		o.queue(w, s)
		o.timeouts(w, s)
		o.processTimes(w, s)
	}
	for name, w := range gone {
		o.processTimes(w, Sample{Application: name})
		for _, kind := range []EventKind{WaitTimeRecovered, QueueRecovered, CrashLoopEnded} {
			o.raise(Event{Kind: kind, Application: name}, "Application %s is gone, and so is its %s alarm.", name, clears[kind])
		}
	}
	return o.events
}

func (o *observation) raise(e Event, format string, args ...any) bool {
	if !o.admit(e, o.now) {
		return false
	}
	e.Message = fmt.Sprintf(format, args...)
	o.events = append(o.events, e)
	return true
}

func (o *observation) waitTime(w *watchedApplication, s Sample) {
	limit := o.cfg.AverageWaitTime
	average := w.waits.average(point{o.now, s.Started, s.Waited}, s.Pending, s.PendingWait, limit)
	if limit > 0 && average > limit {
		o.raise(Event{Kind: WaitTimeHigh, Application: s.Application},
			"Requests for %s wait %v on average, above AverageWaitTime (%v), with %d in the queue.", s.Application, average, limit, s.Pending)
	} else {
		o.raise(Event{Kind: WaitTimeRecovered, Application: s.Application},
			"Requests for %s no longer wait too long: %v on average.", s.Application, average)
	}
}

func (o *observation) queue(w *watchedApplication, s Sample) {
	if w.refusals.update(s.Refused) {
		w.fullAt, w.startedThen = o.now, s.Started
	}
	if n := w.refusals.unreported; n > 0 && o.raise(Event{Kind: QueueFull, Application: s.Application},
		"The queue reached QueueMaxSize and refused %s for %s.", text.Count(n, "request"), s.Application) {
		w.refusals.unreported = 0
	}
	// Silence alone is no recovery: the requesters may just have given up.
	if o.now.Sub(w.fullAt) >= queueCalm && (s.Pending == 0 || s.Started > w.startedThen) {
		o.raise(Event{Kind: QueueRecovered, Application: s.Application}, "The queue takes requests for %s again.", s.Application)
	}
}

func (o *observation) timeouts(w *watchedApplication, s Sample) {
	w.timeouts.update(s.TimedOut)
	if n := w.timeouts.unreported; n > 0 && o.raise(Event{Kind: RequestTimedOut, Application: s.Application},
		"%s for %s timed out.", text.Count(n, "request"), s.Application) {
		w.timeouts.unreported = 0
	}
}

func (o *observation) processTimes(w *watchedApplication, s Sample) {
	limit, gone := o.cfg.AverageProcessTime, w.engines
	w.engines = make(map[uint64]*watchedEngine, len(s.Engines))
	for _, e := range s.Engines {
		watched := gone[e.ID]
		if watched == nil {
			watched = &watchedEngine{host: e.Host}
		}
		delete(gone, e.ID)
		w.engines[e.ID] = watched
		average := watched.runs.average(point{o.now, e.Served, e.Ran}, e.Busy, e.Running, limit)
		if limit > 0 && average > limit {
			o.raise(Event{Kind: ProcessTimeHigh, Application: s.Application, Engine: e.ID, Host: e.Host},
				"Requests on engine %d of %s take %v on average, above AverageProcessTime (%v).", e.ID, s.Application, average, limit)
		} else {
			o.raise(Event{Kind: ProcessTimeRecovered, Application: s.Application, Engine: e.ID, Host: e.Host},
				"Requests on engine %d of %s no longer take too long: %v on average.", e.ID, s.Application, average)
		}
	}
	for id, e := range gone {
		o.raise(Event{Kind: ProcessTimeRecovered, Application: s.Application, Engine: id, Host: e.host},
			"Engine %d of %s, whose requests took too long, is gone.", id, s.Application)
	}
}

// tally turns a total into the number that no event has told of yet.
type tally struct{ total, unreported uint64 }

func (t *tally) update(total uint64) (rose bool) {
	if total < t.total { // removed and added again between two samples
		t.total = 0
	}
	t.unreported += total - t.total
	rose, t.total = total > t.total, total
	return rose
}

// window holds the recent totals of finished requests, oldest first.
type window []point

type point struct {
	at    time.Time
	count uint64
	sum   time.Duration
}

// average adds p, and averages the requests that finished in the window with
// those still open. The window is as long as the limit: by the time stalled
// requests are that old, the quick ones before them have left it.
func (w *window) average(p point, open int, openSum, limit time.Duration) time.Duration {
	points := *w
	if len(points) == 0 || p.count < points[len(points)-1].count {
		points = window{{at: p.at}}
	}
	points = append(points, p)
	for p.at.Sub(points[1].at) >= min(max(limit, minWindow), maxWindow) {
		points = points[1:]
	}
	*w = points
	count := p.count - points[0].count + uint64(open)
	if count == 0 {
		return 0
	}
	return ((p.sum - points[0].sum + openSum) / time.Duration(count)).Round(time.Millisecond)
}
