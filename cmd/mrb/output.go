package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/mattn/go-isatty"
)

// printableRune replaces what could drive a terminal or reorder a line.
func printableRune(r rune) rune {
	switch {
	case r == '\t' || r == '\r' || r == '\n':
		return ' '
	case unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
		return unicode.ReplacementChar
	}
	return r
}

// printableLayoutRune is printableRune for text that has lines and tabs of its own.
func printableLayoutRune(r rune) rune {
	if r == '\t' || r == '\n' {
		return r
	}
	return printableRune(r)
}

func printable(text string) string      { return strings.Map(printableRune, text) }
func printableLines(text string) string { return strings.Map(printableLayoutRune, text) }

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && isatty.IsTerminal(f.Fd())
}

// note writes a line for people that is no part of the result.
func (c *cli) note(format string, args ...any) {
	fmt.Fprintln(c.stderr, printable(fmt.Sprintf(format, args...)))
}

func (c *cli) printLine(format string, args ...any) error {
	_, err := fmt.Fprintln(c.stdout, printable(fmt.Sprintf(format, args...)))
	return err
}

// printJSON writes v on one line or, for a terminal, indented.
func (c *cli) printJSON(v any) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	terminal := isTerminal(c.stdout)
	if terminal {
		encoder.SetIndent("", "  ")
	}
	if err := encoder.Encode(v); err != nil {
		return err
	}
	out := text.String()
	if terminal {
		out = printableLines(out) // JSON escapes only the ASCII controls
	}
	_, err := io.WriteString(c.stdout, out)
	return err
}

// result prints v with --json, and otherwise the line for people.
func (c *cli) result(v any, format string, args ...any) error {
	if c.json {
		return c.printJSON(v)
	}
	return c.printLine(format, args...)
}

// row is the cells of one line of a table.
type row []any

// printTable aligns rows. An empty cell shows as a hyphen, so that columns can be counted.
func (c *cli) printTable(rows []row) error {
	table := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
	for _, r := range rows {
		cells := make([]string, len(r))
		for i, value := range r {
			if cells[i] = printable(fmt.Sprint(value)); cells[i] == "" {
				cells[i] = "-"
			}
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// unlessZero is a cell for a number where 0 means none.
func unlessZero[T int | uint64](n T) any {
	if n == 0 {
		return ""
	}
	return n
}

// short gives d with about three digits.
func short(d time.Duration) string {
	unit := time.Microsecond
	for unit < time.Second && d >= 1000*unit {
		unit *= 10
	}
	return max(d, 0).Round(unit).String()
}

func milliseconds(ms float64) string { return short(time.Duration(ms * float64(time.Millisecond))) }

func age(t time.Time) string { return max(time.Since(t), 0).Round(time.Second).String() }

func clock(t time.Time) string { return t.Local().Format("2006-01-02T15:04:05.000") }

func bytesText(n int64) string {
	if n < 1<<10 {
		return plural(int(n), "byte")
	}
	size, units := float64(n)/(1<<10), "KMGT"
	for size >= 1<<10 && len(units) > 1 {
		size, units = size/(1<<10), units[1:]
	}
	return fmt.Sprintf("%.1f%c", size, units[0])
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
