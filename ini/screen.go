package ini

import (
	"fmt"
	"strings"
)

var (
	lineEnd    = lazyRegexp(`\r*\n|[\r\x{85}\x{2028}\x{2029}]`)
	headerLine = lazyRegexp(`^\[(.*?)\]\s*([;#].*)?$`)
	keyLine    = lazyRegexp("^(\"[^\"=]*[\\pL\\pN][^\"=]*\"\\s*|[^\"`=][^=]*)=")
	// Keys that are as likely to name an application or to start a title.
	plainWord = lazyRegexp(`(?i)^(Buffer|CA|Categories|Certificate|Description|Encryption|File|Filter|Key|Storage|Timeout|Users)$`)
	firstWord = lazyRegexp(`^[\w.]*`)
)

// A screener passes on only lines that ini.v1 reads as they are meant. The library
// stops at its first bad line, quotes it, and cannot say which line it was.
type screener struct {
	report   *report
	out      []byte
	headers  int
	section  string // "" above the first header, and under one that was refused
	titled   bool
	previous string
}

func screen(text string, r *report) []byte {
	s := screener{report: r}
	for i, text := range lineEnd().Split(text, -1) {
		text = trim(text)
		at := r.in(s.section).at(fmt.Sprintf("line %d", i+1))
		switch {
		case text == "" || isComment(text):
		case text[0] == '[':
			s.header(tidy(text), r.in("").at(at.key))
		case s.headers == 0:
			s.title(text, at)
		case s.section != "":
			s.setting(text, at)
		}
		s.previous = text
	}
	if s.titled && s.headers == 0 {
		r.in("").at("line 1").failf("the file has text but no section; settings go under a header such as [%s]", envSection)
	}
	return s.out
}

func isComment(text string) bool { return strings.IndexAny(text, ";#") == 0 }

func (s *screener) header(text string, at place) {
	s.headers++
	s.section = ""
	match := headerLine().FindStringSubmatch(text)
	if match == nil || trim(match[1]) == "" {
		at.failf("a section header is [NAME], alone on its line")
		return
	}
	written := trim(match[1])
	name, err := sectionName(written)
	if s.report.in(clip(written, "=")).accept(err) {
		s.section = name
		s.out = fmt.Appendf(s.out, "[%s]\n", name)
	}
}

// title skips a line above the first header, unless it was meant as a setting.
func (s *screener) title(text string, at place) {
	switch name, home := leadingKey(text, "=:"); {
	case home != "":
		at.failf("%s is above the first section; put it under [%s]", name, home)
	case strings.Contains(strings.Trim(text, "="), "=") && keyLine().MatchString(text):
		at.failf("this setting is above the first section; put a header such as [%s] before it, or start the line with ;", envSection)
	default:
		s.titled = true
	}
}

// leadingKey returns the key that a line seems to set, by one of the marks after it, and
// that key's section. A password or a variable needs no mark: taken for something else,
// it would guard nothing and be shown.
func leadingKey(text, marks string) (name, home string) {
	text = strings.ReplaceAll(tidy(text), `"`, "")
	name = firstWord().FindString(text)
	if !plainWord().MatchString(name) {
		home = homeOf(name)
	}
	_, variable := variableName(name)
	if variable || strings.Contains(strings.ToLower(name), "password") || strings.IndexAny(trim(text[len(name):]), marks) == 0 {
		return name, home
	}
	return name, ""
}

func (s *screener) setting(text string, at place) {
	if s.section == localSection || s.section == remoteSection || s.section == clientsSection || s.section == labelsSection {
		marks := "="
		if strings.Contains(text, ",") || s.section == labelsSection {
			marks = "" // an entry or labels, of an application or a user that may well be named Log
		}
		if name, home := leadingKey(text, marks); home != "" {
			at.at(name).failf(misplaced, home)
			return
		}
	}
	key, value, _ := strings.Cut(text, "=")
	shape, shaped := "name = value", keyLine().MatchString(tidy(text)) && trim(key) != "-" // ini.v1 numbers keys named -
	if s.section == clientsSection {
		shape, shaped = "server: client, client", strings.Contains(text, ":")
	}
	switch {
	case !shaped && (strings.HasSuffix(s.previous, "+") || strings.HasSuffix(s.previous, `\`)):
		at.failf("a %s at the end of the line before does not continue it; join the two lines", s.previous[len(s.previous)-1:])
		return
	case !shaped:
		if name := firstWord().FindString(text); homeOf(name) != "" {
			at = at.at(name + ", " + at.key)
		}
		at.failf("write the line as %q, or start it with ; if it is a comment", shape)
		return
	case isComment(s.previous) && strings.Contains(s.previous, "=") && strings.HasSuffix(s.previous, "+"):
		at.at(clip(trim(key), ":, \t")).warnf("is in force: the + that ends the comment above it does not continue the comment")
	}
	// ini.v1 takes these for quotes that span lines. Inside its own backticks they are text.
	if value = strings.TrimSpace(value); s.section != clientsSection && (strings.HasPrefix(value, "`") || strings.HasPrefix(value, `"""`)) {
		text = key + "=`" + value + "`"
	}
	s.out = append(s.out, text+"\n"...)
}
