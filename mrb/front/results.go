package front

import (
	"bytes"
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/call"
	"github.com/mrb-broker/mrb/monitor/audit"
	"github.com/mrb-broker/mrb/mrb/access"
	"github.com/mrb-broker/mrb/mrb/async"
	"github.com/mrb-broker/mrb/mrb/router"
)

// This file is asynchronous requests: storing one, and fetching its result.

const longestResultWait = time.Hour

// resultEndpoints are only on BrokerPort: a result is an engine's page, which must not share an origin with the controls.
func resultEndpoints() []endpoint {
	const path = async.ResultsPath + "{token}"
	return []endpoint{
		{method: http.MethodGet, path: path, right: access.Public, serve: (*Front).result},
		{method: http.MethodDelete, path: path, right: access.Public, serve: (*Front).deleteResult, usage: usage{category: audit.Requests}},
	}
}

// wishes is what a request's headers ask for, beyond how to dispatch it.
type wishes struct {
	async      bool
	wait       time.Duration // for its result
	delay      time.Duration
	key        string
	credential []byte // its Authorization
}

// prefer notes a Prefer header, and returns the preferences that are left for the engine.
func (w *wishes) prefer(value []byte) (rest []byte) {
	async := false
	for preference := range bytes.SplitSeq(value, []byte(",")) {
		name, _, _ := bytes.Cut(preference, []byte(";"))
		name, number, _ := bytes.Cut(name, []byte("="))
		switch string(bytes.ToLower(bytes.TrimSpace(name))) {
		case "respond-async":
			w.async, async = true, true
		case "wait": // a preference that cannot be read is ignored
			seconds, _ := api.ParseDuration(string(bytes.Trim(number, ` "`)))
			w.wait = min(seconds, longestResultWait)
		default:
			rest = call.JoinValues(rest, bytes.TrimSpace(preference))
		}
	}
	if !async {
		return value
	}
	return rest
}

func readDuration(name, value []byte) (time.Duration, *api.Error) {
	d, err := api.ParseDuration(string(value))
	if err != nil {
		return 0, api.Refused(api.BadRequest, "%s: %v", name, err)
	}
	return d, nil
}

// jobOf returns what to do with a described request, and takes over the reference to it.
func (f *Front) jobOf(q *router.Request, h *head) job {
	if !h.async {
		return q
	}
	op := f.newOperation(&f.submit)
	op.request, op.content, op.wishes = q, &q.Call, h.wishes
	// A key is its sender's own. Without a name, that is whoever shows the same credentials or address.
	if op.from.key = cmp.Or(q.Owner, q.Address.String()); q.Owner == "" && len(h.credential) > 0 {
		op.from.key = "Authorization: " + string(h.credential) // so that none can pass for an address
	}
	return op
}

func submitEndpoint() endpoint {
	return endpoint{serve: (*Front).store, usage: usage{quick: (*Front).storeQuickly}}
}

func (f *Front) storeTo(op *operation, done func(api.Accepted, error)) {
	f.Async.Submit(op.request, async.Options{Delay: op.wishes.delay, Key: op.wishes.key, Sender: op.from.key}, done)
}

func (f *Front) storeQuickly(op *operation) bool {
	if op.wishes.wait > 0 || f.settings.Load().waitForRoom > 0 {
		return false
	}
	f.storeTo(op, func(a api.Accepted, err error) { op.answer(accepted(&a), err) })
	return true
}

func (f *Front) store(op *operation) (any, error) {
	a, err := awaiting(op, func(done func(api.Accepted, error)) { f.storeTo(op, done) })
	if err != nil || op.wishes.wait == 0 {
		return accepted(&a), err
	}
	// It is stored whatever this finds, so anything but a reply leaves the requester with its Location.
	switch r, err := f.Async.Result(op.ctx, a.Location[len(async.ResultsPath):], op.wishes.wait); {
	case r.Pending != nil:
		a.Status, a.Attempt = r.Pending.Status, r.Pending.Attempt
	case err == nil:
		reply := resultResponse(r)
		reply.header = call.AppendLine(reply.header, "Content-Location", a.Location)
		return reply, nil
	}
	return accepted(&a), nil
}

func accepted(a *api.Accepted) response {
	r := jsonResponse(http.StatusAccepted, a)
	r.header = call.AppendLine(r.header, "Location", a.Location)
	r.header = call.AppendLine(r.header, api.HeaderRequestID, strconv.FormatUint(a.ID, 10))
	r.header = append(r.header, api.HeaderPending+": Y\r\nPreference-Applied: respond-async\r\n"...)
	return r
}

func (f *Front) result(op *operation) (any, error) {
	for name, value := range op.header.All() {
		if call.FieldOf(name) == call.Prefer {
			op.wishes.prefer(value)
		}
	}
	r, err := f.Async.Result(op.ctx, op.parameter, op.wishes.wait)
	if r.Pending != nil {
		return accepted(r.Pending), nil
	}
	return resultResponse(r), err
}

func resultResponse(r async.Result) response {
	out := response{status: r.Status, body: r.Body}
	for name, value := range r.Header.All() {
		if call.FieldOf(name) != call.ContentLength { // that of a HEAD would promise a body
			out.header = call.AppendLine(out.header, name, value)
		}
	}
	if r.Large != nil {
		out = out.withLength(r.Large.Size())
		out.write = copying(r.Large)
	}
	return out
}

func (f *Front) deleteResult(op *operation) (any, error) {
	return noContent, f.Async.Delete(op.parameter)
}
