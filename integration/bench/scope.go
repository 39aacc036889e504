package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// patience is how long anything may take that should happen at once.
const patience = 30 * time.Second

// scope owns the folder, processes and connections of one run.
type scope struct {
	ctx      context.Context
	abort    context.CancelCauseFunc
	dir      string
	programs map[string]string
	ports    map[int]bool
	tls      *tls.Config // its callers', once it has a certificate
	owned    sync.WaitGroup
}

// inScope returns when f has, and all that it started is gone.
func inScope[T any](ctx context.Context, b *bench, f func(*scope) (T, error)) (value T, err error) {
	s := &scope{programs: b.programs, ports: map[int]bool{}}
	if s.dir, err = os.MkdirTemp("", "mrb-bench-"); err != nil {
		return value, err
	}
	defer os.RemoveAll(s.dir)
	defer runtime.GC() // so that the next run does not pay for this one
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	defer s.owned.Wait()
	s.ctx, s.abort = context.WithCancelCause(ctx)
	defer s.abort(nil)
	value, err = f(s)
	if cause := context.Cause(s.ctx); cause != nil {
		err = cause
	}
	return value, err
}

// atEnd calls release when the scope ends or is aborted.
func (s *scope) atEnd(release func()) {
	s.owned.Go(func() {
		<-s.ctx.Done()
		release()
	})
}

// write puts a file into the folder, where processes run. A failure aborts the scope.
func (s *scope) write(name, format string, args ...any) string {
	path := filepath.Join(s.dir, name)
	if err := os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600); err != nil {
		s.abort(err)
	}
	return path
}

// freePort returns the first of two free ports, below those that connections are given.
func (s *scope) freePort() int {
	isFree := func(port int) bool {
		l, err := net.Listen("tcp", loopback(port))
		return err == nil && l.Close() == nil
	}
	for range 100 {
		if port := 10000 + 2*rand.IntN(10000); !s.ports[port] && isFree(port) && isFree(port+1) {
			s.ports[port] = true
			return port
		}
	}
	s.abort(errors.New("there is no free port on 127.0.0.1"))
	return 0
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func (s *scope) dial(address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(s.ctx, "tcp", address)
	if err == nil {
		s.atEnd(func() { conn.Close() })
	}
	return conn, err
}

// await polls until try succeeds, often enough to time it within a millisecond or two.
func (s *scope) await(what string, try func() error) error {
	for began := time.Now(); ; {
		err := try()
		if err == nil {
			return nil
		}
		if time.Since(began) > patience || !s.sleep(time.Millisecond) {
			return fmt.Errorf("wait for %s: %w", what, err)
		}
	}
}

// sleep reports whether the scope is still alive.
func (s *scope) sleep(d time.Duration) bool {
	select {
	case <-s.ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// command prepares a program that ends with ctx. procs is its GOMAXPROCS, or 0 for its default.
func (s *scope) command(ctx context.Context, procs int, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.programs[program], args...)
	cmd.Dir, cmd.SysProcAttr, cmd.WaitDelay = s.dir, childAttributes(), patience
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "MRB_") || strings.HasPrefix(v, "GOMAXPROCS=")
	})
	if procs > 0 {
		cmd.Env = append(cmd.Env, "GOMAXPROCS="+strconv.Itoa(procs))
	}
	return cmd
}

// process is a server that runs until stop, or the end of its scope.
type process struct {
	pid  int
	stop func() // returns when it is gone
}

// start runs a server. If it ends by itself, the scope is aborted with its last output.
func (s *scope) start(procs int, program string, args ...string) (*process, error) {
	log, err := os.CreateTemp(s.dir, program+"-*.out")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	ctx, cancel := context.WithCancel(s.ctx)
	cmd, gone := s.command(ctx, procs, program, args...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		cancel()
		return nil, fmt.Errorf("start %s: %w", program, err)
	}
	s.owned.Go(func() {
		defer close(gone)
		if _ = cmd.Wait(); ctx.Err() == nil {
			output, _ := os.ReadFile(log.Name())
			s.abort(fmt.Errorf("%s ended (%s): %s", program, cmd.ProcessState, bytes.TrimSpace(output[max(0, len(output)-500):])))
		}
	})
	return &process{pid: cmd.Process.Pid, stop: func() { cancel(); <-gone }}, nil
}

// serve starts a server, and returns its address once the port accepts.
func (s *scope) serve(port, procs int, program string, args ...string) (string, error) {
	if _, err := s.start(procs, program, args...); err != nil {
		return "", err
	}
	return loopback(port), s.await(program, func() error {
		conn, err := net.Dial("tcp", loopback(port))
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// output runs cmd to its end, and returns its stdout.
func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return stdout, fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout, nil
}
