package dispatch_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/filters"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/mrb/dispatch"
)

// TestMain fixes the seed. To search further: -rapid.seed=0 -rapid.checks=20000.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "200", "rapid.steps": "200", "rapid.nofailfile": "true"} {
		_ = flag.Set(name, value) // rapid declares them
	}
	os.Exit(m.Run())
}

func TestRandomStepsKeepTheRules(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		m := &model{t: t, d: dispatch.New(dispatch.Settings{})}
		m.configure()
		for _, name := range []string{"one", "two"} {
			a := &modelApp{Application: m.d.Add(name, dispatch.AppSettings{})}
			m.apps = append(m.apps, a)
			m.tune(a)
			m.attach()
		}
		steps := map[string]func(*rapid.T){"": func(*rapid.T) { m.check() }}
		for name, step := range map[string]struct {
			weight int
			run    func()
		}{
			"submit": {14, m.submit}, "finish": {7, m.finish}, "return": {2, m.giveBack}, "withdraw": {1, m.withdraw},
			"prioritize": {1, m.prioritize}, "attach": {2, m.attach}, "engine": {3, m.changeEngine},
			"application": {2, m.changeApplication}, "close": {1, m.closeContext}, "configure": {1, m.configure}, "tick": {2, m.tick},
			"follow": {2, m.moveStandIn}, "yield": {2, m.yield}, "backlog": {1, m.setBacklog}, "store": {2, m.admitStored},
		} {
			for i := range step.weight {
				steps[fmt.Sprint(i, " ", name)] = func(*rapid.T) { step.run() }
			}
		}
		t.Repeat(steps)
	})
}

func oneOf[T any](m *model, label string, choices ...T) T {
	if len(choices) == 0 {
		m.t.Skip("there is no " + label)
	}
	return choices[rapid.IntRange(0, len(choices)-1).Draw(m.t, label)]
}

var clients = []*dispatch.Client{nil, nil, nil, {Servers: map[string]bool{"x": true}}, {Servers: map[string]bool{"x": true, "y": true}}}

func (m *model) configure() {
	m.settings = dispatch.Settings{
		Policy: oneOf(m, "policy", policies...), FloatingLicense: oneOf(m, "floating", false, true),
		QueueMaxSize: oneOf(m, "queue", 50, 50, 8, 2, 0), MaxContexts: oneOf(m, "contexts", 9, 2),
		BrokerTimeout: oneOf(m, "wait", 0, time.Minute), RequesterTimeout: oneOf(m, "reply", 0, 0, 30*time.Second, 90*time.Second),
		ContextTimeout: oneOf(m, "idle", 0, time.Minute),
	}
	m.d.Configure(m.settings, m.now)
}

func (m *model) tune(a *modelApp) {
	a.filters, _, _ = filters.Parse(oneOf(m, "filters", "", "a:50%", "a:25%|b:25%", "b:70%|a:30%", "b:0%"))
	a.reserve, a.removed = oneOf(m, "reserve", true, true, false), false
	a.settings = dispatch.AppSettings{
		Filters: filters.NewPlan(a.filters, a.reserve), OwnQueue: oneOf(m, "own queue", false, false, true), QueueMaxSize: 5,
		MaxRunTime: oneOf(m, "run", 0, time.Minute),
	}
	m.d.Tune(a.Application, a.settings, m.now)
}

func (m *model) changeApplication() {
	switch a := oneOf(m, "application", m.apps...); oneOf(m, "change", "tune", "tune", "resume", "resume", "pause", "remove") {
	case "tune":
		m.tune(a)
	case "resume":
		a.paused = false
		m.d.Pause(a.Application, false, m.now)
	case "pause":
		a.paused = true
		m.d.Pause(a.Application, true, m.now)
	case "remove":
		a.removed = true
		m.d.Remove(a.Application, m.now)
	}
}

