package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
)

func TestEngineOutputReachesTheLogsAndNeverTheLink(t *testing.T) {
	t.Parallel()
	b := start(t, `
		Log = logs/broker.log
		[APPLICATIONS_LIST]
		app   = sh -c "echo before the handshake; echo complaint >&2; exec testengine",,,,1
		other = sh -c "echo from another; exec testengine",,,,1`)
	equal(t, "reply", b.post("app?print=in+mid-request", "hello").ok(t).body, "hello")
	for _, text := range []string{"before the handshake", "complaint", "in mid-request"} {
		b.logged(text)
		contains(t, b.mrb("logs", "app"), text)
		eventually(t, "the file has "+text, func() bool { return strings.Contains(b.read("logs/broker.log"), text) })
	}
	b.logged("from another")
	equal(t, "another engine's output is shown", strings.Contains(b.mrb("logs", "--engine", fmt.Sprint(b.ready("app", 1)[0].ID)), "from another"), false)

	follow, seen := b.command("logs", "app", "--follow"), new(buffer)
	follow.Stdout = seen
	runBeside(t, follow)
	eventually(t, "it has caught up", func() bool { return strings.Contains(seen.String(), "in mid-request") })
	b.get("app?print=later").ok(t)
	eventually(t, "it follows", func() bool { return strings.Contains(seen.String(), "later") })
}

func TestLogLevelsAndSyncModes(t *testing.T) {
	t.Parallel()
	messages := []string{"engine_started", "request arrived", "request started"}
	for setting, want := range map[string][]bool{
		"Y B": {false, true, false}, "N C": {true, false, false}, "F S": {true, true, false}, "Y R": {true, true, true},
	} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			b := start(t, "Log = broker.log "+setting+"\n[APPLICATIONS_LIST]\napp = testengine,,,,1")
			b.get("app").ok(t)
			b.mrb("shutdown")
			b.wait()
			log := b.read("broker.log")
			for i, message := range messages {
				equal(t, message, strings.Contains(log, message), want[i])
			}
			for line := range strings.Lines(log) {
				equal(t, line+" is JSON", json.Valid([]byte(line)), true)
			}
		})
	}
}

func TestActivityLogTellsTheBrokersStory(t *testing.T) {
	t.Parallel()
	b := start(t, "[APPLICATIONS_LIST]\napp = testengine")
	b.reloadWith(`ActivityLog = logs\activity.log` + "\n[APPLICATIONS_LIST]\napp = testengine").ok(t)
	b.mrb("start", "app")
	b.get("app?exit=4")
	b.ready("app", 0)
	b.mrb("shutdown")
	b.wait()
	contains(t, b.read("BrokerActivity.log"), "has started")
	log := b.read("logs/activity.log")
	contains(t, log, "Told to start", "is ready", "exit code 4", "Told to shut down", "has stopped")
	format := regexp.MustCompile(`^\d+ \d\d:\d\d:\d\d,\d{5} \d{4}-\d\d-\d\d \S`)
	for line := range strings.Lines(log) {
		equal(t, line+" has the format", format.MatchString(line), true)
	}
}

func TestOutputFloodWithAStalledConsoleIsBounded(t *testing.T) {
	t.Parallel()
	size := "512M"
	if underRace() { // which slows the reading of each byte
		size = "16M"
	}
	b := start(t, `
		Log = broker.log
		[APPLICATIONS_LIST]
		app = sh -c "{ until [ -e flood ]; do sleep 0.02; done; head -c `+size+` /dev/zero | tr -c x x; echo $$ > done; } & exec testengine",,,,1`)
	b.console.mu.Lock()
	unstall := sync.OnceFunc(b.console.mu.Unlock)
	defer unstall()
	load := b.steadyLoad("app?sleep=10ms", 1)
	b.write("flood", "")
	b.pidIn("done")
	load.flows(5)

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.cmd.Process.Pid))
	check(t, err)
	peak, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	if check(t, err); peak > 256<<10 {
		t.Fatalf("the broker took %d KiB", peak)
	}
	unstall()
	eventually(t, "the loss is counted", func() bool {
		b.get("app?print=calm").ok(t)
		return strings.Contains(b.read("broker.log"), "output_dropped")
	})
}
