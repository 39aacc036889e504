package async

import (
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/messages"
)

// Result is an engine's stored reply or, until there is one, how far the request has come.
type Result struct {
	Pending *api.Accepted

	Status int
	Header api.Header
	Body   []byte // a small body, or else:
	Large  *io.SectionReader
}

func errNoResult() error {
	return api.Refused(api.NotFound, "there is no such result: it was deleted, its ResultTTL has passed, or the location is not the one that the broker gave")
}

// find returns the request or result that a location's last part admits to.
func (r *Runner) find(token string) (id uint64, p messages.Progress, err error) {
	number, secret, _ := strings.Cut(token, "-")
	if id, err = strconv.ParseUint(number, 10, 63); err != nil {
		return 0, p, errNoResult()
	}
	if p, err = r.core.Look(id); err == nil && !p.Admits(secret) || errors.Is(err, api.NotFound) {
		err = errNoResult()
	}
	return id, p, err
}

// Result waits up to wait for a request to end. A request without a reply ends in an error.
func (r *Runner) Result(ctx context.Context, token string, wait time.Duration) (Result, error) {
	id, p, err := r.find(token)
	if err == nil && !p.Ended && wait > 0 {
		ctx, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		r.core.Await(ctx, id)
		_, p, err = r.find(token)
	}
	switch {
	case err != nil:
		return Result{}, err
	case p.Reason != "":
		return Result{}, deadLetter(id, p)
	case !p.Ended:
		return Result{Pending: &api.Accepted{ID: id, Location: ResultsPath + token, Status: statusOf(p), Attempt: p.Attempt}}, nil
	}
	m := metaOf(&p.Envelope)
	if m.Error != nil {
		return Result{}, m.Error
	}
	result := Result{Status: m.Status, Header: p.Header, Body: p.Body}
	if p.Large != nil {
		result.Large = io.NewSectionReader(p.Large, 0, p.Size())
	}
	return result, nil
}

func statusOf(p messages.Progress) api.RequestStatus {
	if p.State == "leased" {
		return api.Executing
	}
	return api.Pending
}

func deadLetter(id uint64, p messages.Progress) *api.Error {
	err := api.Interrupted(api.DeadLetter, "the request is a dead letter after %d attempts (%s: %s); an operator can run it again with: mrb dead replay --application %q",
		p.Attempt, p.Reason, p.Detail, p.Application)
	err.RequestID = id
	return err
}

// Delete cancels a request, or removes its result or dead letter.
func (r *Runner) Delete(token string) error {
	id, p, err := r.find(token)
	if err != nil {
		return err
	}
	if p.Ended || p.Reason != "" {
		return r.core.Discard(id)
	}
	cancelled, err := r.cancel(p)
	if err == nil && !cancelled { // it has just ended
		return r.core.Discard(id)
	}
	return err
}

// cancel ends a request with REQUEST_CLEARED as its result, and reports whether it had not ended.
func (r *Runner) cancel(p messages.Progress) (bool, error) {
	cause := api.Refused(api.RequestCleared, "the request was cancelled by its requester or the supervisor")
	if p.Attempt > 0 {
		cause.Outcome = api.Unknown
	}
	cancelled, err := r.core.Cancel(p.ID, failure(&p.Stored, cause), nil)
	if !cancelled || err != nil {
		return false, err
	}
	r.mu.Lock()
	a := r.running[p.ID]
	r.mu.Unlock()
	if a != nil {
		a.cancel(cause)
	} else {
		r.router.RecordRefused(r.view(p), metaOf(&p.Envelope).Owner, cause)
	}
	return true, nil
}
