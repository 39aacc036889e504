package ini

import (
	"slices"
	"strings"
)

// A placeholder is text in a command that the broker fills in.
type placeholder struct {
	name string
	kind Kind // "" is any
}

func placeholders() []placeholder {
	return []placeholder{{"{slot}", ""}, {"{port}", HTTP}, {"{input}", Command}, {"{output}", Command}, {"{tmp}", Command}}
}

func (p placeholder) check(a *Application, at place) {
	if p.kind != "" && p.kind != a.Kind {
		at.failf("%s is filled in only for Kind %s, and this application is %s; remove it, or set Kind = %[2]s in [%[4]s %s]",
			p.name, p.kind, a.Kind, tuningSection, a.Name)
	}
}

// uses says whether the local command holds the placeholder.
func (a *Application) uses(name string) bool {
	e := a.local()
	return e != nil && slices.ContainsFunc(e.Command, func(word string) bool { return strings.Contains(word, name) })
}

var braced = lazyRegexp(`\$?\{\w{2,7}\}`)

// checkPlaceholders passes over other text in braces, such as a script's, unless it looks like a typo.
func (a *Application) checkPlaceholders(command []string, at place) {
	var known []string
	for _, p := range placeholders() {
		known = append(known, strings.Trim(p.name, "{}"))
		if a.uses(p.name) {
			p.check(a, at)
		}
	}
	for _, written := range braced().FindAllString(strings.Join(command, " "), -1) {
		name := strings.Trim(written, "{}")
		if meant := nearest(name, known); written[0] != '$' && meant != "" && meant != name {
			at.warnf("%s is passed on as it is; did you mean {%s}?", written, meant)
		}
	}
}
