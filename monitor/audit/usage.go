package audit

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Use is what a Meter counts.
type Use int

// The uses.
const (
	Calls Use = iota // requests
	Published
	Acknowledged
	Bytes
	uses
)

// A Meter counts the usage of one application by one group.
type Meter struct{ used [uses]atomic.Int64 }

// Add counts n of u.
func (m *Meter) Add(u Use, n int64) { m.used[u].Add(n) }

// counts is the part of an entry that only usage has.
type counts struct {
	Since        string `json:"since"`
	Requests     int64  `json:"requests"`
	Published    int64  `json:"published"`
	Acknowledged int64  `json:"acknowledged"`
	Bytes        int64  `json:"bytes"`
}

const mostMeters = 10000

type meterName struct{ application, group string }

type meters struct {
	mu     sync.Mutex
	byName map[meterName]*Meter
	since  time.Time
}

// Meter returns the meter of an application and a group, of which either may be "".
// It lasts across reloads, so get it once and keep it.
func (l *Log) Meter(application, group string) *Meter {
	m, name := &l.meters, meterName{application, group}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byName[name] == nil && len(m.byName) >= mostMeters {
		name.application = "*"
	}
	if m.byName[name] == nil {
		m.byName[name] = new(Meter)
	}
	return m.byName[name]
}

// recordUsage empties each meter that has counted anything into a record.
func (l *Log) recordUsage() {
	if s := l.settings.Load(); !s.wants(Usage) || s.UsageInterval == 0 {
		return
	}
	m := &l.meters
	m.mu.Lock()
	defer m.mu.Unlock()
	since := m.since.UTC().Format(timeLayout)
	m.since = time.Now()
	for _, name := range slices.SortedFunc(maps.Keys(m.byName), func(a, b meterName) int {
		return cmp.Or(strings.Compare(a.application, b.application), strings.Compare(a.group, b.group))
	}) {
		used := &m.byName[name].used
		c := counts{since, used[Calls].Swap(0), used[Published].Swap(0), used[Acknowledged].Swap(0), used[Bytes].Swap(0)}
		if c == (counts{Since: since}) {
			continue
		}
		r := Record{Category: Usage, Action: "usage", Target: name.application}
		if name.group != "" {
			r.Groups = []string{name.group}
		}
		l.queue(entry{Record: r, counts: &c})
	}
}
