package messages

import (
	"fmt"
	"maps"
	"slices"

	"github.com/mrb-broker/mrb/api"
)

// This file is what the core should do, with no store, index or timers. Its time
// moves in ticks of ten seconds, and every duration of the script ends inside a tick.

const (
	modelAttempts = 3
	requests      = "$requests:app"
	results       = "results"
)

// item is a message in one queue. A message's serial number is its body, and gives its order.
type item struct {
	serial       int
	queue, lane  string
	ordered      bool
	state        string // ready, delayed, leased, staged, held or dead
	reason       api.Reason
	priority     int
	attempts     int
	due, expires int // ticks; 0 for none
	holder       int // the consumer that has or had it; 0 for none
	transaction  string
}

type modelQueue struct {
	filter string
	paused bool
}

type modelTransaction struct {
	deadline           int
	onTimeout, outcome string
}

type model struct {
	now          int
	items        []item
	queues       map[string]modelQueue
	keys         map[int]int // until when a serial's key is known
	transactions map[string]modelTransaction
}

func (m *model) after(changes ...func(*model)) *model {
	next := &model{m.now, slices.Clone(m.items), maps.Clone(m.queues), maps.Clone(m.keys), maps.Clone(m.transactions)}
	for _, change := range changes {
		change(next)
		next.settle()
	}
	return next
}

func (m *model) each(where func(*item) bool, change func(*item)) (n int) {
	for i := range m.items {
		if it := &m.items[i]; where(it) {
			change(it)
			n++
		}
	}
	return n
}

func (m *model) has(where func(*item) bool) bool { return m.each(where, func(*item) {}) > 0 }

func (it *item) same(other *item) bool { return it.serial == other.serial && it.queue == other.queue }
func (it *item) waits() bool           { return it.state == "ready" || it.state == "delayed" }
func (it *item) end()                  { it.state = "" }
func (it *item) die(why api.Reason)    { it.state, it.reason = "dead", why }
func (it *item) refund()               { it.state, it.due, it.attempts = "ready", 0, it.attempts-1 }

func (it *item) retry(due int) {
	if it.state, it.due = "delayed", due; it.attempts >= modelAttempts {
		it.die(api.ReasonAttempts)
	}
}

// backOff is 11 s and then 22 s, each with up to a quarter more.
func (m *model) backOff(it *item) { it.retry(m.now + 1 + it.attempts) }

// settle applies due times and times to live, and drops what has reached its end.
func (m *model) settle() {
	m.each((*item).waits, func(it *item) {
		switch expired := it.expires != 0 && it.expires <= m.now; {
		case expired && it.queue == results:
			it.end()
		case expired:
			it.die(api.ReasonExpired)
		case it.due <= m.now:
			it.state = "ready"
		default:
			it.state = "delayed"
		}
	})
	m.items = slices.DeleteFunc(m.items, func(it item) bool { return it.state == "" })
}

func (m *model) tick() {
	m.now++
	m.each(func(it *item) bool { return it.state == "leased" && it.due != 0 && it.due <= m.now }, func(it *item) { it.retry(0) })
	for name, t := range m.transactions {
		if t.outcome == "" && t.deadline <= m.now {
			m.decide(name, t.onTimeout)
			m.transactions[name] = modelTransaction{outcome: t.onTimeout}
		}
	}
}

// crash ends leases and consumers, and changes nothing else.
func (m *model) crash() {
	m.each(func(*item) bool { return true }, func(it *item) {
		if it.holder = 0; it.state == "leased" {
			it.state, it.due = "ready", 0
		}
	})
}

func (m *model) decide(name, outcome string) {
	m.each(func(it *item) bool { return it.transaction == name }, func(it *item) {
		switch it.transaction = ""; {
		case it.state == "staged" && outcome == api.Commit:
			it.state = "ready"
		case it.state == "held" && outcome == api.Rollback:
			it.retry(0)
		default:
			it.end()
		}
	})
	delete(m.transactions, name)
}

// mayGo reports whether a consumer may have it now.
func (m *model) mayGo(it *item, consumer int) bool {
	return it.state == "ready" && !m.queues[it.queue].paused && (!it.ordered || !m.has(func(other *item) bool {
		out := other.state == "leased" || other.state == "held"
		return other.queue == it.queue && other.lane == it.lane &&
			(other.state == "ready" && other.serial < it.serial || other.state == "delayed" && other.attempts > 0 ||
				out && (consumer == 0 || other.holder != consumer))
	}))
}

// lease leases up to limit of the items that where takes, until the tick end.
func (m *model) lease(where func(*item) bool, consumer, limit, end int) (taken []*item) {
	for len(taken) < limit {
		var best *item
		m.each(func(it *item) bool { return where(it) && m.mayGo(it, consumer) }, func(it *item) {
			if best == nil || it.priority > best.priority {
				best = it
			}
		})
		if best == nil {
			break
		} else if best.attempts >= modelAttempts {
			best.die(api.ReasonAttempts)
			continue
		}
		best.state, best.due, best.holder = "leased", end, consumer
		best.attempts++
		taken = append(taken, best)
	}
	return taken
}

func (m *model) conclude(request *item) {
	serial := request.serial
	m.each(request.same, (*item).end)
	m.items = append(m.items, item{serial: serial, queue: results, state: "ready", expires: m.now + 5})
}

func describe(queue string, serial int, state string, reason api.Reason, priority, attempts, due int) string {
	if state != "delayed" {
		due = 0
	}
	return fmt.Sprintf("%s #%d %s%s priority %d attempts %d due %d", queue, serial, state, reason, priority, attempts, due)
}

// view is all that can be seen from outside.
func (m *model) view() (lines []string) {
	for _, it := range m.items {
		if it.state == "staged" || it.state == "held" {
			it.state = "prepared"
		}
		lines = append(lines, describe(it.queue, it.serial, it.state, it.reason, it.priority, it.attempts, it.due))
	}
	for name, q := range m.queues {
		lines = append(lines, fmt.Sprintf("queue %s %q paused %v", name, q.filter, q.paused))
	}
	for name, t := range m.transactions {
		lines = append(lines, fmt.Sprintf("transaction %s %s", name, t.outcome))
	}
	slices.Sort(lines)
	return lines
}