func (m *model) standing() dispatch.Standing {
	return dispatch.Standing{Priority: oneOf(m, "priority", 3, 1), Rank: oneOf(m, "rank", 0, 0, 1), Server: oneOf(m, "server", "", "", "", "x", "y")}
}

func (m *model) attached() []*modelEngine {
	return slices.DeleteFunc(slices.Clone(m.engines), func(e *modelEngine) bool { return !e.attached })
}

func (m *model) attach() {
	if len(m.attached()) >= 6 {
		m.t.Skip("more engines would leave nothing waiting")
	}
	e := &modelEngine{app: oneOf(m, "application", m.apps...), attached: true}
	e.Engine = &dispatch.Engine{
		ID: uint64(len(m.engines) + 1), App: e.app.Application, Seat: e, Standing: m.standing(),
		Threads: oneOf(m, "threads", 1, 2, 4), MaxThreads: oneOf(m, "most threads", 0, 4, 6), Lent: oneOf(m, "lent", false, false, false, true),
	}
	m.engines = append(m.engines, e)
	m.d.Attach(e.Engine, m.now)
}

func (m *model) changeEngine() {
	switch e := oneOf(m, "engine", m.attached()...); oneOf(m, "change", "reach", "reach", "drain", "detach", "standing", "lose") {
	case "drain":
		e.draining = !e.draining
		m.d.SetDraining(e.Engine, e.draining, m.now)
	case "reach":
		e.unreachable = false
		m.d.SetReachable(e.Engine, true, m.now)
	case "lose":
		e.unreachable = true
		m.d.SetReachable(e.Engine, false, m.now)
	case "standing":
		s := m.standing()
		if s.Server != e.Server {
			m.unstick(func(t *modelTicket) bool { return t.named == e })
		}
		m.d.SetStanding(e.Engine, s, m.now)
	case "detach":
		e.attached = false
		for _, c := range m.contexts {
			c.open = c.open && c.engine != e
		}
		m.d.Detach(e.Engine, m.now)
	}
	m.unstickFromClosed()
}

func (m *model) unstick(that func(*modelTicket) bool) {
	for _, t := range m.live {
		if t.named != nil && !t.lent() && that(t) {
			t.named = nil
		}
	}
}

func (m *model) unstickFromClosed() {
	m.unstick(func(t *modelTicket) bool { return !t.named.takesNewWork(t) })
}

func (m *model) submit() {
	t := &modelTicket{app: oneOf(m, "application", m.apps...), priority: oneOf(m, "priority", 5, 5, 9, 0), arrived: m.now}
	t.Ticket = &dispatch.Ticket{
		Priority: t.priority, Request: t, Filter: []byte(oneOf(m, "filter", "", "a", "a", "b", "c")), Client: oneOf(m, "client", clients...),
	}
	switch oneOf(m, "kind", "plain", "in context", "named", "plain", "new context", "in context") {
	case "named":
		if t.named = oneOf(m, "engine", m.engines...); t.named.failures >= 5 && !t.named.Lent {
			m.t.Skip("whether it sticks depends on the others' health")
		}
		t.app, t.Engine = t.named.app, t.named.Engine
	case "new context":
		t.context, t.NewContext = &modelContext{id: strconv.Itoa(len(m.contexts)), app: t.app, open: true}, true
		m.contexts = append(m.contexts, t.context)
	case "in context":
		t.context = oneOf(m, "context", append(m.openContexts(), m.contexts[:min(len(m.contexts), 1)]...)...)
		t.app = oneOf(m, "its application", t.context.app, t.context.app, t.app)
	}
	if t.context != nil {
		t.ContextID, t.EndContext = []byte(t.context.id), oneOf(m, "last", false, false, false, true)
	}
	m.lastID++
	t.ID, t.order, t.App = m.lastID, m.lastID, t.app.Application
	if t.named == nil && oneOf(m, "stands in", false, false, true) {
		t.StandIn = new(m.storedWork())
	} else {
		t.app.want.Total++
	}
	m.live = append(m.live, t)
	m.unstickFromClosed()
	m.d.Submit(t.Ticket, m.now)
	m.follow(t)
	m.require(t.Status != api.Pending || !t.hasLimits() || m.room(t.app) >= 0, "ticket %d waits past the queue's limit", t.ID)
}

