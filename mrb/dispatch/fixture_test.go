package dispatch_test

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/filters"
	"github.com/mrb-broker/mrb/mrb/dispatch"
)

// fixture is a Dispatcher with one application, and a clock.
type fixture struct {
	*dispatch.Dispatcher
	t                      testing.TB
	app                    *dispatch.Application
	now                    time.Duration
	lastEngine, lastTicket uint64
}

func newFixture(t testing.TB, s dispatch.Settings, app dispatch.AppSettings) *fixture {
	s.QueueMaxSize, s.MaxContexts = cmp.Or(s.QueueMaxSize, 1e6), 1e6
	d := dispatch.New(s)
	return &fixture{Dispatcher: d, t: t, app: d.Add("app", app)}
}

func withFilters(text string) dispatch.AppSettings {
	list, _, _ := filters.Parse(text)
	return dispatch.AppSettings{Filters: filters.NewPlan(list, true)}
}

// attach adds an engine. They are numbered from 1.
func (f *fixture) attach(e dispatch.Engine) *dispatch.Engine {
	f.lastEngine++
	e.ID, e.App, e.Priority, e.Supervised = f.lastEngine, cmp.Or(e.App, f.app), cmp.Or(e.Priority, 3), true
	f.Attach(&e, f.now)
	return &e
}

func (f *fixture) engine(threads int) *dispatch.Engine {
	return f.attach(dispatch.Engine{Threads: threads})
}

func (f *fixture) submit(t dispatch.Ticket) *dispatch.Ticket {
	f.lastTicket++
	t.ID, t.App = f.lastTicket, cmp.Or(t.App, f.app)
	f.Submit(&t, f.now)
	return &t
}

func (f *fixture) plain() *dispatch.Ticket { return f.submit(dispatch.Ticket{}) }

func (f *fixture) filtered(name string) *dispatch.Ticket {
	return f.submit(dispatch.Ticket{Filter: []byte(name)})
}

func (f *fixture) inContext(id string, isNew bool) *dispatch.Ticket {
	return f.submit(dispatch.Ticket{ContextID: []byte(id), NewContext: isNew})
}

func (f *fixture) finish(t *dispatch.Ticket, after time.Duration, status int) {
	f.now += after
	f.Finish(t, status, nil, f.now)
}

// serve runs n tickets on e, one after the other.
func (f *fixture) serve(e *dispatch.Engine, n int, each time.Duration, status int) {
	for range n {
		f.finish(f.submit(dispatch.Ticket{Engine: e}), each, status)
	}
}

// tick lets time pass, and returns the errors that it brings.
func (f *fixture) tick(d time.Duration) map[*dispatch.Ticket]*api.Error {
	f.Take(nil)
	f.now += d
	f.Tick(f.now)
	errs := map[*dispatch.Ticket]*api.Error{}
	for _, a := range f.Take(nil) {
		if a.Err != nil {
			errs[a.Ticket] = a.Err
		}
	}
	return errs
}

// expect submits a ticket for each id, which must start on that engine; 0 is that it waits.
func (f *fixture) expect(want ...uint64) {
	f.t.Helper()
	got := make([]uint64, len(want))
	for i := range got {
		if t := f.plain(); t.Status == api.Executing {
			got[i] = t.Engine.ID
		}
	}
	if !slices.Equal(got, want) {
		f.t.Fatalf("the tickets went to the engines %v, want %v", got, want)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
