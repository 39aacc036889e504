package dispatch

import (
	"cmp"
	"math"
	"net/http"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
)

// An engine is sidelined when it keeps failing or, under policy A, when it is
// slow. It then gets a probe now and then, and other tickets only when that beats
// waiting for the rest.
const (
	failStreak  = 5    // failures in a row that sideline an engine,
	byChance    = 1e-4 // if the other engines' requests would make such a run this rarely
	healthyRate = 0.25 // an engine that fails less often shows that the requests are not at fault

	slowStreak  = 5 // slow tickets in a row; one costly ticket says nothing of its engine
	quickStreak = 3 // quick ones in a row that bring it back
	slowMargin  = float64(time.Millisecond)
	memory      = 32 // tickets in an engine's recent time

	// A queue long enough to need a slow engine shows that the others cannot keep up,
	// and would only build up again. So the engine gives relief: no ticket waits while
	// it is free. That lasts for as long as it is kept busy.
	reliefTickets = 500
	reliefUse     = 0.8 // of its threads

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
	spread         float64 // ns, the moving average of the distance from recent
	failRate       float64 // a moving average
	everOverdue    bool

	failures, slows, quicks int // in a row
	failing, slow           bool
	filedAside              bool

	probe     *Ticket // the last one that it got while sidelined, until that ends
	gap       uint64
	probedAt  time.Duration
	probedNth uint64 // the application's Started then
	reliefEnd uint64 // in the application's Started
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
		if e.failures++; e.failures >= failStreak && !e.failing && math.Pow(e.others().failRate, float64(e.failures)) < byChance {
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

// pace follows the engine's recent time, and compares it with the others'. A ticket
// is slow if it takes twice their time, and more than mixed work makes theirs take.
func (e *Engine) pace(took float64, now time.Duration) {
	others := e.others()
	if others.recent > 0 && took > others.recent+max(others.recent, 2*others.spread)+slowMargin {
		e.slows, e.quicks = e.slows+1, 0
	} else {
		e.slows, e.quicks = 0, e.quicks+1
	}
	switch {
	case !e.slow && e.slows >= slowStreak:
		e.slow, e.recent = true, took
		e.awaitProbe(firstGap, now)
		if e.App.waiting > 0 {
			e.extendRelief()
		}
	case e.slow && e.quicks >= quickStreak:
		e.slow, e.recent, e.spread = false, cmp.Or(others.recent, took), others.spread
	case e.slow:
		e.recent += (took - e.recent) / 4
	default:
		weight := 1 / min(e.timed, memory)
		e.recent += (took - e.recent) * weight
		e.spread += (math.Abs(took-e.recent) - e.spread) * weight
	}
}

// norm is how the engines do that are not sidelined. It is zero if there are none.
type norm struct {
	recent, spread, failRate float64
	rate                     float64 // tickets that they can finish in a nanosecond
}

// normSample bounds the work of others in a large fleet.
const normSample = 16

// others is the norm that e is held to.
func (e *Engine) others() (n norm) {
	engines := e.App.engines
	count, step := 0.0, max(1, len(engines)/normSample)
	for i := 0; i < len(engines); i += step {
		o := engines[i]
		if o == e || !o.open() || o.filedAside {
			continue
		}
		count++
		if n.failRate += (o.failRate - n.failRate) / count; o.recent > 0 {
			rate := float64(o.limit*step) / o.recent
			n.rate += rate
			n.recent += (o.recent - n.recent) * rate / n.rate
			n.spread += (o.spread - n.spread) * rate / n.rate
		}
	}
	return n
}

func (e *Engine) awaitProbe(gap uint64, now time.Duration) {
	e.gap, e.probedAt, e.probedNth = gap, now, e.App.Counts.Started
}

func (e *Engine) probeDue(now time.Duration) bool {
	pause := now - e.probedAt
	switch {
	case pause >= longestPause:
		return true
	case e.probe != nil:
		return false
	case !e.failing && e.quicks > 0: // a quick probe is followed up at once
		return true
	}
	return e.App.Counts.Started >= e.probedNth+e.gap && (!e.failing || pause >= time.Duration(e.gap)*pausePerTicket)
}

func (e *Engine) noteStart(t *Ticket, now time.Duration) {
	if t.sticky {
		e.lastSticky = now
	}
	if e.failing || e.slow {
		e.probe = t
	}
	if e.failing {
		e.awaitProbe(min(2*e.gap, lastFailingGap), now)
	} else if e.slow {
		e.awaitProbe(min(2*e.gap, lastSlowGap), now)
	}
}

// lastResort returns a sidelined engine on which t is better off than in the queue, or nil.
func (d *Dispatcher) lastResort(t *Ticket, now time.Duration) *Engine {
	a := t.App
	if len(a.sidelined) == 0 {
		return nil
	}
	alone := !a.hasHealthy(t)
	e := d.best(a.sidelined, t, func(e *Engine) bool {
		return alone || !e.failing && (a.Counts.Started < e.reliefEnd || d.beatsWaiting(e, t, now))
	})
	if e != nil && !alone {
		e.extendRelief()
	}
	return e
}

// extendRelief begins relief, or adds the tickets that pass between two of a well-used engine's.
func (e *Engine) extendRelief() {
	started := e.App.Counts.Started
	if started >= e.reliefEnd {
		e.reliefEnd = started + reliefTickets
		return
	}
	between := 1 + e.others().rate*e.recent/float64(e.limit)/reliefUse
	e.reliefEnd = min(e.reliefEnd+uint64(between), started+reliefTickets)
}

// beatsWaiting reports whether t should go to a slow engine.
func (d *Dispatcher) beatsWaiting(e *Engine, t *Ticket, now time.Duration) bool {
	waited := now - t.Arrived
	size, room := d.queueOf(t.App)
	if limit, _ := d.waitLimit(t, now); size > room || waited >= limit/2 {
		return true // slow is better than refused
	}
	// The last in the queue would gain if this engine took one: it waits for all before it.
	others := e.others()
	return others.rate == 0 || max(float64(t.App.waiting)/others.rate, float64(waited))+others.recent >= e.recent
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
