//go:build linux

package process

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
)

func TestOutputLines(t *testing.T) {
	t.Parallel()
	got := map[string][]string{}
	spec := shell(`printf 'one\r\n\ntwo\n'; printf 'oops\nlast words' >&2; printf three`)
	spec.Output = func(stream string, line []byte) { got[stream] = append(got[stream], string(line)) }
	start(t, openSpawner(t), spec).wait(t)
	want := map[string][]string{"stdout": {"one", "", "two", "three"}, "stderr": {"oops", "last words"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestLongLinesAreSplit(t *testing.T) {
	t.Parallel()
	full := strings.Repeat("x", maxLine)
	binary := strings.Repeat("\x80", maxLine)
	for name, c := range map[string]struct {
		text string
		want []string
	}{
		"exactly full":     {full + "\n" + full + "\r\n" + full, []string{full, full, full}},
		"one over":         {full + "y\n" + full + "z", []string{full, "y", full, "z"}},
		"twice full":       {full + full + "\n", []string{full, full}},
		"a bare return":    {full + "\ry", []string{full, "\ry"}},
		"within character": {full[1:] + "€\n", []string{full[1:], "€"}},
		"not text":         {binary + "\x80\x80\x80", []string{binary, "\x80\x80\x80"}},
	} {
		for _, r := range []io.Reader{strings.NewReader(c.text), iotest.OneByteReader(strings.NewReader(c.text))} {
			var got []string
			scanner := bufio.NewScanner(r)
			for scanner.Split(splitLines); scanner.Scan(); {
				got = append(got, scanner.Text())
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("%s: %s", name, diff)
			}
		}
	}
}

func TestExitKeepsTheLastLines(t *testing.T) {
	t.Parallel()
	p, err := openSpawner(t).Start(shell(`seq 1000; echo; printf '%01000d\n\377\n' 0`))
	if err != nil {
		t.Fatal(err)
	}
	want := append(strings.Fields("993 994 995 996 997 998 999 1000"), strings.Repeat("0", maxTailLine), "\uFFFD")
	if diff := cmp.Diff(want, engine{Process: p}.wait(t).Output); diff != "" {
		t.Error(diff)
	}
}

// Not parallel: it counts the allocations of the whole program.
func TestFloodWithoutLineEnds(t *testing.T) {
	const size = 1 << 30
	var total, longest int
	spec := shell(fmt.Sprintf("head -c %d /dev/zero", size))
	spec.Output = func(_ string, line []byte) { total, longest = total+len(line), max(longest, len(line)) }
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	exit := start(t, openSpawner(t), spec).wait(t)
	runtime.ReadMemStats(&after)
	if exit.Code != 0 || total != size || longest != maxLine {
		t.Errorf("got %s and %d bytes, in lines of up to %d", exit.Reason, total, longest)
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 4<<20 {
		t.Errorf("allocated %d bytes", allocated)
	}
}

func TestAnOutsiderHoldingThePipeDoesNotHoldDone(t *testing.T) {
	t.Parallel()
	e := start(t, openSpawner(t), shell(`printf '%s\nunfinished' $$; exec sleep 300`))
	e.pids(t, 1)
	pipe, err := os.OpenFile(fmt.Sprintf("/proc/%d/fd/1", e.PID()), os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer pipe.Close()
	e.crash(t)
	if got := e.next(t); got != "unfinished" {
		t.Errorf("got %q, want the unfinished line", got)
	}
}
