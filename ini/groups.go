package ini

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mrb-broker/mrb/internal/names"
)

func (g *Group) keys() []key {
	patterns := func(p *[]string) field { return items(p, "a pattern", patternItem) }
	applications := func(p *[]string) field { return items(p, "an application or *", applicationName) }
	return []key{
		{name: "Description", field: prose(&g.Description),
			meaning: "What the group is for"},
		{name: "Storage", initial: "guaranteed", field: choice(&g.Storage, "guaranteed", "volatile"),
			meaning: "The storage of its members' queues"},
		{name: "Users", field: items(&g.Users, "a user or a quoted subject", identity),
			meaning: "Who may join, by user name or by a client certificate's subject"},
		{name: "Authenticators", field: items(&g.Authenticators, "users, ldap, engine or a quoted issuer", authenticator),
			meaning: "Who must vouch for a member: the users file, LDAP, this broker for an engine that it spawned " +
				"(whose user name is its application), or a client certificate's issuer"},
		{name: "Encryption", initial: string(EncryptRemote), field: choice(&g.Encryption, EncryptRemote, EncryptAlways, EncryptNever),
			meaning: "When members must use TLS. `remote`: unless they are on this host"},
		{name: "LabelRequired", initial: "N", field: flag(&g.LabelRequired),
			meaning: "Only users in `[ACCESS_LABELS]` may join"},
		{name: "CanPublish", field: patterns(&g.CanPublish),
			meaning: "The topics that members may publish to"},
		{name: "CanSubscribe", field: patterns(&g.CanSubscribe),
			meaning: "The topics that members may subscribe to"},
		{name: "CanDeliver", field: patterns(&g.CanDeliver),
			meaning: "The queues of other clients that members may deliver to"},
		{name: "CanCall", field: applications(&g.CanCall),
			meaning: "The applications that members may call"},
		{name: "CanServe", field: applications(&g.CanServe),
			meaning: "The applications that members may register engines for"},
		{name: "LogPublish", field: patterns(&g.LogPublish),
			meaning: "The topics on which the audit log records each publish by a member"},
		{name: "LogAcknowledge", field: patterns(&g.LogAcknowledge),
			meaning: "The topics on which it records each acknowledgement by a member"},
	}
}

func prose(p *string) field {
	return bind(p, "text", spaceComment(), func(text string) (string, error) { return text, nil }, asIs)
}

func checkGroupName(name string) error {
	if name == "" || strings.Contains(name, "=") { // what follows = may be a password, and is not quoted
		return errors.New("write the header as [" + anyGroupSection + "]")
	}
	return names.Check("group", name, "")
}

// An itemList is shown with quotes around the items that need them.
type itemList []string

var (
	firstItem  = lazyRegexp(`^\s*("(?:[^"]|"")*"|[^,"]*?)(?:\s*,|\s*$|\s+[;#].*$)`)
	unsafeItem = lazyRegexp(`[,="';#+]`)
)

func (l itemList) String() string {
	shown := slices.Clone(l)
	for i, item := range l {
		if unsafeItem().MatchString(item) {
			shown[i] = quote(item)
		}
	}
	return strings.Join(shown, ", ")
}

// items is a list in which case matters, and in which quotes keep a comma inside an item.
func items(p *[]string, item string, parse func(string) (string, error)) field {
	return bind(p, item+", ...", nil, func(text string) (list []string, err error) {
		for text != "" && !isComment(trim(text)) {
			match := firstItem().FindStringSubmatch(text)
			if match == nil {
				return nil, errors.New("has a stray quote or lacks a comma; put double quotes around a whole item, and commas between items")
			}
			text = text[len(match[0]):]
			written, inQuotes := unquote(match[1])
			if !inQuotes && strings.Contains(written, "=") {
				return nil, fmt.Errorf(`%s holds =; put a certificate's name in double quotes, as in "CN=alice,O=Example"`, cite(written))
			}
			if written = trim(written); written == "" {
				continue
			}
			value, err := parse(written)
			if err != nil {
				return nil, err
			}
			list = append(list, value)
		}
		return list, unless(len(list) > 0)
	}, func(list []string) any { return append(itemList{}, list...) })
}

func patternItem(text string) (string, error) {
	if strings.Contains(text, "=") {
		return "", errUnaccepted
	}
	return text, names.CheckPattern(text)
}

const nameAttribute = `[\w.]+=(?:\\.|[^\\,+\s])(?:\\.|[^\\,+])*`

var distinguishedName = lazyRegexp(`^` + nameAttribute + `(?:[,+]` + nameAttribute + `)*$`)

// identity takes a user's name or a certificate's.
func identity(text string) (string, error) {
	switch {
	case !strings.Contains(text, "=") && strings.ContainsAny(text, ",|*"):
		return "", fmt.Errorf("%s is not one user's name; write each name in full, with commas between and no quotes around the list", cite(text))
	case !strings.Contains(text, "="):
		return compose(text), unbroken(text)
	case !distinguishedName().MatchString(text) || strings.HasPrefix(text, "subject=") || strings.HasPrefix(text, "issuer="):
		return "", fmt.Errorf(`%s is not an RFC 2253 name; write it as in "CN=alice,O=Example", with no spaces around , or =`, cite(text))
	}
	return text, nil
}

