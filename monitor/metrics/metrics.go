// Package metrics writes the broker's state for Prometheus. It reads what the
// broker counts anyway, when it is scraped, so a request pays nothing for it.
package metrics

import (
	"io"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"

	"github.com/mrb-broker/mrb/api"
)

// ContentType is that of what Write writes.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// Snapshot is the broker at the time of a scrape.
type Snapshot struct {
	Applications []api.Application
	Counts       map[string]Counts // by application
	Engines      []api.Engine
	Store        api.Store

	DroppedLogBytes, DroppedTraps uint64
}

// Counts is an application's requests since the broker started.
type Counts struct {
	Total, Completed, Failed, Cleared uint64
	Refused, TimedOut                 uint64 // of the failed

	Started uint64  // left the queue, to run or by timing out
	Waited  float64 // ns
	Served  uint64  // ran
	Ran     float64 // ns
}

// Write writes s, and the metrics of the process and the Go runtime.
func Write(w io.Writer, s *Snapshot) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister((*collector)(s), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	families, err := registry.Gather()
	for i := 0; err == nil && i < len(families); i++ {
		_, err = expfmt.MetricFamilyToText(w, families[i])
	}
	return err
}

type collector Snapshot

// Describe names nothing in advance, which a registry takes as leave to collect anything.
func (*collector) Describe(chan<- *prometheus.Desc) {}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	broker := series{out: out}
	broker.counter("log_dropped_bytes_total", "Log text that did not reach a log.", c.DroppedLogBytes)
	broker.counter("traps_dropped_total", "SNMP traps that did not reach a receiver.", c.DroppedTraps)
	collectStore(broker, c.Store)
	engines := map[string][]api.Engine{}
	for _, e := range c.Engines {
		engines[e.Application] = append(engines[e.Application], e)
	}
	for _, a := range c.Applications {
		s := broker.with("application", a.Name)
		collectRequests(s, a, c.Counts[a.Name])
		collectEngines(s, a, engines[a.Name])
	}
}

func collectStore(s series, store api.Store) {
	s.gauge("store_open", "1 while the store is open.", oneIf(store.Available))
	s.gauge("store_accepting", "1 while the store takes new work.", oneIf(store.Accepting))
	s.gauge("store_max_bytes", "MaxSize.", float64(store.MaxBytes))
	s.gauge("store_max_memory_bytes", "MaxMemory.", float64(store.MaxMemory))
	if !store.Available { // what it holds is unknown, which is not none
		return
	}
	s.gauge("store_bytes", "What counts against MaxSize.", float64(store.Bytes))
	s.gauge("store_memory_bytes", "What counts against MaxMemory.", float64(store.MemoryBytes))
	s.gauge("store_queues", "Declared queues.", float64(store.Queues))
	s.gauge("store_messages", "Messages and asynchronous requests that have not ended.", float64(store.Messages))
	s.gauge("store_results", "Results of asynchronous requests.", float64(store.Results))
	s.gauge("store_dead_letters", "Dead letters.", float64(store.Dead))
}

func collectRequests(s series, a api.Application, c Counts) {
	s.counter("requests_total", "Requests that reached the queue.", c.Total)
	for status, n := range map[api.RequestStatus]uint64{api.Completed: c.Completed, api.Failed: c.Failed, api.Cleared: c.Cleared} {
		s.with("status", string(status)).counter("requests_ended_total", "Requests that ended. Completed means that an engine replied, with any HTTP status.", n)
	}
	s.counter("requests_refused_total", "Failed requests that found the queue full.", c.Refused)
	s.counter("requests_timed_out_total", "Failed requests that passed BrokerTimeout, StartTimeout or RequesterTimeout.", c.TimedOut)
	s.summary("request_wait_seconds", "Time in the queue of the requests that started or timed out there.", c.Started, c.Waited)
	s.summary("request_run_seconds", "Time on an engine of the requests that ran.", c.Served, c.Ran)
	s.gauge("requests_pending", "Requests that wait.", float64(a.Pending))
	s.gauge("requests_executing", "Requests that run, each on a thread.", float64(a.Busy))
	s.gauge("oldest_wait_seconds", "How long the oldest pending request has waited.", a.OldestWaitMS/1000)
	s.gauge("contexts", "Open contexts.", float64(a.Contexts))
	s.gauge("paused", "1 while the application is paused.", oneIf(a.Paused))
}

func collectEngines(s series, a api.Application, engines []api.Engine) {
	states := map[api.EngineState]float64{api.Starting: 0, api.Ready: 0, api.Draining: 0, api.Blocked: 0, api.Unresponsive: 0}
	var sidelined, cores, memory float64
	for _, e := range engines {
		states[e.State]++
		sidelined += oneIf(e.Sidelined)
		cores += e.CPUPercent / 100
		memory += float64(e.MemoryBytes)
	}
	for state, n := range states {
		s.with("state", string(state)).gauge("engines", "Engines in each state.", n)
	}
	s.gauge("engines_sidelined", "Engines that keep failing or, under policy A, are slow.", sidelined)
	s.gauge("engines_cpu_cores", "CPU in use by the engines on this host, with their descendants.", cores)
	s.gauge("engines_memory_bytes", "Resident memory of the engines on this host, with their descendants.", memory)
	s.gauge("threads", "The threads of the engines.", float64(a.Threads))
	s.counter("engine_restarts_total", "Engines started in place of lost ones.", uint64(a.Restarts))
	s.gauge("crash_loop", "1 while the application's engines keep ending.", oneIf(a.CrashLoop))
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
