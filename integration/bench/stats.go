package main

import (
	"math"
	"slices"
	"time"
)

// median needs at least one value.
func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// ratios pairs the rounds, so that a slow spell of the machine cancels out.
func ratios(above, below []float64) []float64 {
	paired := make([]float64, len(above))
	for i := range paired {
		paired[i] = above[i] / below[i]
	}
	return paired
}

// percentile returns the least of times that p percent of them do not exceed, in
// milliseconds. It sorts times, of which it needs at least one.
func percentile(times []time.Duration, p float64) float64 {
	slices.Sort(times)
	return milliseconds(times[int(math.Ceil(p*float64(len(times))/100))-1])
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// column picks one figure from each round.
func column[T any](rounds []T, pick func(T) float64) (figures []float64) {
	for _, r := range rounds {
		figures = append(figures, pick(r))
	}
	return figures
}
