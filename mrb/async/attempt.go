package async

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/call"
	"github.com/mrb-broker/mrb/internal/flow"
	"github.com/mrb-broker/mrb/messages"
	"github.com/mrb-broker/mrb/mrb/router"
)

// attempt is a stand-in and, once that has a thread, one run of a stored message.
type attempt struct {
	runner  *Runner
	lane    *lane
	request *router.Request
	refusal *api.Error // of the stand-in

	claim     *messages.Claim
	isRequest bool // an asynchronous request, and not a client's message
	cancel    context.CancelCauseFunc

	begun chan struct{} // closed when the reply begins, or there will be none
	left  chan struct{} // closed when its thread is free
	reply call.Reply
	inbox *flow.Inbox
	err   *api.Error
}

func (a *attempt) Won() { a.runner.answer(a) }

func (a *attempt) Refused(err *api.Error) {
	a.refusal = err
	a.runner.answer(a)
}

func (a *attempt) Left() { close(a.left) }

func (a *attempt) Reply(r *call.Reply) {
	a.reply = call.Reply{Status: r.Status, Header: bytes.Clone(r.Header), Whole: r.Whole}
	if r.Whole {
		a.reply.Body = bytes.Clone(r.Body)
	} else {
		a.inbox = flow.NewInbox(a.request.Grant)
		a.Data(r.Body)
	}
	close(a.begun)
}

func (a *attempt) Data(p []byte) { _ = a.inbox.Put(p) } // the Target keeps to its credit

func (a *attempt) End(err *api.Error) {
	switch {
	case a.inbox == nil:
		a.err = err
		close(a.begun)
	case err == nil:
		a.inbox.End(nil)
	default:
		a.inbox.End(err)
	}
}

// yield gives back a thread that the attempt does not use.
func (a *attempt) yield() {
	if a.refusal == nil {
		a.request.Yield()
	}
}

// begin starts the attempt's goroutine.
func (a *attempt) begin(ctx context.Context) {
	r, id := a.runner, a.claim.ID
	ctx, a.cancel = context.WithCancelCause(ctx)
	if a.isRequest {
		r.mu.Lock()
		r.running[id] = a
		r.mu.Unlock()
	}
	r.attempts.Go(func() {
		defer a.request.Release()
		defer a.cancel(nil)
		_ = a.run(ctx) // it fails only if its claim is void, and then the core has taken the message back
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.running[id] == a {
			delete(r.running, id)
		}
	})
}

func (a *attempt) run(ctx context.Context) error {
	claim := a.claim
	switch {
	case !claim.Load():
		a.yield()
		return nil
	case a.refusal != nil:
		return a.refuse()
	case ctx.Err() != nil:
		a.yield()
		return claim.Refund()
	}
	a.request.Run(a.work())
	var watcher sync.WaitGroup
	defer watcher.Wait()
	watcher.Go(func() { a.watch(ctx) })
	<-a.begun
	err := a.keepReply()
	if a.inbox != nil && err != nil {
		a.request.Cancel()
	}
	// The message must not run again while this engine may still be at it.
	select {
	case <-a.left:
	case <-ctx.Done():
	}
	if err == nil {
		return nil
	}
	return a.fail(err)
}

// watch cancels the running request once its reply is of no use.
func (a *attempt) watch(ctx context.Context) {
	select {
	case <-a.left:
		return
	case <-a.claim.Dropped():
	case <-ctx.Done():
	}
	if errors.Is(context.Cause(ctx), api.RequestCleared) {
		a.request.Clear()
	} else {
		a.request.Cancel()
	}
}

// refuse makes the stand-in's refusal the request's result.
func (a *attempt) refuse() error {
	claim, cause := a.claim, *a.refusal
	if cause.RequestID = claim.ID; claim.Attempt > 1 {
		cause.Outcome = api.Unknown
	}
	if err := claim.Finish(failure(&claim.Stored, &cause), http.NoBody); err != nil {
		return a.fail(err)
	}
	v := a.runner.describe(&claim.Stored, a.request.Route.Name, claim.Priority, claim.Attempt-1)
	a.runner.router.RecordRefused(v, metaOf(&claim.Envelope).Owner, &cause)
	return nil
}

