package integration

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/mrb-broker/mrb/"

// dependencies maps each of our packages to all of ours and others' that it pulls in.
func dependencies(t *testing.T) map[string][]string {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "../...").Output()
	check(t, err)
	all := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "/")) {
		names := strings.Fields(line)
		all[names[0]] = names[1:]
	}
	return all
}

func within(pkg string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return pkg == folder || strings.HasPrefix(pkg, folder+"/") })
}

func TestImportsPointOneWay(t *testing.T) {
	t.Parallel()
	all := dependencies(t)
	for _, rule := range []struct {
		packages []string
		mayNot   []string
	}{
		{[]string{"/mrb"}, []string{"/cmd"}},
		{[]string{"/api", "/client", "/engines", "/filters", "/ini", "/internal", "/messages", "/monitor"}, []string{"/cmd", "/mrb"}},
		{[]string{"/messages"}, []string{"/engines", "/ini", "/monitor", "/client"}},
		{[]string{"/mrb/dispatch"}, []string{"/engines", "/monitor", "/messages"}},
		{[]string{"/client", "/engines/engine"}, []string{"/ini", "/monitor", "/messages", "/filters", "/engines/process", "/engines/proxy", "github.com", "go.etcd.io"}},
	} {
		checked := 0
		for pkg, imports := range all {
			if !within(pkg, rule.packages...) {
				continue
			}
			checked++
			for _, imported := range imports {
				if within(imported, rule.mayNot...) {
					t.Errorf("%s pulls in %s", pkg, imported)
				}
			}
		}
		if checked < len(rule.packages) {
			t.Errorf("only %d packages are under %v", checked, rule.packages)
		}
	}
}
