package async

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/names"
	"github.com/mrb-broker/mrb/messages"
	"github.com/mrb-broker/mrb/mrb/router"
)

// This file shows and changes both kinds of request as one queue. The router
// knows those that run; the store, the asynchronous ones that wait.

// describe shows what does not depend on a stored request's state.
func (r *Runner) describe(request *messages.Stored, application string, priority, attempts int) api.Request {
	m := metaOf(&request.Envelope)
	program, _, _ := bytes.Cut(m.URI, []byte("?"))
	if route, _ := r.router.Route([]byte(application)); route != nil {
		application = route.Name
	}
	return api.Request{
		ID: request.ID, Application: application, Program: string(program), Method: m.Method, Priority: priority, Filter: string(m.Filter),
		User: request.Publisher, Client: request.Address, Arrived: request.Time, WaitMS: api.Milliseconds(time.Since(request.Time)),
		Async: true, Attempt: attempts,
	}
}

// view shows a stored request that waits.
func (r *Runner) view(p messages.Progress) api.Request {
	v := r.describe(&p.Stored, p.Application, p.Priority, p.Attempt)
	switch v.Status = statusOf(p); {
	case p.Reason != "":
		v.Status, v.Error = api.Failed, deadLetter(p.ID, p)
	case p.Due != nil:
		v.WaitingFor = api.WaitDelay
	case v.Status == api.Pending:
		v.WaitingFor = r.router.StoredWaitingFor(&v, p.Header.Get(api.HeaderContext))
	}
	return v
}

func owns(owner string, p messages.Progress) bool {
	return owner == "" || owner == string(metaOf(&p.Envelope).Owner)
}

const (
	readStep  = 256    // stored requests in memory at once, each with its body unless that is large
	readLimit = 20_000 // read for one page, which for an owner may then be short
)

// waiting returns up to q.Limit of the stored requests that q selects. Unless it
// has seen them all, next is the position up to which it has.
func (r *Runner) waiting(q router.Query) (items []api.Request, next uint64) {
	for read := 0; read < readLimit; read += readStep {
		step, _ := r.core.Waiting(names.Key(q.Application), router.Position, q.Cursor, readStep)
		if len(step) == 0 {
			return items, 0
		}
		for _, p := range step {
			if q.Cursor = router.Position(p.ID, p.Priority); owns(q.Owner, p) {
				items = append(items, r.view(p))
			}
			if len(items) == q.Limit {
				return items, q.Cursor
			}
		}
	}
	return items, q.Cursor
}

// Queue lists the requests that have not ended. While the store is down, it lists the synchronous ones.
func (r *Runner) Queue(q router.Query) (api.Page[api.Request], error) {
	limit := q.Limit
	q.Limit++
	items, next := r.waiting(q)
	page, err := r.router.Queue(q)
	if err != nil && len(items) == 0 { // a removed application may still have parked requests
		return page, err
	}
	// One that has started since the store was read is shown once, as it is now.
	started := map[uint64]bool{}
	for _, v := range page.Items {
		started[v.ID] = true
	}
	items = append(slices.DeleteFunc(items, func(v api.Request) bool { return started[v.ID] }), page.Items...)
	items = slices.DeleteFunc(items, func(v api.Request) bool { return next != 0 && router.PositionOf(v) > next })
	slices.SortFunc(items, func(a, b api.Request) int { return cmp.Compare(router.PositionOf(a), router.PositionOf(b)) })
	if q.Cursor == 0 && q.Owner == "" {
		countAhead(items)
	}
	page = api.PageOf(items, limit, func(v api.Request) (api.Request, uint64) { return v, router.PositionOf(v) })
	if page.Next == "" && next != 0 {
		page.Next = strconv.FormatUint(next, 10)
	}
	return page, nil
}

// countAhead numbers the requests of a list that begins at the head of the queue.
func countAhead(items []api.Request) {
	ahead := map[string]int{}
	for i, v := range items {
		if v.Status == api.Pending && v.WaitingFor != api.WaitDelay {
			items[i].Ahead = new(ahead[v.Application])
			ahead[v.Application]++
		}
	}
}

// stored returns a stored request that has not ended, if the owner may see it.
func (r *Runner) stored(id uint64, owner string) (messages.Progress, bool) {
	p, err := r.core.Unended(id)
	return p, err == nil && owns(owner, p)
}

// placeLimit is how far down the queue Find counts.
const placeLimit = 1000

// Find shows one request of either kind.
func (r *Runner) Find(id uint64, owner string) (api.Request, error) {
	v, err := r.router.Find(id, owner)
	// The log has each attempt, but the store knows whether another is to come.
	if p, ok := r.stored(id, owner); ok && (err != nil || v.Status != api.Executing) {
		v, err = r.view(p), nil
	}
	if err == nil && v.Status == api.Pending {
		page, _ := r.Queue(router.Query{Application: v.Application, Limit: placeLimit})
		if i := slices.IndexFunc(page.Items, func(other api.Request) bool { return other.ID == id }); i >= 0 {
			v.Ahead = page.Items[i].Ahead
		}
	}
	return v, err
}

// Prioritize changes the priority of a pending request of either kind.
func (r *Runner) Prioritize(id uint64, owner string, priority int) (api.Request, error) {
	if _, ok := r.stored(id, owner); ok {
		if waits, err := r.core.Prioritize(id, priority); err != nil {
			return api.Request{}, err
		} else if waits {
			return r.Find(id, owner)
		}
	}
	return r.router.Prioritize(id, owner, priority)
}

// Clear ends a pending or executing request of either kind.
func (r *Runner) Clear(id uint64, owner string) (api.Request, error) {
	p, err := r.core.Unended(id)
	if v, _ := r.router.Find(id, owner); v.Async && errors.Is(err, api.StoreUnavailable) {
		return v, err
	}
	if err == nil && owns(owner, p) {
		if cancelled, err := r.cancel(p); err != nil || cancelled {
			v := r.view(p)
			v.Status, v.WaitingFor = api.Cleared, ""
			return v, err
		}
	}
	return r.router.Clear(id, owner)
}
