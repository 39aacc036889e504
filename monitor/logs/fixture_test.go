package logs

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mrb-broker/mrb/ini"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func config(t *testing.T, sync, level string) *ini.Config {
	dir := filepath.Join(t.TempDir(), "logs")
	return &ini.Config{Env: ini.Env{
		Log:              ini.Log{Path: filepath.Join(dir, "broker.log"), Sync: sync, Level: level},
		ActivityLog:      filepath.Join(dir, "activity.log"),
		ContextsUsageLog: filepath.Join(dir, "contexts.csv"),
	}}
}

func open(t *testing.T, cfg *ini.Config, console io.Writer) *Logs {
	t.Helper()
	l, err := New(cfg, console)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func start(t *testing.T, cfg *ini.Config, console io.Writer) (l *Logs, stop func()) {
	t.Helper()
	l = open(t, cfg, console)
	return l, run(t, l)
}

func run(t *testing.T, l *Logs) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { l.Run(ctx) })
	stop = func() { cancel(); wg.Wait() }
	t.Cleanup(stop)
	return stop
}

func reload(t *testing.T, l *Logs, cfg *ini.Config) {
	t.Helper()
	commit, _, err := l.Prepare(cfg)
	if err != nil {
		t.Fatal(err)
	}
	commit()
}

// screen is a console that takes nothing while held is locked.
type screen struct {
	held sync.Mutex
	mu   sync.Mutex
	text strings.Builder
}

func (s *screen) Write(p []byte) (int, error) {
	s.held.Lock()
	defer s.held.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func content(path string) func() string {
	return func() string {
		data, _ := os.ReadFile(path)
		return string(data)
	}
}

// await polls, since nothing announces that a file has grown.
func await(t *testing.T, read func() string, want string) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !strings.Contains(read(), want); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			got := read()
			t.Fatalf("%q did not appear; the end is:\n%s", want, got[max(len(got)-2000, 0):])
		}
	}
}

func records(t *testing.T, path string) (all []map[string]any) {
	t.Helper()
	for line := range strings.Lines(content(path)()) {
		var record map[string]any
		if err := json.Unmarshal([]byte(line), &record); err != nil {
			t.Fatalf("%v in %q", err, line)
		}
		all = append(all, record)
	}
	return all
}

func messagesIn(t *testing.T, path string) (all []string) {
	t.Helper()
	for _, record := range records(t, path) {
		all = append(all, record["message"].(string))
	}
	return all
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
