package router

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/monitor"
	"github.com/mrb-broker/mrb/mrb/dispatch"
)

// Applications returns the queue's part of the named application's view, or of all, by name.
func (r *Router) Applications(name string) ([]api.Application, error) {
	now := r.lock()
	defer r.unlock()
	apps, err := r.selected(name)
	var views []api.Application
	for _, a := range apps {
		if !a.Removed() || len(a.Engines()) > 0 {
			views = append(views, a.View(now))
		}
	}
	if name != "" && len(views) == 0 {
		_, err = r.application(name)
	}
	slices.SortFunc(views, func(a, b api.Application) int { return strings.Compare(a.Name, b.Name) })
	return views, err
}

// Load sums the counts of the named application, or of all.
func (r *Router) Load(name string) (api.Load, error) {
	now := r.lock()
	defer r.unlock()
	apps, err := r.selected(name)
	load := api.Load{Broker: r.cfg.BrokerName, Started: epoch(now)}
	var sum dispatch.Counts
	for _, a := range apps {
		if name != "" {
			load.Application = a.Name
		}
		view, c := a.View(now), &a.Counts
		load.Engines += len(a.Engines())
		load.Threads += view.Threads
		load.Pending += view.Pending
		load.Executing += view.Busy
		load.Total += c.Completed + c.Failed + c.Cleared + uint64(view.Pending+view.Busy)
		load.Completed += c.Completed
		load.Failed += c.Failed
		load.Cleared += c.Cleared
		sum.Started, sum.Waited = sum.Started+c.Started, sum.Waited+c.Waited
		sum.Served, sum.Ran = sum.Served+c.Served, sum.Ran+c.Ran
	}
	load.AverageWaitMS = api.Milliseconds(time.Duration(sum.Waited / float64(max(sum.Started, 1))))
	load.AverageRunMS = api.Milliseconds(time.Duration(sum.Ran / float64(max(sum.Served, 1))))
	return load, err
}

// observe feeds the monitor's thresholds until ctx ends.
func (r *Router) observe(ctx context.Context) {
	for every := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case now := <-every:
			r.monitor.Observe(now, r.Samples())
		}
	}
}

// Samples returns the counters of each application and its engines.
func (r *Router) Samples() []monitor.Sample {
	now := r.lock()
	defer r.unlock()
	var samples []monitor.Sample
	for _, a := range r.apps {
		if a.Removed() {
			continue
		}
		c := &a.Counts
		waited := time.Duration(uint64(math.Mod(c.Waited, 1<<64))) // it wraps, and the monitor takes differences
		s := monitor.Sample{Application: a.Name, Started: c.Started, Waited: waited, Refused: c.Refused, TimedOut: c.TimedOut}
		for t := range a.Tickets() {
			if t.Status == api.Pending {
				s.Pending++
				s.PendingWait += now - t.WaitingSince()
			}
		}
		for _, e := range a.Engines() {
			load := e.Load()
			ran, running := e.Times(now)
			s.Engines = append(s.Engines, monitor.EngineSample{
				ID: e.ID, Host: e.Seat.(*seat).Hosts[0], Served: load.Served, Ran: ran, Busy: load.Busy, Running: running,
			})
		}
		samples = append(samples, s)
	}
	return samples
}
