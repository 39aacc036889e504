package monitor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/monitor/snmp/snmptest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func config(t *testing.T, r *snmptest.Receiver) *ini.Config {
	dir := t.TempDir()
	cfg := &ini.Config{SNMP: defaults, Env: ini.Env{
		BrokerName: "north", DataDir: dir, ActivityLog: filepath.Join(dir, "activity.log"),
		Log: ini.Log{Path: filepath.Join(dir, "broker.log"), Sync: "N", Level: "C"},
	}}
	cfg.SNMP.NMSAddress, cfg.SNMP.Version, cfg.SNMP.Community = []string{r.Address}, "2c", "public"
	return cfg
}

func start(t *testing.T, cfg *ini.Config) (m *Monitor, stop func()) {
	t.Helper()
	m, err := New(cfg, nil)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { m.Run(ctx) })
	stop = func() { cancel(); wg.Wait() }
	t.Cleanup(stop)
	return m, stop
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestEveryEventIsLoggedAndSomeAreTraps(t *testing.T) {
	t.Parallel()
	r := snmptest.Start(t)
	cfg := config(t, r)
	m, stop := start(t, cfg)
	for kind := range Fault + 1 {
		m.Event(Event{Kind: kind, Application: "reports", Engine: 7, Host: "east", Message: fmt.Sprintf("About %s.", kind)})
	}
	stop()

	activity, log, manual := read(t, cfg.ActivityLog), read(t, cfg.Log.Path), read(t, "../docs/logs.md")
	lines := m.Lines(t.Context(), LineQuery{Application: "reports", Engine: 7}).Items
	for kind := range Fault + 1 {
		message := fmt.Sprintf("About %s.", kind)
		fields := fmt.Sprintf(`"event":"%s","application":"reports","engine":7,"host":"east"`, kind)
		if !strings.Contains(activity, " "+message+"\n") || !strings.Contains(log, fields) || lines[kind].Message != message {
			t.Errorf("%s is missing from a log", kind)
		}
		if !strings.Contains(manual, "`"+kind.String()+"`") {
			t.Errorf("%s is missing from the manual", kind)
		}
	}
	for _, kind := range []EventKind{
		BrokerStarted, BrokerStopped, EngineStarted, EngineStopped, EngineLost, CrashLoop, CrashLoopEnded, QueueFull, QueueRecovered,
		RequestTimedOut, WaitTimeHigh, WaitTimeRecovered, ProcessTimeHigh, ProcessTimeRecovered,
		StoreFailed, StoreReopened, StoreHigh, StoreFull, StoreRecovered, RecordDamaged, TransactionDecided,
	} {
		got := r.Next(t)
		got.Name = strings.ToLower(got.Name)
		name := "mrb" + strings.ReplaceAll(kind.String(), "_", "")
		if got != (snmptest.Trap{Name: name, Broker: "north", Application: "reports", Engine: "7", Host: "east", Message: fmt.Sprintf("About %s.", kind)}) {
			t.Errorf("%s arrived as %+v", kind, got)
		}
	}
	if logBytes, traps := m.Dropped(); logBytes+traps != 0 {
		t.Errorf("dropped %d bytes and %d traps", logBytes, traps)
	}
}

func TestReloadChangesThresholdsAndReceivers(t *testing.T) {
	t.Parallel()
	first, next := snmptest.Start(t), snmptest.Start(t)
	cfg := config(t, first)
	m, stop := start(t, cfg)
	waiting := []Sample{{Application: "reports", Pending: 1, PendingWait: 5 * second}}

	changed := config(t, next)
	changed.SNMP.AverageWaitTime = time.Minute
	broken := *changed
	broken.Log.Path = t.TempDir()
	if _, _, err := m.Prepare(&broken); err == nil {
		t.Fatal("a folder was taken for a Log file")
	}
	m.Observe(time.Now(), waiting)
	first.Wait(t, "mrbWaitTimeHigh")

	commit, _, err := m.Prepare(changed)
	if err != nil {
		t.Fatal(err)
	}
	commit()
	m.Observe(time.Now(), waiting)
	next.Wait(t, "mrbWaitTimeRecovered")
	if results, err := m.TestTrap(t.Context()); err != nil || len(results) != 1 || results[0].Address != next.Address {
		t.Errorf("TestTrap gave %+v, %v", results, err)
	}
	stop()
	if !strings.Contains(read(t, cfg.ActivityLog), "above AverageWaitTime (3s)") || !strings.Contains(read(t, changed.ActivityLog), "no longer wait") {
		t.Error("the alarm or its recovery is missing from the activity log")
	}
}
