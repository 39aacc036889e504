package messages

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/names"
)

func checkTopic(topic string) error {
	if strings.Contains(topic, "*") {
		return invalid("a message has one topic; %.100q is a pattern, which only a subscription can have", topic)
	}
	return badName(names.CheckPattern(topic))
}

// tree finds the values whose pattern matches a topic, in time that does not grow with their number.
type tree[T any] struct {
	words map[string]*tree[T]
	here  []T
	below []T // of patterns that end in *
}

func (t *tree[T]) add(pattern string, value T) {
	word, rest, more := strings.Cut(pattern, ".")
	if word == "*" && !more {
		t.below = append(t.below, value)
		return
	}
	if t.words == nil {
		t.words = map[string]*tree[T]{}
	}
	if t.words[word] == nil {
		t.words[word] = new(tree[T])
	}
	if next := t.words[word]; more {
		next.add(rest, value)
	} else {
		next.here = append(next.here, value)
	}
}

func (t *tree[T]) match(found []T, topic string) []T {
	found = append(found, t.below...)
	word, rest, more := strings.Cut(topic, ".")
	for _, next := range [...]*tree[T]{t.words[word], t.words["*"]} {
		if next != nil && more {
			found = next.match(found, rest)
		} else if next != nil {
			found = append(found, next.here...)
		}
	}
	return found
}

// routes is the subscriptions and topic rules at one time. It does not change, so
// filters run without the lock.
type routes struct {
	subscriptions tree[subscription]
	rules         tree[int]
	settings      *Settings
	state         *state
}

type subscription struct {
	queue *queue
	filter
	owner       *api.Client // the queue's, as is:
	application string
}

func (c *Core) currentRoutes() (r *routes, err error) {
	if r = c.routes.Load(); r != nil {
		return r, nil
	}
	err = c.look(func(s *state) error {
		if r = c.routes.Load(); r != nil {
			return nil
		}
		r = &routes{settings: c.settings.Load(), state: s}
		for _, q := range s.queues {
			for i, sub := range q.Subscriptions {
				r.subscriptions.add(sub.Topic, subscription{q, q.filters[i], q.Owner, q.Application})
			}
		}
		for i, rule := range r.settings.Topics {
			r.rules.add(rule.Pattern, i)
		}
		c.routes.Store(r)
		return nil
	})
	return r, err
}

// route finds the queues that take a published message, each once, and its topic's rule.
func (c *Core) route(d *draft) error {
	r, err := c.currentRoutes()
	if err != nil {
		return err
	}
	if rules := r.rules.match(make([]int, 0, 8), d.Topic); len(rules) > 0 {
		d.rule = r.settings.Topics[slices.Min(rules)]
	}
	matches := r.subscriptions.match(make([]subscription, 0, 8), d.Topic)
	slices.SortFunc(matches, func(a, b subscription) int { return cmp.Compare(a.queue.id, b.queue.id) })
	d.routed, d.queues = r.state, make([]*queue, 0, len(matches))
	var seen *subject
	for _, m := range matches {
		if n := len(d.queues); n > 0 && d.queues[n-1] == m.queue || !r.settings.takes(m.owner, m.application, &d.Envelope) {
			continue
		}
		takes := m.program == nil
		if !takes {
			if seen == nil {
				seen = subjectOf(d)
			}
			if m.readsBody && !seen.parsed {
				if d.size() > inlineSize {
					c.parsing.Lock()
					defer c.parsing.Unlock()
				}
				if err := seen.parse(d); err != nil {
					return err
				}
			}
			if takes, err = m.judge(seen); err != nil && (len(d.puzzled) == 0 || d.puzzled[len(d.puzzled)-1] != m.queue) {
				d.puzzled = append(d.puzzled, m.queue)
			}
		}
		if takes {
			d.queues = append(d.queues, m.queue)
		}
	}
	return nil
}
