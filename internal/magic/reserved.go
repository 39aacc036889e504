package magic

import "strings"

// IsReserved reports whether Translate takes a parameter of this name out, or refuses it.
func IsReserved(name string) bool {
	switch name = strings.ToUpper(name); name {
	case AppName, PrgName, Arguments, Priority, User, Pass, Context, EndContext:
		return true
	}
	return strings.HasPrefix(name, argumentPrefix)
}
