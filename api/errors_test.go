package api

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestManualListsEveryCode(t *testing.T) {
	manual, err := os.ReadFile("../docs/requests.md")
	if err != nil {
		t.Fatal(err)
	}
	for code, c := range codes {
		if row := fmt.Sprintf("\n| %d | `%s` | %d |", int(code), c.name, c.status); !strings.Contains(string(manual), row) {
			t.Errorf("the manual lacks the row %q", row)
		}
	}
	if rows := strings.Count(string(manual), "\n| -"); rows != len(codes) {
		t.Errorf("the manual has %d codes, and there are %d", rows, len(codes))
	}
}
