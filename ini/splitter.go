package ini

import (
	"errors"
	"strings"
)

var (
	wrappedEntry = lazyRegexp(`^["'“„](.*,[\s\d]*)["'”“](?:\s+[;#].*)?$`)
	quotedStart  = lazyRegexp(`^"[^"]*[^"\s=]"[\s,]`)
)

// unwrap removes quotes around a whole entry. They differ from those of a quoted
// program in that they hold the entry's commas, and close only at its end.
func unwrap(entry string) string {
	if inner, ok := unquote(entry); ok && strings.Contains(inner, ",") {
		return unwrap(trim(inner))
	}
	if match := wrappedEntry().FindStringSubmatch(entry); match != nil && !quotedStart().MatchString(entry) {
		return trim(match[1])
	}
	return entry
}

// splitEntry cuts an entry at the commas outside double quotes, and leaves the quotes in.
// After that many fields of text come the counts, which a comment may follow.
func splitEntry(entry string, texts int) ([]string, error) {
	rest := unwrap(entry)
	if strings.HasPrefix(rest, "`") || strings.HasPrefix(rest, `"""`) {
		return nil, errors.New("backticks and triple quotes do not quote here; write the entry on one line, without them")
	}
	var fields []string
	for len(fields) < texts {
		field, after, found, err := cutUnquoted(rest)
		if err != nil {
			return nil, err
		}
		if fields, rest = append(fields, trim(field)), after; !found {
			return fields, checkEnd(fields)
		}
	}
	for count := range strings.SplitSeq(anyComment().ReplaceAllString(tidy(rest), ""), ",") {
		fields = append(fields, trim(count))
	}
	return fields, checkEnd(fields)
}

func checkEnd(fields []string) error {
	if strings.HasSuffix(fields[len(fields)-1], "+") {
		return errContinued
	}
	return legible(strings.Join(fields, ""))
}

func cutUnquoted(text string) (before, after string, found bool, err error) {
	inside := false
	for i := range len(text) {
		switch {
		case text[i] == '"':
			inside = !inside
		case text[i] == ',' && !inside:
			return text[:i], text[i+1:], true, nil
		}
	}
	if inside {
		err = errors.New(`a double quote is not closed; close it, or write "" inside quotes for the character itself`)
	}
	return text, "", false, err
}

const inQuotes = `"(?:[^"]|"")*"`

var (
	quotedPart  = lazyRegexp(inQuotes)
	commandPart = lazyRegexp(inQuotes + `|[^"]+`)
)

// splitCommand cuts a command, whose quotes are closed, at the spaces outside them.
func splitCommand(command string) []string {
	var words []string
	open := false // the last word may go on
	add := func(text string) {
		if !open {
			words, open = append(words, ""), true
		}
		words[len(words)-1] += text
	}
	for _, part := range commandPart().FindAllString(command, -1) {
		if inner, ok := unquote(part); ok && part[0] == '"' {
			add(inner)
			continue
		}
		for i, text := range strings.Split(strings.ReplaceAll(tidy(part), "\t", " "), " ") {
			if open = open && i == 0; text != "" {
				add(text)
			}
		}
	}
	return words
}

// reviewCommand looks outside the quotes for what a shell or a word processor would have meant otherwise.
func reviewCommand(command string) error {
	outside := tidy(quotedPart().ReplaceAllString(command, `""`))
	switch {
	case strings.ContainsAny(outside, "“”„"):
		return errors.New(`the command has curly quotes; type straight ones (")`)
	case strings.Contains(outside, `\"`):
		return caution(`a backslash does not escape a quote; inside quotes, write "" for the character itself`)
	case singleQuote().MatchString(outside):
		return caution("single quotes do not group words in a command; use double quotes")
	case shellSyntax().MatchString(outside):
		return caution(`no shell reads the command, so ; # | & < > and $ reach the program as they are; write sh -c "...", or move a comment to its own line`)
	case longDash().MatchString(outside):
		return caution("an argument starts with a long dash; type - or -- if it is an option")
	}
	return nil
}

var (
	singleQuote = lazyRegexp(`(^|[\s=])['‘]`)
	shellSyntax = lazyRegexp(`\s([;#|&<]|\d?>)|\$[{A-Za-z]`)
	longDash    = lazyRegexp(`\s[–—−]`)
)
