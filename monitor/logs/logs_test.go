package logs

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
)

func TestLevels(t *testing.T) {
	t.Parallel()
	for level, want := range map[string][]string{
		"B": {"request arrived", "request ended", "request ended"},
		"C": {"info", "printed", "request ended"},
		"S": {"info", "printed", "request arrived", "request ended", "request ended"},
		"R": {"debug", "info", "printed", "request arrived", "request started", "request ended", "request ended"},
	} {
		t.Run(level, func(t *testing.T) {
			t.Parallel()
			cfg, console := config(t, "N", level), &screen{}
			l, stop := start(t, cfg, console)
			l.Logger().Debug().Msg("debug")
			l.Logger().Info().Str("application", "reports").Int("port", 5115).Msg("info")
			l.Output("reports", 3, "stderr", []byte("printed\r\n"))
			for _, status := range []api.RequestStatus{api.Pending, api.Executing, api.Completed, api.Failed} {
				l.Request(&api.Request{Status: status})
			}
			stop()
			if got := messagesIn(t, cfg.Log.Path); !slices.Equal(got, want) || !l.Tracing() {
				t.Errorf("the file holds %q, want %q; Tracing is %v", got, want, l.Tracing())
			}
			shown := regexp.MustCompile(`(?m)^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3} `).ReplaceAllString(console.String(), "")
			if shown != "INFO  info application=reports port=5115\nOUT   reports[3] stderr: printed\n" {
				t.Errorf("the console shows %q", shown)
			}
		})
	}
}

