package dispatch

import (
	"container/list"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/mrb-broker/mrb/api"
)

// Context keeps a run of tickets on one engine, one at a time, in arrival order.
type Context struct {
	ID     string
	Number uint64
	App    *Application
	Engine *Engine // nil until its first ticket starts
	Reason string  // why it closed; "" while it is open
	Opener any     // the caller's

	tickets  chain // only the first is in a lane, or runs
	idle     *list.Element
	opened   time.Duration
	lastUsed time.Duration
	served   uint64
	ran      time.Duration
}

// joinContext opens or finds the context that t names.
func (d *Dispatcher) joinContext(t *Ticket, now time.Duration) *api.Error {
	if len(t.ContextID) == 0 {
		return nil
	}
	c, err := d.findContext(t)
	switch {
	case err == nil: // also for a new one, whose stored request is tried again
	case t.NewContext && len(d.contexts) >= d.settings.MaxContexts:
		return api.Refused(api.ContextLimit, "%d contexts are open; close them with %s, lower ContextTimeout or raise MaxContexts", len(d.contexts), api.HeaderContextEnd)
	case t.NewContext:
		d.lastContext++
		c = &Context{ID: string(t.ContextID), Number: d.lastContext, App: t.App, tickets: chain{of: ofContext}, opened: now}
		d.contexts[c.ID] = c
	default:
		return err
	}
	if c.idle != nil {
		d.idleContexts.Remove(c.idle)
		c.idle = nil
	}
	t.context, t.Engine = c, c.Engine
	c.tickets.add(t)
	return nil
}

// findContext returns the open context that t names.
func (d *Dispatcher) findContext(t *Ticket) (*Context, *api.Error) {
	if c := d.contexts[string(t.ContextID)]; c != nil && c.App == t.App {
		return c, nil
	}
	return nil, errNoContext
}

var errNoContext = api.Refused(api.ContextNotFound, "the application has no such context: it was closed, timed out or lost with its engine; open another with %s: %s", api.HeaderContext, api.NewContext)

// heldBack reports whether t must wait for an earlier ticket of its context.
func (t *Ticket) heldBack() bool { return t.neighbours[ofContext].older != nil }

// advance takes an ended ticket out of its context, and queues the next.
func (d *Dispatcher) advance(t *Ticket, ran bool, now time.Duration) {
	c := t.context
	if c == nil {
		return
	}
	first := !t.heldBack()
	c.tickets.remove(t)
	c.lastUsed = now
	if ran {
		c.served++
		c.ran += now - t.Started
	}
	switch {
	case c.Reason != "":
	case ran && t.EndContext:
		d.closeContext(c, "ended by its requester", now)
	case t.NewContext && t.Status != api.Completed:
		d.closeContext(c, "its first request failed", now)
	case c.tickets.length == 0:
		c.idle = d.idleContexts.PushBack(c)
	case first:
		c.tickets.oldest.Engine = c.Engine
		d.enqueue(c.tickets.oldest)
	}
}

// unbind frees a context from an engine that never saw it.
func (c *Context) unbind() {
	delete(c.Engine.contexts, c)
	c.Engine = nil
}

// CloseContext closes c. A ticket of it that runs may finish; those that wait are refused.
func (d *Dispatcher) CloseContext(c *Context, reason string, now time.Duration) {
	if d.closeContext(c, reason, now); c.Engine != nil {
		d.settle(c.Engine, now)
	}
}

func (d *Dispatcher) closeContext(c *Context, reason string, now time.Duration) {
	c.Reason = reason
	delete(d.contexts, c.ID)
	if c.idle != nil {
		d.idleContexts.Remove(c.idle)
	}
	for _, t := range slices.Backward(slices.Collect(c.tickets.all())) {
		if t.Status == api.Pending {
			d.withdraw(t, c.lost(), now)
		}
	}
	if c.Engine != nil {
		delete(c.Engine.contexts, c)
		d.act(Action{Kind: CloseContext, Context: c, Engine: c.Engine})
	}
}

func (c *Context) lost() *api.Error {
	return api.Refused(api.ContextNotFound, "the context has closed (%s); open another with %s: %s", c.Reason, api.HeaderContext, api.NewContext)
}

// Contexts yields the open contexts, in no order.
func (d *Dispatcher) Contexts() iter.Seq[*Context] { return maps.Values(d.contexts) }

// View returns the part of the context's view that dispatch knows. epoch is time zero.
func (c *Context) View(epoch time.Time, now time.Duration) api.Context {
	v := api.Context{
		Number: c.Number, Application: c.App.Name, Opened: epoch.Add(c.opened),
		Pending: c.tickets.length, Served: c.served, RunMS: api.Milliseconds(c.ran),
	}
	if c.Engine != nil {
		v.Engine = c.Engine.ID
	}
	if c.tickets.length == 0 {
		v.IdleMS = api.Milliseconds(now - c.lastUsed)
	} else if t := c.tickets.oldest; t.Status == api.Executing {
		v.Request, v.Pending = t.ID, v.Pending-1
	}
	return v
}
