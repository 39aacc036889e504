package ini

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const usualCategories = "logins, broker, engines, requests, queues, messages, usage"

func (c *Config) auditKeys() []key {
	a := &c.Audit
	return []key{
		{name: "Enabled", initial: "Y", field: flag(&a.Enabled),
			meaning: "Keep the audit log"},
		{name: "File", derived: "`audit.log` in `DataDir`", field: c.file(&a.File),
			meaning: "The audit log"},
		{name: "Categories", initial: usualCategories, field: categories(&a.Categories),
			meaning: "What is recorded"},
		{name: "MaxSize", initial: "20M", field: size(&a.MaxSize, megabyte),
			meaning: "The file is rotated at this size"},
		{name: "MaxFiles", initial: "10", field: number(&a.MaxFiles, 1, noLimit),
			meaning: "How many rotated files are kept"},
		{name: "Buffer", initial: "500", field: number(&a.Buffer, 1, 100000),
			meaning: "Records are written when this many wait. 1: each is written before its operation goes on"},
		{name: "WriteInterval", initial: "1s", field: seconds(&a.WriteInterval, time.Millisecond),
			meaning: "The longest that a record waits"},
		{name: "Required", initial: "N", field: flag(&a.Required),
			meaning: "Sync each record to disk before its operation, and refuse an operation that cannot be recorded"},
		{name: "UsageInterval", initial: "10m", field: seconds(&a.UsageInterval, 0),
			meaning: "The time between records of each application's and group's usage. 0: none"},
	}
}

func categories(p *[]string) field {
	known := strings.Split("connections, "+usualCategories, ", ")
	return list(p, oneOf(known...), noLimit, func(text string) (string, error) {
		text = strings.ToLower(text)
		return text, unless(slices.Contains(known, text))
	})
}

func (c *Config) checkAudit(in place, _ keySet) {
	a := &c.Audit
	a.File = cmp.Or(a.File, filepath.Join(c.DataDir, "audit.log"))
	if a.Required && !a.Enabled {
		in.at("Required").failf("is Y, but Enabled is N, so nothing is recorded; change one of them")
	}
	if a.Enabled && (a.File == c.Log.Path || a.File == c.ActivityLog || a.File == c.Login.UsersFile) {
		in.at("File").failf("is the same file as Log, ActivityLog or UsersFile; give it its own")
	}
}
