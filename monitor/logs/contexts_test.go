package logs

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
)

func TestContextRow(t *testing.T) {
	t.Parallel()
	opened := time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC)
	row := contextRow(opened.Add(time.Hour), api.Context{
		Number: 9, Application: `a,"b"`, Engine: 3, User: "=cmd|'/c calc'!A1", Client: "x; @SUM(1)\n+1", Opened: opened, Served: 4, RunMS: 12.5,
	}, "timed-out")
	rows, err := csv.NewReader(strings.NewReader(contextsHeader + row)).ReadAll()
	must(t, err)
	want := []string{"2026-03-04T06:06:07.000Z", "2026-03-04T05:06:07.000Z", "9", `a,"b"`, "3", "'=cmd|'/c calc'!A1", `x;' @SUM(1)\n+1`, "4", "12.500", "timed-out"}
	if !slices.Equal(rows[1], want) {
		t.Errorf("got %q", rows[1])
	}
}

func TestRowsGoToTheirDay(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	d := &dailyFile{pattern: filepath.Join(dir, "usage_YYYY_MM_DD.Log"), file: file{header: "head\n"}}
	for _, rows := range []string{"2026-12-31,a\n2026-12-31,b\n2027-01-01,c\n", "2027-01-01,d\n"} {
		_, err := d.Write([]byte(rows))
		must(t, err)
	}
	for name, want := range map[string]string{
		"usage_2026_12_31.Log": "head\n2026-12-31,a\n2026-12-31,b\n",
		"usage_2027_01_01.Log": "head\n2027-01-01,c\n2027-01-01,d\n",
	} {
		if got := content(filepath.Join(dir, name))(); got != want {
			t.Errorf("%s holds %q", name, got)
		}
	}
}

// Not parallel, like the output flood.
func TestBurstOfClosedContextsIsKept(t *testing.T) {
	cfg := config(t, "F", "C")
	l := open(t, cfg, nil)
	l.ContextClosed(api.Context{}, "while off")
	if _, err := os.Stat(cfg.ContextsUsageLog); err == nil {
		t.Error("the file exists without ContextsUsage")
	}
	cfg.ContextsUsage = true
	reload(t, l, cfg)
	const burst = 100_000
	for i := range uint64(burst) { // before Run, so that all of them must queue
		l.ContextClosed(api.Context{Number: i + 1, Application: "Rich Internet Samples", Engine: 1, User: "someone@example.com", Client: "2001:db8::1"}, "engine lost")
	}
	run(t, l)
	await(t, content(cfg.ContextsUsageLog), ",100000,")
	if rows := strings.Count(content(cfg.ContextsUsageLog)(), "\n"); rows != burst+1 || l.Dropped() != 0 {
		t.Errorf("%d rows, and %d bytes dropped", rows, l.Dropped())
	}
}
