package ini

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A key is the one declaration of a setting.
type key struct {
	name    string
	initial string // the default, as a file would give it
	derived string // in place of initial: what the manual says of a default that depends on other keys
	field
	only    scope
	meaning string
}

// A scope limits where a key has an effect. Anywhere else the key is a fault.
// The zero scope is everywhere.
type scope struct {
	label   string        // for the manual
	refusal func() string // why the key has no effect here, or ""
}

func (s scope) refused() string {
	if s.refusal == nil {
		return ""
	}
	return s.refusal()
}

// A keySet holds the declared names of the keys that a file sets, well or badly.
type keySet map[string]bool

func lookup(keys []key, name string) *key {
	i := slices.IndexFunc(keys, func(k key) bool { return strings.EqualFold(k.name, name) })
	if i < 0 {
		return nil
	}
	return &keys[i]
}

const (
	setTwice  = "is set twice, to different values; remove one"
	misplaced = "is a key of [%s]; move it there"
)

// readKeys sets each key's field from its line, or to its default if it has none or a blank one.
func readKeys(keys []key, lines []line, in place) keySet {
	for _, k := range keys {
		if k.initial != "" {
			in.at(k.name).accept(k.set(k.initial))
		}
	}
	given, earlier := keySet{}, map[string]string{}
	for _, l := range lines {
		k := lookup(keys, l.key)
		if k == nil {
			in.at(clip(l.key, ":, \t")).accept(unknownKey(l.key, keys))
			continue
		}
		at := in.at(k.name)
		blank, ok := k.read(l.value, at)
		given[k.name] = given[k.name] || !blank
		if !ok {
			continue
		}
		value := ""
		if !blank {
			value = fmt.Sprint(k.get())
		}
		if first, twice := earlier[k.name]; twice && first != value {
			at.failf(setTwice)
		}
		earlier[k.name] = value
	}
	return given
}

func (k *key) read(written string, at place) (blank, ok bool) {
	text, err := k.value(written, at.report.config)
	if !at.accept(err) {
		return false, false
	}
	if text == "" {
		return true, true
	}
	if err = k.set(text); errors.Is(err, errUnaccepted) {
		err = fmt.Errorf("%s is not valid; write %s", cite(text), k.accepts)
	}
	return false, at.accept(err)
}

// checkScopes reports the given keys that would have no effect.
func checkScopes(keys []key, given keySet, in place) {
	for _, k := range keys {
		if why := k.only.refused(); given[k.name] && why != "" {
			in.at(k.name).failf("%s", why)
		}
	}
}

func unknownKey(name string, keys []key) error {
	if err := legible(name); err != nil {
		return err
	}
	// Filter for Filters is a typo, although another section has such a key.
	if home := homeOf(name); home != "" && lookup(keys, name+"s") == nil {
		return fmt.Errorf(misplaced, home)
	}
	word := firstWord().FindString(name)
	if k := lookup(keys, word); k != nil {
		return fmt.Errorf("unknown key; write the line as \"%s = value\"", k.name)
	}
	known := make([]string, len(keys))
	for i, k := range keys {
		known[i] = k.name
	}
	if meant := nearest(name, known); meant != "" {
		return fmt.Errorf("unknown key; did you mean %s?", meant)
	}
	return errors.New("unknown key; remove it, or look up this section's keys in docs/configuration.md")
}
