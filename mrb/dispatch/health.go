package dispatch

import (
	"net/http"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
)

// An engine is sidelined when it keeps failing or, under policy A, when it is
// slow. It then gets a probe now and then, and other tickets only when that beats
// waiting for the rest.
const (
	failStreak  = 5    // failures in a row that sideline an engine
	healthyRate = 0.25 // an engine that fails less often shows that the requests are not at fault

	slowStreak  = 5 // slow tickets in a row; one costly ticket says nothing of its engine
	quickStreak = 3 // quick ones in a row that bring it back
	slowFactor  = 2 // a slow ticket takes this many times the other engines' recent time,
	slowMargin  = float64(time.Millisecond)

	// Probes grow rarer: these many of the application's tickets pass between two.
	firstGap       = 25
	lastFailingGap = 100
	lastSlowGap    = 400
	pausePerTicket = 5 * time.Millisecond // for each of those, so that a busy broker fails few probes
	longestPause   = 30 * time.Second     // so that a quiet one still probes
)

// health is what an engine's tickets have shown.
type health struct {
	served, failed uint64
	ran            time.Duration
	timed          float64 // tickets in average
	average        float64 // ns, over its life; failures would flatter it, and are left out
	recent         float64 // ns, a moving average
	failRate       float64 // a moving average
	everOverdue    bool

	failures, slows, quicks int // in a row
	failing, slow           bool
	filedAside              bool

	gap       uint64
	probedAt  time.Duration
	probedNth uint64 // the application's Started then
}

type verdict uint8

const (
	succeeded verdict = iota
	failed
	cutShort // says only that the ticket would have taken longer
)

func judge(status int, err *api.Error) verdict {
	switch {
	case err != nil && err.Code != api.EngineLost && err.Code != api.EngineFailed:
		return cutShort
	case err != nil || status >= http.StatusInternalServerError && status != http.StatusNotImplemented:
		return failed
	}
	return succeeded
}

func (d *Dispatcher) observe(e *Engine, run time.Duration, v verdict, now time.Duration) {
	e.served++
	e.ran += run
	e.lastUsed = now
	took := float64(run)
	switch v {
	case failed:
		e.failed++
		e.failRate += (1 - e.failRate) / 8
		if e.failures++; e.failures >= failStreak && !e.failing {
			e.failing = true
			e.awaitProbe(firstGap, now)
		}
		return
	case cutShort:
		if took < e.recent {
			return
		}
	case succeeded:
		e.failRate -= e.failRate / 8
		e.failures, e.failing = 0, false
	}
	e.timed++
	e.average += (took - e.average) / e.timed
	if d.settings.Policy == ini.Adaptive {
		e.pace(took, now)
	} else {
		e.recent = e.average
	}
}

// pace follows the engine's recent time, and compares it with the others'.
func (e *Engine) pace(took float64, now time.Duration) {
	usual, _ := e.othersPace()
	if usual > 0 && took > slowFactor*usual+slowMargin {
		e.slows, e.quicks = e.slows+1, 0
	} else {
		e.slows, e.quicks = 0, e.quicks+1
	}
	switch {
	case !e.slow && e.slows >= slowStreak:
		e.slow, e.recent = true, took
		e.awaitProbe(firstGap, now)
	case e.slow && e.quicks >= quickStreak:
		e.slow, e.recent = false, usual
	case e.slow:
		e.recent += (took - e.recent) / 4
	default:
		e.recent += (took - e.recent) / min(e.timed, 32)
	}
}

// paceSample bounds the work of othersPace in a large fleet.
const paceSample = 32

// othersPace returns the recent time of a ticket on the engines that are not
// sidelined, and how many tickets they finish in a nanosecond. Both are 0 if there are none.
func (e *Engine) othersPace() (usual, rate float64) {
	engines := e.App.engines
	threads, step := 0, max(1, len(engines)/paceSample)
	for i := 0; i < len(engines); i += step {
		if o := engines[i]; o != e && o.open() && !o.filedAside && o.recent > 0 {
			threads += o.limit
			rate += float64(o.limit) / o.recent
		}
	}
	if threads == 0 {
		return 0, 0
	}
	return float64(threads) / rate, rate * float64(step)
}

func (e *Engine) awaitProbe(gap uint64, now time.Duration) {
	e.gap, e.probedAt, e.probedNth = gap, now, e.App.Counts.Started
}

func (e *Engine) probeDue(now time.Duration) bool {
	pause := now - e.probedAt
	switch {
	case e.busy > 0:
		return false
	case pause >= longestPause, !e.failing && e.quicks > 0: // a quick probe is followed up at once
		return true
	}
	return e.App.Counts.Started >= e.probedNth+e.gap && (!e.failing || pause >= time.Duration(e.gap)*pausePerTicket)
}

func (e *Engine) noteStart(t *Ticket, now time.Duration) {
	if t.sticky {
		e.lastSticky = now
	}
	if e.failing {
		e.awaitProbe(min(2*e.gap, lastFailingGap), now)
	} else if e.slow {
		e.awaitProbe(min(2*e.gap, lastSlowGap), now)
	}
}

// beatsWaiting reports whether t is better off on this sidelined engine than in the queue.
func (e *Engine) beatsWaiting(t *Ticket, now time.Duration) bool {
	if !e.App.hasHealthy(t) {
		return true
	}
	if e.failing {
		return false
	}
	// The last in the queue would gain if this engine took one: it waits for all before it.
	usual, rate := e.othersPace()
	return rate == 0 || max(float64(e.App.waiting)/rate, float64(now-t.Arrived))+usual >= e.recent
}

// hasHealthy reports whether an engine that does well could take t once it has room.
func (a *Application) hasHealthy(t *Ticket) bool {
	for _, e := range a.engines {
		if e.open() && e.serves(t) && !e.filedAside && e.failRate < healthyRate {
			return true
		}
	}
	return false
}
