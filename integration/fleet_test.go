package integration

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/wire"
)

// This file holds what the tests of the fleet share.

// startGated is start, with the program "sh gated.sh": a testengine that exits
// while the file "broken" exists, and does not come up while "hold" does.
func startGated(t *testing.T, config string, files ...string) *broker {
	t.Helper()
	b := prepare(t, config)
	b.write("gated.sh", `
		[ -e broken ] && { echo "no database" >&2; exit 3; }
		while [ -e hold ]; do sleep 0.02; done
		exec testengine "$@"`)
	for _, name := range files {
		b.write(name, "")
	}
	b.start()
	return b
}

func (b *broker) unlink(name string) {
	b.t.Helper()
	check(b.t, os.Remove(b.path(name)))
}

// killOutright ends the broker with SIGKILL.
func (b *broker) killOutright() {
	b.t.Helper()
	b.signal(syscall.SIGKILL)
	b.wait()
}

// orderLater posts to the API in the background.
func (b *broker) orderLater(path string) <-chan reply {
	answer := make(chan reply, 1)
	go func() {
		r, err := send(b.t.Context(), "POST", b.inside(path), nil, "Authorization", wire.Basic(api.UserSupervisor, b.password))
		r.err = err
		answer <- r
	}()
	return answer
}

// reloadWith rewrites mgrb.ini and reloads it.
func (b *broker) reloadWith(config string) reply {
	b.t.Helper()
	b.configure(config)
	return b.api("POST", "/api/reload", "")
}

// inStates waits until the application's engines, oldest first, are in these states.
func (b *broker) inStates(application string, want ...api.EngineState) (engines []api.Engine) {
	b.t.Helper()
	eventually(b.t, fmt.Sprintf("the engines of %s are %v", application, want), func() bool {
		engines = b.engines(application)
		return slices.EqualFunc(engines, want, func(e api.Engine, state api.EngineState) bool { return e.State == state })
	})
	return engines
}

// successorOf waits until old is gone and its application has one engine, which is ready.
func (b *broker) successorOf(old api.Engine) (next api.Engine) {
	b.t.Helper()
	eventually(b.t, fmt.Sprintf("engine %d is replaced", old.ID), func() bool {
		next = b.ready(old.Application, 1)[0]
		return next.ID != old.ID
	})
	return next
}

// steadyLoad is callers that must all get their body back.
type steadyLoad struct {
	t      *testing.T
	served atomic.Int64
	stop   func()
}

func (b *broker) steadyLoad(target string, callers int) *steadyLoad {
	l := &steadyLoad{t: b.t}
	var running sync.WaitGroup
	var stopped atomic.Bool
	for range callers {
		running.Go(func() {
			for !stopped.Load() {
				r, err := send(context.Background(), "POST", b.outside("/apps/"+target), strings.NewReader("ping"))
				if err != nil || r.status != 200 || r.body != "ping" {
					b.t.Errorf("a request under load got %d %s (%v)", r.status, r.body, err)
					return
				}
				l.served.Add(1)
			}
		})
	}
	l.stop = func() {
		stopped.Store(true)
		running.Wait()
	}
	b.t.Cleanup(l.stop)
	l.flows(1)
	return l
}

// flows waits for n more replies.
func (l *steadyLoad) flows(n int64) {
	l.t.Helper()
	goal := l.served.Load() + n
	eventually(l.t, "the load is served", func() bool { return l.served.Load() >= goal || l.t.Failed() })
	if l.t.Failed() {
		l.t.FailNow()
	}
}

// engineFacts is part of testengine's /show.
type engineFacts struct {
	Env, Args []string
	UID       int
}

// pidRuns reports whether a process exists, other than as a zombie.
func pidRuns(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !bytes.Contains(stat, []byte(") Z "))
}

func awaitPIDEnd(t *testing.T, pid int) {
	t.Helper()
	eventually(t, fmt.Sprintf("process %d has ended", pid), func() bool { return !pidRuns(pid) })
}

// pidIn waits until a script has written a process id to a file.
func (b *broker) pidIn(file string) (pid int) {
	b.t.Helper()
	eventually(b.t, file+" has a process id", func() bool {
		pid, _ = strconv.Atoi(strings.TrimSpace(b.read(file)))
		return pid > 0
	})
	return pid
}

func signalEngine(t *testing.T, e api.Engine, s syscall.Signal) {
	t.Helper()
	if e.PID <= 0 {
		t.Fatalf("engine %d has no process id", e.ID)
	}
	check(t, syscall.Kill(e.PID, s))
}

// runBeside starts a process that ends with the test at the latest, and returns its exit code when it comes.
func runBeside(t *testing.T, cmd *exec.Cmd) <-chan int {
	t.Helper()
	check(t, cmd.Start())
	code := make(chan int, 1)
	go func() {
		defer close(code)
		_ = cmd.Wait() // the code says it all
		code <- cmd.ProcessState.ExitCode()
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		<-code
	})
	return code
}

// eachServer runs a test with the flags of a native testengine, and of an HTTP one.
func eachServer(t *testing.T, test func(t *testing.T, flags string)) {
	t.Parallel()
	for kind, flags := range map[string]string{"native": "-threads 4", "http": "-port {port}"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, flags)
		})
	}
}
