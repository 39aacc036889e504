package dispatch_test

import (
	"cmp"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/filters"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/mrb/dispatch"
)

// model is the rules of dispatch, written the slow and plain way. It decides
// nothing: it follows the Dispatcher's actions, and fails at one that breaks a rule.
type model struct {
	t        *rapid.T
	d        *dispatch.Dispatcher
	settings dispatch.Settings
	now      time.Duration
	lastID   uint64
	apps     []*modelApp
	engines  []*modelEngine
	contexts []*modelContext
	live     []*modelTicket // in arrival order
}

type modelApp struct {
	*dispatch.Application
	settings                 dispatch.AppSettings
	filters                  filters.List
	reserve, paused, removed bool
	want                     dispatch.Counts
	backlog                  int
}

type modelEngine struct {
	*dispatch.Engine
	app                             *modelApp
	attached, draining, unreachable bool
	failures                        int // in a row
}

type modelContext struct {
	id       string
	app      *modelApp
	engine   *modelEngine
	open     bool
	served   int
	lastUsed time.Duration
}

type modelTicket struct {
	*dispatch.Ticket
	app       *modelApp
	context   *modelContext
	named, on *modelEngine // its sticky or lent engine; where it runs
	priority  int
	order     uint64 // of its arrival; a stand-in's ID changes
	arrived   time.Duration
	started   time.Duration
	withdrawn bool
	abandons  int
}

func (m *model) require(ok bool, format string, args ...any) {
	if !ok {
		m.t.Helper()
		m.t.Fatalf(format, args...)
	}
}

func (m *model) tickets(that func(*modelTicket) bool) (found []*modelTicket) {
	for _, t := range m.live {
		if that(t) {
			found = append(found, t)
		}
	}
	return found
}

func (m *model) count(that func(*modelTicket) bool) int { return len(m.tickets(that)) }

func (t *modelTicket) waits() bool     { return t.on == nil }
func (t *modelTicket) runs() bool      { return t.on != nil }
func (t *modelTicket) hasLimits() bool { return t.StandIn == nil }
func (t *modelTicket) lent() bool      { return t.named != nil && t.named.Lent }

// share is the listed filter that t uses, or "" for the remainder.
func (t *modelTicket) share() (name string, admitted bool) {
	sum := 0
	for _, f := range t.app.filters {
		if sum += f.Percent; f.Name == string(t.Filter) && !t.lent() {
			return f.Name, true
		}
	}
	return "", t.lent() || sum < 100 && (len(t.Filter) == 0 || t.app.reserve)
}

func (t *modelTicket) pinned() *modelEngine {
	if t.context != nil {
		return t.context.engine
	}
	return t.named
}

func (e *modelEngine) takesNewWork(t *modelTicket) bool {
	return e.app == t.app && e.attached && !e.draining && !e.unreachable && !e.Lent &&
		(e.Server == "" || t.Client != nil && t.Client.Servers[e.Server])
}

func (e *modelEngine) sidelined() bool { return e.failures >= 5 || e.Load().Sidelined }

func (m *model) limit(e *modelEngine) int {
	if m.settings.FloatingLicense || e.Lent {
		return max(e.Threads, e.MaxThreads)
	}
	return e.Threads
}

func (m *model) busy(e *modelEngine) int {
	return m.count(func(t *modelTicket) bool { return t.on == e })
}

func (m *model) hasRoom(e *modelEngine, t *modelTicket) bool {
	threads := m.limit(e)
	if e.Lent || m.busy(e) >= threads {
		return m.busy(e) < threads
	}
	caps := map[string]int{"": threads}
	for _, f := range e.app.filters {
		caps[f.Name] = max(1, f.Percent*threads/100)
		caps[""] = max(1, caps[""]-caps[f.Name])
	}
	share, _ := t.share()
	return caps[share] > m.count(func(u *modelTicket) bool {
		other, _ := u.share()
		return u.on == e && other == share
	})
}

func (m *model) poolIsEmpty() bool {
	pool := 0
	for _, e := range m.engines {
		if e.attached && !e.Lent {
			pool += e.Threads
		}
	}
	return m.settings.FloatingLicense && m.count(func(t *modelTicket) bool { return t.runs() && !t.lent() }) >= pool
}

