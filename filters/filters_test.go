package filters

import (
	"slices"
	"testing"
)

func plan(t *testing.T, text string, allowReserve bool) Plan {
	t.Helper()
	list, _, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return NewPlan(list, allowReserve)
}

func TestCaps(t *testing.T) {
	for _, c := range []struct {
		text    string
		threads int
		want    []int // the remainder first
	}{
		{"HTTP_endusers:40% | SOAP_primary:10% | SOAP_secondary:5% | RemoteCalls:10% | COM:5%", 20, []int{6, 8, 2, 1, 2, 1}},
		{"COM:0%", 20, []int{19, 1}},
		{"batch:70%", 10, []int{3, 7}},
		{"batch:70%", 2, []int{1, 1}},
		{"batch:70%", 1, []int{1, 1}},
		{"a:50%|b:50%", 3, []int{0, 1, 1}},
		{"", 4, []int{4}},
	} {
		p := plan(t, c.text, true)
		if got := p.Caps(c.threads); !slices.Equal(got, c.want) {
			t.Errorf("%q of %d threads = %v, want %v", c.text, c.threads, got, c.want)
		}
	}
}

func TestParseCutsTheSumTo100(t *testing.T) {
	for text, want := range map[string]string{
		"a:60% | b:70% | c:10%":  "a:60% | b:40%",
		"a:60% | b:40% | c:10%":  "a:60% | b:40%",
		"a:150 | b:0% | c : 1 %": "a:100%",
	} {
		list, trimmed, err := Parse(text)
		if err != nil || !trimmed || list.String() != want {
			t.Errorf("Parse(%q) = %q, %v, %v; want %q, trimmed", text, list, trimmed, err, want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, text := range []string{"a", "a:", ":5%", "a:-5%", "a:2.5%", "a:5%, b:5%", "a:5% | A:5%"} {
		if list, _, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) = %v, want an error", text, list)
		}
	}
}

func TestAdmit(t *testing.T) {
	for _, c := range []struct {
		plan   Plan
		filter string
		share  int
		ok     bool
	}{
		{Plan{}, "any", Remainder, true},
		{plan(t, "Web:30%", true), "wEB", 1, true},
		{plan(t, "Web:30%", true), "other", Remainder, true},
		{plan(t, "Web:30%", false), "other", Remainder, false},
		{plan(t, "Web:30%", false), "", Remainder, true},
		{plan(t, "Web:100%", true), "", Remainder, false},
		{plan(t, "Web:100%", true), "other", Remainder, false},
	} {
		if share, ok := c.plan.Admit([]byte(c.filter)); share != c.share || ok != c.ok {
			t.Errorf("%q admits %q to %d, %v; want %d, %v", c.plan.list, c.filter, share, ok, c.share, c.ok)
		}
	}
}
