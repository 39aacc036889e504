package ini

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/mrb-broker/mrb/internal/names"
)

const (
	localShape  = "command,work dir,OS user,OS password,start,maximum"
	remoteShape = "host[/port],password,application,start,maximum"
	tlsScheme   = "tls://"
	mostEngines = 10000
)

// Messages about an entry name its fields and do not quote them: one comma too
// many or too few puts the password in another field.

func (c *Config) addEntry(d *draft, written string, at place) {
	var e Entry
	var err error
	if at.section == remoteSection {
		e, err = c.parseRemote(written)
	} else {
		e, err = c.parseLocal(written, at)
	}
	if !at.accept(err) {
		d.broken = true
		return
	}
	i := slices.IndexFunc(d.Entries, func(other Entry) bool { return names.Key(other.Loader) == names.Key(e.Loader) })
	switch {
	case i < 0 && e.Loader == "":
		d.Entries = slices.Insert(d.Entries, 0, e)
	case i < 0:
		e.RemoteName = cmp.Or(e.RemoteName, d.Name)
		d.Entries = append(d.Entries, e)
	case e.Loader != "":
		at.failf("names the loader %s twice; keep one entry for each loader", e.Loader)
	case !reflect.DeepEqual(e, d.Entries[i]):
		at.failf("has two different entries; remove one, or give it another name")
	}
}

var digits = lazyRegexp(`^\d+(\s+[;#].*)?$`)

func (c *Config) parseLocal(written string, at place) (e Entry, err error) {
	fields, err := splitEntry(written, 4)
	if err != nil {
		return e, err
	}
	if err := reviewCommand(fields[0]); !at.accept(err) {
		return e, err
	}
	if e.Command = splitCommand(fields[0]); len(e.Command) == 0 || e.Command[0] == "" {
		return e, errors.New("the command is missing; write " + localShape)
	}
	at.accept(keptUntidy(strings.Join(e.Command, "")))
	if e.Start, e.Max, err = parseCounts(fields, 4, localShape); err != nil {
		return e, err
	}
	e.User = textField(fields, 2)
	switch password := textField(fields, 3); {
	case digits().MatchString(password) && (e.User == "" || len(fields) < 6):
		return e, errors.New("the fourth field is the OS password, but it looks like a count, as in the older four-field form; write " + localShape)
	case password != "":
		at.warnf("the OS password is not used, since the broker changes user by its own privilege; remove it")
	}
	if e.WorkDir, err = c.resolve(textField(fields, 1)); err != nil {
		err = fmt.Errorf("work dir: %w", err)
	}
	return e, err
}

func (c *Config) parseRemote(written string) (e Entry, err error) {
	fields, err := splitEntry(written, 3)
	if err != nil {
		return e, err
	}
	host, secure := strings.CutPrefix(textField(fields, 0), tlsScheme)
	e.TLS = secure
	if e.Loader, err = parseHostPort(host, defaultPort, highestBrokerPort); err != nil {
		return e, fmt.Errorf("the first field is not a host, or a host and a port from 1 to %d; write %s", highestBrokerPort, remoteShape)
	}
	if e.Start, e.Max, err = parseCounts(fields, 3, remoteShape); err != nil {
		return e, err
	}
	if len(fields) == 3 && !quoted().MatchString(fields[2]) {
		fields[2] = spaceComment().ReplaceAllString(fields[2], "")
	}
	name := textField(fields, 2)
	if digits().MatchString(name) && len(fields) < 5 {
		return e, errors.New("the third field is the loader's application, but it looks like a count; write " + remoteShape)
	}
	if name != "" {
		if e.RemoteName, err = applicationName(name); err != nil {
			return e, fmt.Errorf("third field: %w", err)
		}
	}
	if len(fields) > 1 {
		if e.Password, err = c.password(fields[1]); e.Password == mask {
			err = errMask
		}
	}
	if e.Password = cmp.Or(e.Password, c.PasswordSupervisor); err != nil {
		err = fmt.Errorf("password: %w", err)
	}
	return e, err
}

// textField is blank for a field that the entry leaves out.
func textField(fields []string, i int) string {
	if i >= len(fields) {
		return ""
	}
	text, _ := unquote(tidy(fields[i]))
	return trim(text)
}

// parseCounts reads the two fields from first on, which end an entry.
func parseCounts(fields []string, first int, shape string) (start, most int, err error) {
	const hint = ", with double quotes around anything that holds a comma"
	if len(fields) > first+2 && strings.Join(fields[first+2:], "") != "" {
		return 0, 0, fmt.Errorf("has %d fields, not %d; write %s"+hint, len(fields), first+2, shape)
	}
	var counts [2]int
	for i, name := range []string{"start", "maximum"} {
		if counts[i], err = parseNumber(cmp.Or(textField(fields, first+i), "0"), 0, mostEngines); err != nil {
			return 0, 0, fmt.Errorf("field %d (%s) is not a whole number from 0 to %d; write %s"+hint, first+i+1, name, mostEngines, shape)
		}
	}
	return counts[0], counts[1], nil
}

// checkEntry runs when the application's kind and variables are known.
func (c *Config) checkEntry(a *Application, e Entry, r *report) {
	at := entryPlace(r, localSection, a.Name)
	if e.Loader == "" {
		a.checkPlaceholders(e.Command, at)
		c.checkProgram(e, a.Env, at)
	} else {
		at.section = remoteSection
		c.checkLoader(e.Loader, at)
	}
	switch {
	case e.Start == 0 && e.Max == 0:
		at.warnf("never starts by itself, since it has no start count and no maximum; set one of the last two fields, unless another broker or mrb start is to start it")
	case e.Start == 0 && a.Kind == Process:
		at.warnf("never starts by itself, since a process takes no requests that could demand it; set the start count")
	case e.Start > e.Max && e.Max > 0:
		at.warnf("starts %d engines, which is more than its maximum of %d, so none start on demand; raise the maximum, or leave it blank", e.Start, e.Max)
	}
	if e.Start > 0 && !c.Reload {
		r.in(envSection).at("Reload").warnf("is N, so engines that start with the broker are not started again after a crash; set Reload = Y")
	}
}

func (c *Config) checkProgram(e Entry, env []string, at place) {
	if info, err := os.Stat(e.WorkDir); err != nil || !info.IsDir() {
		at.warnf("the work dir %s is not a folder; create it, or put double quotes around a comma in the command", cite(c.relative(e.WorkDir)))
	} else if _, err := e.Executable(env); err != nil && !strings.Contains(e.Command[0], "{slot}") {
		at.warnf("%s", err)
	}
}

func (c *Config) checkLoader(loader string, at place) {
	host, port, _ := net.SplitHostPort(loader)
	addr, _ := parseBindAddress(host)
	if port == strconv.Itoa(c.BrokerPort) && (addr == c.BindAddress || addr.IsLoopback() && c.BindAddress.IsUnspecified()) {
		at.warnf("the loader %s is this broker itself; name another, or move the entry to [%s]", loader, localSection)
	}
}
