package ini

import (
	"cmp"
	"errors"
	"runtime"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/mrb-broker/mrb/internal/names"
)

// Application returns the application of that name, in any case, or nil.
// It searches them all, so a request path should keep its own map.
func (c *Config) Application(name string) *Application {
	name = names.Key(name)
	for _, a := range c.Applications {
		if names.Key(a.Name) == name {
			return a
		}
	}
	return nil
}

func compose(name string) string { return norm.NFC.String(name) }

const longestName = 255

var unwritableName = lazyRegexp(`^[;#\[]|\]\s*[;#]`)

func applicationName(written string) (string, error) {
	name, _ := unquote(written)
	name = compose(trim(name))
	switch {
	case name == "":
		return "", errors.New("the application's name is missing; write it")
	case len(name) > longestName:
		return "", errors.New("an application's name is at most 255 bytes; choose a shorter one")
	case strings.Contains(name, "/") || name == "." || name == ".." || strings.ContainsFunc(name, unicode.IsControl):
		return "", errors.New("an application's name is part of its URL, so it cannot hold / or a control character, or be . or ..; rename it")
	case unwritableName().MatchString(name):
		return "", errors.New("an application's name cannot start with ; # or [, or hold a ] before ; or #, since its section could not be written; rename it")
	}
	return name, cmp.Or(legible(name), unbroken(name))
}

// A draft is an application whose lines are still being gathered.
type draft struct {
	Application
	tuning []line
	broken bool // an entry was refused, so the kind is unknown
}

func (c *Config) readApplications(sections []section, r *report) {
	var drafts []*draft
	byName := map[string]*draft{}
	draftOf := func(name string) *draft {
		id := names.Key(name)
		if byName[id] == nil {
			byName[id] = &draft{Application: Application{Name: name}}
			drafts = append(drafts, byName[id])
		}
		return byName[id]
	}
	var listed []string
	for _, s := range sections {
		switch s.name {
		case tuningSection:
			d := draftOf(s.subject)
			d.tuning = append(d.tuning, s.lines...)
		case localSection, remoteSection:
			for _, l := range s.lines {
				if name, err := applicationName(l.key); entryPlace(r, s.name, l.key).accept(err) {
					d := draftOf(name)
					c.addEntry(d, l.value, entryPlace(r, s.name, d.Name))
					listed = append(listed, d.Name)
				}
			}
		}
	}
	for _, d := range drafts {
		c.finish(d, listed, r)
		c.Applications = append(c.Applications, &d.Application)
	}
}

func entryPlace(r *report, section, name string) place { return r.in(section).at(clip(name, ",")) }

// finish reads the application's section, derives what it leaves out, and checks the whole.
func (c *Config) finish(d *draft, listed []string, r *report) {
	a, in := &d.Application, r.in(tuningSection+" "+d.Name)
	a.Filters, a.QueueMaxSize = c.Filters, c.QueueMaxSize
	keys := a.keys()
	given := readKeys(keys, a.readVariables(d.tuning, in), in)
	a.OwnQueue = given["QueueMaxSize"]
	if d.broken || given["Kind"] && a.Kind == "" || given["Addresses"] && len(a.Addresses) == 0 {
		return // every check below would only echo that fault
	}
	if a.Kind == "" {
		a.Kind = Native
		if len(a.Addresses) > 0 || a.uses("{port}") {
			a.Kind = HTTP
		}
	}
	if a.remoteOnly() {
		a.Kind = Native
	}
	checkScopes(keys, given, in)
	c.checkThreads(a, in)
	a.checkVariables(in)
	if given["Filters"] && len(a.Filters) > 0 && !c.EnableFilters {
		in.at("Filters").warnf(filtersOff)
	}
	if a.Stream && a.uses("{output}") {
		in.at("Stream").failf("sends stdout as it comes, but the command writes to {output}; remove one of them")
	}
	if 0 < a.MaxMemory && a.MaxMemory < megabyte {
		in.at("MaxMemory").warnf("is only %d bytes, so every engine is replaced at once; add a unit, as in 512M", a.MaxMemory)
	}
	a.checkSource(listed, in)
	for _, e := range a.Entries {
		c.checkEntry(a, e, r)
	}
}

func (c *Config) checkThreads(a *Application, in place) {
	switch a.Kind {
	case HTTP:
		a.Threads = cmp.Or(a.Threads, httpThreads)
	case Command:
		a.Threads = cmp.Or(a.Threads, runtime.NumCPU())
	default:
		return
	}
	switch a.MaxThreads = cmp.Or(a.MaxThreads, a.Threads); {
	case a.MaxThreads < a.Threads:
		in.at("MaxThreads").failf("is below Threads, which is %d; raise it, or lower Threads", a.Threads)
	case a.MaxThreads > a.Threads && !c.FloatingLicense:
		in.at("MaxThreads").warnf("has no effect until [%s] has FloatingLicense = Y", envSection)
	}
}

// checkSource sees that the application's engines come from somewhere.
func (a *Application) checkSource(listed []string, in place) {
	if len(a.Entries) > 0 || len(a.Addresses) > 0 {
		return
	}
	fix := "add an entry to [" + localSection + "]"
	if a.Kind == HTTP {
		fix += ", or set Addresses"
	}
	if meant := nearest(a.Name, listed); meant != "" {
		fix = "did you mean " + meant + "?"
	}
	if a.Kind == Native {
		in.warnf("no entry has this name, so only engines started by hand serve it; %s", fix)
		return
	}
	in.at("Kind").failf("no entry has this name, and only native engines can be started by hand; %s", fix)
}
