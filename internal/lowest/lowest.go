// Package lowest finds one page of a large collection that is in no order.
package lowest

import (
	"cmp"
	"iter"
	"math"
	"slices"
)

// After returns, sorted, the n items with the lowest positions above cursor. It
// takes one pass, and memory for 2n.
func After[T any](items iter.Seq[T], position func(T) uint64, cursor uint64, n int) (found []T) {
	ceiling := uint64(math.MaxUint64)
	trim := func() {
		slices.SortFunc(found, func(a, b T) int { return cmp.Compare(position(a), position(b)) })
		if len(found) > n {
			found, ceiling = found[:n], position(found[n])
		}
	}
	for item := range items {
		if p := position(item); p > cursor && p < ceiling {
			if found = append(found, item); len(found) > 2*n {
				trim()
			}
		}
	}
	trim()
	return found
}
