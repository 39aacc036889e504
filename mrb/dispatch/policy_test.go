package dispatch_test

import (
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/mrb/dispatch"
)

func under(t *testing.T, policy ini.Policy) *fixture {
	t.Parallel()
	return newFixture(t, dispatch.Settings{Policy: policy}, dispatch.AppSettings{})
}

func TestYTakesTheLowestAverageOverPriority(t *testing.T) {
	f := under(t, ini.ByAverage)
	f.serve(f.attach(dispatch.Engine{Threads: 2, Standing: dispatch.Standing{Priority: 1}}), 1, 20*ms, 200) // 20
	f.serve(f.attach(dispatch.Engine{Threads: 2, Standing: dispatch.Standing{Priority: 5}}), 1, 50*ms, 200) // 10
	third := f.attach(dispatch.Engine{Threads: 2, Standing: dispatch.Standing{Priority: 2}})
	f.serve(third, 1, 58*ms, 200)
	f.serve(third, 1, 2*ms, 200) // 15
	f.expect(2, 2, 3, 3, 1, 1, 0)
}

func TestYBreaksATieByContexts(t *testing.T) {
	f := under(t, ini.ByAverage)
	f.engine(4)
	f.engine(4)
	equal(t, "the first context's engine", f.inContext("a", true).Engine.ID, 1)
	f.expect(2, 2, 2, 2, 1)
}

func TestTTakesTheLowestPercentageThenTheMostThreads(t *testing.T) {
	f := under(t, ini.ByThreads)
	f.engine(2)
	f.engine(4)
	f.expect(2, 1, 2, 2, 1, 2, 0)
}

func TestNTakesTheFirstFreeEngine(t *testing.T) {
	f := under(t, ini.ByOrder)
	f.serve(f.engine(2), 1, time.Hour, 200)
	f.engine(4)
	first := f.plain()
	f.expect(1, 2)
	f.finish(first, ms, 200)
	f.expect(1, 2)
}

func TestEnginesPriorityComesBeforeThePolicy(t *testing.T) {
	for _, policy := range policies {
		t.Run(string(policy), func(t *testing.T) {
			f := under(t, policy)
			f.attach(dispatch.Engine{Threads: 8, Standing: dispatch.Standing{Rank: 2}})
			f.attach(dispatch.Engine{Threads: 1, Standing: dispatch.Standing{Rank: 1}})
			f.serve(f.engine(2), 1, time.Hour, 200)
			f.expect(3, 3, 2, 1)
		})
	}
}

func TestFiltersShareTwentyThreads(t *testing.T) {
	t.Parallel()
	f := newFixture(t, dispatch.Settings{}, withFilters("a:40% | b:10% | c:5% | d:10% | e:5%"))
	f.engine(20)
	for filter, threads := range map[string]int{"a": 8, "b": 2, "c": 1, "d": 2, "e": 1, "": 6} {
		for range threads {
			equal(t, "within the share of "+filter, f.filtered(filter).Status, api.Executing)
		}
		equal(t, "past the share of "+filter, f.filtered(filter).Status, api.Pending)
	}
}

func TestALentEngineIsOutsideTheFloatingPool(t *testing.T) {
	t.Parallel()
	f := newFixture(t, dispatch.Settings{FloatingLicense: true}, dispatch.AppSettings{})
	f.attach(dispatch.Engine{Threads: 1, MaxThreads: 9})
	f.attach(dispatch.Engine{Threads: 2, App: f.Add("idle", dispatch.AppSettings{})})
	lent := dispatch.Ticket{Engine: f.attach(dispatch.Engine{Threads: 5, Lent: true})}
	f.submit(lent)
	f.expect(1, 1, 1, 0)
	equal(t, "its ticket while the pool is empty", f.submit(lent).Status, api.Executing)
}

func TestAFailingEngineWorksOnlyWhenItIsTheLast(t *testing.T) {
	f := under(t, ini.ByOrder)
	failing, healthy := f.engine(9), f.engine(1)
	f.serve(failing, 5, ms, 503)
	equal(t, "sidelined", failing.Load().Sidelined, true)
	f.expect(2, 0)
	f.Detach(healthy, f.now)
	equal(t, "its busy threads", failing.Load().Busy, 1)
}

func TestAStreamDoesNotKeepAnEngineFromItsProbe(t *testing.T) {
	f := under(t, ini.ByOrder)
	failing := f.engine(9)
	f.engine(9)
	f.expect(1)
	f.serve(failing, 5, ms, 503)
	f.now += time.Minute
	probe := f.plain()
	f.expect(2)
	f.finish(probe, ms, 200)
	f.expect(1, 1)
}

func TestASlowEngineIsBetterThanARefusal(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]dispatch.Settings{"queue": {QueueMaxSize: 1}, "timeout": {BrokerTimeout: 2 * time.Second}} {
		s.Policy = ini.Adaptive
		f := newFixture(t, s, dispatch.AppSettings{})
		fast, slow := f.engine(1), f.engine(1)
		f.serve(fast, 5, 10*ms, 200)
		f.serve(slow, 5, 5*time.Second, 200)
		f.expect(1, 0, 0)
		f.tick(time.Second)
		equal(t, name+": busy threads of the slow engine", slow.Load().Busy, 1)
		equal(t, name+": failed", f.app.Counts.Failed, 0)
	}
}

func TestWaitingFor(t *testing.T) {
	t.Parallel()
	f := newFixture(t, dispatch.Settings{}, withFilters("batch:50%"))
	is := func(ticket *dispatch.Ticket, want api.Wait) {
		t.Helper()
		equal(t, "status", ticket.Status, api.Pending)
		equal(t, "waiting for", f.WaitingFor(ticket), want)
	}
	first := f.inContext("a", true)
	is(first, api.WaitStart)
	f.attach(dispatch.Engine{Threads: 2, Standing: dispatch.Standing{Server: "dev"}})
	is(first, api.WaitClientMap)
	f.engine(2)
	is(f.inContext("a", false), api.WaitContext)
	second := f.plain()
	is(second, api.WaitFilter)
	f.Detach(f.app.Engines()[0], f.now)
	f.filtered("batch")
	is(second, api.WaitThread)
	f.Pause(f.app, true, f.now)
	is(second, api.WaitPause)
}
