package filters

import (
	"slices"
	"testing"
)

func FuzzParsedListFitsAndReadsBack(f *testing.F) {
	for _, seed := range []string{"batch:30% | web:50%", "a:90|b:20|c:1", "é:1|É:2", "a:9223372036854775807|b:1", "|:%"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		list, _, err := Parse(text)
		if err != nil {
			return
		}
		left := 100
		for _, filter := range list {
			if left -= filter.Percent; filter.Percent < 0 || left < 0 {
				t.Fatalf("%v does not fit in 100%%", list)
			}
		}
		if again, trimmed, err := Parse(list.String()); err != nil || trimmed || !slices.Equal(again, list) {
			t.Errorf("%v reads back as %v, %v, %v", list, again, trimmed, err)
		}
	})
}
