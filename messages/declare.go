package messages

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/names"
)

// Limits and defaults of a declaration.
const (
	maxQueues        = 100_000
	maxSubscriptions = 1000 // of one queue

	defaultLease       = 30 * time.Second
	defaultAttempts    = 5
	defaultRetryDelay  = time.Second
	defaultMaxMessages = 10_000
)

func invalid(format string, args ...any) error { return api.Refused(api.BadRequest, format, args...) }

// badName makes a refusal of an error from package names.
func badName(err error) error {
	if err != nil {
		return invalid("%v", err)
	}
	return nil
}

// complete checks a declaration, and fills in its defaults.
func complete(spec *api.QueueSpec) error {
	spec.Storage, spec.Order = cmp.Or(spec.Storage, api.Guaranteed), cmp.Or(spec.Order, api.OrderNone)
	spec.Lease, spec.RetryDelay = cmp.Or(spec.Lease, api.Duration(defaultLease)), cmp.Or(spec.RetryDelay, api.Duration(defaultRetryDelay))
	spec.MaxAttempts = cmp.Or(spec.MaxAttempts, defaultAttempts)
	switch volatile := spec.Storage == api.Volatile; {
	case !volatile && spec.Storage != api.Guaranteed:
		return invalid("storage is %s or %s, not %.40q", api.Guaranteed, api.Volatile, spec.Storage)
	case spec.Order != api.OrderNone && spec.Order != api.OrderPublisher:
		return invalid("order is %s or %s, not %.40q", api.OrderNone, api.OrderPublisher, spec.Order)
	case spec.Lease < 0 || spec.RetryDelay < 0:
		return invalid("lease and retry_delay cannot be negative")
	case spec.MaxAttempts < 1 || spec.MaxAttempts > math.MaxUint16:
		return invalid("max_attempts is 1 to %d", math.MaxUint16)
	case spec.MaxMessages < 0 || spec.MaxMessages > 0 && !volatile:
		return invalid("max_messages is a positive number, and only for a volatile queue; a guaranteed one discards nothing")
	case spec.Application != "" && volatile:
		return invalid("a queue that feeds an application has no consumer to live for; make it guaranteed")
	case spec.Program != "" && spec.Application == "":
		return invalid("program needs application")
	case len(spec.Program) > 2048 || strings.ContainsFunc(spec.Program, func(r rune) bool { return r <= ' ' || r == 0x7f }):
		return invalid("program is a percent-encoded path of at most 2048 bytes")
	case len(spec.Subscriptions) > maxSubscriptions:
		return invalid("a queue has at most %d subscriptions", maxSubscriptions)
	case volatile:
		spec.MaxMessages = cmp.Or(spec.MaxMessages, defaultMaxMessages)
	}
	return nil
}

// Declare is DeclareAs for a queue that is nobody's.
func (c *Core) Declare(name string, spec api.QueueSpec) (view api.Queue, created bool, err error) {
	return c.DeclareAs(Maker{}, name, spec)
}

