//go:build unix

package main

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/need"
	"github.com/mrb-broker/mrb/mrb/access/login"
)

func passwd(t *testing.T, stdin string, wantCode int, want string, args ...string) {
	t.Helper()
	var out strings.Builder
	code := newCLI(strings.NewReader(stdin), &out, &out).run(t.Context(), append([]string{"passwd"}, args...))
	if code != wantCode || !strings.Contains(out.String(), want) || strings.Contains(out.String(), "secret") {
		t.Errorf("passwd %q exits with %d and says %q; want %d and %q", args, code, out.String(), wantCode, want)
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPasswd(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	config, file, link := filepath.Join(dir, "mgrb.ini"), filepath.Join(dir, "users"), filepath.Join(dir, "link")
	noError(t, os.WriteFile(config, []byte("[LOGIN]\nUsersFile = users\n"), 0o600))
	hasMode := func(want os.FileMode) {
		t.Helper()
		if info, err := os.Lstat(file); err != nil || info.Mode() != want {
			t.Fatalf("%v, %v; want the mode %v", info, err, want)
		}
	}
	passwd(t, "old secret", exitOK, "Added ann", "ann", "--config", config)
	hasMode(0o600)
	noError(t, os.Chmod(file, 0o640))
	noError(t, os.Symlink("users", link))
	passwd(t, "secret\n", exitOK, "mrb reload", "bob", "--file", link)
	passwd(t, " new secret \r\nmore", exitOK, "Changed", "ann", "--file", link)
	passwd(t, "", exitOK, "Deleted", "bob", "--delete", "--config", config)
	hasMode(0o640)

	passwd(t, "", exitNotFound, "no user", "bob", "--delete", "--file", file)
	passwd(t, "\n", exitFailed, "empty", "ann", "--file", file)
	passwd(t, strings.Repeat("secret", 12)+"x", exitFailed, "72 bytes", "ann", "--file", file)
	passwd(t, "secret", exitUsage, "broker's own", "query", "--file", file)
	passwd(t, "secret", exitUsage, "a name is", "a\nb", "--file", file)
	passwd(t, "secret", exitUsage, "not a plain file", "ann", "--file", dir)
	passwd(t, "secret", exitUsage, "UsersFile", "ann")

	cfg, err := ini.Load(config)
	noError(t, err)
	users, err := login.New(cfg, nil)
	noError(t, err)
	defer users.Shutdown()
	_, _, err = users.Check(t.Context(), netip.IPv6Loopback(), "ann", " new secret ")
	if left, _ := os.ReadDir(dir); err != nil || users.Claims("bob") || len(left) != 3 {
		t.Errorf("ann: %v; bob is there: %v; files: %v", err, users.Claims("bob"), left)
	}
}

func TestEditsTakeTurns(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "users")
	var editors sync.WaitGroup
	for n := range 8 {
		editors.Go(func() {
			if err := editFile(file, func(text string) (string, error) { return text + fmt.Sprint(n), nil }); err != nil {
				t.Error(err)
			}
		})
	}
	editors.Wait()
	if text, err := os.ReadFile(file); len(text) != 8 {
		t.Errorf("%q, %v", text, err)
	}
}

func TestPasswdKeepsTheOwner(t *testing.T) {
	t.Parallel()
	need.Root(t)
	file := filepath.Join(t.TempDir(), "users")
	noError(t, os.WriteFile(file, []byte("ann:x\n"), 0o600))
	noError(t, os.Chown(file, 1234, 5678))
	passwd(t, "", exitOK, "Deleted", "ann", "--delete", "--file", file)
	var info syscall.Stat_t
	if err := syscall.Stat(file, &info); err != nil || info.Uid != 1234 || info.Gid != 5678 {
		t.Errorf("%d:%d, %v", info.Uid, info.Gid, err)
	}
}
