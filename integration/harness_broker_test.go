package integration

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// patience is how long a test waits for something that should happen.
const patience = 30 * time.Second

// broker is "mrb serve" in a folder of its own.
type broker struct {
	t        *testing.T
	dir      string
	port     int
	password string   // that api and mrb give as the supervisor's
	within   []string // a command that runs the broker's
	cmd      *exec.Cmd
	console  *buffer
	exited   chan struct{}
}

// start runs a broker whose mgrb.ini is config, which begins inside [MRB_ENV]. It
// returns once the engines that start with the broker are ready, or have failed.
func start(t *testing.T, config string) *broker {
	t.Helper()
	b := prepare(t, config)
	b.start()
	return b
}

// prepare makes the broker's folder and mgrb.ini, and starts nothing.
func prepare(t *testing.T, config string) *broker {
	t.Helper()
	b := &broker{t: t, dir: t.TempDir(), port: freePorts(t), console: new(buffer)}
	b.configure(config)
	t.Cleanup(b.cleanUp)
	return b
}

// configure rewrites mgrb.ini.
func (b *broker) configure(config string) {
	b.t.Helper()
	var lines []string
	for line := range strings.Lines(config) {
		lines = append(lines, strings.TrimSpace(line))
		if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "PasswordSupervisor" {
			b.password = strings.TrimSpace(value)
		}
	}
	b.write("mgrb.ini", fmt.Sprintf("[MRB_ENV]\nBrokerPort = %d\n%s\n", b.port, strings.Join(lines, "\n")))
}

func (b *broker) path(name string) string { return filepath.Join(b.dir, name) }

// write puts a file into the broker's folder, which is its engines' too.
func (b *broker) write(name, content string) {
	b.t.Helper()
	check(b.t, os.WriteFile(b.path(name), []byte(content), 0o755))
}

// read returns a file of the broker's folder, or "" if there is none.
func (b *broker) read(name string) string {
	content, _ := os.ReadFile(b.path(name))
	return string(content)
}

// launch runs the process, and does not wait for it to listen.
func (b *broker) launch() {
	b.t.Helper()
	b.launchAs(slices.Concat(b.within, []string{"mrb"})...)
}

// launchAs is launch for another command line, to which it adds "serve".
func (b *broker) launchAs(argv ...string) {
	b.t.Helper()
	args := slices.Concat(argv, []string{"serve", "--config", b.path("mgrb.ini")})
	cmd, exited := exec.Command(args[0], args[1:]...), make(chan struct{})
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = b.console, b.console, time.Second
	check(b.t, cmd.Start())
	b.cmd, b.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // wait reads the exit code
	}()
}

// start runs the broker, also again after it has ended, and waits until it is ready.
func (b *broker) start() {
	b.t.Helper()
	b.launch()
	eventually(b.t, "the broker is ready", func() bool {
		select {
		case <-b.exited:
			b.t.Fatalf("the broker has exited: %v", b.cmd.ProcessState)
		default:
		}
		r, err := send(b.t.Context(), "GET", b.inside("/readyz"), nil)
		return err == nil && r.status == 200
	})
}

// signal sends the broker a signal.
func (b *broker) signal(s syscall.Signal) {
	b.t.Helper()
	check(b.t, b.cmd.Process.Signal(s))
}

// wait returns the broker's exit code.
func (b *broker) wait() int {
	b.t.Helper()
	receive(b.t, "the broker's exit", b.exited)
	return b.cmd.ProcessState.ExitCode()
}

// cleanUp fails the test if the broker has raced or panicked, or does not shut down.
func (b *broker) cleanUp() {
	if b.cmd == nil {
		return
	}
	_ = b.cmd.Process.Signal(syscall.SIGCONT) // it may have ended
	_ = b.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-b.exited:
	case <-time.After(patience):
		_ = b.cmd.Process.Signal(syscall.SIGQUIT)
		<-b.exited
		b.t.Error("the broker did not shut down")
	}
	log := b.console.String()
	if strings.Contains(log, "DATA RACE") || strings.Contains(log, "ERROR panic") || strings.Contains(log, "\npanic: ") {
		b.t.Error("the broker has raced or panicked")
	}
	if b.t.Failed() {
		b.t.Logf("the broker's console:\n%s", log[max(0, len(log)-20000):])
	}
}

// logged waits until the broker's console holds text.
func (b *broker) logged(text string) {
	b.t.Helper()
	eventually(b.t, "the console has "+strconv.Quote(text), func() bool { return strings.Contains(b.console.String(), text) })
}

func (b *broker) address() string { return fmt.Sprintf("127.0.0.1:%d", b.port) }

// command is the command line, aimed at this broker.
func (b *broker) command(args ...string) *exec.Cmd {
	cmd := exec.Command("mrb", args...)
	cmd.Dir, cmd.Env = b.dir, append(os.Environ(), "MRB_BROKER="+b.address(), "MRB_PASSWORD="+b.password)
	return cmd
}

// try runs the command line, and returns its stdout, stderr and exit code.
func (b *broker) try(args ...string) (stdout, stderr string, code int) {
	b.t.Helper()
	var out, errs bytes.Buffer
	cmd := b.command(args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		check(b.t, err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

// mrb runs the command line, which must succeed, and returns its stdout.
func (b *broker) mrb(args ...string) string {
	b.t.Helper()
	stdout, stderr, code := b.try(args...)
	if code != 0 {
		b.t.Fatalf("mrb %v exited with %d: %s%s", args, code, stdout, stderr)
	}
	return stdout
}

var portsGiven sync.Map

// freePorts returns the first of two free ports, below those that the system hands out.
func freePorts(t *testing.T) int {
	t.Helper()
	isFree := func(port int) bool {
		l, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
		return err == nil && l.Close() == nil
	}
	for {
		port := 10000 + 2*rand.IntN(10000)
		if _, given := portsGiven.LoadOrStore(port, true); !given && isFree(port) && isFree(port+1) {
			return port
		}
	}
}

// buffer is a bytes.Buffer that may be read while a process writes to it.
type buffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.String()
}
