package metrics_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/monitor/metrics"
)

func scrape(t *testing.T) string {
	t.Helper()
	var out strings.Builder
	err := metrics.Write(&out, &metrics.Snapshot{
		Applications: []api.Application{{Name: "web", Pending: 3, OldestWaitMS: 1500}, {Name: `say "hi"`, Paused: true}, {Name: "\xff"}},
		Counts:       map[string]metrics.Counts{"web": {Total: 9, Failed: 2, Served: 4, Ran: 2e9}},
		Engines: []api.Engine{
			{Application: "web", State: api.Ready, MemoryBytes: 10, CPUPercent: 50},
			{Application: "web", State: api.Ready, MemoryBytes: 20, EngineLoad: api.EngineLoad{Sidelined: true}},
		},
		Store:        api.Store{Available: true, Bytes: 90, Dead: 2},
		DroppedTraps: 7,
	})
	if err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestWrite(t *testing.T) {
	t.Parallel()
	text := scrape(t)
	for _, line := range []string{
		`mrb_requests_total{application="web"} 9`,
		`mrb_requests_ended_total{application="web",status="failed"} 2`,
		`mrb_request_run_seconds_sum{application="web"} 2`,
		`mrb_request_run_seconds_count{application="web"} 4`,
		`mrb_oldest_wait_seconds{application="web"} 1.5`,
		`mrb_engines{application="web",state="ready"} 2`,
		`mrb_engines{application="web",state="starting"} 0`,
		`mrb_engines_sidelined{application="web"} 1`,
		`mrb_engines_cpu_cores{application="web"} 0.5`,
		`mrb_engines_memory_bytes{application="web"} 30`,
		`mrb_paused{application="say \"hi\""} 1`,
		`mrb_traps_dropped_total 7`,
		`mrb_store_open 1`,
		`mrb_store_accepting 0`,
		`mrb_store_bytes 90`,
		`mrb_store_dead_letters 2`,
		`# TYPE go_goroutines gauge`,
	} {
		if !strings.Contains(text, line+"\n") {
			t.Errorf("%s is missing", line)
		}
	}
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("Prometheus finds fault: %v %v", problems, err)
	}
}

func TestTheManualListsEveryMetric(t *testing.T) {
	t.Parallel()
	var manual []byte
	for _, page := range []string{"api.md", "store.md"} {
		text, err := os.ReadFile("../../docs/" + page)
		if err != nil {
			t.Fatal(err)
		}
		manual = append(manual, text...)
	}
	for _, match := range regexp.MustCompile(`# TYPE (mrb_\w+)`).FindAllStringSubmatch(scrape(t), -1) {
		if !strings.Contains(string(manual), "`"+match[1]+"`") {
			t.Errorf("the manual lacks %s", match[1])
		}
	}
}
