// Package monitor tells the operator what the broker does: it routes events to
// the logs and to SNMP receivers, and watches the thresholds. Only TestTrap,
// Lines and Prepare ever wait for anything.
package monitor

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/monitor/logs"
	"github.com/mrb-broker/mrb/monitor/snmp"
)

// Monitor is safe for concurrent use, with one Prepare at a time.
type Monitor struct {
	logs  *logs.Logs
	traps *snmp.Sender

	mu     sync.Mutex // also keeps an alarm ahead of its recovery
	alarms alarms
}

// LineQuery chooses among the recent lines.
type LineQuery = logs.Query

// New opens the logs of cfg. What it is given queues until Run. To close a
// Monitor that never ran, call Run with a context that has ended.
func New(cfg *ini.Config, console io.Writer) (*Monitor, error) {
	l, err := logs.New(cfg, console)
	if err != nil {
		return nil, err
	}
	traps, err := snmp.New(cfg, l.Logger())
	if err != nil {
		ended, end := context.WithCancel(context.Background())
		end()
		l.Run(ended)
		return nil, err
	}
	return &Monitor{logs: l, traps: traps, alarms: newAlarms(cfg.SNMP)}, nil
}

// Run writes and sends until ctx ends. It then takes about a second at most to
// finish: traps first, so that what they could not deliver is still logged.
func (m *Monitor) Run(ctx context.Context) {
	logging, stopLogging := context.WithCancel(context.WithoutCancel(ctx))
	var wg sync.WaitGroup
	wg.Go(func() { m.logs.Run(logging) })
	m.traps.Run(ctx)
	stopLogging()
	wg.Wait()
}

// Prepare gets ready for cfg without changing anything. Call commit or abort, once.
func (m *Monitor) Prepare(cfg *ini.Config) (commit, abort func(), err error) {
	commitTraps, err := m.traps.Prepare(cfg)
	if err != nil {
		return nil, nil, err
	}
	commitLogs, abort, err := m.logs.Prepare(cfg)
	if err != nil {
		return nil, nil, err
	}
	return func() {
		commitLogs()
		commitTraps()
		m.mu.Lock()
		defer m.mu.Unlock()
		m.alarms.cfg = cfg.SNMP
	}, abort, nil
}

// Event logs e and, if its kind has a trap and one is not held back, sends that.
func (m *Monitor) Event(e Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.log(e)
	if m.alarms.admit(e, time.Now()) {
		m.trap(e)
	}
}

// Observe takes a sample of every application, once a second, and raises the
// alarms and recoveries that follow. samples is borrowed.
func (m *Monitor) Observe(now time.Time, samples []Sample) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range m.alarms.observe(now, samples) {
		m.log(e)
		m.trap(e)
	}
	for _, e := range m.alarms.overdue(now) {
		m.trap(e)
	}
}

func (m *Monitor) log(e Event) {
	line := m.Logger().WithLevel(kinds[e.Kind].level).Stringer("event", e.Kind)
	if e.Application != "" {
		line.Str("application", e.Application)
	}
	if e.Engine != 0 {
		line.Uint64("engine", e.Engine)
	}
	if e.Host != "" {
		line.Str("host", e.Host)
	}
	line.Msg(e.Message)
	m.logs.Activity(e.Message)
}

func (m *Monitor) trap(e Event) {
	if n := kinds[e.Kind].trap; n != 0 {
		m.traps.Send(snmp.Trap{Notification: n, Application: e.Application, Engine: e.Engine, Host: e.Host, Message: e.Message})
	}
}

// Logger takes the broker's other messages, and stays valid across reloads. The
// fields application and engine let Lines find a message.
func (m *Monitor) Logger() *zerolog.Logger { return m.logs.Logger() }

// Output logs a line that an engine printed on stdout or stderr. line is borrowed.
func (m *Monitor) Output(application string, engine uint64, stream string, line []byte) {
	m.logs.Output(application, engine, stream, line)
}

// Tracing reports, in one atomic load, whether Request is worth calling.
func (m *Monitor) Tracing() bool { return m.logs.Tracing() }

// Request logs the arrival, start or departure of r, as its Status says. r is borrowed.
func (m *Monitor) Request(r *api.Request) { m.logs.Request(r) }

// ContextClosed writes a row of the ContextsUsageLog, if ContextsUsage is on.
func (m *Monitor) ContextClosed(c api.Context, reason string) { m.logs.ContextClosed(c, reason) }

// Lines returns recent lines, oldest first. Next is always the cursor to follow from.
func (m *Monitor) Lines(ctx context.Context, q LineQuery) api.Page[api.Line] {
	return m.logs.Lines(ctx, q)
}

// TestTrap sends a test trap to each NMSAddress. It fails only if there is none.
func (m *Monitor) TestTrap(ctx context.Context) ([]api.TrapResult, error) { return m.traps.Test(ctx) }

// Dropped counts what did not reach a log or a receiver since the start.
func (m *Monitor) Dropped() (logBytes, traps uint64) { return m.logs.Dropped(), m.traps.Dropped() }
