package front

import (
	"net/http"
	"strconv"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/names"
	"github.com/mrb-broker/mrb/messages"
	"github.com/mrb-broker/mrb/monitor/audit"
	"github.com/mrb-broker/mrb/mrb/access"
)

const transactionsPath = "/messages/transactions"

// messageEndpoints are on both ports, and on a requester's link. The busiest come first.
func messageEndpoints() []endpoint {
	const (
		get, post, remove = http.MethodGet, http.MethodPost, http.MethodDelete
		read, use         = access.ReadQueues, access.UseQueues
		queue, stored     = "/messages/queues/{name}", "/messages/applications/{name}"
	)
	settles := func(summary string) usage {
		return gives[api.Count](summary).takes(api.Receipts{}).audited(audit.Messages)
	}
	selects := func(summary string) usage {
		return gives[api.Count](summary).takes(api.Selection{}).audited(audit.Queues)
	}
	browses := func(summary string) usage { return gives[api.Page[api.Message]](summary, "limit", "cursor") }
	return []endpoint{
		{post, "/messages/topics/{name}", access.Send, toTopic.serve, gives[api.Published]("Publish the body to every queue that subscribes").publishes(toTopic)},
		{post, queue, access.Send, toQueue.serve, gives[api.Published]("Deliver the body to this queue alone").publishes(toQueue)},
		{post, queue + "/ack", use, (*Front).acknowledge, settles("Remove delivered messages for good")},
		{post, queue + "/nack", use, settle((*messages.Core).Nack), settles("Fail the attempts")},
		{post, queue + "/return", use, settle((*messages.Core).Return), settles("Give messages back untried")},
		{post, queue + "/extend", use, settle((*messages.Core).Extend), settles("Renew leases")},
		{post, queue + "/receive", use, (*Front).receive, gives[api.Page[api.Message]]("Take messages under a lease", "max", "wait").lasting().audited(audit.Messages)},
		{post, queue + "/consume", use, (*Front).consume, streams(streamType, "Have messages pushed, for as long as the reply is read", "window").lasting().audited(audit.Messages)},
		{get, "/messages/queues", read, (*Front).listQueues, gives[api.Page[api.Queue]]("List the queues", "limit", "cursor")},
		{http.MethodPut, queue, access.MakeQueues, (*Front).declare, gives[api.Queue]("Make a queue, or declare it anew").takes(api.QueueSpec{}).audited(audit.Queues)},
		{get, queue, read, ofQueue.show, gives[api.Queue]("Show a queue")},
		{remove, queue, use, (*Front).deleteQueue, gives[api.Queue]("Remove a queue and all that it holds").audited(audit.Queues)},
		{post, queue + "/pause", use, pauseQueue(true), gives[api.Queue]("Stop deliveries").audited(audit.Queues)},
		{post, queue + "/resume", use, pauseQueue(false), gives[api.Queue]("Undo a pause").audited(audit.Queues)},
		{get, queue + "/messages", use, ofQueue.browse(false), browses("List messages without taking them")},
		{post, queue + "/purge", use, ofQueue.purge(false), selects("Remove waiting messages")},
		{get, queue + "/dead", use, ofQueue.browse(true), browses("List the dead letters")},
		{post, queue + "/dead/replay", use, ofQueue.replay, selects("Make dead letters ready again")},
		{post, queue + "/dead/purge", use, ofQueue.purge(true), selects("Remove dead letters")},
		{get, stored, access.Read, ofApplication.show, gives[api.Queue]("Count an application's asynchronous requests")},
		{get, stored + "/dead", access.Control, ofApplication.browse(true), browses("List the asynchronous requests that are dead letters")},
		{post, stored + "/dead/replay", access.Control, ofApplication.replay, selects("Run them again")},
		{post, stored + "/dead/purge", access.Control, ofApplication.purge(true), selects("Remove them")},
		{post, transactionsPath, access.Send, (*Front).transact, gives[api.Transacted]("Publish and acknowledge, all or none").takes(api.Transaction{}).carrying(manyMessages).audited(audit.Messages)},
		{get, transactionsPath, read, (*Front).listTransactions, gives[api.Page[api.Prepared]]("List the prepared transactions", "limit", "cursor")},
		{post, transactionsPath + "/{name}/commit", use, decide(api.Commit), gives[api.Prepared]("Commit a prepared transaction").audited(audit.Queues)},
		{post, transactionsPath + "/{name}/rollback", use, decide(api.Rollback), gives[api.Prepared]("Roll a prepared transaction back").audited(audit.Queues)},
		{remove, transactionsPath + "/{name}", use, (*Front).forget, gives[api.Prepared]("Unlist a transaction that its timeout has decided").audited(audit.Queues)},
	}
}