// may reports whether the rules let t start on e now.
func (m *model) may(t *modelTicket, e *modelEngine) bool {
	switch {
	case !t.waits() || m.refusal(t) != nil || !e.attached:
		return false
	case t.lent():
		return t.named == e && m.hasRoom(e, t)
	case t.app.paused || e.unreachable:
		return false
	case t.context != nil && m.count(func(u *modelTicket) bool { return u.context == t.context && u.order < t.order }) > 0:
		return false
	}
	return (t.pinned() == e || t.pinned() == nil && e.takesNewWork(t)) && m.hasRoom(e, t) && !m.poolIsEmpty()
}

// must reports whether t may not be kept waiting. A sidelined engine counts only if no other is left.
func (m *model) must(t *modelTicket) bool {
	others := slices.ContainsFunc(m.engines, func(e *modelEngine) bool { return e.takesNewWork(t) && !e.sidelined() })
	return slices.ContainsFunc(m.engines, func(e *modelEngine) bool {
		return m.may(t, e) && (t.pinned() == e || !others || !e.sidelined())
	})
}

// refusal lists the reasons why t cannot stay in the queue.
func (m *model) refusal(t *modelTicket) (codes []api.Code) {
	_, admitted := t.share()
	for code, applies := range map[api.Code]bool{
		api.RequestCleared:  t.withdrawn,
		api.AppNotFound:     t.app.removed && !t.lent(),
		api.FilterRefused:   !admitted,
		api.EngineLost:      t.lent() && !t.named.attached,
		api.ContextNotFound: t.context != nil && (!t.context.open || t.context.app != t.app),
	} {
		if applies {
			codes = append(codes, code)
		}
	}
	return codes
}

func (m *model) past(since, limit time.Duration) bool { return limit > 0 && m.now-since >= limit }

// follow takes the actions of a step. newcomer is the ticket that the step submitted, if any.
func (m *model) follow(newcomer *modelTicket) {
	for _, a := range m.d.Take(nil) {
		if a.Ticket == nil {
			continue
		}
		t := a.Ticket.Request.(*modelTicket)
		m.require(slices.Contains(m.live, t), "ticket %d has ended, and gets the action %d", t.ID, a.Kind)
		switch a.Kind {
		case dispatch.Start:
			m.started(t, a.Engine.Seat.(*modelEngine))
		case dispatch.Refuse:
			m.refused(t, a.Err, t == newcomer)
		default:
			t.abandons++
			m.require(t.runs() && t.abandons <= 2 && (t.hasLimits() && m.past(t.arrived, m.settings.RequesterTimeout) || m.past(t.started, t.app.settings.MaxRunTime)),
				"ticket %d is abandoned without cause", t.ID)
		}
	}
}

func (m *model) started(t *modelTicket, e *modelEngine) {
	m.require(m.may(t, e), "ticket %d may not start on engine %d", t.ID, e.ID)
	for _, u := range m.live {
		first := cmp.Or(t.priority-u.priority, cmp.Compare(u.ID, t.ID)) < 0
		m.require(!first || u.lent() != t.lent() || !m.must(u), "ticket %d overtakes %d", t.ID, u.ID)
	}
	for _, o := range m.engines {
		if !e.sidelined() && o != e && m.may(t, o) && !o.sidelined() {
			m.require(m.preference(o, e) >= 0, "ticket %d starts on engine %d, and not on %d", t.ID, e.ID, o.ID)
		}
	}
	if t.on, t.started = e, m.now; t.context != nil {
		t.context.engine = e
	}
}

// preference is negative if a must be chosen over b, as far as that does not rest on times.
func (m *model) preference(a, b *modelEngine) int {
	order := cmp.Or(cmp.Compare(min(len(b.Server), 1), min(len(a.Server), 1)), a.Rank-b.Rank)
	used := func(e *modelEngine) float64 { return float64(m.busy(e)) / float64(m.limit(e)) }
	switch m.settings.Policy {
	case ini.ByThreads:
		return cmp.Or(order, cmp.Compare(used(a), used(b)), m.limit(b)-m.limit(a))
	case ini.ByOrder:
		return cmp.Or(order, cmp.Compare(a.ID, b.ID))
	}
	return order
}

