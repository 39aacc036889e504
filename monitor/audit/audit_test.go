//go:build unix

package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mrb-broker/mrb/ini"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

type fixture struct {
	*Log
	t        *testing.T
	dir      string
	path     string
	warnings chan string
}

func open(t *testing.T, keys string) *fixture {
	f := &fixture{t: t, dir: t.TempDir(), warnings: make(chan string, 100)}
	cfg := f.config(keys)
	var err error
	f.Log, err = New(cfg, func(text string) { f.warnings <- text })
	must(t, err)
	f.path = cfg.Audit.File
	return f
}

func (f *fixture) config(keys string) *ini.Config {
	cfg, err := ini.Parse([]byte("[AUDIT]\n"+keys), filepath.Join(f.dir, "mgrb.ini"))
	must(f.t, err)
	return cfg
}

func (f *fixture) run() (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { f.Run(ctx) })
	stop = func() { cancel(); wg.Wait() }
	f.t.Cleanup(stop)
	return stop
}

func (f *fixture) do(actions ...string) {
	f.t.Helper()
	for _, action := range actions {
		must(f.t, f.Write(Record{Category: Queues, Action: action}))
	}
}

func (f *fixture) breakDisk() (repair func()) {
	must(f.t, os.Remove(f.path))
	must(f.t, os.Mkdir(f.path, 0o700))
	return func() { must(f.t, os.Remove(f.path)) }
}

func (f *fixture) warned(want ...string) {
	f.t.Helper()
	if len(f.warnings) != len(want) {
		f.t.Fatalf("%d warnings, want %q", len(f.warnings), want)
	}
	for _, part := range want {
		if got := <-f.warnings; !strings.Contains(got, part) {
			f.t.Errorf("got %q, want %q", got, part)
		}
	}
}

func content(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return text
}

// column returns one field of each record that has it.
func column(t *testing.T, path, field string) (values []string) {
	t.Helper()
	for line := range bytes.Lines(content(t, path)) {
		var record map[string]any
		must(t, json.Unmarshal(line, &record))
		if value, ok := record[field]; ok {
			values = append(values, fmt.Sprint(value))
		}
	}
	return values
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// bubble runs a test on a clock of its own.
func bubble(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	synctest.Test(t, test)
}

func TestLine(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := open(t, "Buffer = 1")
		must(t, f.Write(Record{Queues, "purge", "orders", "zoë", "ldap", "192.0.2.1", []string{"shop"}, Denied, "why"}))
		must(t, f.Write(Record{Category: Connections, Action: "off by default"}))
		equal(t, string(content(t, f.path)), `{"time":"2000-01-01T00:00:00.000Z","category":"queues","action":"purge","target":"orders",`+
			`"user":"zoë","authenticator":"ldap","address":"192.0.2.1","groups":["shop"],"outcome":"denied","detail":"why"}`+"\n")
	})
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	const hostile = "a\"}\n{\"user\":\"root\x1b[2J\x7f\u009b\u202e\u2028\U000e0041"
	f := open(t, "Buffer = 1")
	for _, user := range []string{hostile, "\xff", strings.Repeat("x", 1<<20)} {
		must(t, f.Write(Record{Category: Logins, User: user}))
	}
	equal(t, column(t, f.path, "user"), []string{hostile, "\ufffd", strings.Repeat("x", longestField) + "..."})
	if text := content(t, f.path); bytes.ContainsAny(text, "\x1b\x7f\u009b\u202e\u2028\U000e0041") {
		t.Errorf("raw controls in %q", text)
	}
}

func TestBufferIsWrittenWhenFullDueOrStopped(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := open(t, "Buffer = 3\nWriteInterval = 5")
		stop := f.run()
		written := func() string { return strings.Join(column(t, f.path, "action"), "") }
		f.do("a", "b")
		pass(time.Second)
		equal(t, written(), "")
		f.do("c")
		pass(time.Second)
		equal(t, written(), "abc")
		f.do("d")
		pass(3 * time.Second)
		equal(t, written(), "abcd")
		f.do("e")
		stop()
		equal(t, written(), "abcde")
		f.do("f")
		equal(t, written(), "abcdef")
	})
}

