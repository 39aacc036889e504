package integration

import (
	"fmt"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines/engine"
)

// fills sends one request more than each filter's share, and requires that just that one waits.
func fills(b *broker, s *turnstile, shares map[string]int) {
	b.t.Helper()
	pending, busy := 0, 0
	for filter, threads := range shares {
		for range threads {
			b.later("app/held", api.HeaderFilter, filter)
			s.next("/held")
		}
		b.later("app/over", api.HeaderFilter, filter)
		pending, busy = pending+1, busy+threads
		if queue := b.queued("app", pending, busy); pending == 1 && len(shares) > 1 {
			equal(b.t, "waiting_for", queue[0].WaitingFor, api.WaitFilter)
		}
	}
}

func TestFiltersShareTwentyThreads(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "EnableFilters = Y\nFilters = HTTP_endusers:40% | SOAP_primary:10% | SOAP_secondary:5% | RemoteCalls:10% | COM:5%", 20)
	fills(b, s, map[string]int{"HTTP_endusers": 8, "SOAP_primary": 2, "SOAP_secondary": 1, "remotecalls": 2, "COM": 1, "": 6})
	equal(t, "shares", fmt.Sprint(b.engines("app")[0].Shares), "[{ 6 6} {HTTP_endusers 8 8} {SOAP_primary 2 2} {SOAP_secondary 1 1} {RemoteCalls 2 2} {COM 1 1}]")
}

func TestFiltersPastOneHundredPercent(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "EnableFilters = Y\nFilters = a:70% | b:50% | c:10%", 10)
	b.get("app/free", api.HeaderFilter, "c").fails(t, api.FilterRefused, api.NeverStarted)
	b.get("app/free").fails(t, api.FilterRefused, api.NeverStarted)
	fills(b, s, map[string]int{"a": 7, "b": 3})
}

func TestFiltersNeedEnableFilters(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "Filters = a:25%\nAllowReserve = N", 4)
	b.get("app/free", api.HeaderFilter, "unlisted").ok(t)
	fills(b, s, map[string]int{"a": 4})
}

func TestAllowReserve(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "EnableFilters = Y\nFilters = a:25%", 4)
	fills(b, s, map[string]int{"unlisted": 3, "a": 1})

	b, s = heldBroker(t, "EnableFilters = Y\nFilters = a:25%\nAllowReserve = No", 4)
	contains(t, b.get("app/free", api.HeaderFilter, "unlisted").fails(t, api.FilterRefused, api.NeverStarted).Detail, "unlisted")
	fills(b, s, map[string]int{"": 3, "a": 1})
}

func TestApplicationsOwnFilters(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "EnableFilters = Y\nFilters = a:25%\n[APPLICATION app]\nFilters = a:75%", 4)
	fills(b, s, map[string]int{"a": 3, "": 1})
}

func TestBatchFloodDoesNotShutOutInteractiveRequests(t *testing.T) {
	t.Parallel()
	b := start(t, "EnableFilters = Y\nFilters = batch:70% | interactive:30%")
	for threads, want := range map[int][2]int{10: {7, 3}, 2: {1, 1}, 1: {1, 0}} {
		app, s := fmt.Sprint("app", threads), newTurnstile(t)
		b.joinEngine(engine.Options{Application: app, Threads: threads}, s.serve)
		for range 10 {
			b.submit(app+"/batch", api.HeaderFilter, "batch")
		}
		b.queued(app, 10-want[0], want[0])
		for range 3 {
			b.submit(app+"/interactive", api.HeaderFilter, "interactive")
		}
		b.queued(app, 13-want[0]-want[1], want[0]+want[1])
		if threads == 1 { // both shares are that thread, and take it in arrival order
			for range 10 {
				s.next("/batch").release()
			}
			s.next("/interactive")
		}
	}
}
