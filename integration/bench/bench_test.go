package main

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestMedian(t *testing.T) {
	for want, values := range map[float64][]float64{7: {7}, 2: {9, 1, 2}, 2.5: {4, 1, 3, 2}} {
		if got := median(values); got != want {
			t.Errorf("median(%v) = %v, want %v", values, got, want)
		}
	}
}

func TestPercentile(t *testing.T) {
	var times []time.Duration
	for ms := 200; ms > 0; ms-- {
		times = append(times, time.Duration(ms)*time.Millisecond)
	}
	if p50, p99, lone := percentile(times, 50), percentile(times, 99), percentile(times[:1], 99); p50 != 100 || p99 != 198 || lone != 1 {
		t.Errorf("got %v, %v and %v, want 100, 198 and 1", p50, p99, lone)
	}
}

func TestJudgePairsTheRounds(t *testing.T) {
	var r report
	ours, peer := []float64{30, 20, 100}, []float64{10, 20, 25} // the medians' ratio is 1.5
	if ratio, verdict := r.judge(ours, peer, 3); ratio != "3.00x (1.00-4.00)" || verdict != "3x: met" {
		t.Errorf("got %q, %q", ratio, verdict)
	}
	if _, verdict := r.judge(ours, peer, 3.1); verdict != "3.1x: **MISSED**" {
		t.Errorf("got %q", verdict)
	}
	if ratio, verdict := r.judge(ours, nil, 3); ratio != invalidCell || verdict != "" || r.met != 1 || r.missed != 1 {
		t.Errorf("an invalid peer gave %q, %q, with %d met and %d missed", ratio, verdict, r.met, r.missed)
	}
}

func TestNumber(t *testing.T) {
	for v, want := range map[float64]string{0: "0.000", 0.0456: "0.046", 1.234: "1.23", 56.78: "56.8", 9876.5: "9876", 45678: "45.7k", 345678: "346k"} {
		if got := number(v); got != want {
			t.Errorf("number(%v) = %q, want %q", v, got, want)
		}
	}
}

func TestParseWrk(t *testing.T) {
	const head = "Running 4s test\nRequests/sec: 2000.00\n"
	got, err := parseWrk([]byte(head + `summary {"requests":1000,"us":500000,"p99_us":2500,"status":0,"socket":0}` + "\n"))
	if want := (result{Completed: 1000, Rate: 2000, P99: 2.5}); err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	for line, want := range map[string]string{
		`summary {"requests":1000,"us":1,"status":3}`: "3 of them failures",
		`summary {"requests":1000,"us":1,"socket":2}`: "2 socket errors",
		`summary {"requests":0,"us":1}`:               "had 0 replies",
		"":                                            "no summary",
	} {
		if _, err := parseWrk([]byte(head + line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", line, err, want)
		}
	}
}

func TestClimbKeepsOnlyGains(t *testing.T) {
	got, err := climb([]knob{{"a", []int{1, 2, 4}}, {"b", []int{1, 2}}}, func(s settings) (float64, error) {
		return float64(s["a"]%4*10 - s["b"]), nil
	})
	if want := (settings{"a": 2, "b": 1}); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestOneFailureDropsAllRoundsOfItsSide(t *testing.T) {
	b := new(bench)
	var order []string
	failingAt := func(name string, turn int) entrant[int] {
		return entrant[int]{name, func(*scope) (int, error) {
			if order = append(order, name); len(order) == turn {
				return 0, errors.New("on purpose")
			}
			return len(order), nil
		}}
	}
	got := alternate(t.Context(), b, "test", 3, failingAt("a", 0), failingAt("b", 3))
	if strings.Join(order, "") != "abbaa" || !slices.Equal(got[0], []int{1, 4, 5}) || got[1] != nil || b.invalid != 1 {
		t.Errorf("ran %v and got %v, with %d invalid", order, got, b.invalid)
	}
}
