// Package audit records who did what, when and from where, as lines of JSON.
package audit

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/nudge"
	"github.com/mrb-broker/mrb/monitor/logs"
)

// Log is the audit log. Write also works before Run and after it.
type Log struct {
	warn     func(string)
	settings atomic.Pointer[settings] // changes under mu, with the turn
	full     chan struct{}
	changed  chan struct{}
	meters   meters

	turn    chan struct{} // held by the one goroutine that writes to the file
	failing bool          // belongs to the turn

	mu      sync.Mutex
	next    *batch
	flood   flood
	lost    int // records that were dropped and are not yet reported
	stopped bool
}

type settings struct {
	ini.Audit
	file io.Writer // nil unless Enabled
}

func (s *settings) wants(c Category) bool {
	return s.Enabled && slices.Contains(s.Categories, string(c))
}

func (s *settings) waits() bool { return s.Required || s.Buffer == 1 }

// New creates the file, so that a bad path fails the start. warn is told when records
// are lost; it must not write to the Log.
func New(cfg *ini.Config, warn func(string)) (*Log, error) {
	l := &Log{
		warn: warn, full: make(chan struct{}, 1), changed: make(chan struct{}, 1), turn: make(chan struct{}, 1),
		next: newBatch(), meters: meters{byName: map[meterName]*Meter{}, since: time.Now()},
	}
	s, err := new(settings).succeed(cfg.Audit)
	if err != nil {
		return nil, err
	}
	l.settings.Store(s)
	return l, nil
}

// succeed keeps a file whose settings stay, so that its failure does not hold up a reload.
func (s *settings) succeed(a ini.Audit) (*settings, error) {
	switch {
	case !a.Enabled:
		return &settings{Audit: a}, nil
	case s.Enabled && a.File == s.File && a.MaxSize == s.MaxSize && a.MaxFiles == s.MaxFiles && a.Required == s.Required:
		return &settings{a, s.file}, nil
	}
	file, err := logs.OpenPrivate(a.File, a.MaxSize, a.MaxFiles, a.Required)
	if err != nil {
		return nil, fmt.Errorf("[AUDIT] File: %w", err)
	}
	return &settings{a, file}, nil
}

// Prepare checks the settings of a reload. Records from before commit go to the old file.
func (l *Log) Prepare(cfg *ini.Config) (commit, abort func(), err error) {
	s, err := l.settings.Load().succeed(cfg.Audit)
	if err != nil {
		return nil, nil, err
	}
	return func() {
		if !s.wants(Usage) || s.UsageInterval == 0 {
			l.recordUsage()
		}
		l.turn <- struct{}{}
		l.writeNext(s)
		<-l.turn
		nudge.Send(l.changed)
	}, func() {}, nil // the file is open only during a write
}

// Wants reports whether records of the category are kept.
func (l *Log) Wants(c Category) bool { return l.settings.Load().wants(c) }

// Waits reports whether Write waits for the disk.
func (l *Log) Waits() bool { return l.settings.Load().waits() }

// Write records r, and waits for the disk only with Required or Buffer = 1. An error means
// that r is Required and may not be on disk, so call Write before the operation, and again
// after one that failed.
func (l *Log) Write(r Record) error {
	if !l.Wants(r.Category) {
		return nil
	}
	line := entry{Record: r}.line()

	l.mu.Lock()
	s, b := l.settings.Load(), l.next
	wait := s.waits() || l.stopped
	switch {
	case r.refusal() && !l.flood.admit(r.Address, len(line), s.MaxSize):
		wait = false
	case !wait && len(b.lines) > room(r.Category):
		l.lost++
	default:
		b.add(line)
	}
	if !wait && (b.records >= s.Buffer || len(b.lines) >= batchSize) {
		nudge.Send(l.full)
	}
	l.mu.Unlock()

	if !wait {
		return nil
	}
	if l.await(b); s.Required && b.err != nil {
		return fmt.Errorf("write the audit log: %w", b.err)
	}
	return nil
}

// Run writes what is buffered, and the periodic records. It flushes when ctx ends.
func (l *Log) Run(ctx context.Context) {
	var writes, usage pace
	summaries := time.Tick(floodWindow)
	for ctx.Err() == nil {
		s := l.settings.Load()
		select {
		case <-ctx.Done():
		case <-l.changed:
		case <-l.full:
		case <-writes.every(s.WriteInterval):
		case <-usage.every(s.UsageInterval):
			l.recordUsage()
		case <-summaries:
			l.recordFlood()
		}
		l.flush()
	}
	l.mu.Lock()
	l.stopped = true
	l.mu.Unlock()
	l.recordUsage()
	l.recordFlood()
	l.flush()
	if l.lostRecords() > 0 {
		l.warn(fmt.Sprintf("%d audit records were dropped, and the audit log could not be told.", l.lostRecords()))
	}
}

// A pace ticks at an interval that a reload may change. At 0 it never ticks.
type pace struct {
	interval time.Duration
	ticks    <-chan time.Time
}

func (p *pace) every(interval time.Duration) <-chan time.Time {
	if interval != p.interval {
		*p = pace{interval, time.Tick(interval)}
	}
	return p.ticks
}
