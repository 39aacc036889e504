package messages

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/lowest"
	"github.com/mrb-broker/mrb/messages/store"
)

// Seen is a message and its state, as it was when it was looked at.
type Seen struct {
	Stored
	Attempt  int
	Priority int
	State    string
	Due      *time.Time // of a delayed one; when a dead letter became one
	Reason   api.Reason
	Detail   string

	record []byte
	key    []byte
	phase  phase
}

func (s *state) see(e *entry) *Seen {
	v := &Seen{Stored: Stored{ID: e.id}, Attempt: int(e.attempts), Priority: int(e.priority), State: e.phase.String(), key: e.key(), phase: e.phase}
	if e.phase == delayed || e.phase == dead {
		v.Due = new(s.wall(e.due))
	}
	if e.lane.queue.volatile() {
		v.record = s.bodies[e.id].record
	}
	return v
}

// complete reads what only the store has, once the entry is synced. It is called without the lock.
func (s *state) complete(v *Seen) (err error) {
	if v.phase == dead {
		value, err := get(s.store, nil, v.key)
		if err != nil {
			return err
		}
		_, _, why := readEntry(value, new(entry))
		v.Reason, v.Detail = why.reason, why.detail
	}
	if v.Stored, err = s.read(v.ID, v.record); v.Reason == api.ReasonDamaged && isLost(err) {
		return nil
	}
	return err
}