func TestRequestFields(t *testing.T) {
	t.Parallel()
	cfg := config(t, "F", "C")
	l, stop := start(t, cfg, nil)
	l.Request(&api.Request{
		ID: 7, Application: "reports", Program: "/pdf", Method: "POST", Priority: 5, Filter: "batch", Context: 2, User: "u", Client: "::1",
		Status: api.Failed, Engine: 3, WaitMS: 1.5, RunMS: 20, HTTPStatus: 502, Error: api.Interrupted(api.EngineLost, "It died."),
	})
	stop()
	got := records(t, cfg.Log.Path)[0]
	_, err := time.Parse(time.RFC3339, got["time"].(string))
	must(t, err)
	delete(got, "time")
	if diff := cmp.Diff(map[string]any{
		"level": "warn", "message": "request ended", "request": 7.0, "application": "reports", "program": "/pdf", "method": "POST",
		"priority": 5.0, "filter": "batch", "context": 2.0, "user": "u", "client": "::1", "status": "failed", "engine": 3.0,
		"wait_ms": 1.5, "run_ms": 20.0, "http_status": 502.0, "code": -148.0, "error": "ENGINE_LOST", "detail": "It died.", "outcome": "unknown",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestActivityFormat(t *testing.T) {
	t.Parallel()
	at := time.Date(2026, 3, 4, 5, 6, 47, 89e6, time.UTC) // 1772600807089 ms
	if got := activityLine(42, at, "Started."); got != "42 05:06:47,07089 2026-03-04 Started." {
		t.Errorf("got %q", got)
	}
}

func TestColourOnlyOnATerminal(t *testing.T) {
	t.Parallel()
	redirected, err := os.Create(filepath.Join(t.TempDir(), "console"))
	must(t, err)
	defer redirected.Close()
	if wantsColour(redirected) {
		t.Error("a file would get colour")
	}
	if got := consoleLine(api.Line{Level: "error", Message: "Broken."}, true); !strings.HasSuffix(got, " \x1b[31mERROR\x1b[0m Broken.") {
		t.Errorf("got %q", got)
	}
}

func TestTextStaysText(t *testing.T) {
	t.Parallel()
	const evil = "a\nforged\r\x1b[2J\x7f\u009b\u2028\u202ez"
	cfg, console := config(t, "F", "S"), &screen{}
	l, stop := start(t, cfg, console)
	l.Logger().Warn().Str(evil, evil).Msg(evil)
	l.Output(evil, 1, "stdout", []byte(evil))
	l.Request(&api.Request{Status: api.Pending, Program: evil})
	l.Activity(evil)
	stop()
	var recent string
	for _, line := range l.Lines(t.Context(), Query{}).Items {
		recent += line.Application + line.Message + "\n"
	}
	for written, lines := range map[string]int{console.String(): 2, recent: 2, content(cfg.Log.Path)(): 3, content(cfg.ActivityLog)(): 1} {
		if strings.Count(written, "\n") != lines || strings.ContainsAny(written, "\r\x1b\x7f\u009b\u2028\u202e") {
			t.Errorf("want %d harmless lines, got %q", lines, written)
		}
	}
	if got := messagesIn(t, cfg.Log.Path); got[0] != evil || got[1] != evil {
		t.Errorf("the JSON decodes to %q", got)
	}
}

// Not parallel: its work would eat into the time that other tests have to shut down.
func TestOutputFloodWithStalledConsole(t *testing.T) {
	cfg, console := config(t, "F", "C"), &screen{}
	console.held.Lock()
	release := sync.OnceFunc(console.held.Unlock)
	defer release()
	l, _ := start(t, cfg, console)
	l.Logger().Info().Msg("before")
	l.Output("quiet", 100, "stdout", []byte("hush"))

	const flood, engines = 1 << 30, 8 // together they print more than a queue holds
	chunk := bytes.Repeat([]byte("x"), 64<<10)
	for i := range flood / len(chunk) {
		l.Output("noisy", uint64(1+i%engines), "stdout", chunk)
	}
	l.Logger().Info().Msg("after")
	l.Activity("an event")

	await(t, content(cfg.ActivityLog), "an event")
	await(t, content(cfg.Log.Path), "Engine 1 of noisy printed too much")
	await(t, content(cfg.Log.Path), `"after"`)
	if dropped := l.Dropped(); dropped < flood*3/4 {
		t.Errorf("only %d bytes were counted as dropped", dropped)
	}
	kept := fmt.Sprint(l.Lines(t.Context(), Query{Limit: 1 << 20}).Items)
	for _, want := range []string{"before", "hush", "after"} {
		if !strings.Contains(kept, want) {
			t.Errorf("the recent lines lost %q", want)
		}
	}

	release()
	await(t, console.String, "INFO  after")
	await(t, console.String, "bytes were dropped while the console was too slow")
	if shown := len(console.String()); shown > 2*(room[outputLines]+room[ownLines]) || len(kept) > ownMemory+outputMemory {
		t.Errorf("%d bytes were held for the console, and %d as recent lines", shown, len(kept))
	}
}

func TestQuota(t *testing.T) {
	t.Parallel()
	var q quota
	const size = 1024 - lineCost
	admitted := func(engine uint64) (n int) {
		for range 5000 {
			if q.spend("app", engine, size) {
				n++
			}
		}
		return n
	}
	if first, other := admitted(1), admitted(2); first != 2048 || other != 2048 {
		t.Errorf("bursts of %d and %d lines, want 2048 each", first, other)
	}
	var reports []int
	for second := 1; second <= 130; second++ {
		for _, f := range q.renew(false) {
			if f.engine == 2 && (second != 2 || f.bytes != (5000-2048)*(size+1)) {
				t.Errorf("second %d: %+v", second, f)
			} else if f.engine == 1 {
				reports = append(reports, second)
			}
		}
		if n := admitted(1); n != 1024 {
			t.Fatalf("second %d admitted %d lines, want 1024", second, n)
		}
	}
	if !slices.Equal(reports, []int{60, 120}) || len(q.accounts) != 1 {
		t.Errorf("a lasting flood was reported at %v, and %d accounts remain", reports, len(q.accounts))
	}
}

func TestBlockedPipeDoesNotStopShutdown(t *testing.T) {
	t.Parallel()
	unread, console, err := os.Pipe()
	must(t, err)
	defer console.Close()
	defer unread.Close()
	cfg := config(t, "N", "C")
	l, stop := start(t, cfg, console)
	for range 200 {
		l.Logger().Info().Msg(strings.Repeat("x", 1000))
	}
	l.Logger().Info().Msg("last")
	stop()
	await(t, content(cfg.Log.Path), "last")
}

func TestReloadKeepsEveryLine(t *testing.T) {
	t.Parallel()
	cfg := config(t, "N", "C")
	l, stop := start(t, cfg, nil)
	logger := l.Logger()
	var want []string
	for i := range 300 {
		want = append(want, strconv.Itoa(i))
		logger.Info().Msg(want[i])
		if i%30 == 0 {
			cfg.Log.Sync = string("YFN"[i/30%3])
			reload(t, l, cfg)
		}
	}
	stop()
	got := messagesIn(t, cfg.Log.Path)
	slices.Sort(got) // a sink that a busy machine holds up is not waited for
	slices.Sort(want)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestReloadAppliesWhollyOrNotAtAll(t *testing.T) {
	t.Parallel()
	l, stop := start(t, &ini.Config{}, nil)
	logger, first, second := l.Logger(), config(t, "F", "R"), config(t, "F", "C")
	if l.Tracing() || logger.Debug().Enabled() {
		t.Error("tracing or debugging without a Log file")
	}
	reload(t, l, first)
	logger.Debug().Msg("one")

	_, abort, err := l.Prepare(second)
	must(t, err)
	abort()
	broken := *second
	broken.ActivityLog = filepath.Join(first.Log.Path, "below a file")
	if _, _, err := l.Prepare(&broken); err == nil || !strings.Contains(err.Error(), "[MRB_ENV] ActivityLog: cannot write to "+broken.ActivityLog) {
		t.Errorf("got %v", err)
	}
	logger.Debug().Msg("two")

	reload(t, l, second)
	logger.Debug().Msg("unseen")
	logger.Info().Msg("three")
	stop()
	if a, b := messagesIn(t, first.Log.Path), messagesIn(t, second.Log.Path); fmt.Sprint(a, b) != "[one two] [three]" {
		t.Errorf("the files hold %q and %q", a, b)
	}
}
