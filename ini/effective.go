package ini

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
)

// Effective is a Config as people read it: every key that applies, in a fixed
// order, with secrets masked. It does not depend on the file's name or spelling,
// and paths inside the file's folder are relative to that.
type Effective struct {
	Sections     Settings               `json:"sections"` // each value is the Settings of a section
	Applications []EffectiveApplication `json:"applications"`
	Topics       []EffectiveTopic       `json:"topics"`
	Groups       []EffectiveGroup       `json:"groups"`
	Labels       Settings               `json:"labels"` // by user
	ClientsMap   []ServerClients        `json:"clients_map"`
	Warnings     []string               `json:"warnings"`
}

// EffectiveApplication is an application of Effective.
type EffectiveApplication struct {
	Name     string           `json:"name"`
	Entries  []EffectiveEntry `json:"entries"`
	Settings Settings         `json:"settings"`
}

// EffectiveTopic is a topic rule of Effective.
type EffectiveTopic struct {
	Pattern  string   `json:"pattern"`
	Settings Settings `json:"settings"`
}

// EffectiveGroup is a client group of Effective.
type EffectiveGroup struct {
	Name     string   `json:"name"`
	Settings Settings `json:"settings"`
}

// EffectiveEntry is an Entry with its password masked.
type EffectiveEntry struct {
	Command    []string `json:"command,omitempty"`
	WorkDir    string   `json:"work_dir,omitempty"`
	User       string   `json:"user,omitempty"`
	Loader     string   `json:"loader,omitempty"`
	TLS        bool     `json:"tls,omitempty"`
	Password   string   `json:"password,omitempty"`
	RemoteName string   `json:"remote_name,omitempty"`
	Start      int      `json:"start"`
	Max        int      `json:"max"`
}

// Setting is a key and its value.
type Setting struct {
	Key   string
	Value any
}

// Settings is a JSON object that keeps its order.
type Settings []Setting

// MarshalJSON implements json.Marshaler.
func (s Settings) MarshalJSON() ([]byte, error) {
	members := make([]string, len(s))
	for i, setting := range s {
		member, err := json.Marshal(map[string]any{setting.Key: setting.Value})
		if err != nil {
			return nil, err
		}
		members[i] = string(member[1 : len(member)-1])
	}
	return []byte("{" + strings.Join(members, ",") + "}"), nil
}

// Effective returns the view that mrb check prints.
func (c *Config) Effective() Effective {
	view := Effective{
		Applications: []EffectiveApplication{},
		Topics:       []EffectiveTopic{},
		Groups:       []EffectiveGroup{},
		ClientsMap:   append([]ServerClients{}, c.ClientsMap...),
		Warnings:     append([]string{}, c.Warnings...),
	}
	for _, t := range c.tables() {
		view.Sections = append(view.Sections, Setting{t.section, settings(t.keys)})
	}
	for _, a := range c.Applications {
		shown := EffectiveApplication{a.Name, []EffectiveEntry{}, settings(a.keys())}
		if !a.OwnQueue {
			shown.Settings = slices.DeleteFunc(shown.Settings, func(s Setting) bool { return s.Key == "QueueMaxSize" })
		}
		for _, e := range a.Entries {
			e.WorkDir, e.Password = c.relative(e.WorkDir), masked(e.Password)
			shown.Entries = append(shown.Entries, EffectiveEntry(e))
		}
		for _, variable := range a.Env {
			name, value, _ := strings.Cut(variable, "=")
			shown.Settings = append(shown.Settings, Setting{variablePrefix + name, masked(value)})
		}
		view.Applications = append(view.Applications, shown)
	}
	for _, t := range c.Topics {
		view.Topics = append(view.Topics, EffectiveTopic{t.Pattern, settings(t.keys())})
	}
	for _, g := range c.Groups {
		view.Groups = append(view.Groups, EffectiveGroup{g.Name, settings(g.keys())})
	}
	for _, user := range slices.Sorted(maps.Keys(c.Labels)) {
		view.Labels = append(view.Labels, Setting{user, c.Labels[user].list()})
	}
	return view
}

