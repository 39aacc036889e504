// Package text keeps what users and engines wrote from acting as anything but text.
package text

import (
	"encoding/hex"
	"fmt"
	"unicode"
	"unicode/utf8"
)

// Escape returns s as valid UTF-8 that cannot end a line, drive a terminal or
// reorder what is shown. Tabs stay. The escapes are JSON's, so JSON keeps its meaning.
func Escape(s string) string {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return escapeFrom(s, i)
		}
	}
	return s
}

func escapeFrom(s string, start int) string {
	out := append(make([]byte, 0, len(s)+16), s[:start]...)
	for _, r := range s[start:] {
		switch {
		case r == '\t' || r >= ' ' && r <= '~':
			out = append(out, byte(r))
		case r == '\n':
			out = append(out, `\n`...)
		case r == '\r':
			out = append(out, `\r`...)
		case r < ' ' || unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control):
			out = hex.AppendEncode(append(out, `\u`...), []byte{byte(r >> 8), byte(r)})
		default:
			out = utf8.AppendRune(out, r)
		}
	}
	return string(out)
}

// Cut shortens s to at most size bytes, between characters, and marks the cut.
func Cut(s string, size int) string {
	const mark = "..."
	if len(s) <= size {
		return s
	}
	end := size - len(mark)
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + mark
}

// Count gives "1 request" or "2 requests".
func Count[N int | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
