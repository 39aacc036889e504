package main

import (
	"context"
	"fmt"
)

const (
	slowTarget    = 3       // times HAProxy's p99 is ours, with a slow engine
	healthyTarget = 1 / 1.1 // ours is at most 10% worse
	healedShare   = 12.5    // percent: half of an even share
)

func adaptiveSuite(ctx context.Context, b *bench) {
	d := b.duration
	b.section("Adaptive balancing", fmt.Sprintf("`LoadBalancing = A` against HAProxy (`leastconn`, `maxconn 4`, one thread). Each HTTP engine runs four requests "+
		"at once, for 10 ms each. Both sides get the same Poisson arrivals, and times count from when a request was due. "+
		"Four engines get 600 requests a second: for %s all are healthy, for %s one is ten times slower, and then it heals.", d, 3*d))
	ours, peer := b.balance(ctx, "One engine turns slow", b.rounds, fleet{engines: 4, rate: 600, phases: []phase{
		{length: d}, {3 * d, []float64{10}}, {length: d / 2}, {length: d / 2},
	}})
	end := b.timeTable()
	b.timeRow("All healthy, p99", column(ours, tail(0, 99)), "HAProxy", column(peer, tail(0, 99)), healthyTarget)
	b.timeRow("One slow, p99", column(ours, tail(1, 99)), "HAProxy", column(peer, tail(1, 99)), slowTarget)
	b.timeRow("One slow, p50", column(ours, tail(1, 50)), "HAProxy", column(peer, tail(1, 50)), 0)
	b.timeRow("Healed, p99", column(ours, tail(3, 99)), "HAProxy", column(peer, tail(3, 99)), 0)
	end()

	end = b.table("That engine's share of the requests", "mrb, %", "HAProxy, %", "Target")
	b.row("While slow", figure(column(ours, share(1))), figure(column(peer, share(1))))
	healed, verdict := column(ours, share(3)), ""
	if len(healed) > 0 {
		verdict = b.verdict(fmt.Sprintf("%g%%", healedShare), median(healed) >= healedShare)
	}
	b.row(fmt.Sprintf("From %s after it has healed", d/2), figure(healed), figure(column(peer, share(3))), verdict)
	end()
	otherFleets(ctx, b)
}

// otherFleets shows that the policy is not tuned to one case. Each has a single round, to save time.
func otherFleets(ctx context.Context, b *bench) {
	defer b.table("Other fleets, one round", "Load", "mrb p50, ms", "p99", "HAProxy p50, ms", "p99", "p99, times shorter")()
	b.note("The load is a share of what the fleet can do once its engines have slowed, which they do after a healthy %s.", b.duration/4)
	for _, other := range []struct {
		name    string
		engines int
		slower  []float64
		load    float64
		uneven  bool
	}{
		{"4 engines, healthy", 4, nil, 0.95, false},
		{"4 engines, one 10x slower", 4, []float64{10}, 0.95, false},
		{"2 engines, one 3x slower", 2, []float64{3}, 0.8, false},
		{"8 engines, two 5x slower", 8, []float64{5, 5}, 0.6, false},
		{"4 engines, one 10x slower, exponential costs", 4, []float64{10}, 0.7, true},
	} {
		healthyEquivalent := float64(other.engines)
		for _, factor := range other.slower {
			healthyEquivalent -= 1 - 1/factor
		}
		ours, peer := b.balance(ctx, other.name, 1, fleet{
			engines: other.engines, rate: other.load * healthyEquivalent * fleetThreads / usualTime.Seconds(), uneven: other.uneven,
			phases: []phase{{length: b.duration / 4}, {b.duration * 3 / 2, other.slower}},
		})
		p50, p99 := tail(1, 50), tail(1, 99)
		ratio, _ := b.judge(column(peer, p99), column(ours, p99), 0)
		b.row(other.name, fmt.Sprintf("%.0f%%", 100*other.load),
			figure(column(ours, p50)), figure(column(ours, p99)), figure(column(peer, p50)), figure(column(peer, p99)), ratio)
	}
}

// balance returns each side's outcomes in each round. A round's number seeds its arrivals.
func (b *bench) balance(ctx context.Context, label string, rounds int, f fleet) (ours, peer [][]outcome) {
	through := func(name string, start func(*scope, []string) (string, error)) entrant[[]outcome] {
		var round uint64
		return entrant[[]outcome]{name, func(s *scope) ([]outcome, error) {
			round++
			return f.run(s, round, start)
		}}
	}
	both := alternate(ctx, b, label, rounds,
		through("mrb", func(s *scope, servers []string) (string, error) {
			broker, err := startInFront(s, "LoadBalancing = A", servers, fleetThreads)
			if err != nil {
				return "", err
			}
			return broker.address, nil
		}),
		through("HAProxy", func(s *scope, servers []string) (string, error) {
			return startHAProxy(s, settings{haproxyThreads: 1}, servers, fleetThreads)
		}))
	return both[0], both[1]
}

func tail(phase int, p float64) func([]outcome) float64 {
	return func(o []outcome) float64 { return percentile(o[phase].times, p) }
}

func share(phase int) func([]outcome) float64 {
	return func(o []outcome) float64 { return 100 * float64(o[phase].first) / float64(len(o[phase].times)) }
}
