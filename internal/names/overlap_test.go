package names

import "testing"

func TestOverlap(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"a", "a"}: true, {"a", "A"}: false, {"*", "a.b.c"}: true, {"a.*", "a"}: false, {"a.*", "a.b.c"}: true, {"a.*", "ab.c"}: false,
		{"a.*.c", "a.b.c"}: true, {"a.*.c", "a.b.b.c"}: false, {"a.*", "*.b"}: true, {"*.b", "a"}: false, {"a.*.c", "*.b.d"}: false, {"a.b", "a.b.*"}: false,
	} {
		if Overlap(pair[0], pair[1]) != want || Overlap(pair[1], pair[0]) != want {
			t.Errorf("%q: want %v", pair, want)
		}
	}
}
