package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

const smallBody = 128

// work is what every side of a case is given.
type work struct {
	callers, size int
	duration      time.Duration
}

// result is one valid run.
type result struct {
	Completed int     `json:"completed"`
	Rate      float64 `json:"rate"`
	P99       float64 `json:"p99_ms"`
}

func rateOf(r result) float64 { return r.Rate }
func p99Of(r result) float64  { return r.P99 }

// side is one way to do the work: ours, or a peer's.
type side struct {
	name  string
	knobs []knob
	like  *side // in place of knobs: use the settings that suit that side best
	run   func(*scope, work, settings) (result, error)
}

// match is a row: ours should reach target times the peer's rate. It may have no target, or no peer.
type match struct {
	ours, peer *side
	target     float64
}

// entrant is one of the things that take turns.
type entrant[T any] struct {
	name string
	run  func(*scope) (T, error)
}

// alternate returns each entrant's value in each round, or none for one that ever failed.
// Every other round is in reverse, so that none always runs first.
func alternate[T any](ctx context.Context, b *bench, label string, rounds int, entrants ...entrant[T]) [][]T {
	values := make([][]T, len(entrants))
	for round := range rounds {
		for i := range entrants {
			if round%2 == 1 {
				i = len(entrants) - 1 - i
			}
			if len(values[i]) < round {
				continue
			}
			value, err := inScope(ctx, b, entrants[i].run)
			switch {
			case ctx.Err() != nil:
				return make([][]T, len(entrants))
			case err != nil:
				b.invalidate(label+", "+entrants[i].name, err)
				values[i] = nil
			default:
				values[i] = append(values[i], value)
			}
		}
	}
	return values
}

// rateTable begins the table that compare fills.
func (b *bench) rateTable() (end func()) {
	return b.table("Case", "Callers", "Rate, /s", "p99, ms", "Against", "Rate, /s", "p99, ms", "Ratio", "Target")
}

// compare gives each side the same work, and prints a row for each match.
func (b *bench) compare(ctx context.Context, callers, size int, matches ...match) {
	w := work{callers: callers, size: size, duration: b.duration / 3}
	var sides []*side
	for _, m := range matches {
		if m.target > 0 {
			w.duration = b.duration
		}
		for _, s := range []*side{m.ours, m.peer} {
			if s != nil && !slices.Contains(sides, s) {
				sides = append(sides, s)
			}
		}
	}
	var entrants []entrant[result]
	for _, s := range sides {
		best, err := b.tune(ctx, s, w)
		entrants = append(entrants, entrant[result]{s.name, func(sc *scope) (result, error) {
			if err != nil {
				return result{}, err
			}
			return s.run(sc, w, best)
		}})
	}
	rounds := alternate(ctx, b, w.String(), b.rounds, entrants...)
	if ctx.Err() != nil {
		return
	}
	for _, m := range matches {
		ours := rounds[slices.Index(sides, m.ours)]
		cells := []string{m.ours.name, fmt.Sprint(callers), figure(column(ours, rateOf)), figure(column(ours, p99Of))}
		if m.peer != nil {
			peer := rounds[slices.Index(sides, m.peer)]
			ratio, verdict := b.judge(column(ours, rateOf), column(peer, rateOf), m.target)
			cells = append(cells, m.peer.name, figure(column(peer, rateOf)), figure(column(peer, p99Of)), ratio, verdict)
		}
		b.row(cells...)
	}
}

// compareLoads runs small bodies with 1, 64 and 256 callers. The targets do not hold for a lone caller.
func (b *bench) compareLoads(ctx context.Context, matches ...match) {
	lone := slices.Clone(matches)
	for i := range lone {
		lone[i].target = 0
	}
	b.compare(ctx, 1, smallBody, lone...)
	b.compare(ctx, 64, smallBody, matches...)
	b.compare(ctx, 256, smallBody, matches...)
}

// timeTable begins the table that timeRow fills.
func (b *bench) timeTable() (end func()) {
	return b.table("Case", "mrb, ms", "Against", "ms", "Times shorter", "Target")
}

func (b *bench) timeRow(label string, ours []float64, peerName string, peer []float64, target float64) {
	ratio, verdict := b.judge(peer, ours, target)
	b.row(label, figure(ours), peerName, figure(peer), ratio, verdict)
}

func (w work) String() string {
	if w.size == smallBody {
		return fmt.Sprintf("%d at once", w.callers)
	}
	return fmt.Sprintf("%d of %s at once", w.callers, sizeName(w.size))
}

func sizeName(size int) string {
	if size >= 1<<20 {
		return fmt.Sprintf("%d MB", size>>20)
	}
	return fmt.Sprintf("%d KB", size>>10)
}
