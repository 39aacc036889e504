// Package names says when two names that people typed are the same.
package names

import (
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// Key is equal for names that differ only in case or in how accents are composed.
func Key(name string) string {
	return norm.NFC.String(cases.Fold().String(norm.NFD.String(name)))
}
