package lowest

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAfterIsAPageOfTheSorted(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		items, cursor, n := random.Perm(random.IntN(60)), random.IntN(60), random.IntN(12)
		want := slices.Sorted(slices.Values(items))[min(cursor+1, len(items)):]
		want = want[:min(n, len(want))]
		if got := After(slices.Values(items), func(i int) uint64 { return uint64(i) }, uint64(cursor), n); !slices.Equal(got, want) {
			t.Fatalf("%d of %v after %d: got %v, want %v", n, items, cursor, got, want)
		}
	}
}
