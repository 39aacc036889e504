// Package process is the broker's control of operating-system processes. It starts
// them, reads their output, measures them, and sees that none leaves a descendant behind.
//
// A process and its descendants are a family. How a family is held together
// differs by system, so each has its own keeper and family types:
//
//   - Linux: the program adopts the family's orphans and knows them by an inherited mark.
//   - macOS: the process group, and the descendants that Sample has seen.
//   - Windows: a job object.
//
// On Linux a program with an open Spawner may run other children through os/exec only in
// its own process group. Any child outside that group is taken for an adopted orphan,
// so Contain is for programs that have no Spawner.
package process

import (
	"errors"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
)

var errNotOpen = errors.New("the spawner is not open")

// Spec says what to start.
type Spec struct {
	Path string   // the executable, already resolved
	Args []string // includes argv[0]
	Dir  string
	Env  []string // the whole environment

	// User is the OS user to run as, or "" for our own. It sets the uid,
	// the groups, HOME, USER and LOGNAME.
	User string

	// Output, if set, gets each line of "stdout" and "stderr" without its line end; a line
	// over 8 KB comes in parts. The line is borrowed. Output must not block. It is
	// called for one line at a time, perhaps before Start returns, and never after Done closes.
	Output func(stream string, line []byte)
}

// A Spawner starts processes and watches them. Its methods are safe from any goroutine.
type Spawner struct {
	keeper *keeper
	starts chan func() // run by the starting thread
	opened atomic.Bool
	closed chan struct{}
	stop   sync.Once
	wg     sync.WaitGroup

	running  sync.Map   // a set of *Process
	sampling sync.Mutex // guards every Process's meter
}

// NewSpawner returns a Spawner that keeps the records of its running processes in dir.
func NewSpawner(dir string) *Spawner {
	return &Spawner{keeper: newKeeper(dir), starts: make(chan func()), closed: make(chan struct{})}
}

// Open kills what an earlier Spawner left recorded, waits until it is gone, and makes s
// ready to Start. The count includes descendants. Call it once, and only while holding a
// lock that keeps other brokers from the folder: their engines would pass for survivors.
func (s *Spawner) Open() (killed int, err error) {
	if killed, err = s.keeper.open(); err != nil {
		return killed, err
	}
	s.wg.Go(func() { s.keeper.watch(s.closed) })
	s.wg.Go(s.runStarts)
	s.opened.Store(true)
	return killed, nil
}

// Close stops the Spawner's goroutines. Processes that still run stay recorded and are
// not killed; those not yet asked to end are asked now. Nothing watches them any
// more, so their Done never closes.
func (s *Spawner) Close() {
	s.stop.Do(func() { close(s.closed) })
	s.wg.Wait()
}

// Start starts a process in a process group of its own, with no input.
// It gets SIGTERM if this program dies (Linux), or dies with it (Windows).
func (s *Spawner) Start(spec Spec) (p *Process, err error) {
	if !s.opened.Load() {
		return nil, startError(spec, errNotOpen)
	}
	done := make(chan struct{})
	select {
	case s.starts <- func() { p, err = s.start(spec); close(done) }:
		<-done
	case <-s.closed:
		err = errNotOpen
	}
	if err != nil {
		return nil, startError(spec, err)
	}
	return p, nil
}

// runStarts keeps one thread for all starts, because Linux sends the parent-death signal
// when the starting thread exits, and any other thread may exit at any time.
func (s *Spawner) runStarts() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for {
		select {
		case start := <-s.starts:
			start()
		case <-s.closed:
			return
		}
	}
}

func (s *Spawner) start(spec Spec) (*Process, error) {
	// Env is never nil, which would mean our own environment.
	cmd := &exec.Cmd{Path: spec.Path, Args: spec.Args, Dir: spec.Dir, Env: append([]string{}, spec.Env...)}
	if err := configure(cmd, spec.User); err != nil {
		return nil, err
	}
	out := &output{deliver: spec.Output}
	stdout, err := out.pipe(cmd, "stdout")
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	stderr, err := out.pipe(cmd, "stderr")
	if err != nil {
		out.close()
		return nil, err
	}
	defer stderr.Close()
	cmd.Stdout, cmd.Stderr = stdout, stderr

	f, err := s.keeper.start(cmd)
	if err != nil {
		out.close()
		return nil, err
	}
	// A failing disk must not keep crashed engines from being replaced.
	if err := f.record(); err != nil {
		out.write("stderr", []byte("mrb: this process is not recorded, so it may outlive a killed broker: "+err.Error()))
	}
	p := newProcess(cmd.Process.Pid, f, out)
	s.running.Store(p, nil)
	s.wg.Go(func() {
		defer s.running.Delete(p)
		p.watch(s.closed)
	})
	return p, nil
}
