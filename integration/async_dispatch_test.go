package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/engines/engine"
	"github.com/mrb-broker/mrb/internal/wire"
)

func TestBothKindsOfRequestShareOneQueue(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "", 1)
	b.async("app/first", "")
	held := s.next("/first")
	b.async("app/low", "", api.HeaderPriority, "1")
	b.submit("app/sync")
	later := b.async("app/later?secret", "")
	b.async("app/urgent", "", api.HeaderPriority, "9")
	b.submit("app/sync-high", api.HeaderPriority, "7")
	raised, cleared := b.async("app/raised", "", api.HeaderPriority, "0"), b.async("app/cleared", "")
	b.async("app/delayed", "", api.HeaderDelay, "1h", api.HeaderPriority, "0")
	equal(t, "ahead of the raised one", *decode[api.Request](t, b.api("PATCH", requestPath(raised), `{"priority": 8}`)).Ahead, 1)
	equal(t, "cleared", decode[api.Request](t, b.api("DELETE", requestPath(cleared), "")).Status, api.Cleared)
	b.poll(cleared).fails(t, api.RequestCleared, api.NeverStarted)

	var shown []string
	for _, v := range b.queued("app", 6, 1) {
		shown = append(shown, fmt.Sprint(v.Program, ":", v.Async, ":", v.WaitingFor))
	}
	equal(t, "the queue", strings.Join(shown, " "), "/urgent:true:thread /raised:true:thread /sync-high:false:thread /sync:false:thread "+
		"/later:true:thread /low:true:thread /delayed:true:delay /first:true:")
	paged, _ := pagesOf[api.Request](b, "/api/queue?limit=2")
	equal(t, "in pages", len(paged), len(shown))
	equal(t, "ahead", *b.shown(later).Ahead, 4)
	for _, program := range []string{"/urgent", "/raised", "/sync-high", "/sync", "/later", "/low"} {
		held.release()
		held = s.next(program)
	}
	held.release()
	v := b.attemptsOf(later, 1)[0]
	equal(t, "in the log", fmt.Sprintf("%s %v %d %d", v.Status, v.Async, v.Attempt, v.HTTPStatus), fmt.Sprint(api.Completed, " true 1 200"))
}

func TestAsynchronousRequestsKeepToFiltersAndTheClientsMap(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, `
		EnableFilters = Y
		Filters = batch:50%
		AllowReserve = N
		TrustedProxies = 127.0.0.1
		[APPLICATION_CLIENTS_MAP]
		dev1: 192.0.2.1`, 2)
	b.postAsync("app", "", api.HeaderFilter, "unlisted").fails(t, api.FilterRefused, api.NeverStarted)
	b.submit("app/sync", api.HeaderFilter, "batch")
	held := s.next("/sync")
	batch := b.async("app/batch", "", api.HeaderFilter, "batch", api.HeaderPriority, "9")
	equal(t, "waiting_for", b.shown(batch).WaitingFor, api.WaitFilter)
	b.async("app/passes", "")
	s.next("/passes")

	own := b.joinEngine(engine.Options{Host: "dev1", Threads: 2}, s.serve)
	equal(t, "a listed client", b.result(b.async("app/free", "", "X-Forwarded-For", "192.0.2.1")).engine(), own)
	equal(t, "waiting_for", b.shown(batch).WaitingFor, api.WaitClientMap)
	held.release()
	s.next("/batch").release()
	equal(t, "a stranger ran on dev1", b.result(batch).engine() == own, false)
}

func TestAsynchronousRequestsInAContext(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "", 2)
	b.joinEngine(engine.Options{Threads: 2}, s.serve)
	b.postAsync("app", "", api.HeaderContext, "unknown").fails(t, api.ContextNotFound, api.NeverStarted)
	opened := b.result(b.async("app/free", "", api.HeaderContext, api.NewContext))
	id := opened.header.Get(api.HeaderContext)
	b.async("app/first", "", api.HeaderContext, id)
	held := s.next("/first")
	second := b.async("app/second", "", api.HeaderContext, id, api.HeaderPriority, "0", api.HeaderContextEnd, "Y")
	late := b.async("app/late", "", api.HeaderContext, id, api.HeaderPriority, "9")
	equal(t, "waiting_for", b.shown(second).WaitingFor, api.WaitContext)
	held.release()
	s.next("/second").release()
	equal(t, "engine", b.result(second).engine(), opened.engine())
	b.result(late).fails(t, api.ContextNotFound, api.NeverStarted)
	equal(t, "in the log", b.attemptsOf(late, 1)[0].Status, api.Failed)
	equal(t, "contexts", len(list[api.Context](b, "contexts", "")), 0)
}

