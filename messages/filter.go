package messages

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/vm"

	"github.com/mrb-broker/mrb/api"
)

const maxFilter = 4096

// filter is a subscription's condition. Without a program it takes everything.
type filter struct {
	program   *vm.Program
	readsBody bool
}

// subject is what a filter sees of a message.
type subject struct {
	Topic       string `expr:"topic"`
	Publisher   string `expr:"publisher"`
	Address     string `expr:"address"`
	Priority    int    `expr:"priority"`
	ContentType string `expr:"content_type"`
	Size        int    `expr:"size"`
	Body        any    `expr:"body"` // decoded if it is JSON, and otherwise text

	parsed bool
}

// Visit notes whether the filter needs the body, which is costly to decode.
func (f *filter) Visit(node *ast.Node) {
	if name, ok := (*node).(*ast.IdentifierNode); ok && (name.Value == "body" || name.Value == "$env") {
		f.readsBody = true
	}
}

// compile checks each subscription, and returns their filters.
func compile(subscriptions []api.Subscription) ([]filter, error) {
	filters := make([]filter, len(subscriptions))
	for i, sub := range subscriptions {
		if err := CheckPattern(sub.Topic); err != nil {
			return nil, err
		}
		if len(sub.Filter) > maxFilter {
			return nil, invalid("the filter for %q is longer than %d bytes", sub.Topic, maxFilter)
		}
		if strings.TrimSpace(sub.Filter) == "" {
			continue
		}
		var err error
		if filters[i].program, err = expr.Compile(sub.Filter, expr.Env(&subject{}), expr.AsBool(), expr.Patch(&filters[i])); err != nil {
			return nil, invalid("the filter for %q is not a condition on topic, publisher, address, priority, content_type, size and body: %v", sub.Topic, err)
		}
	}
	return filters, nil
}

func subjectOf(d *draft) *subject {
	return &subject{
		Topic: d.Topic, Publisher: d.Publisher, Address: d.Address, Priority: d.Priority,
		ContentType: d.Header.Get("Content-Type"), Size: int(d.size()),
	}
}

func (s *subject) parse(d *draft) error {
	text, err := io.ReadAll(d.reader())
	if s.parsed = true; json.Unmarshal(text, &s.Body) != nil {
		s.Body = string(text)
	}
	return err
}

// judge returns an error for a message that the filter does not fit, such as one without a field that it compares.
func (f filter) judge(s *subject) (bool, error) {
	verdict, err := expr.Run(f.program, s)
	return verdict == true, err
}