func authenticator(text string) (string, error) {
	if strings.Contains(text, "=") {
		return identity(text)
	}
	text = strings.ToLower(text)
	return text, unless(text == "users" || text == "ldap" || text == "engine")
}

// readGroups joins the sections of one name, at the place of the first.
func (c *Config) readGroups(sections []section, r *report) {
	lines := map[string][]line{}
	for _, s := range sections {
		if s.name != groupSection {
			continue
		}
		id := names.Key(s.subject)
		if _, known := lines[id]; !known {
			c.Groups = append(c.Groups, &Group{Name: s.subject})
		}
		lines[id] = append(lines[id], s.lines...)
	}
	for _, g := range c.Groups {
		in := r.in(groupSection + " " + g.Name)
		given := readKeys(g.keys(), lines[names.Key(g.Name)], in)
		if !given["Users"] && !given["Authenticators"] {
			in.warnf("has no Users and no Authenticators, so anyone may join it; set one of them, unless that is meant")
		}
		c.checkMembers(g, in)
		c.checkGrants(g, in)
	}
}

// checkMembers warns of what keeps out those whom the group means to let in.
func (c *Config) checkMembers(g *Group, in place) {
	const noIssuers = "[" + tlsSection + "] has ClientCA"
	for _, a := range g.Authenticators {
		switch at := in.at("Authenticators"); {
		case a == "users" && c.Login.UsersFile == "":
			at.warnf("users admits nobody until [%s] has UsersFile", loginSection)
		case a == "ldap" && c.Login.LDAP.URL == "":
			at.warnf("ldap admits nobody until [%s] has URL", ldapSection)
		case strings.Contains(a, "=") && c.TLS.ClientCA == "":
			at.warnf("an issuer admits nobody until " + noIssuers)
		}
	}
	if c.TLS.ClientCA == "" && slices.ContainsFunc(g.Users, func(user string) bool { return strings.Contains(user, "=") }) {
		in.at("Users").warnf("a certificate's subject admits nobody until " + noIssuers)
	}
	switch {
	case c.TLS.Certificate != "":
	case g.Encryption == EncryptAlways:
		in.at("Encryption").warnf("is Y, so nobody can join until [%s] has Certificate", tlsSection)
	case g.Encryption == EncryptRemote && !c.BindAddress.IsLoopback():
		in.at("Encryption").warnf("is remote, so nobody on another host can join until [%s] has Certificate", tlsSection)
	}
	if g.LabelRequired && len(c.Labels) == 0 {
		in.at("LabelRequired").warnf("is Y, so nobody can join until [%s] gives them a label", labelsSection)
	}
}

func (c *Config) checkGrants(g *Group, in place) {
	var known []string
	for _, a := range c.Applications {
		known = append(known, a.Name)
	}
	check := func(key string, granted []string, effect string) {
		for _, name := range granted {
			if name == "*" || c.Application(name) != nil {
				continue
			}
			if meant := nearest(name, known); meant != "" {
				in.at(key).warnf("no application is named %s, %s; did you mean %s?", cite(name), effect, meant)
			} else if strings.ContainsAny(name, "*,| ") {
				in.at(key).warnf("no application is named %s, %s; write whole names with commas between, or * alone", cite(name), effect)
			}
		}
	}
	check("CanCall", g.CanCall, "and one that no group names is open to all")
	check("CanServe", g.CanServe, "so this may not grant what is meant")
	if len(g.LogPublish)+len(g.LogAcknowledge) > 0 && (!c.Audit.Enabled || !slices.Contains(c.Audit.Categories, "messages")) {
		in.warnf("LogPublish and LogAcknowledge have no effect until [%s] is enabled with the category messages", auditSection)
	}
}

const highestLabel = 63

func (c *Config) readLabels(lines []line, in place) {
	for _, l := range lines {
		written, value := l.key, anyComment().ReplaceAllString(l.value, "")
		if i := strings.LastIndex(value, "="); i >= 0 { // a certificate's subject, which was cut at its first =
			written, value = written+"="+trim(value[:i]), value[i+1:]
		}
		at := in.at(clip(written, "=:,"))
		user, err := identity(written)
		if cmp.Or(legible(written), err) != nil { // not quoted: the line may be a misplaced entry, with its password
			at.failf("is not one user's name, or a subject such as CN=alice,O=Example; write each user on a line of its own")
			continue
		}
		bits, err := parseList(tidy(value), "a label", func(text string) (int, error) { return parseNumber(text, 0, highestLabel) })
		if err != nil || len(bits) == 0 {
			at.failf("write the user's labels as whole numbers from 0 to %d, each once, with commas between", highestLabel)
			continue
		}
		var labels Labels
		for _, bit := range bits {
			labels |= 1 << bit
		}
		if first, twice := c.Labels[user]; twice && first != labels {
			at.failf(setTwice)
		}
		if c.Labels == nil {
			c.Labels = map[string]Labels{}
		}
		c.Labels[user] = labels
	}
}

// list gives the labels as a file has them.
func (l Labels) list() (bits []string) {
	for bit := range highestLabel + 1 {
		if l&(1<<bit) != 0 {
			bits = append(bits, strconv.Itoa(bit))
		}
	}
	return bits
}
