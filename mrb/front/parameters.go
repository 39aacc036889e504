package front

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/mrb/router"
)

// This file reads an operation's parameters and body. Each reader keeps the first fault in err.

// Limits of a list.
const (
	defaultLimit    = 1000
	defaultLogLimit = 100
	maxLimit        = 10000
)

// checkQuery refuses a parameter that the endpoint would ignore.
func (e *endpoint) checkQuery(query []byte) *api.Error {
	if len(query) == 0 {
		return nil
	}
	var args fasthttp.Args
	args.ParseBytes(query)
	for name := range args.All() {
		if !slices.Contains(e.query, string(name)) {
			return api.Refused(api.BadRequest, "%s %s has no parameter %.40q; it takes %s", e.method, e.path, name, cmp.Or(strings.Join(e.query, ", "), "none"))
		}
	}
	return nil
}

func (op *operation) fail(format string, args ...any) {
	if op.err == nil {
		op.err = api.Refused(api.BadRequest, format, args...)
	}
}

// decode reads the JSON body, if there is one.
func (op *operation) decode(v any) {
	var body io.Reader = bytes.NewReader(op.content.Body)
	if large := op.content.Large; large != nil {
		body = io.NewSectionReader(large, 0, large.Size())
	}
	decoder := json.NewDecoder(transform.NewReader(body, unicode.BOMOverride(transform.Nop)))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(v); err != nil && op.content.Size() > 0 {
		op.fail("the body is not the JSON that this operation takes: %v", err)
	} else if _, err := decoder.Token(); err != io.EOF {
		op.fail("the body has more after its JSON; send one value")
	}
}

func (op *operation) text(name string) string {
	var args fasthttp.Args
	args.ParseBytes(op.args)
	return string(args.Peek(name))
}

func (op *operation) parseNumber(name, text string) uint64 {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil && text != "" {
		op.fail("%s is a whole number, not %.40q", name, text)
	}
	return n
}

func (op *operation) id() uint64                { return op.parseNumber("the id", op.parameter) }
func (op *operation) number(name string) uint64 { return op.parseNumber(name, op.text(name)) }

// count reads a number from 1 to maxLimit.
func (op *operation) count(name string, absent uint64) int {
	n := absent
	if op.text(name) != "" {
		n = op.number(name)
	}
	if n < 1 || n > maxLimit {
		op.fail("%s is 1 to %d", name, maxLimit)
	}
	return int(n)
}

// duration reads seconds, or a time with a unit. It is nil if there is none.
func (op *operation) duration(name string) *time.Duration {
	text := op.text(name)
	if text == "" {
		return nil
	}
	d, err := api.ParseDuration(text)
	if err != nil {
		op.fail("%s: %v", name, err)
	}
	return &d
}

// wait reads how long a long poll may take.
func (op *operation) wait(longest time.Duration) time.Duration {
	if wait := op.duration("wait"); wait != nil {
		return min(*wait, longest)
	}
	return 0
}

// query reads what every list takes.
func (op *operation) query(limit uint64) router.Query {
	return router.Query{
		Application: op.text("application"), Owner: op.owner,
		Cursor: op.number("cursor"), Limit: op.count("limit", limit), Engine: op.number("engine"),
	}
}