func TestQueueMaxSizeCountsBothKinds(t *testing.T) {
	t.Parallel()
	const app = "\n[APPLICATIONS_LIST]\napp = testengine,,,,1"
	b := start(t, "QueueMaxSize = 3"+app)
	stored := []api.Accepted{b.async("app?gate=go", "")}
	b.queued("app", 0, 1)
	b.submit("app")
	b.async("app", "", api.HeaderDelay, "1h")
	stored = append(stored, b.async("app", "", api.HeaderIdempotencyKey, "k"), b.async("app", ""))
	b.postAsync("app", "").fails(t, api.QueueLimit, api.NeverStarted)
	b.get("app").fails(t, api.QueueLimit, api.NeverStarted)
	b.async("app", "", api.HeaderDelay, "1h")
	equal(t, "a duplicate needs no room", b.async("app", "", api.HeaderIdempotencyKey, "k").Duplicate, true)

	b.killOutright()
	b.configure("QueueMaxSize = 0" + app)
	b.start()
	b.queued("app", 2, 1)
	b.write("go", "")
	for _, a := range stored {
		b.result(a).ok(t)
	}
	b.result(b.async("app", "")).ok(t) // it need not wait
}

func TestConcurrentSubmittersKeepToQueueMaxSize(t *testing.T) {
	t.Parallel()
	const limit = 1000
	b := start(t, fmt.Sprint("QueueMaxSize = ", limit, "\n[APPLICATIONS_LIST]\napp = testengine,,,,1"))
	b.mrb("pause", "app")
	stdout, _, _ := b.try("bench", "submit", "--target", "app", "--count", fmt.Sprint(2*limit), "--json")
	var run struct{ Errors int }
	check(t, json.Unmarshal([]byte(stdout), &run))
	equal(t, "refused", run.Errors, limit)
	equal(t, "pending", b.application("app").Pending, limit)
}

func TestBacklogGrowsTheFleet(t *testing.T) {
	t.Parallel()
	b := start(t, "[APPLICATIONS_LIST]\napp = testengine -threads 2,,,,0,3\n[APPLICATION app]\nIdleTimeout = 100ms")
	b.mrb("pause", "app")
	var stored []api.Accepted
	for range 8 {
		stored = append(stored, b.async("app?gate=go", ""))
	}
	equal(t, "waiting_for", b.shown(stored[0]).WaitingFor, api.WaitPause)
	equal(t, "engines while it is paused", len(b.engines("app")), 0)
	b.mrb("resume", "app")
	b.queued("app", 2, 6)
	b.async("app", "", api.HeaderDelay, "1h")
	b.write("go", "")
	for _, a := range stored {
		b.result(a).ok(t)
	}
	b.ready("app", 0)
}

func TestOwnersKeepTheirRightsAcrossARestart(t *testing.T) {
	t.Parallel()
	b := start(t, "PasswordSupervisor = secret\n[APPLICATIONS_LIST]\napp = testengine")
	ann, bob := []string{"Authorization", wire.Basic("ann", "a")}, []string{"Authorization", wire.Basic("ann", "b")}
	b.async("app", "", bob...)
	a := b.async("app", "", ann...)
	b.killOutright()
	b.start()
	own := decode[api.Page[api.Request]](t, b.do("GET", b.inside("/api/queue"), "", ann...)).Items
	equal(t, "her queue", fmt.Sprint(len(own), own[0].ID, own[0].User, own[0].WaitingFor), fmt.Sprint(1, a.ID, "ann", api.WaitStart))
	for _, method := range []string{"GET", "PATCH", "DELETE"} {
		b.do(method, b.inside(requestPath(a)), `{"priority": 9}`, bob...).fails(t, api.NotFound, api.NeverStarted)
		b.do(method, b.inside(requestPath(a)), `{"priority": 9}`, ann...).ok(t)
	}
	v := decode[api.Request](t, b.do("GET", b.inside(requestPath(a)), "", ann...))
	equal(t, "in her log", fmt.Sprint(v.Status, v.Priority), fmt.Sprint(api.Cleared, 9))
}

