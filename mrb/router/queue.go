package router

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/names"
	"github.com/mrb-broker/mrb/mrb/dispatch"
)

// Query selects the items of a list.
type Query struct {
	Application string
	Owner       string // only this owner's requests; "" for everyone's
	Cursor      uint64
	Limit       int

	Engine   uint64
	From, To uint64 // request ids
	Status   api.RequestStatus
}

func (q *Query) allows(owner string) bool { return q.Owner == "" || q.Owner == owner }

// selected returns the application that q names, or all. The router is locked.
func (r *Router) selected(name string) ([]*dispatch.Application, error) {
	if name == "" {
		apps := make([]*dispatch.Application, 0, len(r.apps))
		for _, a := range r.apps {
			apps = append(apps, a)
		}
		return apps, nil
	}
	if a := r.apps[names.Key(name)]; a != nil {
		return []*dispatch.Application{a}, nil
	}
	_, err := r.application(name)
	return nil, err
}

const idBits = 56

// Position orders the queue's listing, and is its cursor: pending requests as they would start, then executing ones.
func Position(id uint64, priority int) uint64 { return uint64(api.MaxPriority-priority)<<idBits | id }

func position(id uint64, priority int, status api.RequestStatus) uint64 {
	if status == api.Executing {
		priority = api.MinPriority - 1
	}
	return Position(id, priority)
}

// PositionOf is the Position of a request that has not ended.
func PositionOf(v api.Request) uint64 { return position(v.ID, v.Priority, v.Status) }

func place(t *dispatch.Ticket) uint64 { return position(t.ID, t.Priority, t.Status) }

// shown yields an application's tickets, without the stand-ins that have no work.
func shown(a *dispatch.Application) iter.Seq[*dispatch.Ticket] {
	return func(yield func(*dispatch.Ticket) bool) {
		for t := range a.Tickets() {
			if !t.Request.(*Request).empty() && !yield(t) {
				return
			}
		}
	}
}

// Queue lists the requests that have not ended.
func (r *Router) Queue(q Query) (api.Page[api.Request], error) {
	type item struct {
		ticket *dispatch.Ticket
		ahead  int
	}
	now := r.lock()
	defer r.unlock()
	apps, err := r.selected(q.Application)
	var items []item
	for _, a := range apps {
		// Tickets come in arrival order, so a page needs only the first few of each priority.
		var pending, taken [api.MaxPriority + 2]int
		first := len(items)
		for t := range shown(a) {
			rank := place(t) >> idBits
			if place(t) > q.Cursor && (taken[rank] <= q.Limit || t.Status == api.Executing) && q.allows(t.Request.(*Request).Owner) {
				items = append(items, item{t, pending[rank]})
				taken[rank]++
			}
			pending[rank]++
		}
		for i := first; i < len(items); i++ {
			for _, n := range pending[:place(items[i].ticket)>>idBits] {
				items[i].ahead += n
			}
		}
	}
	slices.SortFunc(items, func(a, b item) int { return cmp.Compare(place(a.ticket), place(b.ticket)) })
	return api.PageOf(items, q.Limit, func(it item) (api.Request, uint64) {
		return r.queuedView(it.ticket, it.ahead, now), place(it.ticket)
	}), err
}

func (r *Router) queuedView(t *dispatch.Ticket, ahead int, now time.Duration) api.Request {
	v := r.view(t.Request.(*Request), now)
	if t.Status == api.Pending {
		v.WaitingFor, v.Ahead = r.dispatcher.WaitingFor(t), &ahead
	}
	return v
}

// Log lists the ended requests, newest first.
func (r *Router) Log(q Query) (api.Page[api.Request], error) {
	now := r.lock()
	defer r.unlock()
	page := api.Page[api.Request]{Items: []api.Request{}}
	apps, err := r.selected(q.Application)
	if err != nil {
		return page, err
	}
	start, last := epoch(now), uint64(0)
	for number, rec := range r.history.Newest(q.Cursor) {
		if q.Application != "" && rec.Application != apps[0].Name || !q.allows(rec.Owner) ||
			rec.ID < q.From || q.To > 0 && rec.ID > q.To ||
			q.Status != "" && rec.Status != q.Status || q.Engine > 0 && rec.Engine != q.Engine {
			continue
		}
		if len(page.Items) == q.Limit {
			page.Next = strconv.FormatUint(last, 10)
			break
		}
		page.Items, last = append(page.Items, rec.View(start)), number
	}
	return page, nil
}

// find returns a request that has not ended, or else the view of one that has.
// The router is locked.
func (r *Router) find(id uint64, owner string, now time.Duration) (*Request, api.Request, error) {
	q := Query{Owner: owner}
	for _, a := range r.apps {
		for t := range shown(a) {
			if request := t.Request.(*Request); t.ID == id && q.allows(request.Owner) {
				return request, r.queuedView(t, countAhead(t), now), nil
			}
		}
	}
	for _, rec := range r.history.Newest(0) {
		if rec.ID == id && q.allows(rec.Owner) {
			return nil, rec.View(epoch(now)), nil
		}
	}
	return nil, api.Request{}, api.Refused(api.NotFound, "request %d is not in the queue or the log, or is not yours to see", id)
}

func countAhead(t *dispatch.Ticket) (ahead int) {
	for other := range shown(t.App) {
		if place(other) < place(t) {
			ahead++
		}
	}
	return ahead
}

// Find shows one request. With an owner, it finds only that owner's.
func (r *Router) Find(id uint64, owner string) (api.Request, error) {
	now := r.lock()
	defer r.unlock()
	_, view, err := r.find(id, owner, now)
	return view, err
}

// Prioritize changes the priority of a pending request.
func (r *Router) Prioritize(id uint64, owner string, priority int) (api.Request, error) {
	now := r.lock()
	defer r.unlock()
	q, view, err := r.find(id, owner, now)
	if err != nil {
		return view, err
	}
	if view.Status != api.Pending {
		return view, api.Refused(api.Conflict, "request %d is %s; only a pending request has a place to change", id, view.Status)
	}
	r.dispatcher.Prioritize(&q.ticket, priority)
	return r.queuedView(&q.ticket, countAhead(&q.ticket), now), nil
}

const clearedDetail = "the request was cleared by its owner or the supervisor"

// Clear removes a pending request from the queue, or cancels an executing one.
func (r *Router) Clear(id uint64, owner string) (api.Request, error) {
	now := r.lock()
	q, view, err := r.find(id, owner, now)
	if q == nil {
		r.unlock()
		if err == nil {
			err = api.Refused(api.Conflict, "request %d is %s already", id, view.Status)
		}
		return view, err
	}
	q.Hold()
	defer q.Release()
	r.giveUp(q, now, api.RequestCleared, clearedDetail)
	return r.Find(id, owner)
}