func (m *model) finish() {
	t := oneOf(m, "running ticket", m.tickets((*modelTicket).runs)...)
	e := t.on
	m.now += oneOf(m, "time", 0, time.Millisecond, time.Second)
	status, err := 200, (*api.Error)(nil)
	// Every other engine is unwell, or none would fail often enough to be sidelined.
	verdicts := [][]string{{"error", "error", "error", "error", "lost", "lost", "left", "ok"}, {"ok", "ok", "ok", "error", "left"}}
	switch oneOf(m, "verdict", verdicts[1-e.ID%2]...) {
	case "ok":
		e.failures = 0
	case "error":
		status = 503
		e.failures++
	case "lost":
		status, err = 0, api.Interrupted(api.EngineLost, "lost")
		e.failures++
	case "left":
		status, err = 0, api.Interrupted(api.RequesterGone, "left")
	}
	t.app.want.Served++
	if t.app.want.Ran += float64(m.now - t.started); t.context != nil {
		t.context.served++
	}
	m.ended(t, err)
	m.d.Finish(t.Ticket, status, err, m.now)
}

func (m *model) giveBack() {
	t := oneOf(m, "running ticket", m.tickets(func(t *modelTicket) bool { return t.runs() && t.abandons == 0 })...)
	if t.on.unreachable, t.on = true, nil; t.context != nil && t.context.served == 0 {
		t.context.engine = nil
	}
	m.unstickFromClosed()
	m.d.Return(t.Ticket, m.now)
}

func (m *model) withdraw() {
	t := oneOf(m, "waiting ticket", m.tickets((*modelTicket).waits)...)
	t.withdrawn = true
	m.d.Withdraw(t.Ticket, api.Refused(api.RequestCleared, "cleared"), m.now)
	if t.NewContext { // its followers may be refused in any order
		t.context.open = false
	}
}

func (m *model) prioritize() {
	t := oneOf(m, "waiting ticket", m.tickets((*modelTicket).waits)...)
	t.priority = oneOf(m, "priority", 9, 0, 5)
	m.d.Prioritize(t.Ticket, t.priority)
}

func (m *model) closeContext() {
	c := oneOf(m, "context", m.openContexts()...)
	c.open = false
	for actual := range m.d.Contexts() {
		if actual.ID == c.id {
			m.d.CloseContext(actual, "closed", m.now)
		}
	}
}

func (m *model) tick() {
	m.now += oneOf(m, "time", time.Second, 10*time.Second, 40*time.Second)
	for _, c := range m.contexts {
		idle := m.count(func(t *modelTicket) bool { return t.context == c }) == 0
		c.open = c.open && (!idle || !m.past(c.lastUsed, m.settings.ContextTimeout))
	}
	running := m.tickets((*modelTicket).runs)
	active := m.d.Tick(m.now)
	m.follow(nil)
	m.require(active || len(m.live) == 0, "Tick reports no tickets")
	for _, t := range m.tickets((*modelTicket).waits) {
		m.require(!t.hasLimits() || !m.past(t.arrived, m.settings.BrokerTimeout) && !m.past(t.arrived, m.settings.RequesterTimeout), "ticket %d waits past its limit", t.ID)
	}
	for _, t := range running {
		late := t.hasLimits() && m.past(t.arrived, m.settings.RequesterTimeout) && !t.lent() || m.past(t.started, t.app.settings.MaxRunTime)
		m.require(!late || t.abandons > 0, "ticket %d runs past its limit", t.ID)
	}
}

var policies = []ini.Policy{ini.ByThreads, ini.ByAverage, ini.ByOrder, ini.Adaptive}