func TestRotatedFilesAreWholeAndPrivate(t *testing.T) {
	t.Parallel()
	f := open(t, "MaxSize = 1M\nMaxFiles = 2")
	stop := f.run()
	const total = 4000
	for i := range total {
		must(t, f.Write(Record{Category: Queues, Action: fmt.Sprint(i), Detail: strings.Repeat("x", 1000)}))
	}
	stop()
	files, _ := filepath.Glob(f.path + "*")
	equal(t, len(files), 3)
	var kept []string
	for _, path := range []string{f.path + ".2", f.path + ".1", f.path} {
		info, err := os.Stat(path)
		must(t, err)
		if info.Mode() != 0o600 || info.Size() > 1<<20 {
			t.Errorf("%s: %v, %d bytes", path, info.Mode(), info.Size())
		}
		kept = append(kept, column(t, path, "action")...)
	}
	for i, action := range kept {
		if want := fmt.Sprint(total - len(kept) + i); action != want {
			t.Fatalf("%s in place of %s", action, want)
		}
	}
}

func TestRequiredRefusesUntilTheDiskRecovers(t *testing.T) {
	t.Parallel()
	f := open(t, "Required = Y")
	repair := f.breakDisk()
	for range 2 {
		if err := f.Write(Record{Category: Queues, Action: "refused"}); err == nil {
			t.Error("a record that is not on disk was accepted")
		}
	}
	repair()
	f.do("purge")
	equal(t, column(t, f.path, "action"), []string{"purge", "audit-gap"})
	f.warned("are refused", "2 audit records")
}

func TestDropsAreCountedAndReported(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := open(t, "")
		stop := f.run()
		repair := f.breakDisk()
		f.do("a", "b")
		pass(time.Second)
		f.do("c")
		pass(time.Minute)
		repair()
		pass(time.Second)
		equal(t, column(t, f.path, "count"), []string{"3"})
		f.warned("are dropped", "3 audit records")
		f.breakDisk()
		f.do("d")
		stop()
		f.warned("are dropped", "1 audit records")
	})
}

// slowDisk takes a second for each write.
type slowDisk struct {
	io.Writer
	writes int
}

func (d *slowDisk) Write(p []byte) (int, error) {
	d.writes++
	time.Sleep(time.Second)
	return d.Writer.Write(p)
}

func (f *fixture) slowDown() *slowDisk {
	s := f.settings.Load()
	disk := &slowDisk{Writer: s.file}
	s.file = disk
	return disk
}

func TestRequiredWritersShareTheSync(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := open(t, "Required = Y")
		disk := f.slowDown()
		var wg sync.WaitGroup
		for i := range 50 {
			wg.Go(func() {
				action := fmt.Sprintf("n%d.", i)
				if f.do(action); !bytes.Contains(content(t, f.path), []byte(action)) {
					t.Errorf("Write returned before %s was in the file", action)
				}
			})
		}
		wg.Wait()
		if disk.writes > 2 {
			t.Errorf("%d writes", disk.writes)
		}
	})
}

func TestSlowDiskBlocksNobodyAndTrafficLeavesRoom(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := open(t, "")
		f.slowDown()
		stop, began := f.run(), time.Now()
		f.do("first")
		pass(time.Second)
		const total = 4000
		text := strings.Repeat("x", longestField)
		for range total {
			must(t, f.Write(Record{Category: Messages, Target: text, User: text, Detail: text}))
		}
		f.do("last")
		equal(t, time.Since(began), time.Second)
		stop()
		actions := column(t, f.path, "action")
		equal(t, actions[len(actions)-2:], []string{"last", "audit-gap"})
		equal(t, column(t, f.path, "count"), []string{fmt.Sprint(total - (len(actions) - 3))})
	})
}

