package login

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/mrb-broker/mrb/internal/names"
)

const longestName = 255

// plain returns a name as LDAP compares it: in lower case, with single spaces and no
// variant forms of letters. It returns "" for text that is no name, such as one with
// invisible characters, which some servers ignore.
func plain(name string) string {
	switch {
	case len(name) > longestName:
		return ""
	case isSimple(name):
		return name
	case !utf8.ValidString(name) || strings.ContainsFunc(name, isInvisible):
		return ""
	}
	return strings.Join(strings.Fields(norm.NFKC.String(strings.ToLower(norm.NFKC.String(name)))), " ")
}

// keyOf is equal for names that a client group or LDAP would take for the same.
func keyOf(name string) string {
	if name = plain(name); isSimple(name) {
		return name
	}
	return names.Key(name)
}

func isSimple(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || 'A' <= r && r <= 'Z' })
}

func isInvisible(r rune) bool {
	return !unicode.IsGraphic(r) || unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}
