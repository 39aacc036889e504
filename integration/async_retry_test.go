package integration

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
)

func TestRetriesBackOffAndEndInADeadLetter(t *testing.T) {
	t.Parallel()
	starts := make(chan time.Time, 100)
	b := start(t, httpEngine(t, "app", func(w http.ResponseWriter, r *http.Request) {
		starts <- time.Now()
		switch attempt, _ := strconv.Atoi(r.Header.Get(api.HeaderAttempt)); {
		case r.URL.Path == "/later" && attempt == 1:
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case r.URL.Path == "/broken" && attempt == 1:
			fmt.Fprint(w, noise(1<<20))
			panic(http.ErrAbortHandler)
		case r.URL.Path == "/busy":
			w.WriteHeader([]int{429, 502, 503, 504}[attempt-1])
			fmt.Fprint(w, noise(1<<20))
		}
	})+"MaxAttempts = 4\nRetryDelay = 20ms")
	waits := func(least ...time.Duration) {
		t.Helper()
		last := <-starts
		for _, d := range least {
			next := <-starts
			equal(t, fmt.Sprint("it waited ", d), next.Sub(last) >= d-time.Millisecond, true)
			last = next
		}
	}
	busy := b.async("app/busy", "")
	contains(t, b.result(busy).fails(t, api.DeadLetter, api.Unknown).Detail, "4 attempts", "504", "mrb dead replay")
	waits(20*time.Millisecond, 40*time.Millisecond, 80*time.Millisecond)
	for i, v := range b.attemptsOf(busy, 4) {
		equal(t, "attempt, status and error", fmt.Sprint(v.Attempt, v.HTTPStatus, v.Error == nil), fmt.Sprint(i+1, []int{429, 502, 503, 504}[i], true))
	}
	equal(t, "the dead letter", b.shown(busy).Status, api.Failed)
	b.cancelAsync(busy)
	b.poll(busy).fails(t, api.NotFound, api.NeverStarted)

	equal(t, "after Retry-After", b.result(b.async("app/later", "")).attempt(), "2")
	waits(time.Second)
	r := b.result(b.async("app/broken", ""))
	equal(t, "after a reply that broke off", r.attempt()+r.body, "2")
}

func TestAnyErrorFailsAMessagesAttempt(t *testing.T) {
	t.Parallel()
	b := start(t, "[APPLICATIONS_LIST]\napp = testengine,,,,1")
	show := func() api.Queue { return decode[api.Queue](t, b.api("GET", "/messages/queues/q", "")) }
	b.api("PUT", "/messages/queues/q", `{"application": "app", "program": "?status=404&note=runs", "max_attempts": 3, "retry_delay": "5ms"}`).ok(t)
	b.api("POST", "/messages/queues/q", "x").ok(t)
	eventually(t, "it is a dead letter", func() bool { return show().Dead == 1 })
	equal(t, "runs", strings.Count(b.read("runs"), "\n"), 3)
	contains(t, b.mrb("dead", "list", "q"), "404")
	b.api("PUT", "/messages/queues/q", `{"application": "app"}`).ok(t)
	b.mrb("dead", "replay", "q")
	eventually(t, "it is acknowledged", func() bool { return show().Acknowledged == 1 })
}

func TestRequestThatKillsEnginesTakesNoOtherWithIt(t *testing.T) {
	t.Parallel()
	b := start(t, "[APPLICATIONS_LIST]\napp = testengine -threads 8,,,,0,1\n[APPLICATION app]\nMaxAttempts = 3\nRetryDelay = 1ms")
	b.mrb("pause", "app")
	poison := b.async("app?exit=1&sleep=5ms&note=runs", "")
	var good []api.Accepted
	for i := range 100 {
		good = append(good, b.async("app?sleep=20ms", fmt.Sprint(i)))
	}
	b.mrb("resume", "app")
	for i, a := range good {
		equal(t, "a good one", b.result(a).ok(t).body, fmt.Sprint(i))
	}
	b.result(poison).fails(t, api.DeadLetter, api.Unknown)
	equal(t, "runs", strings.Count(b.read("runs"), "\n"), 3)
	contains(t, b.mrb("dead", "list", "--application", "app"), fmt.Sprint(poison.ID), "attempts")

	b.reloadWith("[APPLICATIONS_LIST]\napp = mrb engine --echo,,,,1").ok(t)
	b.mrb("dead", "replay", "--application", "app")
	equal(t, "replayed", b.result(poison).ok(t).attempt(), "1")
}

