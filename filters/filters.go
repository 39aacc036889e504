// Package filters turns percentages into shares of an engine's threads, and
// says which share a request uses.
package filters

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mrb-broker/mrb/internal/names"
)

// Filter names a percentage of each engine's threads.
type Filter struct {
	Name    string
	Percent int
}

// List is a Filters setting. Its percentages sum to 100 at most.
type List []Filter

// Parse reads "name:40% | other:10%". The entry that takes the sum past 100 is
// cut to fit and those after it are dropped; trimmed reports that this happened.
func Parse(text string) (list List, trimmed bool, err error) {
	left := 100
	seen := map[string]bool{}
	for entry := range strings.SplitSeq(text, "|") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		f, err := parseEntry(entry)
		if err != nil {
			return nil, false, err
		}
		if seen[names.Key(f.Name)] {
			return nil, false, fmt.Errorf("filter %q is listed twice", f.Name)
		}
		seen[names.Key(f.Name)] = true
		if trimmed {
			continue
		}
		if f.Percent > left {
			f.Percent, trimmed = left, true
			if left == 0 {
				continue
			}
		}
		left -= f.Percent
		list = append(list, f)
	}
	return list, trimmed, nil
}

func parseEntry(entry string) (Filter, error) {
	name, number, _ := strings.Cut(entry, ":")
	name = strings.TrimSpace(name)
	number = strings.TrimSpace(strings.TrimSuffix(number, "%"))
	percent, err := strconv.Atoi(number)
	if name == "" || err != nil || percent < 0 {
		return Filter{}, fmt.Errorf("%q is not a name and a whole percentage; write filters as batch:30%% | web:50%%", entry)
	}
	return Filter{name, percent}, nil
}

// String gives the list as Parse reads it.
func (l List) String() string {
	entries := make([]string, len(l))
	for i, f := range l {
		entries[i] = fmt.Sprintf("%s:%d%%", f.Name, f.Percent)
	}
	return strings.Join(entries, " | ")
}

// Remainder is the share of requests without a listed filter. The share of the
// list's entry i is i+1.
const Remainder = 0

// Plan admits requests to shares. The zero Plan puts every request in a
// remainder of all threads, which is how a broker without filters behaves.
type Plan struct {
	list       List
	shares     map[string]int // by name as listed, and by its key
	listedOnly bool
	claimed    int // the sum of the percentages
}

// NewPlan returns the plan for list. With allowReserve, requests whose filter
// is not listed use the remainder.
func NewPlan(list List, allowReserve bool) Plan {
	p := Plan{list: slices.Clone(list), shares: map[string]int{}, listedOnly: !allowReserve}
	for i, f := range list {
		p.shares[f.Name], p.shares[names.Key(f.Name)] = i+1, i+1
		p.claimed += f.Percent
	}
	return p
}

// Len is the number of shares, the remainder included.
func (p *Plan) Len() int { return len(p.list) + 1 }

// Name is the filter that owns share, or "" for the remainder.
func (p *Plan) Name(share int) string {
	if share == Remainder {
		return ""
	}
	return p.list[share-1].Name
}

// Admit returns the share that a request with this filter uses, or false when
// no engine could ever run it.
func (p *Plan) Admit(filter []byte) (share int, ok bool) {
	if len(filter) > 0 && p.shares != nil {
		if share, ok = p.shares[string(filter)]; !ok {
			share, ok = p.shares[names.Key(string(filter))]
		}
		if ok || p.listedOnly {
			return share, ok
		}
	}
	return Remainder, p.claimed < 100
}

// Caps returns the most threads that each share may use on an engine. Every
// share that exists gets at least one, so the caps may sum to more than threads.
func (p *Plan) Caps(threads int) []int {
	caps := make([]int, p.Len())
	left := threads
	for i, f := range p.list {
		caps[i+1] = max(1, f.Percent*threads/100)
		left -= caps[i+1]
	}
	if p.claimed < 100 {
		caps[Remainder] = max(1, left)
	}
	return caps
}
