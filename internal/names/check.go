package names

import (
	"fmt"
	"strings"
	"unicode"
)

// Longest is the most bytes in the name of a queue, a topic or a transaction.
const Longest = 255

// Check holds the name of a queue, a topic or a transaction to what reads the same
// in a URL, a header and a log. The characters in extra are allowed too.
func Check(what, name, extra string) error {
	odd := strings.ContainsFunc(name, func(r rune) bool {
		if 'a' <= r && r <= 'z' || r == '.' { // most are, and every publish is checked
			return false
		}
		return !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) && !strings.ContainsRune("._:-", r) && !strings.ContainsRune(extra, r)
	})
	if odd || len(name) > Longest || strings.Trim(name, ".") == "" {
		return fmt.Errorf("%.100q cannot be the name of a %s; use 1 to %d bytes of letters, digits and . _ : -", name, what, Longest)
	}
	return nil
}

// CheckPattern returns an error unless pattern is words between dots. The word *
// stands for any one word or, at the end, for one or more.
func CheckPattern(pattern string) error {
	if err := Check("topic", pattern, "*"); err != nil {
		return err
	}
	for word := range strings.SplitSeq(pattern, ".") {
		if word == "" || word != "*" && strings.Contains(word, "*") {
			return fmt.Errorf("the topic %q is not words between single dots; a * stands alone, as in orders.*", pattern)
		}
	}
	return nil
}
