package ini

import (
	"slices"
	"strings"
)

const variablePrefix = "Env."

var validVariable = lazyRegexp(`^[\pL\pN_.()-]+$`)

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
		value, err := in.report.config.secretValue(l.value)
		first, twice := values[name]
		switch {
		case !at.accept(legible(name)) || !at.accept(err):
		case !validVariable().MatchString(name):
			at.failf("is not a variable's name; write the line as \"%sNAME = value\"", variablePrefix)
		case value == mask:
			at.accept(errMask)
		case twice && first != value:
			at.failf(setTwice)
		default:
			values[name] = value
		}
	}
	for name, value := range values {
		a.Env = append(a.Env, name+"="+value)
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
			case p.kind == Command: // it differs for each run, and variables are set for an engine
				at.failf("%s is filled in only in the command; pass it there, as in: env NAME=%[1]s program", p.name)
			default:
				p.check(a, at)
			}
		}
	}
}
