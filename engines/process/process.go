package process

import (
	"fmt"
	"os"
	"sync/atomic"
	"time"
)

const (
	// grace is how long descendants that were asked to end may outlive the main process.
	grace = 2 * time.Second

	// Descendants need not be our children, so their end is polled, with a growing pause.
	firstPause = 500 * time.Microsecond
	lastPause  = 50 * time.Millisecond
)

// Exit says how a process ended.
type Exit struct {
	Code   int      // -1 for a signal
	Reason string   // "exit code 3", "signal: killed"
	Output []string // its last lines that are not blank, each cut short if long
}

// A Process is a started process with its descendants. Its methods
// are safe from any goroutine, and signal nothing once Done is closed.
type Process struct {
	pid    int
	family *family
	output *output

	asked      atomic.Bool // the main process was asked to end
	terminated atomic.Bool // so were its descendants
	killed     atomic.Bool

	meter meter
	usage atomic.Pointer[Usage]

	exit Exit // set before done closes
	done chan struct{}
}

func newProcess(pid int, f *family, out *output) *Process {
	p := &Process{pid: pid, family: f, output: out, meter: meter{at: time.Now()}, done: make(chan struct{})}
	p.usage.Store(&Usage{})
	return p
}

// PID returns the id of the main process.
func (p *Process) PID() int { return p.pid }

// Terminate sends SIGTERM to the process and its descendants, and wakes those that are
// frozen. Descendants then have two seconds after the main process exits.
func (p *Process) Terminate() {
	p.asked.Store(true)
	p.terminated.Store(true)
	p.family.terminate()
}

// TerminateMain sends SIGTERM to the main process alone, and wakes it if it is
// frozen. Descendants that it leaves when it exits are killed at once.
func (p *Process) TerminateMain() {
	p.asked.Store(true)
	p.family.terminateMain()
}

// Kill sends SIGKILL to the process and its descendants.
func (p *Process) Kill() {
	p.killed.Store(true)
	p.family.kill()
}

// Done is closed once the process has exited, its output is read and no descendant
// remains, other than one that we have no permission to kill.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exit says how the process ended. It is the zero Exit until Done is closed.
func (p *Process) Exit() Exit {
	select {
	case <-p.done:
		return p.exit
	default:
		return Exit{}
	}
}

// Usage returns what the latest Spawner.Sample found.
func (p *Process) Usage() Usage { return *p.usage.Load() }

// watch sees the process through to Done, unless the Spawner closes first.
func (p *Process) watch(closed <-chan struct{}) {
	if !p.awaitFamily(closed) {
		if !p.asked.Load() {
			p.Terminate()
		}
		p.output.close()
		return
	}
	p.exit = describe(p.family.release())
	p.exit.Output = p.output.finish()
	close(p.done)
}

// awaitFamily waits for the main process to exit, then ends its descendants.
func (p *Process) awaitFamily(closed <-chan struct{}) (ended bool) {
	select {
	case <-p.family.exited:
	case <-closed:
		return false
	}
	exited := time.Now()
	for pause := firstPause; p.family.hasDescendants(); pause = min(2*pause, lastPause) {
		if !p.terminated.Load() || p.killed.Load() || time.Since(exited) >= grace {
			p.family.kill()
		}
		select {
		case <-time.After(pause):
		case <-closed:
			return false
		}
	}
	return true
}

func describe(state *os.ProcessState, err error) Exit {
	switch {
	case state == nil:
		return Exit{Code: -1, Reason: "unknown: " + err.Error()}
	case state.Exited():
		return Exit{Code: state.ExitCode(), Reason: fmt.Sprintf("exit code %d", state.ExitCode())}
	}
	return Exit{Code: -1, Reason: state.String()}
}
