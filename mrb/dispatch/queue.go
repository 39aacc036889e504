package dispatch

import (
	"container/heap"
	"slices"
	"time"
)

// lane holds the waiting tickets that the same engines could take, first ticket
// on top. If that one cannot run, none of them can, so a ticket that cannot run
// never stands in the way of one that can.
type lane struct {
	share   int
	client  *Client
	engine  *Engine
	tickets []*Ticket
}

func (l *lane) Len() int           { return len(l.tickets) }
func (l *lane) Less(i, j int) bool { return l.tickets[i].before(l.tickets[j]) }

func (l *lane) Swap(i, j int) {
	l.tickets[i], l.tickets[j] = l.tickets[j], l.tickets[i]
	l.tickets[i].place, l.tickets[j].place = i, j
}

func (l *lane) Push(x any) {
	t := x.(*Ticket)
	t.lane, t.place = l, len(l.tickets)
	l.tickets = append(l.tickets, t)
}

func (l *lane) Pop() any {
	last := len(l.tickets) - 1
	t := l.tickets[last]
	t.lane, l.tickets[last] = nil, nil
	l.tickets = l.tickets[:last]
	return t
}

const maxSpareLanes = 16

func (d *Dispatcher) enqueue(t *Ticket) {
	a := t.App
	for _, l := range a.lanes {
		if l.share == t.share && l.client == t.Client && l.engine == t.Engine {
			heap.Push(l, t)
			return
		}
	}
	var l *lane
	if n := len(d.spareLanes); n > 0 {
		l, d.spareLanes = d.spareLanes[n-1], d.spareLanes[:n-1]
	} else {
		l = new(lane)
	}
	l.share, l.client, l.engine = t.share, t.Client, t.Engine
	a.lanes = append(a.lanes, l)
	heap.Push(l, t)
}

// dequeue takes t out of its lane, if it is in one.
func (d *Dispatcher) dequeue(t *Ticket) {
	l := t.lane
	if l == nil {
		return
	}
	if heap.Remove(l, t.place); len(l.tickets) == 0 {
		i := slices.Index(t.App.lanes, l)
		t.App.lanes = slices.Delete(t.App.lanes, i, i+1)
		if len(d.spareLanes) < maxSpareLanes {
			d.spareLanes = append(d.spareLanes, l)
		}
	}
}

// next returns the first ticket that can run now, and where. It considers only
// those that come before rival, and otherwise returns rival and its engine.
func (d *Dispatcher) next(a *Application, rival *Ticket, on *Engine, now time.Duration) (*Ticket, *Engine) {
	for _, l := range a.lanes {
		if t := l.tickets[0]; rival == nil || t.before(rival) {
			if e := d.pick(t, now); e != nil {
				rival, on = t, e
			}
		}
	}
	return rival, on
}

// schedule starts every ticket of a that can run.
func (d *Dispatcher) schedule(a *Application, now time.Duration) {
	for t, e := d.next(a, nil, nil, now); t != nil; t, e = d.next(a, nil, nil, now) {
		d.start(t, e, now)
	}
}

// scheduleAll starts every ticket that can run, in one order across applications,
// which matters when they compete for floating threads.
func (d *Dispatcher) scheduleAll(now time.Duration) {
	for {
		var t *Ticket
		var e *Engine
		for _, a := range d.apps {
			t, e = d.next(a, t, e, now)
		}
		if t == nil {
			return
		}
		d.start(t, e, now)
	}
}