func settings(keys []key) Settings {
	var shown Settings
	for _, k := range keys {
		switch value := k.get(); {
		case k.only.refused() != "":
		case k.secret:
			shown = append(shown, Setting{k.name, masked(fmt.Sprint(value))})
		default:
			shown = append(shown, Setting{k.name, value})
		}
	}
	return shown
}

func masked(value string) string {
	if value == "" {
		return ""
	}
	return mask
}

// String gives the view as an ini file, without the warnings.
func (e Effective) String() string {
	var blocks, local, remote, tunings, clients []string
	add := func(header string, lines []string) {
		if len(lines) > 0 {
			blocks = append(blocks, header+strings.Join(lines, "\n")+"\n")
		}
	}
	for _, s := range e.Sections {
		keys, _ := s.Value.(Settings)
		add("["+s.Key+"]\n", keys.lines())
	}
	for _, a := range e.Applications {
		for _, entry := range a.Entries {
			if line := a.Name + " = " + entry.String(); entry.Loader == "" {
				local = append(local, line)
			} else {
				remote = append(remote, line)
			}
		}
		tunings = append(tunings, fmt.Sprintf("[%s %s]\n%s\n", tuningSection, a.Name, strings.Join(a.Settings.lines(), "\n")))
	}
	for _, s := range e.ClientsMap {
		clients = append(clients, s.Server+": "+formatValue(s.Clients))
	}
	add("["+localSection+"]\n", local)
	add("["+remoteSection+"]\n", remote)
	blocks = append(blocks, tunings...)
	for _, t := range e.Topics {
		add("["+topicSection+" "+t.Pattern+"]\n", t.Settings.lines())
	}
	for _, g := range e.Groups {
		add("["+groupSection+" "+g.Name+"]\n", g.Settings.lines())
	}
	add("["+labelsSection+"]\n", e.Labels.lines())
	add("["+clientsSection+"]\n", clients)
	return strings.Join(blocks, "\n")
}

var (
	unsafeValue = lazyRegexp(`(^|\s)[;#]|\+$`)
	unsafeWord  = lazyRegexp("^$|[\\s\\pZ\\pC,\"'`“”„‘;#|&<>$]|^[–—−(]")
)

func (s Settings) lines() []string {
	lines := make([]string, len(s))
	for i, setting := range s {
		text := formatValue(setting.Value)
		if _, quotesItself := setting.Value.(itemList); !quotesItself && unsafeValue().MatchString(text) {
			text = quote(text)
		}
		lines[i] = strings.TrimSpace(setting.Key + " = " + text)
	}
	return lines
}

func formatValue(value any) string {
	switch value := value.(type) {
	case bool:
		if value {
			return "Y"
		}
		return "N"
	case []string:
		return strings.Join(value, ", ")
	}
	return fmt.Sprint(value)
}

func formatWord(word string) string {
	if unsafeWord().MatchString(word) {
		return quote(word)
	}
	return word
}

// String gives the entry as a file has it.
func (e EffectiveEntry) String() string {
	optional := func(text string) string {
		if text == "" {
			return ""
		}
		return formatWord(text)
	}
	if e.Loader != "" {
		host, port, _ := net.SplitHostPort(e.Loader)
		if e.TLS {
			host = tlsScheme + host
		}
		return fmt.Sprintf("%s/%s,%s,%s,%d,%d", host, port, e.Password, optional(e.RemoteName), e.Start, e.Max)
	}
	words := make([]string, len(e.Command))
	for i, word := range e.Command {
		words[i] = formatWord(word)
	}
	return fmt.Sprintf("%s,%s,%s,,%d,%d", strings.Join(words, " "), optional(e.WorkDir), optional(e.User), e.Start, e.Max)
}
