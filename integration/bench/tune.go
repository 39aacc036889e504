package main

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
)

// knob is a setting that may matter to a peer's rate. The likeliest value comes first.
type knob struct {
	name   string
	values []int
}

// settings holds a value for each knob, by name.
type settings map[string]int

// The knobs that several peers share.
const (
	callerProcs = "callers' GOMAXPROCS"
	serverProcs = "servers' GOMAXPROCS"
)

// threads is a knob that tries one core, half of them and all.
func threads(name string) knob {
	return knob{name, slices.Compact([]int{1, halfOfCores(), runtime.NumCPU()})}
}

// halfOfCores is the GOMAXPROCS that mrb's own commands choose.
func halfOfCores() int { return max(1, runtime.NumCPU()/2) }

// tune finds a side's best settings for w in short trials, and notes them below the table.
func (b *bench) tune(ctx context.Context, s *side, w work) (settings, error) {
	if s.like != nil {
		s = s.like
	}
	if len(s.knobs) == 0 {
		return settings{}, nil
	}
	key := fmt.Sprintf("%s, %s", s.name, w)
	if b.tuned[key] == nil {
		w.duration /= 5
		best, err := climb(s.knobs, func(tried settings) (float64, error) {
			r, err := inScope(ctx, b, func(sc *scope) (result, error) { return s.run(sc, w, tried) })
			return r.Rate, err
		})
		if err != nil {
			return nil, fmt.Errorf("in a trial of %s: %w", s.name, err)
		}
		b.tuned[key] = best
	}
	var used []string
	for _, k := range s.knobs {
		used = append(used, fmt.Sprintf("%s %d", k.name, b.tuned[key][k.name]))
	}
	b.note("%s: %s.", key, strings.Join(used, ", "))
	return b.tuned[key], nil
}

// climb turns one knob at a time, and keeps each turn that raises the rate.
func climb(knobs []knob, rate func(settings) (float64, error)) (settings, error) {
	best := settings{}
	for _, k := range knobs {
		best[k.name] = k.values[0]
	}
	highest, err := rate(best)
	if err != nil {
		return nil, err
	}
	for _, k := range knobs {
		for _, value := range k.values[1:] {
			tried := maps.Clone(best)
			tried[k.name] = value
			got, err := rate(tried)
			if err != nil {
				return nil, err
			}
			if got > highest {
				best, highest = tried, got
			}
		}
	}
	return best, nil
}
