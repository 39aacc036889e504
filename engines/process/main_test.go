//go:build linux

package process

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mrb-broker/mrb/internal/filelock"
	"github.com/mrb-broker/mrb/internal/need"
)

// patience is how long a test waits for what must happen.
const patience = time.Minute

// roleVariable makes the test binary play a program that a test needs to kill or restrict.
const roleVariable = "PROCESS_TEST_ROLE"

func TestMain(m *testing.M) {
	role := os.Getenv(roleVariable)
	if role == "" {
		goleak.VerifyTestMain(m)
	}
	if err := play(role, os.Args[1:]); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	fmt.Println("playing")
	time.Sleep(5 * patience)
}

// held keeps a role's lock from the garbage collector.
var held func()

func play(role string, args []string) (err error) {
	switch role {
	case "broker": // a folder, then a script for each engine
		s := NewSpawner(args[0])
		if _, err := s.Open(); err != nil {
			return err
		}
		for _, script := range args[1:] {
			spec := shell(script)
			spec.Output = func(_ string, line []byte) { fmt.Printf("%s\n", line) }
			if _, err := s.Start(spec); err != nil {
				return err
			}
		}
	case "unprivileged": // a folder, and a user to run as
		s := NewSpawner(args[0])
		if _, err := s.Open(); err != nil {
			return err
		}
		if err := syscall.Setuid(65534); err != nil {
			return err
		}
		spec := shell("true")
		spec.User = args[1]
		_, err = s.Start(spec)
		return err
	case "contain": // a script
		cmd := exec.Command("sh", "-c", args[0])
		cmd.Stdout = os.Stdout
		Contain(cmd)
		return cmd.Start()
	case "lock": // a file; the lock is taken before a child starts
		if held, err = filelock.Hold(args[0]); err != nil {
			return err
		}
		cmd := exec.Command("sh", "-c", sleeper)
		cmd.Stdout = os.Stdout
		return cmd.Start()
	}
	return nil
}

// Scripts that print their pid once they are set up, and end by themselves in the long run.
const (
	sleeper  = `echo $$; exec sleep 300`
	stubborn = `trap "" TERM; ` + sleeper
)

// unmarked runs a script with the family's mark wiped, as su and sudo may do.
func unmarked(t *testing.T, script string) string {
	return need.Program(t, "prlimit") + ` --locks=unlimited setsid sh -c '` + script + `'`
}

func shell(script string) Spec {
	return Spec{Path: "/bin/sh", Args: []string{"sh", "-c", script}, Env: []string{"PATH=" + os.Getenv("PATH")}}
}

func openSpawner(t *testing.T) *Spawner {
	t.Helper()
	need.Program(t, "setsid")
	s := NewSpawner(t.TempDir())
	if _, err := s.Open(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// lines is the output of a process under test.
type lines chan string

func (l lines) next(t *testing.T) string {
	t.Helper()
	select {
	case line := <-l:
		return line
	case <-time.After(patience):
		t.Fatal("no line came")
		return ""
	}
}

// pids reads n lines that each hold the pid of a running process.
func (l lines) pids(t *testing.T, n int) (ids []identity) {
	t.Helper()
	for len(ids) < n {
		line := l.next(t)
		if line == "playing" {
			continue
		}
		pid, _ := strconv.Atoi(line)
		e, ok := inspect(pid)
		if !ok {
			t.Fatalf("got %q, want the pid of a running process", line)
		}
		t.Cleanup(func() { _ = e.signal(syscall.SIGKILL) })
		ids = append(ids, e.identity)
	}
	return ids
}

type engine struct {
	*Process
	lines
}

func start(t *testing.T, s *Spawner, spec Spec) engine {
	t.Helper()
	out := make(lines, 100)
	if spec.Output == nil {
		spec.Output = func(_ string, line []byte) { out <- string(line) }
	}
	p, err := s.Start(spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		p.Kill()
		select {
		case <-p.Done():
		case <-s.closed:
		}
	})
	return engine{p, out}
}

func (e engine) wait(t *testing.T) Exit {
	t.Helper()
	select {
	case <-e.Done():
	case <-time.After(patience):
		t.Fatal("Done did not close")
	}
	return e.Exit()
}

// crash kills the main process alone, and waits for Done.
func (e engine) crash(t *testing.T) Exit {
	t.Helper()
	if err := syscall.Kill(e.PID(), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	return e.wait(t)
}

// cast runs the test binary in a role. The function that it returns kills it with SIGKILL.
func cast(t *testing.T, role string, args ...string) (out lines, kill func()) {
	t.Helper()
	cmd := exec.Command(os.Args[0], args...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role)
	out = make(lines, 100)
	o := &output{deliver: func(_ string, line []byte) { out <- string(line) }}
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	w, err := o.pipe(cmd, "stdout")
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	cmd.Stdout, cmd.Stderr = w, w
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	kill = func() { _ = cmd.Process.Kill(); _ = cmd.Wait() }
	t.Cleanup(func() { kill(); o.close() })
	return out, kill
}

func alive(id identity) bool {
	e, ok := inspect(id.pid)
	return ok && e.identity == id && !e.dead
}

func wantAlive(t *testing.T, want bool, ids ...identity) {
	t.Helper()
	for i, id := range ids {
		if alive(id) != want {
			t.Errorf("process %d of %d (pid %d): alive is %v, want %v", i+1, len(ids), id.pid, !want, want)
		}
	}
}

// eventually polls for a state of the process table, which sends no events.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

func awaitAdoption(t *testing.T, id identity) {
	t.Helper()
	eventually(t, "the orphan is adopted", func() bool { e, _ := inspect(id.pid); return e.parent == os.Getpid() })
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}
