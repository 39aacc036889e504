package api

import (
	"strings"
	"testing"
)

func FuzzAddMakesOneValidLine(f *testing.F) {
	f.Add("Name", "value")
	f.Add("A: b\r\nC", "d\r\n\r\nE: f\x00")
	f.Add("é", " \té\x7f ")
	f.Add("", "no name")
	f.Fuzz(func(t *testing.T, name, value string) {
		var h Header
		h.Add(name, value)
		if err := h.Check(); (err != nil) != (name == "") || strings.Count(string(h), "\n") != 1 || strings.Count(string(h), "\r") != 1 {
			t.Errorf("got %q: %v", h, err)
		}
	})
}

func TestGetTakesTheFirstValueInAnyCase(t *testing.T) {
	h := Header("Other:\r\nname:\t a: b \nNAME: second\r\nLast: unended")
	for name, want := range map[string]string{"Name": "a: b", "other": "", "last": "unended", "Nam": ""} {
		if got := h.Get(name); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestCheck(t *testing.T) {
	for text, valid := range map[string]bool{
		"": true, "A: b\r\n\r\n": true, "a:é\tb\n": true,
		"no colon\r\n": false, ": b\r\n": false, "A : b\r\n": false, "A: b\r\n folded: c\r\n": false, "A: b\rC: d\r\n": false, "A: \x00\r\n": false,
	} {
		if err := Header(text).Check(); (err == nil) != valid {
			t.Errorf("%q: %v", text, err)
		}
	}
}
