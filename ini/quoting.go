package ini

import (
	"errors"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// invisible is true of the marks that editors, web pages and file managers leave
// in copied text. The joiners are not among them: some scripts spell with those.
func invisible(r rune) bool {
	const dosEndOfFile = 0x1a
	return r == dosEndOfFile || unicode.Is(unicode.Cf, r) && !unicode.Is(unicode.Join_Control, r)
}

// tidy makes text what it looks like: every kind of space is a space, and invisible marks are gone.
func tidy(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case invisible(r):
			return -1
		case unicode.Is(unicode.Zs, r):
			return ' '
		}
		return r
	}, text)
}

func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || invisible(r) })
}

var (
	quoted       = lazyRegexp(`^(?:"((?:[^"]|"")*)"|'([^']*)'|[“„”]([^“”]*)[“”]|‘([^’]*)’)(?:[\s\pZ]+[;#].*)?$`)
	anyComment   = lazyRegexp(`\s*[;#].*`) // for values that never hold either mark
	spaceComment = lazyRegexp(`(^|\s+)[;#].*`)
	maybeComment = lazyRegexp(`\s[;#]|^[;#]\s`)
)

// unquote returns what a pair of quotes around all of text holds, without a comment
// after them. Inside double quotes, two stand for one. Other text comes back as it is.
func unquote(text string) (inner string, ok bool) {
	match := quoted().FindStringSubmatch(text)
	if match == nil {
		return text, false
	}
	return strings.ReplaceAll(match[1], `""`, `"`) + strings.Join(match[2:], ""), true
}

func quote(text string) string { return `"` + strings.ReplaceAll(text, `"`, `""`) + `"` }

var errContinued = errors.New("a + at the end does not continue the line; join the lines, or use double quotes if the + is meant")

// legible refuses text that was not decoded, or that cannot have been typed.
func legible(text string) error {
	switch {
	case strings.ContainsRune(text, utf8.RuneError):
		return errors.New("holds bytes that are not UTF-8; save the file as UTF-8")
	case strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }):
		return errors.New("holds a control character; type it again")
	}
	return nil
}

// plainValue returns a value without its quotes and its comment.
func plainValue(written string, comment *regexp.Regexp) (string, error) {
	text, ok := unquote(trim(tidy(written)))
	if !ok {
		if text = comment.ReplaceAllString(text, ""); strings.HasSuffix(text, "+") {
			return "", errContinued
		}
		text, _ = unquote(text)
	}
	return trim(text), legible(text)
}

// exactValue returns a password or a variable's value. Any character may belong to
// it, so only surrounding quotes are removed, and what looks unmeant draws a caution.
func exactValue(written string) (string, error) {
	text, ok := unquote(written)
	if err := legible(text); err != nil {
		return "", err
	}
	switch {
	case !ok && len(text) > 1 && text[0] == '"' && text[len(text)-1] == '"':
		return "", errors.New(`its quotes may or may not belong to it; put one pair around the value, and write each " inside as ""`)
	case !ok && maybeComment().MatchString(tidy(text)):
		return text, caution("the ; or # and all that follows are part of the value; move a comment to its own line, or put the value in double quotes")
	}
	return text, keptUntidy(text)
}

func keptUntidy(text string) error {
	if tidy(text) != text {
		return caution("holds a no-break space or an invisible character, which is kept; type it again if that is not meant")
	}
	return nil
}
