package dispatch_test

import (
	"slices"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/mrb/dispatch"
)

// The model's rules and steps for stored work, and for the queue that it counts in.

func (m *model) pending(a *modelApp) int {
	return a.backlog + m.count(func(t *modelTicket) bool { return t.app == a && t.waits() && t.StandIn == nil })
}

// room is how many more requests may wait in a's queue.
func (m *model) room(a *modelApp) int {
	if a.settings.OwnQueue {
		return a.settings.QueueMaxSize - m.pending(a)
	}
	room := m.settings.QueueMaxSize
	for _, other := range m.apps {
		if !other.settings.OwnQueue && !other.removed {
			room -= m.pending(other)
		}
	}
	return room
}

func (m *model) storedWork() dispatch.StandIn {
	return dispatch.StandIn{Ready: oneOf(m, "ready", 1, 7), Since: m.now - oneOf(m, "waited", 0, time.Hour)}
}

func (m *model) moveStandIn() {
	t := oneOf(m, "waiting stand-in", m.tickets(func(t *modelTicket) bool { return t.waits() && t.StandIn != nil })...)
	m.lastID++
	t.priority = oneOf(m, "priority", 9, 0, 5)
	m.d.Follow(t.Ticket, m.lastID, t.priority, m.storedWork())
}

func (m *model) yield() {
	t := oneOf(m, "running stand-in", m.tickets(func(t *modelTicket) bool { return t.runs() && t.StandIn != nil })...)
	t.withdrawn = true
	m.ended(t, api.Refused(api.RequestCleared, "nothing to run"))
	m.d.Yield(t.Ticket, m.now)
}

func (m *model) setBacklog() {
	a := oneOf(m, "application", m.apps...)
	a.backlog = oneOf(m, "backlog", 0, 0, 1, 4, 60)
	m.d.SetBacklog(a.Application, a.backlog)
}

func (m *model) admitStored() {
	a, delayed := oneOf(m, "application", m.apps...), oneOf(m, "delayed", false, false, true)
	t := &modelTicket{app: a, Ticket: &dispatch.Ticket{
		ID: m.lastID + 1, App: a.Application, Filter: []byte(oneOf(m, "filter", "", "a", "c")), Client: oneOf(m, "client", clients...),
	}}
	full, first := !delayed && m.room(a) <= 0, m.pending(a) == 0
	switch err := m.d.AdmitStored(t.Ticket, delayed, m.now); {
	case err == nil:
		hasThread := slices.ContainsFunc(m.engines, func(e *modelEngine) bool { return m.may(t, e) })
		m.require(m.refusal(t) == nil && (!full || first && hasThread), "a request is stored that should be refused")
		if !delayed {
			a.backlog++
		}
	case err.Code == api.QueueLimit:
		m.require(full && (!first || !m.must(t)), "a request is not stored though there is room")
		a.want.Refused++
	default:
		m.require(slices.Contains(m.refusal(t), err.Code), "a request is not stored, without cause: %v", err)
	}
}

func TestSumsOfTimeOutgrowADuration(t *testing.T) {
	t.Parallel()
	const century = 100 * 365 * 24 * time.Hour
	f := newFixture(t, dispatch.Settings{}, dispatch.AppSettings{})
	f.engine(4)
	var running []*dispatch.Ticket
	for range 4 {
		running = append(running, f.submit(dispatch.Ticket{StandIn: &dispatch.StandIn{Ready: 1, Since: -century}}))
	}
	f.now = century
	for _, ticket := range running {
		f.finish(ticket, 0, 200)
	}
	equal(t, "waited", f.app.Counts.Waited, 4*float64(century))
	equal(t, "ran", f.app.Counts.Ran, 4*float64(century))
}
