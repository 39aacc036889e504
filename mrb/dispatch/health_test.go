package dispatch_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/ini"
)

var allFleets = flag.Bool("all-fleets", false, "simulate every fleet under policy A, and not a sample")

func engines(n, threads int) []int { return slices.Repeat([]int{threads}, n) }

func TestAdaptiveAvoidsASlowEngineUntilItHeals(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		// 600 requests a second: ten seconds healthy, thirty with a slow engine, ten healed.
		s := simulation{threads: engines(4, 4), work: constant, load: 0.375, requests: 30000, seed: seed, ill: 1, from: 6000, until: 24000, slowdown: 10}
		adaptive, byThreads := s.run(ini.Adaptive), s.run(ini.ByThreads)
		ill, healed := adaptive[s.from:s.until], adaptive[s.until+1200:]
		t.Logf("p99 %v, under T %v; the slow engine gets %.2f%%, and %.0f%% once healed", ill.p99(), byThreads[s.from:s.until].p99(), 100*ill.share(), 100*healed.share())
		if got := ratio(adaptive[:s.from].p99(), byThreads[:s.from].p99()); got > 1.1 {
			t.Errorf("with healthy engines, p99 is %.2f times that of T", got)
		}
		if 3*ill.p99() > byThreads[s.from:s.until].p99() || ill.share() > 0.005 || healed.share() < 0.15 {
			t.Error("want a third of T's p99, under 0.5% while slow, and over 15% from two seconds after it heals")
		}
	}
}

func TestAdaptiveLeavesASlowEngineAgainAfterABurst(t *testing.T) {
	t.Parallel()
	for seed := range uint64(5) {
		s := simulation{threads: engines(4, 4), work: constant, load: 0.375, requests: 15000, seed: seed, burst: 3000, ill: 1, until: 15000, slowdown: 10}
		if share := s.run(ini.Adaptive)[6000:].share(); share > 0.005 {
			t.Errorf("long after the burst, the slow engine gets %.2f%%", 100*share)
		}
	}
}

func TestAdaptiveDoesNotMisreadMixedWork(t *testing.T) {
	t.Parallel()
	for _, load := range []float64{0.1, 0.6, 0.95} {
		s := simulation{threads: engines(4, 4), work: bimodal("95/5", 0.05, time.Second), load: load, requests: 20000}
		adaptive, byThreads := s.run(ini.Adaptive), s.run(ini.ByThreads)
		if p99, mean := ratio(adaptive.p99(), byThreads.p99()), ratio(adaptive.mean(), byThreads.mean()); p99 > 1.1 || mean > 1.1 {
			t.Errorf("at load %v, p99 is %.2f and the mean %.2f times that of T", load, p99, mean)
		}
	}
}

// fleets crosses sizes, kinds of work, illnesses and loads. The load is that of
// what the fleet can do while it is ill, so that the queue is stable.
func fleets() map[string]simulation {
	all := map[string]simulation{}
	for _, threads := range [][]int{{1, 1}, engines(2, 4), engines(4, 1), engines(4, 4), engines(16, 4), {16, 2, 4, 8}, {2, 16, 4, 8}} {
		for _, w := range []work{constant, exponential, lognormal, bimodal("95/5", 0.05, time.Second), bimodal("80/20", 0.2, 200*ms), bimodal("50/50", 0.5, 100*ms)} {
			for _, ill := range []int{0, 1, 2, 3, len(threads)} {
				for _, slowdown := range []float64{2, 3, 10, 100} {
					for _, load := range []float64{0.1, 0.6, 0.95} {
						for _, from := range []int{0, 2000} {
							if ill > len(threads) || ill == 0 && (slowdown > 2 || from > 0) || ill > 1 && slowdown == 100 {
								continue
							}
							var healthy, left float64
							for i, n := range threads {
								if healthy, left = healthy+float64(n), left+float64(n); i < ill {
									left -= float64(n) * (1 - 1/slowdown)
								}
							}
							name := fmt.Sprintf("%d engines from %d threads, %s, %d slow by %v from %d, load %v", len(threads), threads[0], w.name, ill, slowdown, from, load)
							all[name] = simulation{threads: threads, work: w, load: load * left / healthy, requests: 14000, ill: ill, from: from, until: 12000, slowdown: slowdown}
						}
					}
				}
			}
		}
	}
	return all
}

func TestAdaptiveIsNeverMuchWorseThanByThreads(t *testing.T) {
	t.Parallel()
	all := fleets()
	names := slices.Sorted(maps.Keys(all))
	if !*allFleets {
		rand.New(rand.NewPCG(1, 1)).Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		names = names[:20]
	}
	for _, name := range names {
		s := all[name]
		adaptive, byThreads := s.run(ini.Adaptive)[s.from:], s.run(ini.ByThreads)[s.from:]
		p99, mean := ratio(adaptive.p99(), byThreads.p99()), ratio(adaptive.mean(), byThreads.mean())
		t.Logf("p99 %.2f mean %.2f: %s", p99, mean, name)
		if p99 > 1.5 || mean > 2 || s.ill == 0 && max(p99, mean) > 1.1 {
			t.Errorf("%s: p99 is %.2f and the mean %.2f times that of T", name, p99, mean)
		}
	}
}

func TestAnEngineThatFailsFastIsSidelinedUntilItHeals(t *testing.T) {
	t.Parallel()
	for _, policy := range policies {
		for _, load := range []float64{0.1, 0.6} {
			s := simulation{threads: engines(4, 4), work: work{"", 50 * ms, constant.draw}, load: load, requests: 6000, ill: 1, until: 3000}
			all := s.run(policy)
			s.ill = 0
			ill, healed, usual := all[:3000].share(), all[3500:].share(), s.run(policy)[3500:].share()
			if ill > 0.02 || healed < 0.6*usual {
				t.Errorf("%s at load %v: it gets %.3f while it fails and %.3f healed, against the usual %.3f", policy, load, ill, healed, usual)
			}
		}
	}
}

func TestBadRequestsCostNoCapacity(t *testing.T) {
	t.Parallel()
	for _, policy := range policies {
		for _, threads := range [][]int{{1, 1}, engines(4, 4), engines(16, 1)} {
			s := simulation{threads: threads, work: constant, load: 0.9, requests: 10000}
			usual := s.run(policy).mean()
			for _, s.bad = range []float64{0.1, 0.3, 0.5, 0.8, 1} {
				if got := ratio(s.run(policy).mean(), usual); got > 1.1 {
					t.Errorf("%s, %d engines: with %v of the requests bad, they take %.2f times as long", policy, len(threads), s.bad, got)
				}
			}
		}
	}
}
