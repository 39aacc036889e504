// Command bench compares the broker with its peers on this machine, and prints
// Markdown tables. Everything runs on loopback, in a temporary folder under
// TMPDIR, whose file system is thus the one that the durable suites measure.
//
// The exit code is 1 if a run was invalid. A missed target is only reported.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// suite prints one section of the report.
type suite struct {
	name  string
	peers []string
	run   func(context.Context, *bench)
}

func allSuites() []suite {
	return []suite{
		{"link", []string{"nats-server"}, linkSuite},
		{"http", []string{"wrk", "haproxy", "nginx"}, httpSuite},
		{"features", []string{"nats-server", "haproxy"}, featuresSuite},
		{"secure", []string{"nats-server", "wrk", "haproxy"}, secureSuite},
		{"recovery", []string{"supervisord"}, recoverySuite},
		{"adaptive", []string{"haproxy"}, adaptiveSuite},
		{"paths", nil, pathsSuite},
		{"durable", []string{"nats-server", "beanstalkd"}, durableSuite},
		{"backlog", nil, backlogSuite},
	}
}

// bench is one invocation: its flags, and what it has found so far.
type bench struct {
	rounds   int
	duration time.Duration
	backlog  int
	programs map[string]string   // paths, by name; "self" is this program
	tuned    map[string]settings // by side and work
	report
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	b := &bench{programs: map[string]string{}, tuned: map[string]settings{}, report: report{out: untilDone{ctx, os.Stdout}}}
	mrb := flag.String("mrb", "../../bin/mrb", "the broker's `binary`")
	only := flag.String("only", "", "run only these `suites`, with commas between: "+suiteNames())
	flag.IntVar(&b.rounds, "rounds", 3, "how often each case runs")
	flag.DurationVar(&b.duration, "duration", 2*time.Second, "the length of a run that has a target; the others follow from it")
	flag.IntVar(&b.backlog, "backlog", fullBacklog, "how many `messages` wait in the backlog suite")
	flag.Parse()
	if flag.NArg() > 0 {
		return serveRole(ctx, flag.Args())
	}
	if b.rounds < 1 || b.backlog < 1000 || b.duration < 300*time.Millisecond {
		return errors.New("-rounds must be at least 1, -backlog 1000 and -duration 300ms")
	}
	suites, err := chooseSuites(*only)
	if err != nil {
		return err
	}
	if b.programs["self"], err = os.Executable(); err != nil {
		return err
	}
	if b.programs["mrb"], err = filepath.Abs(*mrb); err != nil {
		return err
	}
	if _, err := exec.LookPath(b.programs["mrb"]); err != nil {
		return fmt.Errorf("%w; run make build, or name the broker with -mrb", err)
	}
	if err := b.printHeading(ctx, suites); err != nil {
		return err
	}
	began := time.Now()
	for _, s := range suites {
		if s.run(ctx, b); ctx.Err() != nil {
			return errors.New("interrupted")
		}
	}
	fmt.Fprintf(b.out, "\nTargets: %d met, %d missed. The run took %s.\n", b.met, b.missed, time.Since(began).Round(time.Second))
	if b.invalid > 0 {
		return fmt.Errorf("%d of the measurements were INVALID", b.invalid)
	}
	return nil
}

func suiteNames() string {
	var names []string
	for _, s := range allSuites() {
		names = append(names, s.name)
	}
	return strings.Join(names, ", ")
}

func chooseSuites(only string) (chosen []suite, err error) {
	all := allSuites()
	if only == "" {
		return all, nil
	}
	for name := range strings.SplitSeq(only, ",") {
		i := slices.IndexFunc(all, func(s suite) bool { return s.name == strings.TrimSpace(name) })
		if i < 0 {
			return nil, fmt.Errorf("-only: there is no suite %q; choose from %s", name, suiteNames())
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}
