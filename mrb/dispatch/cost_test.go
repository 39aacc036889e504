package dispatch_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/mrb/dispatch"
)

// size is a steady state. Each engine has four threads.
type size struct{ apps, engines, tickets, contexts int }

// steady returns a function that ends one ticket and submits it again.
func steady(t testing.TB, s dispatch.Settings, filter string, n size) func() {
	settings := dispatch.AppSettings{}
	if filter != "" {
		settings = withFilters(filter + ":50%")
	}
	f := newFixture(t, s, settings)
	apps := make([]*dispatch.Application, n.apps)
	for i := range apps {
		apps[i] = f.Add(strconv.Itoa(i), settings)
		for range n.engines {
			f.attach(dispatch.Engine{App: apps[i], Threads: 4, MaxThreads: 8})
		}
	}
	running := make(chan *dispatch.Ticket, n.tickets+n.contexts)
	var actions []dispatch.Action
	take := func() {
		actions = f.Take(actions[:0])
		for _, a := range actions {
			running <- a.Ticket
		}
	}
	for i := range max(n.tickets, n.contexts) {
		ticket := dispatch.Ticket{App: apps[i%n.apps], Filter: []byte(filter)}
		if n.contexts > 0 {
			ticket.ContextID, ticket.NewContext = []byte(strconv.Itoa(i)), true
		}
		f.submit(ticket)
	}
	take()
	cycle := func() {
		ticket := <-running
		f.finish(ticket, time.Microsecond, 200)
		f.lastTicket++
		*ticket = dispatch.Ticket{ID: f.lastTicket, App: ticket.App, Filter: ticket.Filter, ContextID: ticket.ContextID}
		f.Submit(ticket, f.now)
		take()
	}
	for range max(n.tickets, n.contexts) {
		cycle()
	}
	return cycle
}

func TestAPlainRequestAllocatesNothing(t *testing.T) {
	for _, policy := range policies {
		for _, filter := range []string{"", "batch"} {
			for _, tickets := range []int{1, 9, 100} {
				cycle := steady(t, dispatch.Settings{Policy: policy, FloatingLicense: filter != ""}, filter, size{apps: 1, engines: 2, tickets: tickets})
				equal(t, fmt.Sprintf("allocations under %s with %d tickets", policy, tickets), testing.AllocsPerRun(1000, cycle), 0)
			}
		}
	}
}

func BenchmarkRequest(b *testing.B) {
	for _, n := range []size{
		{1, 2, 4, 0}, {1, 1000, 1000, 0}, {1000, 1, 1000, 0}, {1, 2, 1e5, 0}, {1000, 1, 1e5, 0}, {1, 1000, 0, 1e5},
	} {
		for _, with := range []struct {
			name, filter string
			settings     dispatch.Settings
		}{
			{"Y", "", dispatch.Settings{Policy: ini.ByAverage}},
			{"A", "", dispatch.Settings{Policy: ini.Adaptive}},
			{"filters", "batch", dispatch.Settings{Policy: ini.ByAverage}},
			{"floating", "", dispatch.Settings{Policy: ini.ByAverage, FloatingLicense: true}},
		} {
			b.Run(fmt.Sprintf("%+v/%s", n, with.name), func(b *testing.B) {
				for cycle := steady(b, with.settings, with.filter, n); b.Loop(); {
					cycle()
				}
			})
		}
	}
}

// BenchmarkCollapse submits 100,000 tickets, and ends them all at once.
func BenchmarkCollapse(b *testing.B) {
	const n = 100000
	for name, collapse := range map[string]func(*fixture){
		"timeout with 1000 engines": func(f *fixture) {
			for range 1000 {
				f.engine(1)
			}
			for range n + 1000 {
				f.plain()
			}
			f.tick(time.Hour)
		},
		"timeout in one context": func(f *fixture) {
			for i := range n {
				f.inContext("a", i == 0)
			}
			f.tick(time.Hour)
		},
		"an engine dies with its contexts": func(f *fixture) {
			e := f.engine(1)
			for i := range n {
				f.finish(f.inContext(strconv.Itoa(i), true), 0, 200)
			}
			running := f.plain()
			for i := range n {
				f.inContext(strconv.Itoa(i), false)
			}
			f.Detach(e, f.now)
			f.Finish(running, 0, api.Interrupted(api.EngineLost, "lost"), f.now)
		},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				f := newFixture(b, dispatch.Settings{BrokerTimeout: time.Second}, dispatch.AppSettings{})
				collapse(f)
				equal(b, "all have failed", f.app.Counts.Failed >= n, true)
			}
		})
	}
}