func (f *Front) listQueues(op *operation) (any, error) {
	q := op.query(defaultLimit)
	if op.err != nil {
		return nil, op.err
	}
	views, err := f.Messages.Queues()
	return pageAt(visible(op, views, func(v api.Queue) *api.Client { return v.Owner }), q), err
}

func (f *Front) declare(op *operation) (any, error) {
	var spec api.QueueSpec
	if op.decode(&spec); op.err != nil {
		return nil, op.err
	}
	if err := op.denied(op.permit.MayDeclare(&spec)); err != nil {
		return nil, err
	}
	if spec.Application != "" {
		if _, err := f.Router.Route([]byte(spec.Application)); err != nil {
			return nil, err
		}
	}
	view, _, err := f.Messages.DeclareAs(messages.Maker{Client: op.permit.Client(), Confined: op.permit.Confined}, op.parameter, spec)
	return view, err
}

func (f *Front) deleteQueue(op *operation) (any, error) { return f.Messages.Delete(op.parameter) }

func pauseQueue(paused bool) handler {
	return func(f *Front, op *operation) (any, error) { return f.Messages.Pause(op.parameter, paused) }
}

// holder says whose messages a path names: a client's queue's, or an application's asynchronous requests.
type holder bool

const ofQueue, ofApplication holder = false, true

// queue returns the core's name for them. It is "" for a queue that has never had to exist, and so is empty.
func (h holder) queue(f *Front, op *operation) string {
	name, known := op.parameter, op.parameter == api.Unmatched
	if h == ofApplication {
		route, _ := f.Router.Route([]byte(name))
		name, known = messages.RequestQueue(names.Key(name)), route != nil
	} else if !known {
		if err := names.Check("queue", name, ""); err != nil {
			op.fail("%v", err)
		}
	}
	switch _, err := f.Messages.Queue(name); {
	case err == nil || op.err != nil:
	case api.AsError(err).Code != api.NotFound || h == ofQueue && !known:
		op.err = err
	case !known:
		_, op.err = f.Router.Route([]byte(op.parameter))
	default:
		return ""
	}
	return name
}

func (h holder) show(f *Front, op *operation) (reply any, err error) {
	view := api.Queue{QueueSpec: api.QueueSpec{Subscriptions: []api.Subscription{}}}
	if name := h.queue(f, op); name != "" && op.err == nil {
		view, op.err = f.Messages.Queue(name)
	}
	view.Name = op.parameter
	return view, op.err
}

func (h holder) browse(dead bool) handler {
	return func(f *Front, op *operation) (any, error) {
		page := api.Page[api.Message]{Items: []api.Message{}}
		q, name := op.query(defaultLogLimit), h.queue(f, op)
		if name == "" || op.err != nil {
			return page, op.err
		}
		seen, next, err := f.Messages.Browse(name, dead, q.Cursor, q.Limit)
		for _, m := range seen {
			view := m.View()
			if m.Large == nil {
				view.Content = api.ContentOf(m.Body)
			}
			page.Items = append(page.Items, view)
		}
		if next != 0 {
			page.Next = strconv.FormatUint(next, 10)
		}
		return page, err
	}
}

// change applies an operation to the messages that the body selects.
func (h holder) change(f *Front, op *operation, apply func(name string, ids []uint64) (api.Count, error)) (any, error) {
	var selection api.Selection
	op.decode(&selection)
	name := h.queue(f, op)
	if name == "" || op.err != nil {
		return api.Count{}, op.err
	}
	return apply(name, selection.IDs)
}

func (h holder) purge(dead bool) handler {
	return func(f *Front, op *operation) (any, error) {
		return h.change(f, op, func(name string, ids []uint64) (api.Count, error) { return f.Messages.Purge(name, dead, ids) })
	}
}

func (h holder) replay(f *Front, op *operation) (any, error) {
	return h.change(f, op, f.Messages.Replay)
}
