package dispatch

import "iter"

// A ticket is in its application's chain, and maybe in its context's.
const (
	ofApplication = iota
	ofContext
)

// chain is tickets in arrival order, linked through themselves.
type chain struct {
	of             int
	oldest, newest *Ticket
	length         int
}

type neighbours struct{ older, newer *Ticket }

func (c *chain) add(t *Ticket) {
	if t.neighbours[c.of].older = c.newest; c.newest != nil {
		c.newest.neighbours[c.of].newer = t
	} else {
		c.oldest = t
	}
	c.newest = t
	c.length++
}

func (c *chain) remove(t *Ticket) {
	n := t.neighbours[c.of]
	if n.older != nil {
		n.older.neighbours[c.of].newer = n.newer
	} else {
		c.oldest = n.newer
	}
	if n.newer != nil {
		n.newer.neighbours[c.of].older = n.older
	} else {
		c.newest = n.older
	}
	t.neighbours[c.of] = neighbours{}
	c.length--
}

func (c *chain) all() iter.Seq[*Ticket] {
	return func(yield func(*Ticket) bool) {
		for t := c.oldest; t != nil && yield(t); {
			t = t.neighbours[c.of].newer
		}
	}
}
