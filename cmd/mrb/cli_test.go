package main

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines/engine"
)

// runAgainstNobody runs a command line against a port of the test's own, where each connection is closed unanswered.
func runAgainstNobody(t *testing.T, line string, portOffset int) (code int, output string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	var out strings.Builder
	broker := fmt.Sprint("--broker=127.0.0.1:", listener.Addr().(*net.TCPAddr).Port-portOffset)
	code = newCLI(strings.NewReader(""), &out, &out).run(t.Context(), append([]string{broker}, strings.Fields(line)...))
	return code, out.String()
}

func TestNoCommandHidesAGlobalFlag(t *testing.T) {
	t.Parallel()
	root := newCLI(nil, nil, nil).rootCommand()
	for commands := root.Commands(); len(commands) > 0; commands = append(commands[1:], commands[0].Commands()...) {
		for _, name := range []string{"broker", "user", "ca", "cert", "key"} {
			if commands[0].Flags().Lookup(name) != nil {
				t.Errorf("%s has a --%s of its own", commands[0].CommandPath(), name)
			}
		}
	}
}

func TestUsageErrors(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"qurey":                                "query",
		"query":                                "engines, applications",
		"query engins":                         "engines, applications",
		"query load --limit 1":                 "unknown flag",
		"call":                                 "an argument is missing",
		"call a b c":                           `"c" is an argument too many`,
		"call a --priority 10":                 "not a priority",
		"call a -H secret":                     "Name: value",
		"call a --data x --data-file y":        "data-file",
		"call a --timeout soon":                "250ms",
		"call a --end-context":                 "needs --context",
		"stop":                                 "name one application",
		"drain reports":                        "not the number of an engine",
		"engine --application a":               "either --echo",
		"engine --application a --echo -- cat": "either --echo",
		"engine --echo --stream":               "not for --echo",
		"bench call":                           "--target",
		"bench call --target a -c 0":           "--concurrency",
		"query load --broker a:b":              "HOST:PORT",
		"cmdl -APP=a -NOWAIT -FILE=f":          "mrb result",
		"call a --delay 5":                     "need --async",
		"call a --async -o f":                  "async",
		"result x --wait --cancel":             "cancel",
		"publish":                              "name a topic",
		"publish t --queue q":                  "name a topic",
		"publish t --priority 10":              "not a priority",
		"receive q --max 0":                    "1 or more",
		"receive q --follow --no-ack":          "no-ack",
		"queue declare q --filter true":        "after a --topic",
		"dead list":                            "name a queue",
		"dead list q --application a":          "an argument too many",
		"backup .":                             "not a plain file",
		"bench publish --target t --count 0":   "1 or more",
		"cmdl -APP=a -APP=b":                   "twice",
		"cmdl -APP=a -PASSWORDsecret":          "-PASSWORD needs a value",
		"cmdl -APP=a -PSW:secret":              "not a flag",
		"cmdl -APP=a -PAS=my secret":           "argument 3",
		"cmdl -APP=a -ARG=-Nx":                 "an integer",
		"cmdl -QUERY=RT -CLEAR":                "does not go with",
		"cmdl -PRG=p":                          "give one of",
	} {
		if code, out := runAgainstNobody(t, line, 1); code != exitUsage || !strings.Contains(out, want) || strings.Contains(out, "secret") {
			t.Errorf("%s exits with %d and says %q; want %q", line, code, out, want)
		}
	}
}

func TestNoBroker(t *testing.T) {
	t.Parallel()
	for line, portOffset := range map[string]int{"call a": 0, "cmdl -APP=a": 0, "query engines": 1, "shutdown": 1, "queue list": 0, "result x": 0} {
		if code, out := runAgainstNobody(t, line, portOffset); code != exitUnreachable || !strings.Contains(out, "mrb serve") {
			t.Errorf("%s exits with %d and says %q", line, code, out)
		}
	}
}

func TestExitCodeTellsWhetherTheRequestMayHaveRun(t *testing.T) {
	t.Parallel()
	if never, unknown := exitCode(api.Refused(api.RequestTimeout, "")), exitCode(api.Interrupted(api.RequestTimeout, "")); never != exitBusy || unknown != exitUnknown {
		t.Error(never, unknown)
	}
}

func TestTextCannotDriveTheTerminal(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	err := newCLI(nil, &out, &out).printTable([]row{{"A", "B"}, {"é\x1b[2J\u009b\u202e\xff", "x\ny\tz"}, {"", 1}})
	const want = "A         B\né\ufffd[2J\ufffd\ufffd\ufffd  x y z\n-         1\n"
	if err != nil || out.String() != want {
		t.Errorf("%q, %v", out.String(), err)
	}
}

func TestEchoAllocatesNothing(t *testing.T) {
	w, r := new(engine.Reply), &engine.Request{Header: api.Header("Host: a\r\ncontent-type: text/csv\r\n")}
	allocations := testing.AllocsPerRun(10, func() {
		w.Header = w.Header[:0]
		echo(w, r)
	})
	if allocations != 0 || string(w.Header) != "Content-Type: text/csv\r\n" {
		t.Errorf("%v allocations, and the headers %q", allocations, w.Header)
	}
}

func TestPercentilesAreWithinOnePercent(t *testing.T) {
	t.Parallel()
	for _, step := range []time.Duration{3 * time.Microsecond, 777 * time.Microsecond, time.Second} {
		var h histogram
		for i := range time.Duration(1000) {
			h.add((i + 1) * step)
		}
		for _, p := range []uint64{50, 99} {
			want := time.Duration(p) * 10 * step
			if got := h.percentile(p); (got - want).Abs() > want/100 {
				t.Errorf("p%d is %s; want %s", p, got, want)
			}
		}
	}
	var h histogram
	if h.add(1000 * time.Hour); h.percentile(50) < time.Hour {
		t.Error("a time beyond the range is lost")
	}
}

func TestBenchCountsEveryCall(t *testing.T) {
	t.Parallel()
	var calls atomic.Uint64
	b := &bench{callers: make([]caller, 3), start: time.Now()}
	b.end.Store(int64(time.Hour))
	b.once = func() error {
		switch calls.Add(1) {
		case 10, 20:
			return errors.New("refused")
		case 100:
			b.end.Store(0)
		}
		return nil
	}
	b.run()
	var r benchResult
	if b.summarize(&r); r.Errors != 2 || r.Completed != calls.Load()-2 || r.FirstError != "refused" || r.Rate <= 0 {
		t.Errorf("%d calls give %+v", calls.Load(), r)
	}
}

func TestBenchStopsAtItsCountAndCountsWhatDrained(t *testing.T) {
	t.Parallel()
	b := &bench{callers: make([]caller, 7), start: time.Now(), most: 100, once: func() error { return nil }}
	b.end.Store(int64(time.Hour))
	b.drain = func(completed uint64) (uint64, error) { return completed - 3, errors.New("lost") }
	b.run()
	var r benchResult
	if b.summarize(&r); r.Completed != 97 || r.Errors != 3 || r.FirstError != "lost" {
		t.Errorf("%+v", r)
	}
}
