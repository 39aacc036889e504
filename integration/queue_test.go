package integration

import (
	"fmt"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines/engine"
)

func TestPriorityThenArrivalOrder(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "EnableFilters = Y\nFilters = a:40% | b:40%", 1)
	b.later("app/first")
	running := s.next("/first")
	for _, r := range [][3]string{{"low", "0", "a"}, {"usual1", "5", "b"}, {"high1", "9", "b"}, {"usual2", "5", "a"}, {"high2", "9", "a"}} {
		b.submit("app/"+r[0], api.HeaderPriority, r[1], api.HeaderFilter, r[2])
	}
	b.submit("app/usual3")
	queue := b.queued("app", 6, 1)
	for i, program := range []string{"/high1", "/high2", "/usual1", "/usual2", "/usual3", "/low"} {
		equal(t, "the listing", fmt.Sprint(queue[i].Program, *queue[i].Ahead, queue[i].WaitingFor), fmt.Sprint(program, i, api.WaitThread))
		running.release()
		running = s.next(program)
	}
}

func TestQueueMaxSize(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "QueueMaxSize = 2\n[APPLICATION own]\nQueueMaxSize = 0", 1)
	b.joinEngine(engine.Options{Application: "own"}, s.serve)
	b.later("app/running")
	running := s.next("/running")
	b.submit("app/free")
	last := b.submit("app/free")
	full := b.get("app/free", api.HeaderPriority, "9")
	contains(t, full.fails(t, api.QueueLimit, api.NeverStarted).Detail, "QueueMaxSize")
	equal(t, "the reply", fmt.Sprint(full.status, full.header["Retry-After"], full.header[api.HeaderError]), "503 [1] [-198]")

	b.later("own/served-at-once")
	s.next("/served-at-once")
	running.release()
	receive(t, "a waiting request's reply", last).ok(t)
	b.get("own/free").fails(t, api.QueueLimit, api.NeverStarted)
}

func TestExpiredRequestsNeverRun(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "BrokerTimeout = 200ms", 1)
	stalled := b.later("app/stalled")
	v := s.next("/stalled")
	var waiters []<-chan reply
	for range 40 {
		waiters = append(waiters, b.later("app/expired"))
	}
	for _, w := range waiters {
		contains(t, receive(t, "an error", w).fails(t, api.AppInUse, api.NeverStarted).Detail, "BrokerTimeout")
	}
	v.release()
	receive(t, "the reply that BrokerTimeout does not limit", stalled).ok(t)
	b.get("app/free").ok(t)
	equal(t, "requests that ran", b.application("app").Served, 2)
}

func TestRequestersThatLeave(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "BrokerTimeout = 0", 1)
	first := b.raw(requestHead("GET /apps/app/running"))
	running := s.next("/running")
	var conns []*rawConn
	for i := range 30 {
		conns = append(conns, b.raw(requestHead("POST /apps/app/never", fmt.Sprint("Content-Length: ", i*i*i*50))+noise(i*i*i*50)))
	}
	b.queued("app", 30, 1)
	check(t, conns[0].CloseWrite())
	conns[0].reply().fails(t, api.RequesterGone, api.NeverStarted)
	for _, c := range conns {
		c.Close()
	}
	b.queued("app", 0, 1)
	b.spoolEmpties()
	first.Close()
	receive(t, "the cancel", running.Context().Done())
	running.release()
	equal(t, "outcome", b.lastLogged("app").Error.Outcome, api.Unknown)
	equal(t, "requests that ran", b.application("app").Served, 1)
}

func TestCommandEndsWhenItsRequesterLeaves(t *testing.T) {
	t.Parallel()
	b := start(t, "[APPLICATIONS_LIST]\napp = sleep 1000,,,,1\n[APPLICATION app]\nKind = command")
	c := b.raw(requestHead("GET /apps/app"))
	b.queued("app", 0, 1)
	c.Close()
	equal(t, "why it ended", b.lastLogged("app").Error.Code, api.RequesterGone)
}

func TestTimedOutRequestHoldsItsThread(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "RequesterTimeout = 500ms", 1)
	contains(t, b.get("app/deaf").fails(t, api.RequestTimeout, api.Unknown).Detail, "RequesterTimeout")
	deaf := s.next("/deaf")
	receive(t, "the cancel", deaf.Context().Done())
	b.get("app/free").fails(t, api.RequestTimeout, api.NeverStarted)
	deaf.release()
	equal(t, "status", b.lastLogged("app").Status, api.Failed)
	equal(t, "the late reply goes to nobody", b.get("app/free").ok(t).body, "/free")
}

func TestWaitingForPauseAndStart(t *testing.T) {
	t.Parallel()
	b := start(t, "[APPLICATION app]\nSticky = none")
	answer := b.submit("app")
	equal(t, "without an engine", b.queued("app", 1, 0)[0].WaitingFor, api.WaitStart)
	b.api("POST", "/api/applications/app/pause", "").ok(t)
	b.joinEngine(engine.Options{}, echoBody)
	equal(t, "paused", b.queued("app", 1, 0)[0].WaitingFor, api.WaitPause)
	equal(t, "oldest_wait_ms is set", b.application("app").OldestWaitMS > 0, true)
	b.api("POST", "/api/applications/app/resume", "").ok(t)
	receive(t, "the reply", answer).ok(t)
}
