package integration

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/engines/engine"
)

// placements starts n requests that stay running, and returns the host of each one's engine.
func placements(t *testing.T, config string, n int, engines ...engine.Options) (hosts string) {
	t.Helper()
	b, s := start(t, config), newTurnstile(t)
	for _, opts := range engines {
		b.joinEngine(opts, func(w http.ResponseWriter, r *http.Request) {
			r.Host = opts.Host
			s.serve(w, r)
		})
	}
	for range n {
		b.later("app/held")
		hosts += s.next("/held").Host
	}
	return hosts
}

func TestLoadBalancingNTakesTheFirstFreeEngine(t *testing.T) {
	t.Parallel()
	equal(t, "engines", placements(t, "LoadBalancing = N", 5, engine.Options{Host: "a", Threads: 2}, engine.Options{Host: "b", Threads: 4}), "aabbb")
}

func TestLoadBalancingTTakesTheLeastBusyAndThenTheLarger(t *testing.T) {
	t.Parallel()
	equal(t, "engines", placements(t, "LoadBalancing = T", 6, engine.Options{Host: "a", Threads: 2}, engine.Options{Host: "b", Threads: 4}), "babbab")
}

func TestEnginesPriorityComesBeforeLoadBalancing(t *testing.T) {
	t.Parallel()
	equal(t, "engines", placements(t, "LoadBalancing = T\nEnginesPriority = C, b", 5,
		engine.Options{Host: "a", Threads: 9}, engine.Options{Host: "b", Threads: 2}, engine.Options{Host: "c", Threads: 2}), "ccbba")
}

func takes(d time.Duration) http.HandlerFunc {
	return func(http.ResponseWriter, *http.Request) { time.Sleep(d) }
}

func TestLoadBalancingYDividesTheAverageByThePriority(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		config                     string
		slowPriority, fastPriority int
		wantSlow                   bool
	}{
		{"", 0, 0, false},
		{"", 5, 1, true},
		{"[APPLICATION app]\nLoadBalancingPriority = 1", 5, 0, true},
	} {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			b := start(t, c.config)
			slow := b.joinEngine(engine.Options{Priority: c.slowPriority}, takes(450*time.Millisecond))
			fast := b.joinEngine(engine.Options{Priority: c.fastPriority}, takes(150*time.Millisecond))
			equal(t, "each is tried", fmt.Sprint(b.get("app").engine(), b.get("app").engine()), fmt.Sprint(slow, fast))
			equal(t, "the slow one is chosen", b.get("app").engine() == slow, c.wantSlow)
		})
	}
}

func TestLoadBalancingYBreaksATieByContexts(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "", 4)
	b.joinEngine(engine.Options{Threads: 4}, s.serve)
	for range 4 {
		b.later("app/held", api.HeaderContext, "new")
		s.next("/held")
	}
	for _, e := range b.engines("app") {
		equal(t, "contexts", e.Contexts, 2)
	}
}

func TestEngineThatFailsFastIsSidelinedUntilItHeals(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"Y", "T", "N", "A"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			b := start(t, "LoadBalancing = "+policy)
			var healed atomic.Bool
			bad := b.joinEngine(engine.Options{}, func(w http.ResponseWriter, _ *http.Request) {
				if healed.Load() {
					time.Sleep(3 * time.Millisecond)
				} else {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
			})
			for range 3 {
				b.joinEngine(engine.Options{}, takes(3*time.Millisecond))
			}
			c := b.goClient(client.Options{})
			shareOf200 := func() int32 {
				var n atomic.Int32
				var callers sync.WaitGroup
				for range 8 {
					callers.Go(func() {
						for range 25 {
							if reply, err := c.Call(t.Context(), &client.Request{Application: "app"}); err != nil {
								t.Error(err)
							} else if reply.Engine() == bad {
								n.Add(1)
							}
						}
					})
				}
				callers.Wait()
				return n.Load()
			}
			shareOf200()
			if n := shareOf200(); n >= 10 {
				t.Fatalf("the failing engine got %d of 200 requests", n)
			}
			healed.Store(true)
			eventually(t, "the healed engine has its share", func() bool { return shareOf200() >= 30 })
		})
	}
}

func TestLastEngineIsUsedEvenIfItFails(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	id := b.joinEngine(engine.Options{}, shapes)
	for range 20 {
		equal(t, "engine", b.get("app?status=500").engine(), id)
	}
}

func TestFloatingLicense(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string][2]int{"N": {2, 2}, "Y": {3, 1}} {
		b, s := start(t, "FloatingLicense = "+setting), newTurnstile(t)
		b.joinEngine(engine.Options{Threads: 2, MaxThreads: 3}, s.serve)
		b.joinEngine(engine.Options{Application: "other", Threads: 2}, s.serve)
		for i, app := range []string{"app", "other"} {
			for range 4 {
				b.submit(app + "/held")
			}
			b.queued(app, 4-want[i], want[i])
		}
	}
}