func TestOneHostsRefusalsAreSummed(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := open(t, "")
		f.run()
		refuse := func(address string) {
			must(t, f.Write(Record{Category: Logins, Address: address, Outcome: "failed: wrong password"}))
		}
		for port := range mostFromHost + 7 {
			refuse(fmt.Sprint("192.0.2.1:", port))
		}
		refuse("192.0.2.2")
		pass(floodWindow)
		refuse("192.0.2.1")
		pass(time.Second)
		equal(t, column(t, f.path, "address")[mostFromHost:], []string{"192.0.2.2", "192.0.2.1"})
		equal(t, column(t, f.path, "count"), []string{"7"})
		equal(t, column(t, f.path, "detail"), []string{"most refusals from 192.0.2.1 (107), 192.0.2.2 (1)"})
	})
}

func TestFloodDoesNotRotateTheRestAway(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := open(t, "MaxSize = 1M\nMaxFiles = 1\nWriteInterval = 1m")
		f.run()
		f.do("evidence")
		for i := range 5000 {
			must(t, f.Write(Record{Category: Logins, User: strings.Repeat("x", 1000), Address: fmt.Sprintf("2001:db8::%x", i), Outcome: Denied}))
			time.Sleep(time.Second)
		}
		synctest.Wait()
		equal(t, column(t, f.path, "action")[0], "evidence")
	})
}

func TestUsage(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := open(t, "")
		stop := f.run()
		f.Meter("idle", "")
		f.Meter("web", "shop").Add(Calls, 2)
		f.Meter("web", "shop").Add(Bytes, 30)
		pass(10 * time.Minute)
		f.Meter("", "shop").Add(Published, 4)
		f.Meter("", "shop").Add(Acknowledged, 5)
		stop()
		equal(t, string(content(t, f.path)),
			`{"time":"2000-01-01T00:10:00.000Z","category":"usage","action":"usage","target":"web","groups":["shop"],`+
				`"since":"2000-01-01T00:00:00.000Z","requests":2,"published":0,"acknowledged":0,"bytes":30}`+"\n"+
				`{"time":"2000-01-01T00:10:00.000Z","category":"usage","action":"usage","groups":["shop"],`+
				`"since":"2000-01-01T00:10:00.000Z","requests":0,"published":4,"acknowledged":5,"bytes":0}`+"\n")
	})
}

func TestReload(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := open(t, "WriteInterval = 1h")
		f.run()
		reload := func(keys string) {
			commit, _, err := f.Prepare(f.config(keys))
			must(t, err)
			commit()
		}
		for _, keys := range []string{"File = mrb-data/audit.log/x", "File = " + os.DevNull + "\nRequired = Y"} {
			if _, _, err := f.Prepare(f.config(keys)); err == nil || !strings.HasPrefix(err.Error(), "[AUDIT] File: ") {
				t.Errorf("%q: got %v", keys, err)
			}
		}
		f.do("old")
		reload("File = new.log\nCategories = connections, queues")
		equal(t, []bool{f.Wants(Connections), f.Wants(Logins)}, []bool{true, false})
		synctest.Wait()
		f.do("new")
		pass(time.Second)
		equal(t, column(t, f.path, "action"), []string{"old"})
		equal(t, column(t, filepath.Join(f.dir, "new.log"), "action"), []string{"new"})
		reload("Enabled = N")
		f.do("unrecorded")
		pass(time.Second)
		equal(t, column(t, f.path, "action"), []string{"old"})
	})
}

func TestLineCutByACrashSpoilsNoOther(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "audit.log")
	must(t, os.WriteFile(path, []byte(`{"ti`), 0o600))
	open(t, "Buffer = 1\nFile = "+path).do("start")
	if _, rest, _ := bytes.Cut(content(t, path), []byte("\n")); !json.Valid(rest) {
		t.Errorf("got %q", content(t, path))
	}
}
