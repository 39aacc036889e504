package ini

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

	"github.com/hashicorp/go-multierror"
)

// A report gathers a file's faults and warnings, each once. Warnings name neither
// the file nor a line, so that they are equal however the file was saved.
type report struct {
	config   *Config // the one being read, which fetches secrets
	file     string
	faults   []error
	warnings []string
	said     map[string]bool
}

func newReport(path string) *report {
	return &report{file: filepath.Base(cmp.Or(path, defaultFile)), said: map[string]bool{}}
}

// abort returns the report's error, for a fault that leaves nothing to read.
func (r *report) abort(err error) error {
	r.faults = append(r.faults, fmt.Errorf("%s: %w", r.file, err))
	return r.err()
}

func (r *report) err() error {
	if len(r.faults) == 0 {
		return nil
	}
	return &multierror.Error{Errors: r.faults, ErrorFormat: func(faults []error) string {
		return errors.Join(faults...).Error()
	}}
}

// A place is the part of the file that a message is about.
type place struct {
	report       *report
	section, key string
}

func (r *report) in(section string) place { return place{report: r, section: section} }

func (p place) at(key string) place { return place{p.report, p.section, key} }

func (p place) failf(format string, args ...any) {
	if message, fresh := p.say(format, args); fresh {
		p.report.faults = append(p.report.faults, fmt.Errorf("%s: %s", p.report.file, message))
	}
}

func (p place) warnf(format string, args ...any) {
	if message, fresh := p.say(format, args); fresh {
		p.report.warnings = append(p.report.warnings, message)
	}
}

// A caution is the error of a value that was taken, but may surprise.
type caution string

func (c caution) Error() string { return string(c) }

func refuses(err error) bool { return err != nil && !errors.As(err, new(caution)) }

// accept reports err, if there is one, and says whether the value stands.
func (p place) accept(err error) bool {
	if refuses(err) {
		p.failf("%s", err)
		return false
	}
	if err != nil {
		p.warnf("%s", err)
	}
	return true
}

func (p place) say(format string, args []any) (message string, fresh bool) {
	where := p.key
	if p.section != "" {
		where = strings.TrimSpace("[" + p.section + "] " + p.key)
	}
	message = strings.Map(printable, where+": "+fmt.Sprintf(format, args...))
	fresh = !p.report.said[message]
	p.report.said[message] = true
	return message, fresh
}

// printable keeps the file's text from steering a terminal.
func printable(r rune) rune {
	if unicode.IsControl(r) {
		return unicode.ReplacementChar
	}
	return r
}

// clip shortens text for a message, at the first of stops: on a mistyped line,
// what follows may be a password.
func clip(text, stops string) string {
	const longest = 80
	for i, r := range text {
		if i >= longest || strings.ContainsRune(stops, r) {
			return text[:i] + "..."
		}
	}
	return text
}

// cite quotes a value that is no secret. It stops at "=", in case two lines were joined.
func cite(text string) string { return strconv.Quote(clip(text, "=@")) }

// oneOf lists words as "a, b or c".
func oneOf[S ~string](words ...S) string {
	var list string
	for i, word := range words {
		switch {
		case i > 0 && i == len(words)-1:
			list += " or "
		case i > 0:
			list += ", "
		}
		list += string(word)
	}
	return list
}
