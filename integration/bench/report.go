package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
)

const invalidCell = "**INVALID**"

// report writes Markdown, and counts the verdicts.
type report struct {
	out                  io.Writer
	met, missed, invalid int
	columns              int
	notes                []string // for below the current table
}

// untilDone keeps the rows that an interrupt left empty out of the report.
type untilDone struct {
	ctx context.Context
	out io.Writer
}

func (u untilDone) Write(p []byte) (int, error) {
	if err := u.ctx.Err(); err != nil {
		return 0, err
	}
	return u.out.Write(p)
}

func (r *report) section(title, text string) {
	fmt.Fprintf(r.out, "\n### %s\n\n%s\n", title, text)
}

// table begins a table, and returns the function that ends it with its notes.
func (r *report) table(heads ...string) (end func()) {
	r.columns = len(heads)
	fmt.Fprintln(r.out)
	r.row(heads...)
	r.row(slices.Repeat([]string{"---"}, len(heads))...)
	return func() {
		if len(r.notes) > 0 {
			fmt.Fprintf(r.out, "\n- %s\n", strings.Join(r.notes, "\n- "))
		}
		r.notes = nil
	}
}

// row leaves the columns after cells empty.
func (r *report) row(cells ...string) {
	fmt.Fprintf(r.out, "| %s |\n", strings.Join(append(cells, make([]string, r.columns-len(cells))...), " | "))
}

func (r *report) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.notes, text) {
		r.notes = append(r.notes, text)
	}
}

// invalidate says at once, and again below the table, why a measurement has no figure.
func (r *report) invalidate(what string, err error) {
	r.invalid++
	fmt.Fprintf(os.Stderr, "INVALID: %s: %q\n", what, err)
	r.note("%s %s: %q", invalidCell, what, err)
}

func (r *report) verdict(target string, met bool) string {
	if met {
		r.met++
		return target + ": met"
	}
	r.missed++
	return target + ": **MISSED**"
}

// judge returns the cells of a ratio and of its target, if that is above 0. A
// side with no rounds was invalid.
func (r *report) judge(above, below []float64, target float64) (ratio, verdict string) {
	if len(above) == 0 || len(below) == 0 {
		return invalidCell, ""
	}
	paired := ratios(above, below)
	if target > 0 {
		verdict = r.verdict(fmt.Sprintf("%.2gx", target), median(paired) >= target)
	}
	ratio = number(median(paired)) + "x"
	if len(paired) > 1 {
		ratio += fmt.Sprintf(" (%s-%s)", number(slices.Min(paired)), number(slices.Max(paired)))
	}
	return ratio, verdict
}

// limitRow holds the worst of the rounds against a limit.
func (r *report) limitRow(what string, rounds []float64, limit float64, unit string) {
	if len(rounds) == 0 {
		r.row(what, invalidCell)
		return
	}
	worst := slices.Max(rounds)
	r.row(what, number(worst)+" "+unit, r.verdict(fmt.Sprintf("under %g %s", limit, unit), worst < limit))
}

// figure is the cell for the median of the rounds.
func figure(rounds []float64) string {
	if len(rounds) == 0 {
		return invalidCell
	}
	return number(median(rounds))
}

// number keeps about three digits.
func number(v float64) string {
	if v >= 10000 {
		return number(v/1000) + "k"
	}
	decimals := 2 - math.Floor(math.Log10(max(v, 0.1)))
	return strconv.FormatFloat(v, 'f', max(0, int(decimals)), 64)
}
