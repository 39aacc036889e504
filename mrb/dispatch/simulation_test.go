package dispatch_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/mrb/dispatch"
)

const ms = time.Millisecond

// work is a distribution of the times that requests take on a healthy engine.
type work struct {
	name string
	mean time.Duration
	draw func(*rand.Rand) float64 // with the mean 1
}

var (
	constant    = work{"constant", 10 * ms, func(*rand.Rand) float64 { return 1 }}
	exponential = work{"exponential", 10 * ms, (*rand.Rand).ExpFloat64}
	lognormal   = work{"lognormal", 10 * ms, func(r *rand.Rand) float64 { return math.Exp(r.NormFloat64() - 0.5) }}
)

// bimodal is requests of 5 ms, with a part of them costly.
func bimodal(name string, part float64, costly time.Duration) work {
	mean := (1-part)*float64(5*ms) + part*float64(costly)
	return work{name, time.Duration(mean), func(r *rand.Rand) float64 {
		if r.Float64() < part {
			return float64(costly) / mean
		}
		return float64(5*ms) / mean
	}}
}

// simulation sends Poisson arrivals through a Dispatcher, in virtual time. Each
// policy meets the same requests. Times of the story are counted in arrivals.
type simulation struct {
	threads  []int
	work     work
	load     float64 // of the healthy fleet's capacity
	requests int
	seed     uint64
	burst    int // if not 0, the 300 requests from this one on arrive at once

	ill         int // this many engines, from the first, are ill
	from, until int
	slowdown    float64 // 0: they answer 503 at once
	bad         float64 // the part of the requests that any engine answers with 500
}

type outcome struct {
	cost           time.Duration
	bad            bool
	engine         int
	arrived, ended time.Duration
}

type outcomes []outcome

func (s simulation) run(policy ini.Policy) outcomes {
	r := rand.New(rand.NewPCG(s.seed, 1))
	d := dispatch.New(dispatch.Settings{Policy: policy, QueueMaxSize: s.requests})
	app, capacity := d.Add("app", dispatch.AppSettings{}), 0
	for i, n := range s.threads {
		d.Attach(&dispatch.Engine{ID: uint64(i), App: app, Threads: n, Standing: dispatch.Standing{Priority: 3}}, 0)
		capacity += n
	}
	type ending struct {
		at     time.Duration
		ticket *dispatch.Ticket
		status int
	}
	var (
		all, tickets       = make(outcomes, s.requests), make([]dispatch.Ticket, s.requests)
		endings            []ending // latest first
		actions            []dispatch.Action
		now, arrival, tick time.Duration
	)
	for sent, done := 0, 0; done < s.requests; {
		switch last := len(endings) - 1; {
		case last >= 0 && endings[last].at <= min(arrival, tick):
			end := endings[last]
			now, endings = end.at, endings[:last]
			all[end.ticket.ID].ended = now
			d.Finish(end.ticket, end.status, nil, now)
			done++
		case tick < arrival:
			now, tick = tick, tick+10*ms
			d.Tick(now)
		default:
			now, tickets[sent] = arrival, dispatch.Ticket{ID: uint64(sent), App: app}
			all[sent] = outcome{arrived: now, cost: time.Duration(s.work.draw(r) * float64(s.work.mean)), bad: r.Float64() < s.bad}
			d.Submit(&tickets[sent], now)
			if s.burst == 0 || sent < s.burst || sent >= s.burst+300 {
				arrival += time.Duration(r.ExpFloat64() * float64(s.work.mean) / s.load / float64(capacity))
			}
			if sent++; sent == s.requests {
				arrival = math.MaxInt64
			}
		}
		actions = d.Take(actions[:0])
		for _, a := range actions {
			o := &all[a.Ticket.ID]
			o.engine = int(a.Engine.ID)
			end := ending{now + o.cost, a.Ticket, 200}
			if o.bad {
				end.status = 500
			}
			if o.engine < s.ill && sent > s.from && sent <= s.until {
				if end.at = now + time.Duration(s.slowdown*float64(o.cost)); s.slowdown == 0 {
					end.status = 503
				}
			}
			i, _ := slices.BinarySearchFunc(endings, end.at, func(e ending, at time.Duration) int { return int(at - e.at) })
			endings = slices.Insert(endings, i, end)
		}
	}
	return all
}

func (all outcomes) p99() time.Duration {
	times := make([]time.Duration, len(all))
	for i, o := range all {
		times[i] = o.ended - o.arrived
	}
	slices.Sort(times)
	return times[len(times)*99/100]
}

func (all outcomes) mean() (sum time.Duration) {
	for _, o := range all {
		sum += o.ended - o.arrived
	}
	return sum / time.Duration(len(all))
}

// share is the part of the requests that the first engine got.
func (all outcomes) share() (part float64) {
	for _, o := range all {
		if o.engine == 0 {
			part++
		}
	}
	return part / float64(len(all))
}

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }
