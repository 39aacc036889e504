package dispatch

import (
	"slices"
	"time"
)

// lane holds the waiting tickets that the same engines could take. If the first
// cannot run, none of them can, so a ticket that cannot run never stands in the
// way of one that can.
type lane struct {
	share   int
	client  *Client
	home    *[]*lane // its application's lanes, or those of the engine that its tickets wait for
	tickets ranking[*Ticket]
	place   int // among the stirred lanes
}

// before is the order in which lanes get threads. It holds across applications,
// which matters when they compete for the floating pool. Lent engines are outside
// the pool, so their lanes go first and never wait for it.
func (l *lane) before(other *lane) bool {
	t, u := l.tickets.first(), other.tickets.first()
	if t.lent() != u.lent() {
		return t.lent()
	}
	return t.before(u)
}

const maxSpareLanes = 16

func (d *Dispatcher) enqueue(t *Ticket) {
	t.lane = d.laneOf(t)
	t.lane.tickets.file(t)
	d.stirred.file(t.lane)
}

func (d *Dispatcher) laneOf(t *Ticket) (l *lane) {
	home := &t.App.lanes
	if t.Engine != nil {
		home = &t.Engine.lanes
	}
	for _, l := range *home {
		if l.share == t.share && l.client == t.Client {
			return l
		}
	}
	if n := len(d.spareLanes); n > 0 {
		l, d.spareLanes = d.spareLanes[n-1], d.spareLanes[:n-1]
	} else {
		l = &lane{tickets: ranking[*Ticket]{before: (*Ticket).before, place: func(t *Ticket) *int { return &t.place }}}
	}
	l.share, l.client, l.home = t.share, t.Client, home
	*home = append(*home, l)
	return l
}

// dequeue takes t out of its lane, if it is in one.
func (d *Dispatcher) dequeue(t *Ticket) {
	l := t.lane
	if l == nil {
		return
	}
	t.lane = nil
	if l.tickets.drop(t); l.tickets.Len() > 0 {
		if l.place > 0 {
			d.stirred.file(l)
		}
		return
	}
	if l.place > 0 {
		d.stirred.drop(l)
	}
	*l.home, l.home = without(*l.home, l), nil
	if len(d.spareLanes) < maxSpareLanes {
		d.spareLanes = append(d.spareLanes, l)
	}
}

// stir has the next schedule look at lanes, whose tickets may be able to run now.
func (d *Dispatcher) stir(lanes []*lane) {
	for _, l := range lanes {
		d.stirred.file(l)
	}
}

// schedule starts every ticket that can run. It is the last step of each change,
// so that it never sees half of one. Lanes stay stirred while the pool is empty.
func (d *Dispatcher) schedule(now time.Duration) {
	for d.stirred.Len() > 0 {
		t := d.stirred.first().tickets.first()
		if d.waitsForPool(t) {
			return
		}
		if e := d.pick(t, now); e != nil {
			d.start(t, e, now)
		} else {
			d.stirred.drop(t.lane)
		}
	}
}

func (d *Dispatcher) waitsForPool(t *Ticket) bool {
	return d.settings.FloatingLicense && d.busy >= d.licensed && !t.lent()
}

func without[T comparable](items []T, item T) []T {
	return slices.DeleteFunc(items, func(other T) bool { return other == item })
}
