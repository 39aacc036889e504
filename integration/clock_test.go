//go:build wallclock

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
)

// buildWithJumpingClock returns an mrb whose wall clock steps between an hour ago, now
// and an hour ahead, every 7 ms. That recompiles most of the standard library, hence this file's tag.
func buildWithJumpingClock(t *testing.T) string {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	check(t, err)
	original := filepath.Join(strings.TrimSpace(string(root)), "src", "time", "time.go")
	source, err := os.ReadFile(original)
	check(t, err)
	const reading = "sec, nsec, mono := runtimeNow()\n"
	contains(t, string(source), reading)
	dir := t.TempDir()
	patched, overlay, binary := filepath.Join(dir, "time.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "mrb")
	check(t, os.WriteFile(patched, []byte(strings.Replace(string(source), reading, reading+"sec += (mono/7e6%3 - 1) * 3600\n", 1)), 0o600))
	check(t, os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace": {%q: %q}}`, original, patched), 0o600))
	if out, err := exec.Command("go", "build", "-overlay", overlay, "-o", binary, "../cmd/mrb").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return binary
}

func TestWallClockMovesNoTimer(t *testing.T) {
	t.Parallel()
	b := prepare(t, `
		Reload = Y
		ServerTimeout = 1
		BrokerTimeout = 1
		RequesterTimeout = 60
		[APPLICATIONS_LIST]
		app     = testengine -boot 300ms,,,,0,1
		never   = testengine -boot 1h,,,,0,1
		none    = testengine
		looping = false,,,,1
		[APPLICATION app]
		IdleTimeout = 1
		MaxRunTime = 60
		[APPLICATION never]
		StartTimeout = 2`)
	binary, began := buildWithJumpingClock(t), time.Now()
	b.launchAs(binary)
	b.logged("has started")
	// A timer that followed the wall clock would fire at once, or after the test's patience.
	takesASecond := func(what string, wait func()) {
		from := time.Now()
		wait()
		equal(t, what+" fired early", time.Since(from) < time.Second, false)
	}
	b.get("app?sleep=500ms").ok(t)
	takesASecond("IdleTimeout", func() {
		b.get("app").ok(t)
		b.ready("app", 0)
	})
	takesASecond("StartTimeout", func() { contains(t, b.get("never").body, "StartTimeout") })
	takesASecond("BrokerTimeout", func() { contains(t, b.get("none").body, "BrokerTimeout") })
	equal(t, "an engine was lost", b.application("app").LastExit != nil, false)
	eventually(t, "the back-off goes on", func() bool { return b.application("looping").Restarts >= 6 })
	equal(t, "the back-off holds", b.application("looping").Restarts < 10+int(time.Since(began)/(10*time.Second)), true)

	hours := map[int]bool{}
	eventually(t, "the broker's clock is seen to jump", func() bool {
		hours[int(time.Until(decode[api.Load](t, b.api("GET", "/api/load", "")).Started).Round(time.Hour).Hours())] = true
		return len(hours) == 3
	})
}
