package ini

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	iniv1 "gopkg.in/ini.v1"
)

// A section is what stands under one header. Its name is the declared spelling.
type section struct {
	name        string
	application string // the name in [APPLICATION name]
	lines       []line
}

// A line is a key and its value as written, quotes and comment included.
type line struct{ key, value string }

func linesOf(sections []section, name string) []line {
	var lines []line
	for _, s := range sections {
		if s.name == name {
			lines = append(lines, s.lines...)
		}
	}
	return lines
}

// split cuts the file into sections, and reports the lines that it leaves out.
// An error means that none of the file can be read.
func split(raw []byte, r *report) ([]section, error) {
	if len(raw) > maxFileSize {
		return nil, fmt.Errorf("is larger than %s; check that it is the right file", formatSize(maxFileSize))
	}
	text, _, err := transform.String(encoding.BOMOverride(encoding.UTF8.NewDecoder()), string(raw))
	if err != nil || strings.ContainsRune(text, 0) {
		return nil, errors.New("is not UTF-8 text, or UTF-16 with a byte-order mark; save it as UTF-8")
	}
	file, err := iniv1.LoadSources(iniv1.LoadOptions{
		KeyValueDelimiters:         "=",
		IgnoreContinuation:         true,
		IgnoreInlineComment:        true,
		PreserveSurroundedQuote:    true,
		ChildSectionDelimiter:      "\x00",
		AllowNonUniqueSections:     true,
		AllowShadows:               true,
		AllowDuplicateShadowValues: true,
		PreserveEmptyShadowValues:  true,
		UnparseableSections:        []string{clientsSection},
	}, screen(text, r))
	if err != nil {
		return nil, errors.New("cannot be read as an ini file") // err quotes the line, password and all
	}
	var sections []section
	for _, parsed := range file.Sections() {
		var s section
		s.name, s.application, _ = strings.Cut(parsed.Name(), " ")
		for _, key := range parsed.Keys() {
			for _, value := range key.ValueWithShadows() {
				s.lines = append(s.lines, line{trim(tidy(key.Name())), value})
			}
		}
		for text := range strings.Lines(parsed.Body()) {
			server, clients, _ := strings.Cut(tidy(text), ":")
			s.lines = append(s.lines, line{trim(server), trim(clients)})
		}
		sections = append(sections, s)
	}
	return sections, nil
}

var (
	lineEnd    = regexp.MustCompile(`\r*\n|[\r\x{85}\x{2028}\x{2029}]`)
	headerLine = regexp.MustCompile(`^\[(.*?)\]\s*([;#].*)?$`)
	keyLine    = regexp.MustCompile("^(\"[^\"=]*[\\pL\\pN][^\"=]*\"\\s*|[^\"`=][^=]*)=")
	firstWord  = regexp.MustCompile(`^[\w.]*`)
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
	for i, text := range lineEnd.Split(text, -1) {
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
	match := headerLine.FindStringSubmatch(text)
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
	word := firstWord.FindString(text)
	home, k := findKey(word)
	switch {
	case k != nil && (k.secret || strings.IndexAny(trim(text[len(word):]), "=:") == 0):
		at.failf("%s is above the first section; put it under [%s]", k.name, home)
	case strings.Contains(strings.Trim(text, "="), "=") && keyLine.MatchString(text):
		at.failf("this setting is above the first section; put a header such as [%s] before it, or start the line with ;", envSection)
	default:
		s.titled = true
	}
}

func (s *screener) setting(text string, at place) {
	key, value, _ := strings.Cut(text, "=")
	shape, shaped := "name = value", keyLine.MatchString(tidy(text)) && trim(key) != "-" // ini.v1 numbers keys named -
	if s.section == clientsSection {
		shape, shaped = "server: client, client", strings.Contains(text, ":")
	}
	switch {
	case !shaped && (strings.HasSuffix(s.previous, "+") || strings.HasSuffix(s.previous, `\`)):
		at.failf("a %s at the end of the line before does not continue it; join the two lines", s.previous[len(s.previous)-1:])
		return
	case !shaped:
		if _, k := findKey(firstWord.FindString(text)); k != nil {
			at = at.at(k.name + ", " + at.key)
		}
		at.failf("write the line as %q, or start it with ; if it is a comment", shape)
		return
	case isComment(s.previous) && strings.Contains(s.previous, "=") && strings.HasSuffix(s.previous, "+"):
		at.at(cmp.Or(clip(trim(key), ":, \t"), "a line")).warnf("is in force: the + that ends the comment above it does not continue the comment")
	}
	// ini.v1 takes these for quotes that span lines. Inside its own backticks they are text.
	if value = strings.TrimSpace(value); s.section != clientsSection && (strings.HasPrefix(value, "`") || strings.HasPrefix(value, `"""`)) {
		text = key + "=`" + value + "`"
	}
	s.out = append(s.out, text+"\n"...)
}