// work is the request that the engine sees.
func (a *attempt) work() *router.Work {
	claim := a.claim
	m := metaOf(&claim.Envelope)
	w := &router.Work{Caller: callerOf(&claim.Envelope, &m), Attempt: claim.Attempt, Priority: claim.Priority, EndContext: m.EndContext}
	w.Header, w.Body = append(w.Header, claim.Header...), claim.Body
	if w.Header.Add(api.HeaderAttempt, strconv.Itoa(claim.Attempt)); claim.Large != nil {
		w.Large = claim.Large
	}
	if a.isRequest {
		w.ID, w.Method, w.URI = claim.ID, m.Method, m.URI
		w.Header.Add(api.HeaderRequestID, strconv.FormatUint(claim.ID, 10)) // by which an engine knows a repeat
		return w
	}
	w.Method, w.URI = http.MethodPost, []byte("/"+strings.TrimPrefix(claim.Program, "/"))
	w.Header.Add(api.HeaderMessageID, strconv.FormatUint(claim.ID, 10))
	w.Header.Add(api.HeaderQueue, claim.Queue)
	w.Header.Add(api.HeaderTopic, claim.Topic)
	w.Header.Add(api.HeaderPublisher, claim.Publisher)
	w.Header.Add("X-Forwarded-For", claim.Address)
	return w
}

// refusedBy is a reply that asks for another attempt.
type refusedBy struct{ *call.Reply }

func (r refusedBy) Error() string {
	return fmt.Sprintf("the engine answered %d %s", r.Status, http.StatusText(r.Status))
}

// keepReply acknowledges the message, and stores the reply as a request's result. It returns why not, otherwise.
func (a *attempt) keepReply() error {
	if a.err != nil {
		return a.err
	}
	var body io.Reader = bytes.NewReader(a.reply.Body)
	if a.inbox != nil {
		body = a.inbox
	}
	status := a.reply.Status
	isResult := a.isRequest && !asksForRetry(status)
	// A body that is not kept is still read: to cancel would hide from dispatch how the engine did.
	if !isResult || string(a.request.Method) == http.MethodHead {
		if _, err := io.Copy(io.Discard, body); err != nil {
			return err
		}
	}
	switch {
	case isResult:
		result := resultOf(&a.claim.Stored, meta{Status: status})
		result.Header = a.reply.Header
		result.Header.Add(api.HeaderAttempt, strconv.Itoa(a.claim.Attempt))
		return a.claim.Finish(result, body)
	case status/100 == 2:
		return a.claim.Finish(messages.Envelope{}, nil)
	}
	return refusedBy{&a.reply} // nobody sees the reply to a message, so any error fails its attempt
}

func asksForRetry(status int) bool {
	return status == http.StatusTooManyRequests || status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
}

func (a *attempt) fail(err error) error {
	f := messages.Failure{Detail: err.Error(), Lost: errors.Is(err, api.EngineLost)}
	reply, refused := errors.AsType[refusedBy](err)
	if refused {
		seconds, _ := strconv.Atoi(reply.Header.Get("Retry-After")) // a date is left to the back-off
		f.MinDelay = time.Duration(min(seconds, 1<<20)) * time.Second
	}
	if a.runner.stopping.Load() {
		return a.claim.Refund()
	}
	return a.claim.Fail(f)
}

// resultOf returns the envelope of a request's result, which the same secret admits to.
func resultOf(request *messages.Stored, m meta) messages.Envelope {
	return messages.Envelope{Secret: request.Secret, Meta: m.encode()}
}

// failure is the result of a request that no engine will answer.
func failure(request *messages.Stored, err *api.Error) messages.Envelope {
	stamped := *err
	stamped.RequestID = request.ID
	return resultOf(request, meta{Error: &stamped})
}
