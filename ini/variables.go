package ini

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

const variablePrefix = "Env."

var (
	validVariable = regexp.MustCompile(`^[\pL\pN_.()-]+$`)
	placeholder   = regexp.MustCompile(`\$?\{\w{2,7}\}`)
)

func variableName(key string) (name string, ok bool) {
	if len(key) < len(variablePrefix) || !strings.EqualFold(key[:len(variablePrefix)], variablePrefix) {
		return "", false
	}
	return key[len(variablePrefix):], true
}

// readVariables sets Env from the Env.NAME lines, and returns the other lines.
func (a *Application) readVariables(lines []line, in place) (rest []line) {
	values := map[string]string{}
	for _, l := range lines {
		name, ok := variableName(l.key)
		if !ok {
			rest = append(rest, l)
			continue
		}
		at := in.at(variablePrefix + clip(name, ":, \t"))
		value, err := exactValue(l.value)
		first, twice := values[name]
		switch {
		case !at.accept(legible(name)) || !at.accept(err):
		case !validVariable.MatchString(name):
			at.failf("is not a variable's name; write the line as \"%sNAME = value\"", variablePrefix)
		case value == mask:
			at.accept(errMask)
		case twice && first != value:
			at.failf(errTwice)
		default:
			values[name] = value
		}
	}
	for _, name := range slices.Collect(maps.Keys(values)) {
		a.Env = append(a.Env, name+"="+values[name])
	}
	slices.Sort(a.Env)
	return rest
}

func (a *Application) checkVariables(in place) {
	for _, variable := range a.Env {
		name, value, _ := strings.Cut(variable, "=")
		at := in.at(variablePrefix + name)
		switch why := a.variableKey().only.refused(); {
		case why != "":
			at.failf("%s", why)
			continue
		case slices.Contains([]string{"MRB_BROKER", "MRB_APPLICATION", "MRB_TOKEN"}, name), name == "PORT" && a.Kind == HTTP:
			at.failf("the broker sets this variable for each engine; remove it")
		case strings.Contains(value, "$"+name) || strings.Contains(value, "${"+name+"}") || strings.Contains(value, "%"+name+"%"):
			at.warnf("refers to itself, but variables are not expanded; write the value out")
		}
		for _, p := range placeholders() {
			switch {
			case !strings.Contains(value, p.name):
			case !p.inVariables:
				at.failf("%s is filled in only in the command; pass it as an argument", p.name)
			default:
				p.check(a.Kind, at)
			}
		}
	}
}

// A slot in a command that the broker fills.
type blank struct {
	name        string
	kind        Kind // "" is any
	inVariables bool
}

func placeholders() []blank {
	return []blank{
		{"{port}", HTTP, true},
		{"{slot}", "", true},
		{"{input}", Command, false},
		{"{output}", Command, false},
		{"{tmp}", Command, false},
	}
}

func (p blank) check(kind Kind, at place) {
	if p.kind != "" && p.kind != kind {
		at.failf("%s is filled in only for Kind %s, and this application is %s; remove it, or set Kind = %s in the application's section", p.name, p.kind, kind, p.kind)
	}
}

// checkPlaceholders passes over other text in braces, such as a script's, unless it looks like a typo.
func (a *Application) checkPlaceholders(command []string, at place) {
	var known []string
	for _, p := range placeholders() {
		known = append(known, strings.Trim(p.name, "{}"))
		if a.uses(p.name) {
			p.check(a.Kind, at)
		}
	}
	for _, written := range placeholder.FindAllString(strings.Join(command, " "), -1) {
		name := strings.Trim(written, "{}")
		if meant := nearest(name, known); written[0] != '$' && meant != "" && meant != name {
			at.warnf("%s is passed on as it is; did you mean {%s}?", written, meant)
		}
	}
}
