package dispatch

import (
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/filters"
)

// Ticket is a request's place in dispatch.
type Ticket struct {
	// Set before Submit.
	ID         uint64
	App        *Application
	Priority   int
	Filter     []byte
	Client     *Client // nil unless the clients map lists the requester
	ContextID  []byte  // empty for none
	NewContext bool    // open a context under ContextID
	EndContext bool
	StandIn    *StandIn // nil for a request
	Request    any      // the caller's

	// Engine is where the ticket runs or, while it waits, the one that it must run
	// on. Before Submit it may name a sticky or a lent engine.
	Engine *Engine

	Status  api.RequestStatus
	Arrived time.Duration
	Started time.Duration // when it left the queue

	share      int
	context    *Context
	lane       *lane
	place      int           // in its lane
	neighbours [2]neighbours // in each chain
	sticky     bool
	timedOut   bool // abandoned for a time limit
	overdue    bool // past MaxRunTime
}

// Client is the requesters that the clients map lists under the same servers.
type Client struct {
	Servers map[string]bool
}

// Context is the context that the ticket belongs to, or nil.
func (t *Ticket) Context() *Context { return t.context }

// before is the queue's order: priority, then arrival.
func (t *Ticket) before(other *Ticket) bool {
	return t.Priority > other.Priority || t.Priority == other.Priority && t.ID < other.ID
}

// lent reports whether another broker has dispatched the ticket already.
func (t *Ticket) lent() bool { return t.Engine != nil && t.Engine.Lent }

// findShare also says why no engine could ever run t.
func (t *Ticket) findShare() *api.Error {
	share, ok := t.App.settings.Filters.Admit(t.Filter)
	switch t.share = filters.Remainder; {
	case t.lent():
	case t.App.removed:
		return t.App.notFound()
	case ok:
		t.share = share
	case len(t.Filter) == 0:
		return api.Refused(api.FilterRefused, "the filters of %q take all of its threads; name one of them in %s", t.App.Name, api.HeaderFilter)
	default:
		return api.Refused(api.FilterRefused, "%q keeps no threads for the filter %.64q; name one that is in its Filters", t.App.Name, t.Filter)
	}
	return nil
}

// count adds t to the waiting tickets (+1), or takes it out (-1).
func (d *Dispatcher) count(t *Ticket, n int) {
	a := t.App
	switch a.waiting += n; {
	case t.StandIn == nil:
		d.charge(a, n)
	case n > 0:
		a.standIns[t] = struct{}{}
	default:
		delete(a.standIns, t)
	}
}

// charge changes the number of requests that count against QueueMaxSize.
func (d *Dispatcher) charge(a *Application, n int) {
	if a.pending += n; !a.settings.OwnQueue && !a.removed {
		d.queued += n
	}
}

// leave removes t from its application's tickets, with its final status.
func (t *Ticket) leave(err *api.Error) {
	a := t.App
	a.tickets.remove(t)
	switch {
	case t.StandIn != nil && t.Status == api.Pending:
		t.Status = api.Failed
		return
	case t.StandIn != nil:
		a.Counts.Total++
	}
	t.Status = a.Counts.End(err)
}

// End counts a request that has ended with err, or nil, and returns its final status.
func (c *Counts) End(err *api.Error) api.RequestStatus {
	switch {
	case err == nil:
		c.Completed++
		return api.Completed
	case err.Code == api.RequestCleared:
		c.Cleared++
		return api.Cleared
	case err.Code == api.AppInUse || err.Code == api.RequestTimeout:
		c.TimedOut++
	}
	c.Failed++
	return api.Failed
}
