package monitor

import (
	"maps"
	"time"

	"github.com/mrb-broker/mrb/ini"
)

// alarms decides which events become traps, and which samples become events.
// It does no I/O and is given the time.
type alarms struct {
	cfg          ini.SNMP
	sent         map[subject]time.Time // while DelayThresholdTraps runs
	raised       map[subject]bool      // sent, and not yet cleared
	crashLoops   map[string]Event
	applications map[string]*watchedApplication
}

// subject is what a trap is about. Only process time tells engines apart.
type subject struct {
	kind        EventKind
	application string
	engine      uint64
}

func subjectOf(kind EventKind, e Event) subject {
	if kind != ProcessTimeHigh {
		e.Engine = 0
	}
	return subject{kind, e.Application, e.Engine}
}

var clears = map[EventKind]EventKind{
	CrashLoopEnded:       CrashLoop,
	QueueRecovered:       QueueFull,
	WaitTimeRecovered:    WaitTimeHigh,
	ProcessTimeRecovered: ProcessTimeHigh,
}

func newAlarms(cfg ini.SNMP) alarms {
	return alarms{
		cfg:          cfg,
		sent:         map[subject]time.Time{},
		raised:       map[subject]bool{},
		crashLoops:   map[string]Event{},
		applications: map[string]*watchedApplication{},
	}
}

// admit reports whether e may be sent now, and if so counts it as sent.
func (a *alarms) admit(e Event, now time.Time) bool {
	switch e.Kind {
	case CrashLoop:
		a.crashLoops[e.Application] = e
	case CrashLoopEnded:
		delete(a.crashLoops, e.Application)
	}
	if alarm, ok := clears[e.Kind]; ok {
		raised := a.raised[subjectOf(alarm, e)]
		delete(a.raised, subjectOf(alarm, e))
		return raised
	}
	s := subjectOf(e.Kind, e)
	switch e.Kind {
	case CrashLoop, QueueFull, WaitTimeHigh, ProcessTimeHigh:
		due := a.due(s, now)
		if due {
			a.raised[s] = true
		}
		return due
	case RequestTimedOut, RecordDamaged:
		return a.due(s, now)
	case EngineStarted, EngineStopped, EngineLost:
		_, looping := a.crashLoops[e.Application]
		return !looping || a.due(s, now)
	}
	return true
}

func (a *alarms) due(s subject, now time.Time) bool {
	if last, ok := a.sent[s]; ok && now.Sub(last) < a.cfg.DelayThresholdTraps {
		return false
	}
	a.sent[s] = now
	return true
}

// overdue returns the crash loops that began too soon after the last to be sent
// then, and still last. It also forgets delays that have run out.
func (a *alarms) overdue(now time.Time) (events []Event) {
	maps.DeleteFunc(a.sent, func(_ subject, last time.Time) bool { return now.Sub(last) >= a.cfg.DelayThresholdTraps })
	for _, e := range a.crashLoops {
		if !a.raised[subjectOf(CrashLoop, e)] && a.admit(e, now) {
			events = append(events, e)
		}
	}
	return events
}
