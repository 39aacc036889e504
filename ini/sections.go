package ini

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mrb-broker/mrb/internal/names"
)

const (
	envSection     = "MRB_ENV"
	storeSection   = "STORE"
	snmpSection    = "SNMP"
	localSection   = "APPLICATIONS_LIST"
	remoteSection  = "REMOTE_APPLICATIONS_LIST"
	clientsSection = "APPLICATION_CLIENTS_MAP"
	tuningSection  = "APPLICATION" // followed by a name
	topicSection   = "TOPIC"       // followed by a pattern

	groupSection  = "CLIENT_GROUP" // followed by a name
	labelsSection = "ACCESS_LABELS"
	loginSection  = "LOGIN"
	ldapSection   = "LDAP"
	tlsSection    = "TLS"
	auditSection  = "AUDIT"

	anyGroupSection  = groupSection + " name"
	anyTuningSection = tuningSection + " name"
	anyTopicSection  = topicSection + " pattern"
)

// A table is a section of declared keys. Reading, Effective and the manual all
// follow the tables, so a new section is one more of them.
type table struct {
	section string
	keys    []key
	check   func(at place, given keySet) // derives defaults, and checks keys against each other
}

// tables returns the sections that occur once, bound to c's fields.
func (c *Config) tables() []table {
	return []table{
		{envSection, c.envKeys(), c.checkEnv},
		{storeSection, c.Store.keys(), c.checkStore},
		{snmpSection, c.SNMP.keys(), c.SNMP.check},
		{loginSection, c.loginKeys(), c.Login.check},
		{ldapSection, c.ldapKeys(), c.checkLDAP},
		{tlsSection, c.tlsKeys(), c.checkTLS},
		{auditSection, c.auditKeys(), c.checkAudit},
	}
}

// declarations returns every table, bound to nothing that is kept.
func declarations() []table {
	return append(new(Config).tables(),
		table{section: anyTuningSection, keys: new(Application).keys()},
		table{section: anyTopicSection, keys: new(Topic).keys()},
		table{section: anyGroupSection, keys: new(Group).keys()})
}

// homeOf returns the sections that have a key of this name, to go between brackets, or "".
func homeOf(name string) string {
	if _, ok := variableName(name); ok {
		return anyTuningSection
	}
	var homes []string
	for _, t := range declarations() {
		if lookup(t.keys, name) != nil {
			homes = append(homes, t.section)
		}
	}
	return strings.Join(homes, "] or [")
}

var (
	tuningHeader = lazyRegexp(`(?i)^` + tuningSection + `(?:\s+(.*))?$`)
	topicHeader  = lazyRegexp(`(?i)^` + topicSection + `(?:\s+(.*))?$`)
	groupHeader  = lazyRegexp(`(?i)^CLIENT[_ ]GROUP(?:\s+(.*))?$`)
	olderHeader  = lazyRegexp(`^MRB_EXECUTABLES?_LIST$`)
)

// sectionName returns the declared spelling of what stands in a header's brackets.
func sectionName(written string) (string, error) {
	known := []string{localSection, remoteSection, clientsSection, labelsSection}
	for _, t := range new(Config).tables() {
		known = append(known, t.section)
	}
	name := strings.ToUpper(strings.Join(strings.Fields(names.Key(written)), "_"))
	if slices.Contains(known, name) {
		return name, nil
	}
	if match := tuningHeader().FindStringSubmatch(written); match != nil {
		application, err := applicationName(match[1])
		return tuningSection + " " + application, err
	}
	if match := topicHeader().FindStringSubmatch(written); match != nil {
		return topicSection + " " + match[1], checkPattern(match[1])
	}
	if match := groupHeader().FindStringSubmatch(written); match != nil {
		return groupSection + " " + match[1], checkGroupName(match[1])
	}
	if olderHeader().MatchString(name) {
		return "", errors.New("this is the older name of [" + localSection + "]; rename it, and move each start count to the fifth field: " +
			"\"App = engine,,,2\" becomes \"App = engine,,,,2\"")
	}
	if meant := nearest(name, known); meant != "" {
		return "", fmt.Errorf("unknown section; did you mean [%s]?", meant)
	}
	return "", fmt.Errorf("unknown section; write [%s], [%s], [%s] or [%s]", strings.Join(known, "], ["), anyGroupSection, anyTuningSection, anyTopicSection)
}
