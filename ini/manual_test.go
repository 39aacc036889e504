package ini

import (
	"cmp"
	stdflag "flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

var update = stdflag.Bool("update", false, "rewrite the key tables of "+manualPath)

const manualPath = "../docs/configuration.md"

func keyTable(keys []key) string {
	scoped := false
	for _, k := range keys {
		scoped = scoped || k.only.label != ""
	}
	var table strings.Builder
	row := func(name, values, initial, only, meaning string) {
		if scoped {
			initial += " | " + only
		}
		fmt.Fprintf(&table, "| %s | %s | %s | %s |\n", name, strings.ReplaceAll(values, "|", `\|`), initial, meaning)
	}
	row("Key", "Value", "Default", "Applies to", "Meaning")
	row("---", "---", "---", "---", "---")
	for _, k := range keys {
		initial := cmp.Or(k.derived, "none")
		if k.initial != "" {
			initial = "`" + k.initial + "`"
		}
		row("`"+k.name+"`", k.accepts, initial, cmp.Or(k.only.label, "all"), k.meaning)
	}
	return table.String()
}

func readManual(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile(manualPath)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestManualHasEveryKey(t *testing.T) {
	stored := readManual(t)
	fresh := stored
	for _, d := range declarations() {
		if d.section == anyTuningSection {
			d.keys = append(d.keys, new(Application).variableKey())
		}
		start := "<!-- keys " + d.section + " -->\n"
		before, rest, _ := strings.Cut(fresh, start)
		_, after, found := strings.Cut(rest, "<!-- end -->")
		if !found {
			t.Fatalf("%s needs the markers %q and <!-- end -->", manualPath, start)
		}
		fresh = before + start + keyTable(d.keys) + "<!-- end -->" + after
	}
	if *update {
		if err := os.WriteFile(manualPath, []byte(fresh), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if fresh != stored {
		t.Errorf("the key tables of %s are stale; run go test ./ini -update", manualPath)
	}
}

func TestManualExamplesParse(t *testing.T) {
	examples := regexp.MustCompile("(?s)```ini\n(.*?)```").FindAllStringSubmatch(readManual(t), -1)
	if len(examples) == 0 {
		t.Fatal("found no examples")
	}
	for _, example := range examples {
		parse(t, example[1])
	}
}
