//go:build unix

package logs

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/ini"
)

func TestSyncYFollowsADeletedFile(t *testing.T) {
	t.Parallel()
	cfg := config(t, "Y", "C")
	l, _ := start(t, cfg, nil)
	l.Logger().Info().Msg("one")
	await(t, content(cfg.Log.Path), "one")
	must(t, os.RemoveAll(filepath.Dir(cfg.Log.Path)))
	l.Logger().Info().Msg("two")
	l.Activity("three")
	await(t, content(cfg.Log.Path), "two")
	await(t, content(cfg.ActivityLog), "three")
}

func TestSyncFAndNHoldTheFileUntilAReload(t *testing.T) {
	t.Parallel()
	for _, sync := range []string{"F", "N"} {
		cfg := config(t, sync, "C")
		l, _ := start(t, cfg, nil)
		moved := cfg.Log.Path + ".moved"
		must(t, os.Rename(cfg.Log.Path, moved))
		l.Logger().Info().Msg("one")
		await(t, content(moved), "one")
		reload(t, l, cfg)
		l.Logger().Info().Msg("two")
		await(t, content(cfg.Log.Path), "two")
	}
}

func TestRotation(t *testing.T) {
	t.Parallel()
	for _, sync := range []string{"Y", "F", "N"} {
		cfg := config(t, sync, "C")
		cfg.LogMaxSize, cfg.LogMaxFiles = 1000, 2
		l, stop := start(t, cfg, nil)
		for i := range 200 {
			l.Logger().Info().Msgf("line-%d", i)
			l.Activity(fmt.Sprintf("line-%d", i))
		}
		stop()
		if files, _ := filepath.Glob(filepath.Dir(cfg.Log.Path) + "/*"); len(files) != 6 {
			t.Errorf("sync %s left %q", sync, files)
		}
		for _, path := range []string{cfg.Log.Path, cfg.ActivityLog} {
			var all string
			for _, name := range []string{path + ".2", path + ".1", path} {
				info, err := os.Stat(name)
				must(t, err)
				part := content(name)()
				if info.Size() > 1000 || name != path && info.Size() < 900 || info.Mode()&0o007 != 0 || !strings.HasSuffix(part, "\n") {
					t.Errorf("%s: %d bytes, %v", name, info.Size(), info.Mode())
				}
				all += part
			}
			kept := regexp.MustCompile(`line-\d+`).FindAllString(all, -1)
			for i, line := range kept {
				if want := fmt.Sprint("line-", 200-len(kept)+i); line != want {
					t.Fatalf("%s: %s in place of %s", path, line, want)
				}
			}
		}
	}
}

func write(t *testing.T, f *file, lines string) {
	t.Helper()
	_, err := f.Write([]byte(lines))
	must(t, err)
}

func TestLineLargerThanAFile(t *testing.T) {
	t.Parallel()
	f := &file{path: filepath.Join(t.TempDir(), "log"), maxSize: 4, maxFiles: 5}
	write(t, f, "a\ntoo long\nb\n")
	if got := content(f.path+".2")() + "|" + content(f.path+".1")() + "|" + content(f.path)(); got != "a\n|too long\n|b\n" {
		t.Errorf("got %q", got)
	}
}

func TestSharedFileIsRotatedOnce(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "log")
	a, b := &file{path: path, keepOpen: true, maxSize: 4, maxFiles: 5}, &file{path: path, maxSize: 4, maxFiles: 5}
	defer a.Close()
	write(t, a, "1\n")
	write(t, b, "2\n3\n")
	write(t, a, "4\n")
	if got := content(path+".1")() + "|" + content(path)(); got != "1\n2\n|3\n4\n" {
		t.Errorf("got %q", got)
	}
}

func TestLinkIsNotRotated(t *testing.T) {
	t.Parallel()
	target := filepath.Join(t.TempDir(), "target")
	must(t, os.Symlink(target, target+".link"))
	write(t, &file{path: target + ".link", maxSize: 4, maxFiles: 1}, "1\n2\n3\n")
	if got := content(target)(); got != "1\n2\n3\n" {
		t.Errorf("got %q", got)
	}
}

func TestUnreadPipeIsAnError(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(path, 0o600))
	if _, err := New(&ini.Config{Env: ini.Env{Log: ini.Log{Path: path}}}, nil); err == nil || !strings.Contains(err.Error(), "Log: cannot write to "+path) {
		t.Errorf("got %v", err)
	}
}

func TestFailureAndRecoveryAreReported(t *testing.T) {
	t.Parallel()
	cfg, console := config(t, "Y", "C"), &screen{}
	l, _ := start(t, cfg, console)
	must(t, os.Remove(cfg.Log.Path))
	must(t, os.Mkdir(cfg.Log.Path, 0o700))
	l.Logger().Info().Msg("lost")
	await(t, console.String, "Cannot write to Log")
	await(t, content(cfg.ActivityLog), "Cannot write to Log")
	must(t, os.Remove(cfg.Log.Path))
	l.Logger().Info().Msg("kept")
	await(t, content(cfg.Log.Path), "bytes were dropped while Log")
	await(t, content(cfg.Log.Path), fmt.Sprintf(`"%d bytes`, l.Dropped()))
	if n := strings.Count(console.String(), "Cannot write"); n != 1 {
		t.Errorf("the failure was reported %d times", n)
	}
}

func TestSyslog(t *testing.T) {
	t.Parallel()
	server, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	defer server.Close()
	cfg := &ini.Config{Env: ini.Env{Syslog: "local3", SyslogAddress: server.LocalAddr().String()}}
	l, stop := start(t, cfg, nil)
	l.Output("reports", 1, "stdout", []byte("not for syslog"))
	l.Logger().Info().Msg("one\n<0>two")
	l.Logger().Warn().Msg("careful")
	l.Logger().Error().Msg("broken")
	must(t, server.SetReadDeadline(time.Now().Add(30*time.Second)))
	for _, want := range []string{`<158>.* mrb\[\d+\]: one\\n<0>two`, `<156>.*: careful`, `<155>.*: broken`} {
		datagram := make([]byte, 2048)
		n, _, err := server.ReadFrom(datagram)
		must(t, err)
		if !regexp.MustCompile(`^` + want + `\n$`).Match(datagram[:n]) {
			t.Errorf("got %q, want %s", datagram[:n], want)
		}
	}

	server.Close()
	cfg.ActivityLog = filepath.Join(t.TempDir(), "activity")
	reload(t, l, cfg)
	for range 100 {
		l.Logger().Info().Msg("nobody listens")
	}
	l.Activity("still running")
	stop()
	await(t, content(cfg.ActivityLog), "still running")

	cfg.Syslog = "local9"
	if _, err := New(cfg, nil); err == nil || !strings.Contains(err.Error(), `Syslog: "local9" is not a facility`) {
		t.Errorf("got %v", err)
	}
}
