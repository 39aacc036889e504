// Package logs writes the broker's logs: the console, Log, ActivityLog, syslog,
// ContextsUsageLog and the recent lines in memory. Each has a bounded queue and
// a goroutine of its own, so no caller waits for one and none waits for another.
package logs

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/monitor/internal/crew"
)

// patience is how long a shutdown or a reload waits for a sink to finish.
const patience = 500 * time.Millisecond

// Logs is safe for concurrent use.
type Logs struct {
	logger  zerolog.Logger
	detail  atomic.Uint32 // of the Log file
	dropped atomic.Uint64
	colour  bool
	crew    crew.Crew
	ring    ring
	quota   quota

	mu      sync.Mutex // gives every sink the same order; never held for I/O
	sinks   sinks
	scratch bytes.Buffer
	encoder zerolog.Logger // writes to scratch
}

// sinks holds nil for what is switched off.
type sinks [5]*sink

const (
	toConsole = iota
	toLog
	toActivity
	toSyslog
	toContexts
)

// New opens the logs of cfg. Lines queue until Run, which also closes them.
func New(cfg *ini.Config, console io.Writer) (*Logs, error) {
	l := &Logs{colour: wantsColour(console)}
	l.encoder = zerolog.New(&l.scratch)
	l.logger = zerolog.New(messages{l}).Sample(messages{l}).Hook(messages{l})
	commit, _, err := l.Prepare(cfg)
	if err != nil {
		return nil, err
	}
	commit()
	if console != nil {
		l.install(toConsole, l.newSink("the console", unclosed{console}))
	}
	return l, nil
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

// Run writes until ctx ends, and then what is left.
func (l *Logs) Run(ctx context.Context) {
	l.crew.Start()
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			l.reportLosses(false)
		case <-ctx.Done():
			l.reportLosses(true)
			l.crew.Stop(patience)
			l.ring.close()
			return
		}
	}
}

// Prepare opens the logs of cfg; commit switches to them. Unchanged files are
// opened afresh too, which is what logrotate expects of a reload.
func (l *Logs) Prepare(cfg *ini.Config) (commit, abort func(), err error) {
	var next sinks
	abort = func() {
		for _, s := range next {
			if s != nil {
				s.out.Close()
			}
		}
	}
	for _, want := range []struct {
		slot  int
		key   string
		on    bool
		opens func(*ini.Config) (io.WriteCloser, error)
	}{
		{toLog, "Log", cfg.Log.Path != "", openLog},
		{toActivity, "ActivityLog", cfg.ActivityLog != "", openActivityLog},
		{toSyslog, "Syslog", cfg.Syslog != "", openSyslog},
		{toContexts, "ContextsUsageLog", cfg.ContextsUsage, openContextsLog},
	} {
		if !want.on {
			continue
		}
		out, err := want.opens(cfg)
		if err != nil {
			abort()
			return nil, nil, fmt.Errorf("[MRB_ENV] %s: %w", want.key, err)
		}
		next[want.slot] = l.newSink(want.key, out)
	}
	if next[toLog] != nil {
		next[toLog].buffered = cfg.Log.Sync == "N"
	}
	return func() {
		for slot := toLog; slot < len(next); slot++ {
			l.report(l.install(slot, next[slot]), true)
		}
		l.detail.Store(uint32(detailOf(cfg.Log)))
	}, abort, nil
}

// install puts s in a slot and returns the sink that it retires. That one
// writes its last lines first, since both may have the same file.
func (l *Logs) install(slot int, s *sink) (old *sink) {
	l.mu.Lock()
	defer l.mu.Unlock()
	old, l.sinks[slot] = l.sinks[slot], s
	var previous *crew.Worker
	if old != nil {
		previous = old.worker
		previous.Retire()
	}
	if s != nil {
		s.worker = l.crew.Add(func(ctx context.Context) {
			if previous != nil {
				previous.Wait(patience / 2)
				previous = nil // or each sink would keep all those before it alive
			}
			s.run(ctx)
		})
	}
	return old
}

// Dropped counts the bytes that were meant for a log and did not reach it.
func (l *Logs) Dropped() uint64 { return l.dropped.Load() }

func (l *Logs) reportLosses(final bool) {
	for _, f := range l.quota.renew(final) {
		l.logger.Warn().Str("event", "output_dropped").Str("application", f.application).Uint64("engine", f.engine).
			Msgf("Engine %d of %s printed too much: %d bytes of its output were dropped.", f.engine, f.application, f.bytes)
	}
	l.mu.Lock()
	sinks := l.sinks
	l.mu.Unlock()
	for _, s := range sinks {
		l.report(s, final)
	}
}

func (l *Logs) report(s *sink, final bool) {
	if news := s.news(final); news != "" {
		l.logger.Warn().Msg(news)
		l.Activity(news)
	}
}
