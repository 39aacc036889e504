package monitor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/ini"
)

const second = time.Second

var (
	defaults = ini.SNMP{AverageWaitTime: 3 * second, AverageProcessTime: 30 * second, DelayThresholdTraps: time.Minute}
	epoch    = time.Unix(0, 0)
)

// play samples one application for 200 seconds, and lists the events as second:kind.
func play(cfg ini.SNMP, step func(at int, s *Sample)) (story, messages string) {
	a, s := newAlarms(cfg), Sample{Application: "reports", Engines: []EngineSample{{ID: 7}}}
	for at := 1; at <= 200; at++ {
		step(at, &s)
		samples := []Sample{s}
		if s.Application == "" {
			samples = nil
		}
		for _, e := range a.observe(epoch.Add(time.Duration(at)*second), samples) {
			story += fmt.Sprintf(" %d:%s", at, e.Kind)
			messages += e.Message + "\n"
		}
	}
	return strings.TrimSpace(story), messages
}

// stall has 10,000 quick requests a second until second 20, then 5 that wait until second 100.
func stall(at int, s *Sample) {
	switch {
	case at <= 20 || at > 100:
		s.Started, s.Waited = s.Started+10_000, s.Waited+second
	case at < 100:
		s.Pending, s.PendingWait = 5, s.PendingWait+5*second
	default:
		s.Started, s.Waited, s.Pending, s.PendingWait = s.Started+5, s.Waited+s.PendingWait, 0, 0
	}
}

// hang has quick requests until second 20, then one that never ends.
func hang(at int, s *Sample) {
	if e := &s.Engines[0]; at <= 20 {
		e.Served, e.Ran = e.Served+10_000, e.Ran+second
	} else {
		e.Busy, e.Running = 1, e.Running+second
	}
}

func TestThresholds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		cfg         ini.SNMP
		step        func(int, *Sample)
		story, says string
	}{
		"a stall after a busy time": {defaults, stall, "24:wait_time_high 84:wait_time_high 101:wait_time_recovered", "wait 4s on average"},
		"thresholds of 0 are off":   {ini.SNMP{}, func(at int, s *Sample) { stall(at, s); hang(at, s) }, "", ""},
		"a hung engine is replaced": {defaults, func(at int, s *Sample) {
			if hang(at, s); at >= 70 {
				s.Engines = []EngineSample{{ID: 8}}
			}
		}, "51:process_time_high 70:process_time_recovered", "Engine 7 of reports, whose requests took too long, is gone"},
		"each engine has its own alarm": {defaults, func(at int, s *Sample) {
			s.Engines = []EngineSample{{ID: 1}, {ID: 2}, {ID: 3}}
			if at == 5 {
				s.Engines = []EngineSample{{ID: 1, Busy: 1, Running: time.Hour}, {ID: 2, Busy: 2, Running: time.Hour}, {ID: 3}}
			}
		}, "5:process_time_high 5:process_time_high 6:process_time_recovered 6:process_time_recovered", "engine 2 of reports take 30m0s"},
		"one slow request among many quick ones": {defaults, func(_ int, s *Sample) {
			s.Started, s.Pending, s.PendingWait = s.Started+100, 1, s.PendingWait+second
		}, "", ""},
		"an alarm that is held back has no recovery": {defaults, func(at int, s *Sample) {
			s.Pending, s.PendingWait = 0, 0
			if at == 10 || at == 30 || at == 90 {
				s.Pending, s.PendingWait = 1, 5*second
			}
		}, "10:wait_time_high 11:wait_time_recovered 90:wait_time_high 91:wait_time_recovered", ""},
		"a full queue recovers only when it moves": {defaults, func(at int, s *Sample) {
			if s.Pending = 10; at >= 5 && at < 10 {
				s.Refused += 2
			} else if at > 80 {
				s.Started++
			}
		}, "5:queue_full 65:queue_full 81:queue_recovered", "refused 8 requests"},
		"timeouts add up": {defaults, func(at int, s *Sample) {
			if at <= 10 {
				s.TimedOut++
			}
		}, "1:request_timed_out 61:request_timed_out", "1 request for reports timed out.\n9 requests"},
		"a removed application clears its alarm": {defaults, func(at int, s *Sample) {
			if stall(at, s); at == 30 {
				s.Application = ""
			}
		}, "24:wait_time_high 30:wait_time_recovered", "Application reports is gone"},
		"totals that start again": {defaults, func(at int, s *Sample) {
			if s.Started, s.Waited = s.Started+100, s.Waited+second; at == 1 {
				s.TimedOut = 5
			} else if at == 100 {
				*s = Sample{Application: s.Application, TimedOut: 1}
			}
		}, "1:request_timed_out 100:request_timed_out", "timed out.\n1 request for"},
	} {
		if story, messages := play(c.cfg, c.step); story != c.story || !strings.Contains(messages, c.says) {
			t.Errorf("%s:\n got %s\nwant %s, saying %q\n%s", name, story, c.story, c.says, messages)
		}
	}
}

func TestCrashLoopIsNoFlood(t *testing.T) {
	t.Parallel()
	a, engine := newAlarms(defaults), uint64(0)
	expect := func(at int, application string, kind EventKind, want bool) {
		t.Helper()
		engine++
		if got := a.admit(Event{Kind: kind, Application: application, Engine: engine}, epoch.Add(time.Duration(at)*second)); got != want {
			t.Errorf("second %d: %s of %s sent = %v", at, kind, application, got)
		}
	}
	expect(0, "reports", CrashLoopEnded, false)
	for range 3 {
		expect(0, "reports", EngineLost, true)
	}
	expect(0, "reports", CrashLoop, true)
	for at := range 130 {
		expect(at, "reports", EngineStarted, at%60 == 0)
		expect(at, "reports", EngineLost, at%60 == 0)
		expect(at, "web", EngineLost, true)
	}
	expect(130, "reports", CrashLoop, true)
	expect(131, "reports", CrashLoopEnded, true)
	expect(131, "reports", CrashLoopEnded, false)
	expect(132, "reports", EngineLost, true)

	expect(140, "reports", CrashLoop, false)
	for at := 141; at < 400; at++ {
		if late := a.overdue(epoch.Add(time.Duration(at) * second)); (len(late) == 1) != (at == 190) {
			t.Errorf("second %d: overdue %v", at, late)
		}
	}
	expect(400, "reports", CrashLoopEnded, true)
	if n := len(a.sent) + len(a.raised) + len(a.crashLoops); n != 0 {
		t.Errorf("%d entries are remembered for nothing", n)
	}
}

func TestDamagedRecordsAreSpaced(t *testing.T) {
	t.Parallel()
	a, began := newAlarms(defaults), time.Now()
	for _, step := range []struct {
		after time.Duration
		sent  bool
	}{{0, true}, {59 * second, false}, {time.Minute, true}} {
		if sent := a.admit(Event{Kind: RecordDamaged}, began.Add(step.after)); sent != step.sent {
			t.Errorf("after %v: sent is %v", step.after, sent)
		}
	}
}
