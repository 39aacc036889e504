package front

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/mrb/router"
)

// Limits of the API.
const (
	maxOperationBody = 64 << 10
	defaultLimit     = 1000
	defaultLogLimit  = 100
	maxLimit         = 10000
)

// operation is one call of the API. Its readers keep their first fault in err.
type operation struct {
	http      *fasthttp.RequestCtx
	ctx       context.Context // ends when the caller leaves
	cancel    context.CancelFunc
	parameter string // from the path
	owner     string // set when the caller may touch only its own requests
	body      []byte
	status    int
	err       error
}

func (op *operation) Cancel() { op.cancel() }

func (op *operation) readBody() *api.Error {
	in, _ := requestBody(op.http)
	body, err := io.ReadAll(io.LimitReader(in, maxOperationBody+1))
	if op.body = body; err != nil || len(body) > maxOperationBody {
		return api.Refused(api.BadRequest, "the body broke off, or is larger than %d bytes", maxOperationBody)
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
	decoder := json.NewDecoder(bytes.NewReader(op.body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(v); err != nil && len(op.body) > 0 {
		op.fail("the body is not the JSON that this operation takes: %v", err)
	}
}

func (op *operation) text(name string) string { return string(op.http.QueryArgs().Peek(name)) }

func (op *operation) parseNumber(name, text string) uint64 {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil && text != "" {
		op.fail("%s is a whole number, not %.40q", name, text)
	}
	return n
}

func (op *operation) id() uint64                { return op.parseNumber("the id", op.parameter) }
func (op *operation) number(name string) uint64 { return op.parseNumber(name, op.text(name)) }

// duration reads seconds, or a time with a unit. It is nil if there is none.
func (op *operation) duration(name string) *time.Duration {
	text := op.text(name)
	if text == "" {
		return nil
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		d, err = time.ParseDuration(text + "s")
	}
	if err != nil || d < 0 {
		op.fail("%s is a time such as 30s, not %.40q", name, text)
	}
	return &d
}

// query reads what every list takes.
func (op *operation) query(limit uint64) router.Query {
	if op.text("limit") != "" {
		limit = op.number("limit")
	}
	if limit < 1 || limit > maxLimit {
		op.fail("limit is 1 to %d; follow next for more", maxLimit)
	}
	return router.Query{
		Application: op.text("application"), Owner: op.owner,
		Cursor: op.number("cursor"), Limit: int(limit), Engine: op.number("engine"),
	}
}
