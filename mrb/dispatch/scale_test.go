package dispatch_test

import (
	"slices"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/mrb/dispatch"
)

func TestDemand(t *testing.T) {
	t.Parallel()
	f := newFixture(t, dispatch.Settings{}, withFilters("batch:25%"))
	f.app.SetSupply(dispatch.Supply{CanGrow: true})
	equal(t, "with nothing waiting", f.app.Demand(4), 0)
	f.expect(0, 0, 0, 0)
	equal(t, "one Grow for them all", slices.Equal(f.Take(nil), []dispatch.Action{{Kind: dispatch.Grow}}), true)
	equal(t, "before the threads are known", f.app.Demand(0), 1)
	equal(t, "four for a remainder of three", f.app.Demand(4), 2)
	for range 3 {
		f.filtered("batch")
	}
	equal(t, "three for a share of one", f.app.Demand(4), 3)
	f.Pause(f.app, true, f.now)
	equal(t, "while paused", f.app.Demand(4), 0)
}

func TestAContextMakesNoDemandAndKeepsItsEngine(t *testing.T) {
	t.Parallel()
	f := newFixture(t, dispatch.Settings{}, dispatch.AppSettings{})
	f.engine(1)
	f.finish(f.inContext("a", true), ms, 200)
	equal(t, "spare engines", len(f.DrainSpare(f.app, f.app.Engines(), time.Minute, f.now+time.Hour)), 0)
	f.plain()
	f.inContext("a", false)
	equal(t, "demand", f.app.Demand(1), 0)
}

func TestLightTrafficDoesNotKeepEveryEngine(t *testing.T) {
	t.Parallel()
	f := newFixture(t, dispatch.Settings{Policy: "A"}, dispatch.AppSettings{})
	all := []*dispatch.Engine{f.engine(1), f.engine(1), f.engine(1)}
	spare := func() int { return len(f.DrainSpare(f.app, all, time.Minute, f.now)) }
	burst := func(n int, each time.Duration) {
		var tickets []*dispatch.Ticket
		for range n {
			tickets = append(tickets, f.plain())
		}
		for _, ticket := range tickets {
			f.finish(ticket, each, 200)
		}
	}
	burst(3, ms)
	f.now += 59 * time.Second
	equal(t, "within IdleTimeout of the burst", spare(), 0)
	for range 5 {
		burst(1, time.Second)
	}
	equal(t, "with one request at a time", spare(), 2)
	f.now += time.Minute
	equal(t, "with no requests", spare(), 1)
}

func TestAnEngineThatLendsItsThreadsIsNotSpare(t *testing.T) {
	t.Parallel()
	f := newFixture(t, dispatch.Settings{FloatingLicense: true}, dispatch.AppSettings{})
	f.attach(dispatch.Engine{Threads: 1, MaxThreads: 2})
	f.attach(dispatch.Engine{Threads: 1, MaxThreads: 2})
	for _, ticket := range []*dispatch.Ticket{f.plain(), f.plain()} {
		f.finish(ticket, ms, 200)
	}
	f.now += time.Minute - time.Second
	equal(t, "spare engines", len(f.DrainSpare(f.app, f.app.Engines(), time.Minute, f.now)), 0)
}
