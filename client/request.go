package client

import (
	"bytes"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/wire"
)

// Request is a request to an application.
type Request struct {
	Application string
	Program     string // a percent-encoded path with an optional query: "report?year=2026"
	Method      string // POST if there is a body, else GET
	Header      api.Header

	Body       []byte
	BodyReader io.Reader // replaces Body; the broker has all of it before an engine starts

	Priority   *int   // 0 to 9, 9 first; 5 if nil
	Filter     string // whose share of threads to use
	Context    string // api.NewContext, or the Context of an earlier reply
	EndContext bool   // close the context after this request
}

// encode returns the head of the request, which borrows from buf, and buf for reuse.
func (r *Request) encode(buf []byte) (wire.Request, []byte) {
	method := r.Method
	if method == "" && (r.Body != nil || r.BodyReader != nil) {
		method = http.MethodPost
	} else if method == "" {
		method = http.MethodGet
	}
	buf = append(append(buf[:0], r.Application...), method...)
	uri := len(buf)
	buf = append(append(buf, '/'), strings.TrimPrefix(r.Program, "/")...)
	header := len(buf)
	lines := api.Header(append(buf, r.Header...))
	if r.Priority != nil {
		lines.Add(api.HeaderPriority, strconv.Itoa(*r.Priority))
	}
	if r.Filter != "" {
		lines.Add(api.HeaderFilter, r.Filter)
	}
	if r.Context != "" {
		lines.Add(api.HeaderContext, r.Context)
	}
	if r.EndContext {
		lines.Add(api.HeaderContextEnd, "Y")
	}
	return wire.Request{
		Application: lines[:len(r.Application)], Method: lines[len(r.Application):uri],
		URI: lines[uri:header], Header: lines[header:], Size: int64(len(r.Body)),
	}, lines
}

// Reply is an engine's answer.
type Reply struct {
	Status int
	Header api.Header
	Body   []byte // nil after Open
}

// RequestID is the number under which the broker logged the request.
func (r *Reply) RequestID() uint64 { return r.number(api.HeaderRequestID) }

// Engine is the id of the engine that answered.
func (r *Reply) Engine() uint64 { return r.number(api.HeaderEngine) }

// Context is the id of the request's context, or "".
func (r *Reply) Context() string { return r.Header.Get(api.HeaderContext) }

func (r *Reply) number(header string) uint64 {
	n, _ := strconv.ParseUint(r.Header.Get(header), 10, 64) // the broker wrote it
	return n
}

func (r *Reply) detachBody() io.ReadCloser {
	body := io.NopCloser(bytes.NewReader(r.Body))
	r.Body = nil
	return body
}
