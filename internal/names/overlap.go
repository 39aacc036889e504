package names

import "strings"

// Overlap reports whether some topic matches both patterns. A topic is the pattern of itself alone.
func Overlap(a, b string) bool {
	for a != "*" && b != "*" {
		wordA, restA, moreA := strings.Cut(a, ".")
		wordB, restB, moreB := strings.Cut(b, ".")
		if wordA != wordB && wordA != "*" && wordB != "*" {
			return false
		} else if !moreA || !moreB {
			return moreA == moreB
		}
		a, b = restA, restB
	}
	return true
}