func TestLongQueueOfStoredRequestsPages(t *testing.T) {
	t.Parallel()
	b := start(t, "[APPLICATIONS_LIST]\napp = testengine")
	c, ended := b.goClient(client.Options{}), make(chan error)
	for i := range 600 {
		go func() {
			_, err := c.Submit(t.Context(), &client.Request{Application: "app", Priority: new(i % 10)}, client.SubmitOptions{})
			ended <- err
		}()
	}
	for range 600 {
		check(t, receive(t, "a 202", ended))
	}
	last := b.async("app", "", api.HeaderPriority, "0")
	for _, limit := range []int{256, 300, 1000} {
		items, pages := pagesOf[api.Request](b, fmt.Sprint("/api/queue?limit=", limit))
		equal(t, "items, pages and the last", fmt.Sprint(len(items), pages, items[len(items)-1].ID), fmt.Sprint(601, 600/limit+1, last.ID))
	}
	equal(t, "ahead", *b.shown(last).Ahead, 600)
}

func TestRequestsOfARemovedApplicationStayParked(t *testing.T) {
	t.Parallel()
	const without = "QueueMaxSize = 2\n[APPLICATIONS_LIST]\nother = testengine"
	b := start(t, without+"\napp = testengine")
	stored := []api.Accepted{b.async("app", "x"), b.async("app", "x")}
	b.reloadWith(without).ok(t)
	b.logged("stays parked")
	b.postAsync("app", "").fails(t, api.AppNotFound, api.NeverStarted)
	b.cancelAsync(b.async("other", "")) // they leave room for it
	b.killOutright()
	b.start()
	equal(t, "parked", len(list[api.Request](b, "queue", "app")), 2)

	b.reloadWith(without + "\nApp = testengine").ok(t)
	b.queued("app", 2, 0)
	b.mrb("start", "app")
	for _, a := range stored {
		r := b.result(a)
		equal(t, "body and attempt", r.body+r.attempt(), "x1")
	}
}

func TestQueueFeedsAnApplication(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "", 1)
	b.api("PUT", "/messages/queues/q", `{"subscriptions": [{"topic": "orders.*"}], "application": "APP", "program": "take?x=1", "lease": "20ms"}`).ok(t)
	publish := func(priority string) uint64 {
		return decode[api.Published](t, b.do("POST", b.outside("/messages/topics/orders.new"), "{}", api.HeaderPriority, priority, "Content-Type", "application/json")).ID
	}
	takes := func(id uint64) visit {
		v := s.next("/take")
		got := fmt.Sprint(v.Method, v.RequestURI)
		for _, name := range []string{api.HeaderMessageID, api.HeaderQueue, api.HeaderTopic, api.HeaderAttempt, "Content-Type"} {
			got += " " + v.Header.Get(name)
		}
		equal(t, "the request", got, fmt.Sprintf("POST/take?x=1 %d q orders.new 1 application/json", id))
		return v
	}
	held := takes(publish("5"))
	low, high := publish("1"), publish("9")
	b.submit("app/sync")
	b.api("POST", "/messages/queues/q/receive", "").fails(t, api.Conflict, api.NeverStarted)
	b.post("app/free", "", api.HeaderPrefer, "respond-async, wait=0.1", api.HeaderDelay, "1h").pending(t) // several leases long
	held.release()
	takes(high).release()
	held = s.next("/sync")
	b.api("POST", "/messages/queues/q/pause", "").ok(t)
	held.release()
	b.get("app/free").ok(t)
	equal(t, "started while the queue is paused", len(s.visits), 0)
	b.api("POST", "/messages/queues/q/resume", "").ok(t)
	takes(low).release()
	eventually(t, "all are acknowledged", func() bool { return decode[api.Queue](t, b.api("GET", "/messages/queues/q", "")).Acknowledged == 3 })
}