// DeclareAs makes a queue, or gives an existing one a new declaration. Its messages and its owner stay.
func (c *Core) DeclareAs(by Maker, name string, spec api.QueueSpec) (view api.Queue, created bool, err error) {
	if err := cmp.Or(badName(names.Check("queue", name, "")), complete(&spec)); err != nil {
		return view, false, err
	}
	filters, err := compile(spec.Subscriptions)
	if err != nil {
		return view, false, err
	}
	spec.Subscriptions = slices.Clone(spec.Subscriptions)
	d := definition{Name: name, Kind: clientQueue, QueueSpec: spec}
	err = c.do(func(s *state) error {
		q := s.queues[name]
		if err := s.admitMaker(by, q); err != nil {
			return err
		}
		switch created = q == nil; {
		case created && len(s.queues) >= maxQueues:
			return api.Refused(api.Conflict, "there are %d queues, which is the limit; delete some", maxQueues)
		case created:
		case q.Storage != spec.Storage:
			return api.Refused(api.Conflict, "the queue %q is %s; to change that, delete it first", name, q.Storage)
		case q.Order != spec.Order && q.size() > 0:
			return api.Refused(api.Conflict, "the order of the queue %q can change only while it has no messages and no dead letters", name)
		}
		// A consumer that declares its queue again can still drain a full store.
		if created || d.memory() > q.memory() {
			if err := s.admit(0, false); err != nil {
				return err
			}
		}
		if created {
			q = s.addQueue(s.lastQueue+1, definition{Name: name, Kind: clientQueue})
		}
		if created || by.Client.Is(q.Owner) && *by.Client != *q.Owner {
			q.Owner = by.Client
			c.routes.Store(nil)
		}
		if !slices.Equal(q.Subscriptions, spec.Subscriptions) || q.Application != spec.Application {
			c.routes.Store(nil)
		}
		q.touchLanes() // for the application that it fed, if any
		s.memory += d.memory() - q.memory()
		q.QueueSpec, q.filters, q.lastUsed = spec, filters, s.now()
		q.save()
		q.wakeAll()
		view = q.view(s.now())
		return nil
	})
	return view, created, err
}

// Delete removes a queue with its messages and dead letters.
func (c *Core) Delete(name string) (view api.Queue, err error) {
	var q *queue
	err = c.do(func(s *state) (err error) {
		if q, err = s.findOwn(name); err != nil {
			return err
		}
		if view = q.view(s.now()); view.Prepared > 0 {
			return api.Refused(api.Conflict, "a prepared transaction has messages in %q; commit it or roll it back first", name)
		}
		s.unlist(q)
		return nil
	})
	if err == nil {
		// If this fails, the next load drops the entries that have no queue.
		_, _ = c.inSlices(func(*state) (*queue, error) { return q, nil }, func(*entry) bool { return true }, false, (*state).purge)
	}
	return view, err
}

// unlist makes a queue unknown. Its entries are the caller's to remove.
func (s *state) unlist(q *queue) {
	if q.deleted = true; !q.volatile() {
		s.batch.Delete(q.key())
	}
	delete(s.queues, q.Name)
	if s.memory -= q.memory(); len(q.Subscriptions) > 0 {
		s.core.routes.Store(nil)
	}
	q.wakeAll()
}

// dropVolatile removes a volatile queue at once; its size is bounded.
func (s *state) dropVolatile(q *queue) {
	s.unlist(q)
	for _, e := range slices.Collect(q.entries()) {
		s.purge(e)
	}
}

// dropAbandoned removes the volatile queues that nobody has asked for during their lease.
func (s *state) dropAbandoned(now moment) {
	for _, q := range s.queues {
		if q.volatile() && q.consumers == 0 && q.counts[leased] == 0 && now.sub(q.lastUsed) > time.Duration(q.Lease) {
			s.dropVolatile(q)
		}
	}
}

// Pause stops or resumes a queue's deliveries. It still takes messages.
func (c *Core) Pause(name string, paused bool) (view api.Queue, err error) {
	err = c.do(func(s *state) error {
		q, err := s.findOwn(name)
		if err != nil {
			return err
		}
		q.Paused = paused
		q.save()
		q.wakeAll()
		view = q.view(s.now())
		return nil
	})
	return view, err
}

// Queue shows one queue.
func (c *Core) Queue(name string) (view api.Queue, err error) {
	err = c.do(func(s *state) error {
		q, err := s.find(name)
		if err == nil {
			view = q.view(s.now())
		}
		return err
	})
	return view, err
}

// Queues shows the clients' queues by name, and Unmatched while it has dead letters.
func (c *Core) Queues() (views []api.Queue, err error) {
	err = c.do(func(s *state) error {
		now := s.now()
		for _, name := range slices.Sorted(maps.Keys(s.queues)) {
			if q := s.queues[name]; q.Kind == clientQueue || q.Kind == unmatchedQueue && q.size() > 0 {
				views = append(views, q.view(now))
			}
		}
		return nil
	})
	return views, err
}
