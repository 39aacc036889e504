package metrics

import (
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// series sends metrics that have the same labels.
type series struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s series) with(label, value string) series {
	labels := prometheus.Labels{label: value}
	maps.Copy(labels, s.labels)
	return series{s.out, labels}
}

func (s series) describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("mrb_"+name, help, nil, s.labels)
}

func (s series) gauge(name, help string, value float64) {
	s.send(prometheus.NewConstMetric(s.describe(name, help), prometheus.GaugeValue, value))
}

func (s series) counter(name, help string, n uint64) {
	s.send(prometheus.NewConstMetric(s.describe(name, help), prometheus.CounterValue, float64(n)))
}

// summary takes sum in nanoseconds.
func (s series) summary(name, help string, count uint64, sum float64) {
	s.send(prometheus.NewConstSummary(s.describe(name, help), count, sum/float64(time.Second), nil))
}

// send leaves out a metric whose label is not UTF-8, so that one name cannot fail the scrape.
func (s series) send(m prometheus.Metric, err error) {
	if err == nil {
		s.out <- m
	}
}
