package messages

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/names"
)

const maxFilter = 4096

// filter is a subscription's condition. Without a program it takes everything.
type filter struct {
	program   *vm.Program
	readsBody bool // which is costly to decode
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

// functions are those that a filter may call: none returns much more than it is given.
var functions = strings.Fields(`all any none one count sum len first last keys type int float string
	abs ceil floor round min max lower upper hasPrefix hasSuffix indexOf now date duration`)

func namesBody(node ast.Node) bool {
	name, ok := node.(*ast.IdentifierNode)
	return ok && (name.Value == "body" || name.Value == "$env")
}

// checkCost refuses whatever could make a filter's time or memory grow faster than the message.
func checkCost(node ast.Node) error {
	switch n := node.(type) {
	case *ast.VariableDeclaratorNode:
		return errors.New("it cannot use let")
	case *ast.CallNode:
		return fmt.Errorf("it can call only %s", strings.Join(functions, ", "))
	case *ast.BuiltinNode:
		if !slices.Contains(functions, n.Name) {
			return fmt.Errorf("it cannot call %s, only %s", n.Name, strings.Join(functions, ", "))
		}
	case *ast.BinaryNode:
		if _, literal := n.Right.(*ast.StringNode); n.Operator == "matches" && !literal {
			return errors.New("the pattern after matches must be in quotes")
		} else if n.Operator == ".." {
			return errors.New("it cannot use a range; compare with >= and <=")
		}
	case *ast.PredicateNode:
		if ast.Find(n.Node, func(inner ast.Node) bool {
			_, nested := inner.(*ast.PredicateNode)
			return nested || namesBody(inner)
		}) != nil {
			return errors.New("the condition on a list's items cannot use body, or go through another list")
		}
	}
	return nil
}

func compileFilter(text string) (f filter, err error) {
	tree, err := parser.Parse(text)
	if err != nil {
		return f, err
	}
	if costly := ast.Find(tree.Node, func(n ast.Node) bool { return checkCost(n) != nil }); costly != nil {
		return f, checkCost(costly)
	}
	f.readsBody = ast.Find(tree.Node, namesBody) != nil
	f.program, err = expr.Compile(text, expr.Env(&subject{}), expr.AsBool())
	return f, err
}

// compile checks each subscription, and returns their filters.
func compile(subscriptions []api.Subscription) ([]filter, error) {
	filters := make([]filter, len(subscriptions))
	for i, sub := range subscriptions {
		if err := badName(names.CheckPattern(sub.Topic)); err != nil {
			return nil, err
		}
		if len(sub.Filter) > maxFilter {
			return nil, invalid("the filter for %q is longer than %d bytes", sub.Topic, maxFilter)
		}
		if strings.TrimSpace(sub.Filter) == "" {
			continue
		}
		var err error
		if filters[i], err = compileFilter(sub.Filter); err != nil {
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
