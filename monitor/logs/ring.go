package logs

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/names"
)

// The memory for recent lines, in bytes; a line costs lineCost more than its text.
const (
	ownMemory    = 1 << 20
	outputMemory = 2 << 20
)

const defaultLimit = 100

// Query chooses among the recent lines.
type Query struct {
	Application string // "" is any
	Engine      uint64 // 0 is any
	After       uint64
	Follow      bool // the first Limit lines after the cursor After, not the last Limit lines
	Limit       int
	Wait        time.Duration // for a line, when there is none yet
}

// Lines returns recent lines, oldest first. Next is always the cursor to follow from.
func (l *Logs) Lines(ctx context.Context, q Query) api.Page[api.Line] {
	ctx, cancel := context.WithTimeout(ctx, q.Wait)
	defer cancel()
	if q.Limit <= 0 {
		q.Limit = defaultLimit
	}
	for {
		lines, next, changed := l.ring.find(q)
		page := api.Page[api.Line]{Items: lines, Next: strconv.FormatUint(next, 10)}
		if len(lines) > 0 || changed == nil {
			return page
		}
		q.After, q.Follow = next, true
		select {
		case <-changed:
		case <-ctx.Done():
			return page
		}
	}
}

// ring keeps the recent lines. The broker's have memory of their own; among
// applications, the one that holds the most output gives way.
type ring struct {
	mu         sync.Mutex
	last       uint64
	own        lane
	output     map[string]*lane
	outputSize int
	changed    chan struct{} // made by a reader, closed by the next line
	closed     bool
}

type lane struct {
	lines []api.Line
	size  int
}

func (l *lane) push(line api.Line) (size int) {
	size = len(line.Message) + lineCost
	l.lines, l.size = append(l.lines, line), l.size+size
	return size
}

func (l *lane) pop() (size int) {
	size = len(l.lines[0].Message) + lineCost
	l.lines[0] = api.Line{}
	l.lines, l.size = l.lines[1:], l.size-size
	return size
}

func (r *ring) add(c class, line api.Line) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last++
	line.Number = r.last
	if c == outputLines {
		r.addOutput(line)
	} else {
		r.own.push(line)
		for r.own.size > ownMemory {
			r.own.pop()
		}
	}
	r.notify()
}

func (r *ring) addOutput(line api.Line) {
	if r.output == nil {
		r.output = map[string]*lane{}
	}
	if r.output[line.Application] == nil {
		r.output[line.Application] = &lane{}
	}
	r.outputSize += r.output[line.Application].push(line)
	for r.outputSize > outputMemory {
		name, largest := "", &lane{}
		for n, l := range r.output {
			if l.size > largest.size {
				name, largest = n, l
			}
		}
		if r.outputSize -= largest.pop(); largest.size == 0 {
			delete(r.output, name)
		}
	}
}

func (r *ring) notify() {
	if r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
}

// close ends every wait, now and later.
func (r *ring) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	r.notify()
}

// find also returns a channel that closes at the next line, or nil if none will come.
func (r *ring) find(q Query) (lines []api.Line, next uint64, changed <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !q.Follow || q.After > r.last { // a cursor from the future is from before a restart
		q.After = 0
	}
	matches := q.matcher()
	lines = r.own.find([]api.Line{}, q, matches)
	for _, l := range r.output {
		lines = l.find(lines, q, matches)
	}
	slices.SortFunc(lines, func(a, b api.Line) int { return cmp.Compare(a.Number, b.Number) })
	next = r.last
	if q.Follow && len(lines) >= q.Limit {
		lines = lines[:q.Limit]
		next = lines[q.Limit-1].Number
	}
	if r.changed == nil && !r.closed {
		r.changed = make(chan struct{})
	}
	return lines[max(len(lines)-q.Limit, 0):], next, r.changed
}

// find appends at most Limit matching lines, from the end that q asks for.
func (l *lane) find(found []api.Line, q Query, matches func(api.Line) bool) []api.Line {
	start, _ := slices.BinarySearchFunc(l.lines, q.After+1, func(line api.Line, n uint64) int { return cmp.Compare(line.Number, n) })
	lines := slices.Backward(l.lines)
	if q.Follow {
		lines = slices.All(l.lines[start:])
	}
	for _, line := range lines {
		if matches(line) {
			found = append(found, line)
			if q.Limit--; q.Limit == 0 {
				break
			}
		}
	}
	return found
}

func (q Query) matcher() func(api.Line) bool {
	want, keys := names.Key(q.Application), map[string]string{}
	return func(line api.Line) bool {
		key, known := keys[line.Application]
		if !known {
			key = names.Key(line.Application)
			keys[line.Application] = key
		}
		return (want == "" || key == want) && (q.Engine == 0 || line.Engine == q.Engine)
	}
}
