package front

import (
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/monitor"
	"github.com/mrb-broker/mrb/mrb/router"
)

// longestWait bounds a long poll.
const longestWait = time.Minute

type health struct {
	Status string `json:"status"`
	Detail string `json:"detail,omitempty"`
}

// health stays a success while the store is in trouble: a restart would cost the synchronous requests, and not help.
func (f *Front) health(*operation) (any, error) {
	switch store := f.Messages.Status(); {
	case !store.Available:
		return health{"degraded", "the store is not open, so durable work is refused"}, nil
	case !store.Accepting:
		return health{"degraded", "the store is full, so new durable work is refused"}, nil
	}
	return health{Status: "ok"}, nil
}

func (f *Front) readiness(*operation) (any, error)   { return health{Status: "ready"}, f.Broker.Ready() }
func (f *Front) storeStatus(*operation) (any, error) { return f.Messages.Status(), nil }

// pageAt pages a list whose cursor is a place in it.
func pageAt[T any](items []T, q router.Query) api.Page[T] {
	position := min(q.Cursor, uint64(len(items)))
	return api.PageOf(items[position:], q.Limit, func(item T) (T, uint64) {
		position++
		return item, position
	})
}

func (f *Front) engines(op *operation) (any, error) {
	q := op.query(defaultLimit)
	if op.err == nil && q.Application != "" {
		_, op.err = f.Router.Applications(q.Application)
	}
	if op.err != nil {
		return nil, op.err
	}
	return f.Fleet.Engines(q.Application, q.Cursor, q.Limit), nil
}

func (f *Front) applications(op *operation) (any, error) {
	q := op.query(defaultLimit)
	if op.err != nil {
		return nil, op.err
	}
	views, err := f.Router.Applications(q.Application)
	page := pageAt(views, q)
	f.Fleet.Complete(page.Items)
	return page, err
}

// application is the reply of an operation on one application, unless that has failed.
func (f *Front) application(op *operation, failure error) (any, error) {
	if failure != nil {
		return nil, failure
	}
	views, err := f.Router.Applications(op.parameter)
	if err != nil {
		return nil, err
	}
	f.Fleet.Complete(views)
	return views[0], nil
}

func (f *Front) queue(op *operation) (any, error) {
	q := op.query(defaultLimit)
	if op.err != nil {
		return nil, op.err
	}
	return f.Async.Queue(q)
}

func (f *Front) log(op *operation) (any, error) {
	q := op.query(defaultLogLimit)
	q.From, q.To, q.Status = op.number("from"), op.number("to"), api.RequestStatus(op.text("status"))
	if q.Status != "" && q.Status != api.Completed && q.Status != api.Failed && q.Status != api.Cleared {
		op.fail("status is %s, %s or %s; other requests are in the queue", api.Completed, api.Failed, api.Cleared)
	}
	if op.err != nil {
		return nil, op.err
	}
	if q.To != 0 && q.From > q.To {
		q.From, q.To = q.To, q.From
	}
	return f.Router.Log(q)
}

func (f *Front) contexts(op *operation) (any, error) {
	q := op.query(defaultLimit)
	if op.err != nil {
		return nil, op.err
	}
	return f.Router.Contexts(q)
}

func (f *Front) load(op *operation) (any, error) { return f.Router.Load(op.text("application")) }

func (f *Front) logs(op *operation) (any, error) {
	q := op.query(defaultLogLimit)
	lines := monitor.LineQuery{Application: q.Application, Engine: q.Engine, After: q.Cursor, Follow: op.text("cursor") != "", Limit: q.Limit}
	if lines.Wait = op.wait(longestWait); op.err != nil {
		return nil, op.err
	}
	return f.Monitor.Lines(op.ctx, lines), nil
}

func (f *Front) request(op *operation) (any, error) {
	id := op.id()
	if op.err != nil {
		return nil, op.err
	}
	return f.Async.Find(id, op.owner)
}