// list reads the entries that pick finds. Those that go meanwhile are left out.
func (c *Core) list(pick func(*state) ([]*entry, error)) ([]*Seen, error) {
	var from *state
	var seen []*Seen
	err := c.do(func(s *state) error {
		entries, err := pick(s)
		from = s
		for _, e := range entries {
			seen = append(seen, s.see(e))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	seen = slices.DeleteFunc(seen, func(v *Seen) bool {
		fault := from.complete(v)
		if errors.Is(fault, errDamaged) {
			v.Detail = fault.Error()
		} else if fault != nil && !errors.Is(fault, store.ErrNotFound) {
			err = unavailable(fault)
		}
		return errors.Is(fault, store.ErrNotFound)
	})
	return seen, err
}

// Browse returns a queue's messages, or its dead letters, by id from after cursor.
// next is 0 after the last. It changes nothing.
func (c *Core) Browse(name string, deadLetters bool, cursor uint64, limit int) (page []*Seen, next uint64, err error) {
	limit = max(limit, 1)
	page, err = c.list(func(s *state) ([]*entry, error) {
		q, err := s.find(name)
		if err != nil {
			return nil, err
		}
		found := lowest.After(q.entries(), func(e *entry) uint64 {
			if (e.phase == dead) != deadLetters {
				return 0
			}
			return e.id
		}, cursor, limit+1)
		size := 0
		for i, e := range found {
			if size += int(e.size); i == limit || i > 0 && size > batchBytes {
				next = found[i-1].id
				return found[:i], nil
			}
		}
		return found, nil
	})
	return page, next, err
}

// View is the message as the API shows it, without its body.
func (v *Seen) View() api.Message {
	return v.view(api.Message{Attempt: v.Attempt, Priority: v.Priority, State: v.State, Due: v.Due, Reason: v.Reason, Detail: v.Detail})
}

// View is the message as the API shows it, without its body.
func (d *Delivery) View() api.Message {
	return d.view(api.Message{Receipt: d.Receipt, Attempt: d.Attempt, Priority: d.Priority, Missed: d.Missed})
}

func (m *Stored) view(v api.Message) api.Message {
	v.ID, v.Topic, v.Publisher, v.Address, v.Time = m.ID, m.Topic, m.Publisher, m.Address, m.Time
	v.ContentType, v.Label, v.Size = m.Header.Get("Content-Type"), m.Header.Get(api.HeaderLabel), m.Size()
	return v
}

func errInterrupted() error {
	return api.Interrupted(api.StoreUnavailable, "the store has failed, and only some of the messages may have been changed; do it again")
}

// inSlices changes the entries that choose takes, as they are when it begins. It
// commits a slice at a time, so that other work goes on; with inOrder, the oldest first.
func (c *Core) inSlices(find func(*state) (*queue, error), choose func(*entry) bool, inOrder bool, apply func(*state, *entry)) (count api.Count, err error) {
	var q *queue
	var chosen []*entry
	err = c.do(func(s *state) (err error) {
		if q, err = find(s); err != nil {
			return err
		}
		for e := range q.entries() {
			if choose(e) {
				chosen = append(chosen, e)
			}
		}
		return nil
	})
	if inOrder {
		slices.SortFunc(chosen, func(a, b *entry) int { return cmp.Compare(b.id, a.id) })
	}
	// From the end, where a heap gives them up at no cost.
	for err == nil && len(chosen) > 0 {
		slice := chosen[max(0, len(chosen)-sweepSize):]
		chosen = chosen[:len(chosen)-len(slice)]
		err = c.do(func(s *state) error {
			if s != q.state {
				return errInterrupted()
			}
			for _, e := range slices.Backward(slice) {
				if e.phase != gone && choose(e) {
					apply(s, e)
					count.Count++
				}
			}
			return nil
		})
	}
	return count, err
}

// purge removes an entry in any phase.
func (s *state) purge(e *entry) {
	if l := e.lane.queue.leaseOf[e]; l != nil {
		s.endLease(l)
	}
	s.remove(e)
	s.notify(e.id)
}

// among returns a test for the ids; nil stands for all.
func among(ids []uint64) func(*entry) bool {
	sorted := slices.Sorted(slices.Values(ids))
	return func(e *entry) bool {
		_, found := slices.BinarySearch(sorted, e.id)
		return found || ids == nil
	}
}

// Purge removes a queue's waiting messages, or its dead letters: those with the ids or, for nil, all.
func (c *Core) Purge(name string, deadLetters bool, ids []uint64) (api.Count, error) {
	wanted := among(ids)
	return c.inSlices(func(s *state) (*queue, error) {
		if deadLetters {
			return s.find(name)
		}
		return s.findOwn(name)
	}, func(e *entry) bool {
		return wanted(e) && (deadLetters && e.phase == dead || !deadLetters && e.phase <= delayed)
	}, false, (*state).purge)
}

// Replay makes dead letters ready again, with all their attempts and no time to
// live. Unmatched ones go to the queues that subscribe to them now, if any do.
func (c *Core) Replay(name string, ids []uint64) (api.Count, error) {
	wanted := among(ids)
	if name == api.Unmatched {
		return c.rematch(wanted)
	}
	return c.inSlices(func(s *state) (*queue, error) { return s.find(name) },
		func(e *entry) bool { return e.phase == dead && wanted(e) }, true,
		func(s *state, e *entry) {
			lane := e.lane.key
			if lane[:1] == serialLane {
				lane = plainLane + lane[1:]
			}
			e.attempts, e.due, e.expires = 0, s.now(), 0
			s.changeLane(e, lane, ready)
			s.saveEntry(e, obituary{})
		})
}

func (c *Core) rematch(wanted func(*entry) bool) (count api.Count, err error) {
	var letters []*entry
	var from *state
	err = c.do(func(s *state) error {
		q, err := s.find(api.Unmatched)
		if from = s; err == nil {
			letters = slices.DeleteFunc(slices.Collect(q.entries()), func(e *entry) bool { return e.phase != dead || !wanted(e) })
		}
		return err
	})
	slices.SortFunc(letters, func(a, b *entry) int { return cmp.Compare(a.id, b.id) })
	for i := 0; err == nil && i < len(letters); i++ {
		if err = c.rematchOne(from, letters[i], &count); isLost(err) {
			err = nil
		}
	}
	if err != nil {
		return count, err
	}
	return count, c.do(func(s *state) error { // if the state is the same, all of that is synced
		if s != from {
			return errInterrupted()
		}
		return nil
	})
}

// rematchOne publishes a dead letter again and removes it, in one commit, for which it does not wait.
func (c *Core) rematchOne(from *state, e *entry, count *api.Count) error {
	m, err := from.read(e.id, nil)
	if isLost(err) {
		return err
	} else if err != nil {
		return errInterrupted()
	}
	d := &draft{Message: &Message{Envelope: m.Envelope, Priority: int(e.priority), Body: m.Body}}
	if m.Large != nil {
		d.Large = m.Large
	}
	if err := c.route(d); err != nil || len(d.queues) == 0 {
		return err
	}
	if err := d.takeBody(c, true, nil); err != nil {
		return err
	}
	c.change(func(s *state) error {
		if s == from && e.phase == dead && s.resolve(d) == nil && len(d.queues) > 0 {
			s.publish(d, s.now(), nil)
			s.remove(e)
			count.Count++
		}
		return nil
	}, func(error) {})
	d.upload.abandon(c)
	return nil
}
