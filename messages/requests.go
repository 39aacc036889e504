package messages

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"slices"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/lowest"
)

// A stored request is a message in its application's own queue. Its result is a
// message too, under the same id with resultBit set, in a queue where it only
// expires.

const resultBit = 1 << 63

// RequestQueue is the name under which an application's stored requests are shown, and their dead letters handled.
func RequestQueue(application string) string { return "$requests:" + application }

// RequestLimits holds for one application.
type RequestLimits struct {
	MaxAttempts int
	RetryDelay  time.Duration
	ResultTTL   time.Duration
}

// Request is a request to store.
type Request struct {
	Message
	Application string
	Lane        string // requests with the same one wait for the same thing
	InOrder     bool   // those of the lane run one at a time, as they came
	Content     []byte // what, beside the body, must be the same under one Key
	// Admit, if set, is asked, with the Core locked, unless the request is a duplicate.
	Admit func() error
}

// Submitted names a stored request. The secret admits to its result.
type Submitted struct {
	ID        uint64
	Secret    string
	Duplicate bool
}

// Submit stores a request, and calls done as Publish does.
func (c *Core) Submit(r *Request, done func(Submitted, error)) {
	d := &draft{Message: &r.Message, lane: plainLane + r.Lane}
	if r.InOrder {
		d.lane = orderedLane + r.Lane
	}
	if err := d.takeBody(c, false, r.Content); err != nil {
		done(Submitted{}, err)
		return
	}
	name, result := digestOf(d.Sender, "", RequestQueue(r.Application), d.Key), Submitted{Secret: rand.Text()}
	c.change(func(s *state) error {
		if known, err := s.recall(d.Key, name, d.content); known != nil || err != nil {
			if known != nil {
				result = Submitted{known.id, known.secret, true}
			}
			return err
		}
		if err := cmp.Or(s.resolve(d), s.admit(d.cost(), false)); err != nil {
			return err
		}
		if r.Admit != nil {
			if err := r.Admit(); err != nil {
				return err
			}
		}
		q := s.ownQueue(definition{Name: RequestQueue(r.Application), Kind: requestQueue, QueueSpec: api.QueueSpec{Application: r.Application}})
		now := s.now()
		result.ID, d.Secret, d.queues = c.opts.NextID(), result.Secret, []*queue{q}
		s.insert(result.ID, d, now, nil)
		s.remember(d.Key, key{name: name, content: d.content, id: result.ID, secret: result.Secret, expires: now.add(s.limitsOf(q).ResultTTL)})
		return nil
	}, func(err error) { done(result, err) })
	d.upload.abandon(c)
}

// conclude replaces a stored request with its result, whose envelope has the same Secret.
func (s *state) conclude(e *entry, result *draft) {
	result.TTL = s.limitsOf(e.lane.queue).ResultTTL
	result.queues = []*queue{s.ownQueue(definition{Name: "$results", Kind: resultQueue})}
	s.acknowledge(e)
	s.insert(e.id|resultBit, result, s.now(), nil)
	s.notify(e.id)
}

// notify wakes those who wait for a stored request to end.
func (s *state) notify(id uint64) {
	for _, watcher := range s.watchers[id] {
		close(watcher)
	}
	delete(s.watchers, id)
}

// Progress is a stored request or, once that has Ended, its result.
type Progress struct {
	*Seen
	Application string // until it has ended
	Ended       bool
}

// Admits reports whether secret is the request's.
func (p *Progress) Admits(secret string) bool {
	return p.Secret != "" && subtle.ConstantTimeCompare([]byte(secret), []byte(p.Secret)) == 1
}

// Look returns how far a stored request has come.
func (c *Core) Look(id uint64) (p Progress, err error) {
	// The request's record goes when its result comes, which may be between the two steps of a look.
	for range 2 {
		found, err := c.list(func(s *state) ([]*entry, error) {
			if e := s.requests[id&^resultBit]; e != nil {
				p.Application, p.Ended = e.lane.queue.Application, false
				return []*entry{e}, nil
			} else if e := s.requests[id|resultBit]; e != nil {
				p.Application, p.Ended = "", true
				return []*entry{e}, nil
			}
			return nil, nil
		})
		if err != nil {
			return p, err
		} else if len(found) > 0 {
			p.Seen = found[0]
			p.ID &^= resultBit
			return p, nil
		}
	}
	return p, errNoRequest()
}

