package ini

import (
	"errors"
	"slices"
	"strings"

	"github.com/mrb-broker/mrb/internal/names"
)

func (t *Topic) keys() []key {
	return []key{
		{name: "TimeToLive", initial: "0", field: seconds(&t.TimeToLive, 0),
			meaning: "A message that waits for this long becomes a dead letter, unless it has its own `Mrb-TTL`. 0: no limit"},
		{name: "KeepUnmatched", initial: "N", field: flag(&t.KeepUnmatched),
			meaning: "A message that no subscription takes becomes a dead letter of `$unmatched`, and is not dropped"},
	}
}

func checkPattern(pattern string) error {
	if pattern == "" || strings.Contains(pattern, "=") { // what follows = may be a password, and is not quoted
		return errors.New("write the header as [" + anyTopicSection + "], with a pattern such as orders.*")
	}
	return names.CheckPattern(pattern)
}

// readTopics joins the sections of one pattern, at the place of the first.
func (c *Config) readTopics(sections []section, r *report) {
	lines := map[string][]line{}
	for _, s := range sections {
		if s.name != topicSection {
			continue
		}
		if _, known := lines[s.subject]; !known {
			c.Topics = append(c.Topics, Topic{Pattern: s.subject})
		}
		lines[s.subject] = append(lines[s.subject], s.lines...)
	}
	for i := range c.Topics {
		t := &c.Topics[i]
		in := r.in(topicSection + " " + t.Pattern)
		readKeys(t.keys(), lines[t.Pattern], in)
		if j := slices.IndexFunc(c.Topics[:i], func(earlier Topic) bool { return covers(earlier.Pattern, t.Pattern) }); j >= 0 {
			in.warnf("has no effect, since [%s %s] matches its topics first; move it above that", topicSection, c.Topics[j].Pattern)
		}
	}
}

// covers reports whether wide matches every topic that narrow does.
func covers(wide, narrow string) bool {
	if wide == "*" {
		return true
	}
	w, wideRest, wideGoesOn := strings.Cut(wide, ".")
	n, narrowRest, narrowGoesOn := strings.Cut(narrow, ".")
	return (w == n || w == "*") && wideGoesOn == narrowGoesOn && (!wideGoesOn || covers(wideRest, narrowRest))
}
