package ini

import (
	"errors"
	"fmt"
	"strings"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	iniv1 "gopkg.in/ini.v1"
)

// A section is what stands under one header. Its name is the declared spelling.
type section struct {
	name    string
	subject string // what follows the name in [APPLICATION name] and [TOPIC pattern]
	lines   []line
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
		s.name, s.subject, _ = strings.Cut(parsed.Name(), " ")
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