// Unended is Look for a request that has not ended. For any other id it waits for
// no commit, so it answers while the disk hangs.
func (c *Core) Unended(id uint64) (p Progress, err error) {
	err = c.look(func(s *state) error {
		if s.requests[id&^resultBit] == nil {
			return errNoRequest()
		}
		return nil
	})
	if err != nil {
		return p, err
	}
	if p, err = c.Look(id); err == nil && p.Ended {
		err = errNoRequest()
	}
	return p, err
}

// Verify reads all of a large body, and returns an error if any of it is damaged.
func (m *Stored) Verify() error { return m.Large.verify() }

// Await returns when the request has ended or is a dead letter, the store has failed, or ctx has ended.
func (c *Core) Await(ctx context.Context, id uint64) {
	var from *state
	ended := make(chan struct{})
	_ = c.look(func(s *state) error { // Look reports a store that is down
		if e := s.requests[id]; e != nil && e.phase != dead {
			from, s.watchers[id] = s, append(s.watchers[id], ended)
		}
		return nil
	})
	if from == nil {
		return
	}
	select {
	case <-ended:
	case <-from.dropped:
	case <-ctx.Done():
		c.mu.Lock()
		defer c.mu.Unlock()
		if from.watchers[id] = slices.DeleteFunc(from.watchers[id], func(w chan struct{}) bool { return w == ended }); len(from.watchers[id]) == 0 {
			delete(from.watchers, id)
		}
	}
}

// Cancel gives a request that has not ended this result in its place. An attempt
// that runs can no longer finish. It reports whether there was such a request.
func (c *Core) Cancel(id uint64, result Envelope, body []byte) (cancelled bool, err error) {
	err = c.do(func(s *state) error {
		e := s.requests[id&^resultBit]
		if cancelled = e != nil && e.phase != dead; cancelled {
			if l := e.lane.queue.leaseOf[e]; l != nil {
				s.endLease(l)
			}
			s.conclude(e, &draft{Message: &Message{Envelope: result}, small: body})
		}
		return nil
	})
	return cancelled, err
}

// Discard removes a request's result, or its dead letter.
func (c *Core) Discard(id uint64) error {
	return c.do(func(s *state) error {
		if e := s.requests[id|resultBit]; e != nil {
			s.remove(e)
		} else if e := s.requests[id]; e != nil && e.phase == dead {
			s.remove(e)
		}
		return nil
	})
}

// Prioritize changes the priority of a request that waits, and reports whether it does.
func (c *Core) Prioritize(id uint64, priority int) (waits bool, err error) {
	if err := checkPriority(priority); err != nil {
		return false, err
	}
	err = c.do(func(s *state) error {
		e := s.requests[id&^resultBit]
		if waits = e != nil && e.phase <= delayed; waits {
			e.priority = uint8(priority)
			s.move(e, e.phase)
			s.saveEntry(e, obituary{})
		}
		return nil
	})
	return waits, err
}

// Waiting returns up to limit of the stored requests that wait, of one application
// or of all, by a position that the caller works out, from after cursor. If none waits,
// it waits for no commit.
func (c *Core) Waiting(application string, position func(id uint64, priority int) uint64, cursor uint64, limit int) (waiting []Progress, err error) {
	selected := func(q *queue) bool {
		return q.Kind == requestQueue && (application == "" || q.Application == application)
	}
	total := 0
	err = c.look(func(s *state) error {
		for _, q := range s.queues {
			if selected(q) {
				total += q.counts[ready] + q.counts[delayed]
			}
		}
		return nil
	})
	if total == 0 {
		return nil, err
	}
	applications := map[uint64]string{}
	seen, err := c.list(func(s *state) ([]*entry, error) {
		found := lowest.After(func(yield func(*entry) bool) {
			for _, q := range s.queues {
				if selected(q) {
					q.entries()(yield)
				}
			}
		}, func(e *entry) uint64 {
			if e.phase > delayed {
				return 0
			}
			return position(e.id, int(e.priority))
		}, cursor, limit)
		for _, e := range found {
			applications[e.id] = e.lane.queue.Application
		}
		return found, nil
	})
	for _, v := range seen {
		waiting = append(waiting, Progress{Seen: v, Application: applications[v.ID]})
	}
	return waiting, err
}
