//go:build linux

package process

import (
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mrb-broker/mrb/internal/need"
)

func TestStartGivesExactlyWhatTheSpecSays(t *testing.T) {
	t.Parallel()
	s := openSpawner(t)
	dir := t.TempDir()
	spec := shell(`pwd; echo "$1"; head -c 5 /proc/$$/cmdline; echo; cat; exit 3`)
	spec.Dir, spec.Args[0] = dir, "named"
	spec.Args = append(spec.Args, "sh", "two  words")
	want := Exit{Code: 3, Reason: "exit code 3", Output: []string{dir, "two  words", "named"}}
	if diff := cmp.Diff(want, start(t, s, spec).wait(t)); diff != "" {
		t.Error(diff)
	}

	for _, env := range [][]string{nil, {"A=1", "B=é"}} {
		exit := start(t, s, Spec{Path: need.Program(t, "env"), Args: []string{"env"}, Env: env}).wait(t)
		if !slices.Equal(exit.Output, env) {
			t.Errorf("the environment is %q, want %q", exit.Output, env)
		}
	}
}

// Not parallel: a script cannot run while another test's fork holds it open for writing.
func TestStartErrorsNameTheCause(t *testing.T) {
	s := openSpawner(t)
	dir := t.TempDir()
	file := func(name, content string, mode os.FileMode) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(content), mode); err != nil {
			t.Fatal(err)
		}
		return path
	}
	before := openPipes()
	start(t, s, shell("true")).wait(t)
	for want, spec := range map[string]Spec{
		"no such executable":       {Path: dir + "/absent", Dir: dir},
		"no such folder":           {Path: "/bin/sh", Dir: dir + "/absent"},
		"it is not a folder":       {Path: "/bin/sh", Dir: file("plain", "", 0o600)},
		"it is a folder":           {Path: dir},
		"permission denied":        {Path: file("private", "#!/bin/sh\n", 0o600)},
		"not an executable format": {Path: file("text", "hello\n", 0o700)},
		"interpreter is missing":   {Path: file("crlf", "#!/bin/sh\r\n", 0o700)},
		`no such user "no-one"`:    {Path: "/bin/sh", User: "no-one"},
		"NUL":                      {Path: "/bin/sh", Env: []string{"A=\x00"}},
	} {
		_, err := s.Start(spec)
		wantError(t, err, want)
		wantError(t, err, spec.Path)
	}
	if after := openPipes(); after > before {
		t.Errorf("%d pipes are open, up from %d", after, before)
	}
}

func openPipes() (n int) {
	for _, fd := range numberedFolders("/proc/self/fd") {
		if target, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd)); strings.HasPrefix(target, "pipe:") {
			n++
		}
	}
	return n
}

func TestStartNeedsAnOpenSpawner(t *testing.T) {
	t.Parallel()
	_, err := NewSpawner(t.TempDir()).Start(shell("true"))
	wantError(t, err, "not open")

	s := openSpawner(t)
	s.Close()
	_, err = s.Start(shell("true"))
	wantError(t, err, "not open")
}

func TestUser(t *testing.T) {
	t.Parallel()
	need.Root(t)
	account, err := user.Lookup("nobody")
	if err != nil {
		need.Missing(t, "the user nobody")
	}
	groups, err := exec.Command("id", "-G", "nobody").Output()
	if err != nil {
		t.Fatal(err)
	}
	s := openSpawner(t)
	spec := shell(`id -u; id -g; id -G; echo $HOME $USER $LOGNAME >/dev/stdout; (setsid sh -c '` + sleeper + `' &); exec sleep 300`)
	spec.User, spec.Dir, spec.Env = "nobody", "/", []string{"PATH=/usr/bin:/bin", "HOME=/root", "USER=root"}
	e := start(t, s, spec)
	for _, want := range []string{account.Uid, account.Gid, strings.TrimSpace(string(groups)), account.HomeDir + " nobody nobody"} {
		if got := e.next(t); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	daemon := e.pids(t, 1)
	e.crash(t)
	wantAlive(t, false, daemon...)

	spec.Dir = t.TempDir()
	if err := os.Chmod(spec.Dir, 0o700); err != nil {
		t.Fatal(err)
	}
	_, err = s.Start(spec)
	wantError(t, err, `permission denied; user "nobody"`)
}

func TestUserWithoutPrivilege(t *testing.T) {
	t.Parallel()
	need.Root(t)
	for name, want := range map[string]string{"root": `no privilege to run as user "root"`, "nobody": "playing"} {
		out, _ := cast(t, "unprivileged", t.TempDir(), name)
		if got := out.next(t); !strings.Contains(got, want) {
			t.Errorf("nobody running as %s: got %q, want %q", name, got, want)
		}
	}
}

func TestExitingThreadsKillNothing(t *testing.T) {
	t.Parallel()
	s := openSpawner(t)
	engines := make([]engine, 8)
	threads := make([]int, len(engines))
	var wg sync.WaitGroup
	for i := range engines {
		wg.Go(func() {
			runtime.LockOSThread() // never unlocked, so the thread exits with the goroutine
			threads[i] = syscall.Gettid()
			engines[i] = start(t, s, shell(sleeper))
		})
	}
	wg.Wait()
	for i, e := range engines {
		eventually(t, "the thread exits", func() bool {
			return threads[i] == os.Getpid() || !slices.Contains(numberedFolders("/proc/self/task"), threads[i])
		})
		e.pids(t, 1)
	}
	for _, e := range engines {
		if exit := e.crash(t); exit.Reason != "signal: killed" {
			t.Errorf("got %q, want it to live until it was killed", exit.Reason)
		}
	}
}

// Not parallel: it counts the threads of the whole program.
func TestManyProcessesTakeNoThreads(t *testing.T) {
	const count = 100
	s := openSpawner(t)
	threads := func() int { return len(numberedFolders("/proc/self/task")) }
	before := threads()
	var engines []engine
	for i := range count {
		engines = append(engines, start(t, s, shell(`trap "exit `+strconv.Itoa(i)+`" TERM; sleep 300 & echo $!; wait`)))
	}
	for _, e := range engines {
		e.pids(t, 1)
	}
	if more := threads() - before; more > count/2 {
		t.Errorf("%d processes took %d more threads", count, more)
	}
	for _, e := range engines {
		e.TerminateMain()
	}
	for i, e := range engines {
		if exit := e.wait(t); exit.Code != i {
			t.Errorf("process %d: got %q", i, exit.Reason)
		}
	}
}

func TestOtherChildrenKeepTheirStatus(t *testing.T) {
	t.Parallel()
	s := openSpawner(t)
	cmd := exec.Command("sh", "-c", "exit 7")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the child exits", func() bool { return hasExited(cmd.Process.Pid) })
	start(t, s, shell("true")).wait(t)
	s.Sample()
	wantError(t, cmd.Wait(), "exit status 7")
}
