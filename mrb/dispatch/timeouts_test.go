package dispatch_test

import (
	"strings"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/mrb/dispatch"
)

// endsAfter requires that the ticket gets its error after exactly so long.
func (f *fixture) endsAfter(d time.Duration, t *dispatch.Ticket, code api.Code, detail string) {
	f.t.Helper()
	equal(f.t, "just before the limit", f.tick(d - 1)[t], nil)
	if err := f.tick(1)[t]; err == nil || err.Code != code || !strings.Contains(err.Detail, detail) {
		f.t.Fatalf("got %v, want %v with %q", err, code, detail)
	}
}

func withTimeouts(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t, dispatch.Settings{BrokerTimeout: 10 * time.Second}, dispatch.AppSettings{StartTimeout: time.Minute})
}

func TestBrokerTimeoutEndsOnlyWaiting(t *testing.T) {
	f := withTimeouts(t)
	f.engine(1)
	running := f.plain()
	f.endsAfter(10*time.Second, f.plain(), api.AppInUse, "BrokerTimeout (10s): every thread")
	equal(t, "the running ticket", running.Status, api.Executing)
}

func TestStartTimeoutAppliesWhileAnEngineStarts(t *testing.T) {
	f := withTimeouts(t)
	f.app.SetSupply(dispatch.Supply{Starting: true, Trouble: "exit code 3"})
	f.endsAfter(time.Minute, f.plain(), api.AppInUse, "StartTimeout (1m0s): the application has no ready engine; exit code 3")

	f.plain()
	second := f.plain()
	f.tick(30 * time.Second)
	f.engine(1)
	f.app.SetSupply(dispatch.Supply{})
	f.endsAfter(10*time.Second, second, api.AppInUse, "BrokerTimeout")
}

func TestAStartDoesNotHelpATicketThatCannotUseIt(t *testing.T) {
	f := withTimeouts(t)
	f.engine(1)
	f.app.SetSupply(dispatch.Supply{Starting: true})
	f.inContext("a", true)
	f.endsAfter(10*time.Second, f.inContext("a", false), api.AppInUse, "an earlier request of its context")
	f.Pause(f.app, true, f.now)
	f.endsAfter(10*time.Second, f.plain(), api.AppInUse, "paused")
}

func TestRequesterTimeoutDoesNotFreeTheThread(t *testing.T) {
	t.Parallel()
	f := newFixture(t, dispatch.Settings{RequesterTimeout: time.Second}, dispatch.AppSettings{})
	f.engine(1)
	running := f.plain()
	f.endsAfter(time.Second, running, api.RequestTimeout, "no reply")
	f.endsAfter(time.Second, f.plain(), api.RequestTimeout, "did not start")
	f.finish(running, 0, 200)
	f.expect(1)
}

func TestMaxRunTimeCountsFromTheStart(t *testing.T) {
	t.Parallel()
	f := newFixture(t, dispatch.Settings{}, dispatch.AppSettings{MaxRunTime: time.Second})
	ticket := f.plain()
	f.tick(time.Hour)
	e := f.engine(1)
	f.endsAfter(time.Second, ticket, api.RunTimeLimit, "MaxRunTime")
	equal(t, "overdue, with nothing worth waiting for", e.Overdue() && e.Drained(), true)
	f.expect(0)
}
