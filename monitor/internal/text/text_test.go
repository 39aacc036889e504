package text

import (
	"encoding/json"
	"testing"
)

func TestEscape(t *testing.T) {
	for in, want := range map[string]string{
		`plain C:\work "x"`:          `plain C:\work "x"`,
		"tab\tשלום é 日本":             "tab\tשלום é 日本",
		"a\r\nb":                     `a\r\nb`,
		"\x1b[2J\x00\x7f":            `\u001b[2J\u0000\u007f`,
		"\u009b\u0085\u2028\u202eok": `\u009b\u0085\u2028\u202eok`,
		"bad\x9b\xff":                "bad\ufffd\ufffd",
	} {
		if got := Escape(in); got != want {
			t.Errorf("Escape(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestEscapedJSONMeansTheSame(t *testing.T) {
	const value = "\\\x7f\u009b\u202e\n"
	encoded, _ := json.Marshal(value)
	var got string
	if err := json.Unmarshal([]byte(Escape(string(encoded))), &got); err != nil || got != value {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestCut(t *testing.T) {
	for in, want := range map[string]string{"123456": "123456", "1234567": "123...", "éééé": "é..."} {
		if got := Cut(in, 6); got != want {
			t.Errorf("Cut(%q) = %q, want %q", in, got, want)
		}
	}
}