func TestCrashKeepsDelaysPrioritiesAndAttempts(t *testing.T) {
	t.Parallel()
	b := start(t, "[APPLICATIONS_LIST]\napp = testengine -name e,,,,1\n[APPLICATION app]\nRetryDelay = 1h")
	finished := b.async("app/finished?note=runs", "x")
	b.result(finished).ok(t)
	retried := b.async("app?status=503", "")
	b.attemptsOf(retried, 1)
	running := b.async("app/running?note=runs&gate=go", "", api.HeaderPriority, "6")
	eventually(t, "it runs", func() bool { return strings.Contains(b.read("runs"), "/running") })
	low := b.async("app/low?note=runs", "", api.HeaderPriority, "1")
	b.async("app/high?note=runs", "", api.HeaderPriority, "9")
	delayed := b.async("app/delayed?note=runs", "", api.HeaderDelay, "1h")
	eventually(t, "the retry is due later", func() bool { return b.shown(retried).WaitingFor == api.WaitDelay })

	b.killOutright()
	b.write("go", "")
	b.start()
	b.result(low).ok(t)
	equal(t, "runs", strings.NewReplacer("?note=runs", "", "&gate=go", "", "\n", " ").Replace(b.read("runs")), "/finished /running /high /running /low ")
	equal(t, "the finished one", b.poll(finished).body, "x")
	equal(t, "the running one's attempt", b.poll(running).attempt(), "2")
	for a, attempts := range map[api.Accepted]int{delayed: 0, retried: 1} {
		v := b.shown(a)
		equal(t, "still waiting", fmt.Sprint(v.WaitingFor, v.Attempt), fmt.Sprint(api.WaitDelay, attempts))
	}
}

func TestOrderlyShutdownRefundsTheAttempt(t *testing.T) {
	eachServer(t, func(t *testing.T, flags string) {
		b := start(t, "[APPLICATIONS_LIST]\napp = testengine -threads 2 "+flags+",,,,1\n[APPLICATION app]\nMaxAttempts = 1")
		cut, finishes := b.async("app?note=runs&gate=go", ""), b.async("app?note=runs&gate=stopping", "")
		eventually(t, "both run", func() bool { return strings.Count(b.read("runs"), "\n") == 2 })
		b.api("POST", "/api/shutdown?timeout=1s", "").ok(t)
		b.logged("Told to shut down")
		b.write("stopping", "")
		equal(t, "exit code", b.wait(), 0)
		b.write("go", "")
		b.start()
		for _, a := range []api.Accepted{cut, finishes} {
			equal(t, "attempt", b.result(a).ok(t).attempt(), "1")
		}
		equal(t, "runs of the one that was cut", strings.Count(b.read("runs"), "gate=go"), 2)
	})
}

func TestFrozenEngineEndsBeforeTheNextAttempt(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string][2]string{"silent": {"ServerTimeout = 400ms", ""}, "overdue": {"", "MaxRunTime = 1s"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := start(t, limit[0]+"\n[APPLICATIONS_LIST]\napp = testengine,,,,2\n[APPLICATION app]\nRetryDelay = 1ms\nDrainTimeout = 100ms\n"+limit[1])
			a := b.async("app?note=runs&gate=go", "")
			eventually(t, "it runs", func() bool { return b.read("runs") != "" })
			var frozen api.Engine
			for _, e := range b.engines("app") {
				if e.Busy > 0 {
					frozen = e
				}
			}
			signalEngine(t, frozen, syscall.SIGSTOP)
			eventually(t, "it runs again", func() bool { return strings.Count(b.read("runs"), "\n") > 1 })
			equal(t, "the frozen engine is still there", pidRuns(frozen.PID), false)
			b.write("go", "")
			equal(t, "it has the result", b.result(a).ok(t).engine() == frozen.ID, false)
		})
	}
}
