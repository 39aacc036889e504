package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	fleetThreads = 4
	usualTime    = 10 * time.Millisecond
)

// fleet is HTTP engines of four threads at 10 ms, and the Poisson arrivals that they get.
type fleet struct {
	engines int
	rate    float64 // arrivals a second
	uneven  bool    // the requests' costs are exponential, not all alike
	phases  []phase
}

// phase is a stretch of a run, in which the first engines are slower by these factors.
type phase struct {
	length time.Duration
	slower []float64
}

// outcome is what the requests that were due in a phase met.
type outcome struct {
	times []time.Duration // from when each was due, so a late sender hides nothing
	first int             // how many the first engine served
}

// worker is an HTTP engine inside this process. Like a real one, it makes a fifth request wait.
type worker struct {
	name   string
	pace   atomic.Int64       // the time of a request of cost 1
	tokens chan time.Duration // one for each free thread: how much it last overslept
}

// serve makes up for oversleeping, or a load of 95% would be one of 100%.
func (w *worker) serve(c *fasthttp.RequestCtx) {
	owed := <-w.tokens
	length := time.Duration(float64(w.pace.Load())*c.QueryArgs().GetUfloatOrZero("cost")) - owed
	began := time.Now()
	time.Sleep(length)
	w.tokens <- min(time.Since(began)-length, 2*time.Millisecond)
	c.SetBodyString(w.name)
}

func startWorker(s *scope, name string) (*worker, string, error) {
	w := &worker{name: name, tokens: make(chan time.Duration, fleetThreads)}
	for range fleetThreads {
		w.tokens <- 0
	}
	l, err := net.Listen("tcp", loopback(0))
	if err != nil {
		return nil, "", err
	}
	s.atEnd(func() { l.Close() })
	s.owned.Go(func() { s.abort(fasthttp.Serve(l, w.serve)) })
	return w, l.Addr().String(), nil
}

// run sends the seed's arrivals through the balancer that start puts in front of the engines.
func (f fleet) run(s *scope, seed uint64, start func(s *scope, servers []string) (string, error)) ([]outcome, error) {
	workers, servers := make([]*worker, f.engines), make([]string, f.engines)
	for i := range workers {
		var err error
		if workers[i], servers[i], err = startWorker(s, strconv.Itoa(i)); err != nil {
			return nil, err
		}
	}
	address, err := start(s, servers)
	if err != nil {
		return nil, err
	}
	requester := &fasthttp.HostClient{Addr: address, MaxConns: 2000, MaxIdemponentCallAttempts: 1, ReadTimeout: patience}
	defer requester.CloseIdleConnections()

	var mu sync.Mutex
	var sent sync.WaitGroup
	outcomes := make([]outcome, len(f.phases))
	send := func(o *outcome, due time.Time, cost float64) {
		status, body, err := requester.Get(nil, fmt.Sprintf("http://%s%s?cost=%.4f", address, appPath, cost))
		took := time.Since(due)
		if err == nil && status != http.StatusOK {
			err = fmt.Errorf("status %d: %.200s", status, body)
		}
		if err != nil {
			s.abort(err)
		}
		mu.Lock()
		defer mu.Unlock()
		o.times = append(o.times, took)
		if string(body) == workers[0].name {
			o.first++
		}
	}
	random, due := rand.New(rand.NewPCG(seed, 0)), time.Now()
	for i, p := range f.phases {
		p.apply(workers)
		for end := due.Add(p.length); due.Before(end) && s.sleep(time.Until(due)); {
			at, cost := due, 1.0
			if f.uneven {
				cost = random.ExpFloat64()
			}
			sent.Go(func() { send(&outcomes[i], at, cost) })
			due = due.Add(time.Duration(random.ExpFloat64() / f.rate * float64(time.Second)))
		}
	}
	sent.Wait()
	return outcomes, context.Cause(s.ctx)
}

func (p phase) apply(workers []*worker) {
	for i, w := range workers {
		factor := 1.0
		if i < len(p.slower) {
			factor = p.slower[i]
		}
		w.pace.Store(int64(factor * float64(usualTime)))
	}
}