func (m *model) refused(t *modelTicket, err *api.Error, newcomer bool) {
	justified := slices.Contains(m.refusal(t), err.Code)
	switch err.Code {
	case api.QueueLimit:
		justified = newcomer && t.hasLimits() && m.room(t.app) < 0 && !m.must(t)
		t.app.want.Refused++
	case api.AppInUse:
		justified = t.hasLimits() && m.past(t.arrived, m.settings.BrokerTimeout)
	case api.RequestTimeout:
		justified = t.hasLimits() && m.past(t.arrived, m.settings.RequesterTimeout)
	case api.EngineLost:
		justified = justified || t.lent() && t.named.unreachable
	case api.ContextLimit:
		justified = newcomer && len(m.openContexts()) > m.settings.MaxContexts
	}
	m.require(t.waits() && justified && err.Outcome == api.NeverStarted, "ticket %d is refused without cause: %v", t.ID, err)
	if newcomer && !t.NewContext && err.Code != api.QueueLimit {
		t.context = nil // it never joined
	}
	m.ended(t, err)
}

func (m *model) ended(t *modelTicket, err *api.Error) {
	m.live = slices.DeleteFunc(m.live, func(u *modelTicket) bool { return u == t })
	if t.StandIn != nil && t.runs() && !t.withdrawn {
		t.app.want.Total++
	}
	switch want := &t.app.want; {
	case t.StandIn != nil && (t.waits() || t.withdrawn): // it never was a request
	case err == nil:
		want.Completed++
	case err.Code == api.RequestCleared:
		want.Cleared++
	case err.Code == api.AppInUse || err.Code == api.RequestTimeout:
		want.TimedOut++
		fallthrough
	default:
		want.Failed++
	}
	if c := t.context; c != nil {
		c.lastUsed = m.now
		c.open = c.open && (!t.NewContext || err == nil) && (!t.EndContext || t.waits() || t.withdrawn)
	}
}

func (m *model) openContexts() []*modelContext {
	return slices.DeleteFunc(slices.Clone(m.contexts), func(c *modelContext) bool { return !c.open })
}

// check holds between steps.
func (m *model) check() {
	m.follow(nil)
	for _, t := range m.tickets((*modelTicket).waits) {
		m.require(t.Status == api.Pending, "ticket %d is %s, and should wait", t.ID, t.Status)
		m.require(m.refusal(t) == nil, "ticket %d waits, and should have ended with %v", t.ID, m.refusal(t))
		m.require(!m.must(t), "ticket %d waits while a thread is free for it", t.ID)
	}
	for _, e := range m.engines {
		contexts := len(slices.DeleteFunc(m.openContexts(), func(c *modelContext) bool { return c.engine != e }))
		load := e.Load()
		m.require(load.Busy == m.busy(e) && load.Contexts == contexts, "engine %d shows %+v, and has %d busy and %d contexts", e.ID, load, m.busy(e), contexts)
		m.require(e.Drained() || load.Busy+contexts > 0, "engine %d has nothing left, and is not drained", e.ID)
	}
	for _, a := range m.apps {
		view, got := a.View(m.now), a.Counts
		m.require(got.Started == got.Served+got.TimedOut+uint64(view.Busy) && got.Waited >= 0, "%s has started %+v, with %d busy", a.Name, got, view.Busy)
		got.Started, got.Waited = 0, 0
		m.require(got == a.want, "%s counts %+v, want %+v", a.Name, got, a.want)
		standingIn := m.count(func(t *modelTicket) bool { return t.app == a && t.runs() && t.StandIn != nil })
		m.require(view.Pending == m.pending(a) &&
			got.Total == got.Completed+got.Failed+got.Cleared+uint64(view.Pending-a.backlog+view.Busy-standingIn), "%+v does not add up to %+v", view, got)
	}
	m.require(len(slices.Collect(m.d.Contexts())) == len(m.openContexts()), "%d contexts should be open", len(m.openContexts()))
}
