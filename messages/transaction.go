package messages

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/names"
)

// heuristicAge is how long a transaction that its timeout has decided stays listed.
const heuristicAge = 10 * 24 * time.Hour

// Transaction is publishes and acknowledgements that happen all or not at all.
type Transaction struct {
	Publish     []*Message
	Ack         []api.Acknowledgement
	Key, Sender string // as in a Message

	Prepare   string // the name under which it stays open; "" commits it now
	Timeout   time.Duration
	OnTimeout string
	Owner     *api.Client // of a prepared one
}

// transaction is a prepared one, and its record. Its entries have ordinary
// records; being named here is what keeps them staged or held after a restart.
type transaction struct {
	api.Prepared
	Staged []address `json:"staged"`
	Held   []address `json:"held"`

	entries  []*entry
	deadline moment // of its timeout or, once that has decided it, of its listing
}

type address struct {
	Message uint64 `json:"message"`
	Queue   uint32 `json:"queue"`
}

func (t *transaction) key() []byte { return append([]byte{transactionRecord}, t.Name...) }

func (t *Transaction) check(limit int) error {
	switch size := len(t.Publish) + len(t.Ack); {
	case size == 0:
		return invalid("the transaction has nothing to publish or ack")
	case size > limit:
		return api.Refused(api.RequestTooLarge, "the transaction has %d publishes and acknowledgements, and MaxTransactionSize is %d", size, limit)
	case t.Prepare == "" && (t.Timeout != 0 || t.OnTimeout != ""):
		return invalid("timeout and on_timeout are for a transaction with prepare")
	case t.OnTimeout != "" && t.OnTimeout != api.Commit && t.OnTimeout != api.Rollback:
		return invalid("on_timeout is %s or %s", api.Rollback, api.Commit)
	case t.Prepare != "":
		return badName(names.Check("transaction", t.Prepare, ""))
	}
	return nil
}

// digest is of all that the transaction does.
func (t *Transaction) digest() (digest, error) {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q", t.Prepare, t.Ack)
	for _, m := range t.Publish {
		fmt.Fprintf(sum, "%q %q %d:", m.Topic, m.Queue, m.size())
		if _, err := io.Copy(sum, m.reader()); err != nil {
			return digest{}, err
		}
	}
	return digest(sum.Sum(nil)), nil
}

// Transact commits or prepares a transaction.
func (c *Core) Transact(t *Transaction) (result api.Transacted, err error) {
	settings := c.settings.Load()
	if err := t.check(settings.MaxTransactionSize); err != nil {
		return result, err
	}
	drafts := make([]*draft, len(t.Publish))
	for i, m := range t.Publish {
		drafts[i] = &draft{Message: m}
		defer drafts[i].upload.abandon(c)
		if err := c.prepare(drafts[i], len(t.Ack) > 0); err != nil {
			return result, err
		}
	}
	used := key{name: digestOf(t.Sender, "", "", t.Key)}
	if t.Key != "" {
		if used.content, err = t.digest(); err != nil {
			return result, err
		}
	}
	result.Published = []api.Published{}
	err = c.do(func(s *state) error {
		known, err := s.recall(t.Key, used.name, used.content)
		if result.Duplicate = known != nil; known != nil || err != nil {
			return err
		}
		leases, err := s.vet(t, drafts)
		if err != nil {
			return err
		}
		now := s.now()
		used.expires = now.add(settings.DuplicateWindow)
		s.remember(t.Key, used)
		result.Published = s.transact(t, drafts, leases, now)
		return nil
	})
	return result, err
}

// vet returns the leases that t acknowledges, or why any part of it cannot happen.
func (s *state) vet(t *Transaction, drafts []*draft) (leases []*lease, err error) {
	var cost int64
	for _, d := range drafts {
		if err := s.resolve(d); err != nil {
			return nil, err
		}
		cost += d.cost()
	}
	named := make(map[*lease]bool, len(t.Ack))
	for _, ack := range t.Ack {
		q, err := s.findOwn(ack.Queue)
		if err != nil {
			return nil, err
		}
		l := s.findLease(q, ack.Receipt)
		if l == nil || named[l] {
			return nil, errStale([]string{ack.Receipt}, "nothing of the transaction has happened")
		}
		leases, named[l] = append(leases, l), true
	}
	if t.Prepare != "" {
		if s.transactions[t.Prepare] != nil {
			return nil, api.Refused(api.Conflict, "a transaction named %q is listed already", t.Prepare)
		}
		open, limit := 0, s.core.settings.Load().MaxTransactions
		for _, other := range s.transactions {
			if other.Outcome == "" {
				open++
			}
		}
		if open >= limit {
			return nil, api.Refused(api.QueueLimit, "MaxTransactions (%d) are open; commit some, or roll them back", limit)
		}
	}
	// One that acknowledges is how a pipeline drains, so it may use the last of the budget.
	return leases, s.admit(cost, len(leases) > 0)
}

func (s *state) transact(t *Transaction, drafts []*draft, leases []*lease, now moment) []api.Published {
	published := make([]api.Published, len(drafts))
	open := &transaction{}
	for i, d := range drafts {
		published[i] = s.publish(d, now, &open.entries)
	}
	for _, l := range leases {
		s.move(s.endLease(l), held)
		open.entries = append(open.entries, l.entry)
	}
	if t.Prepare == "" {
		s.decide(open, api.Commit, now)
		return published
	}
	open.deadline = after(now, cmp.Or(t.Timeout, s.core.settings.Load().TransactionTimeout))
	open.Prepared = api.Prepared{
		Name: t.Prepare, Prepared: s.wall(now), Deadline: s.wall(open.deadline), OnTimeout: cmp.Or(t.OnTimeout, api.Rollback),
		Publishes: len(drafts), Acks: len(leases), Owner: t.Owner,
	}
	for _, e := range open.entries {
		switch at := (address{e.id, e.lane.queue.id}); {
		case e.lane.queue.volatile():
		case e.phase == staged:
			open.Staged = append(open.Staged, at)
		default:
			open.Held = append(open.Held, at)
		}
	}
	s.addTransaction(open)
	s.putJSON(open.key(), open)
	return published
}

func (s *state) addTransaction(t *transaction) {
	s.transactions[t.Name] = t
	s.memory += 4 * mappedMemory
}

func (s *state) removeTransaction(t *transaction) {
	delete(s.transactions, t.Name)
	s.memory -= 4 * mappedMemory
	s.batch.Delete(t.key())
}

func (s *state) decide(t *transaction, outcome string, now moment) {
	for _, e := range t.entries {
		switch commit := outcome == api.Commit; {
		case e.phase == staged && commit:
			s.arrive(e, now)
		case e.phase == staged:
			s.remove(e)
		case e.phase == held && commit:
			s.acknowledge(e)
		case e.phase == held:
			s.retry(e, 0, "its transaction was rolled back", now)
		}
	}
	t.Outcome, t.entries, t.Staged, t.Held = outcome, nil, nil, nil
}

// decideTransactions applies the timeouts, and unlists what they decided long ago.
func (s *state) decideTransactions(now moment) {
	for _, t := range s.transactions {
		switch {
		case t.deadline > now:
		case t.Outcome != "":
			s.removeTransaction(t)
		default:
			s.decide(t, t.OnTimeout, now)
			t.Heuristic, t.deadline = new(s.wall(now)), now.add(heuristicAge)
			s.putJSON(t.key(), t)
			s.report(Heuristic, "The prepared transaction %q has timed out, and the broker has decided: %s", t.Name, t.Outcome)
		}
	}
}

// Decide commits a prepared transaction or rolls it back. If its timeout has
// decided otherwise, that is an error, and it stays listed.
func (c *Core) Decide(name, outcome string) (api.Prepared, error) {
	return c.withTransaction(name, func(s *state, t *transaction) error {
		switch {
		case outcome != api.Commit && outcome != api.Rollback:
			return invalid("a transaction ends in %s or %s", api.Commit, api.Rollback)
		case t.Outcome == "":
			s.decide(t, outcome, s.now())
			s.removeTransaction(t)
		case t.Outcome != outcome:
			return api.Refused(api.Conflict, "the transaction %q timed out, and the broker decided: %s", name, t.Outcome)
		}
		return nil
	})
}

// Forget unlists a transaction that its timeout has decided.
func (c *Core) Forget(name string) (api.Prepared, error) {
	return c.withTransaction(name, func(s *state, t *transaction) error {
		if t.Outcome == "" {
			return api.Refused(api.Conflict, "the transaction %q is open; commit it or roll it back", name)
		}
		s.removeTransaction(t)
		return nil
	})
}

// NoTransaction is the error for a prepared transaction that is not there.
func NoTransaction(name string) error {
	return api.Refused(api.NotFound, "no transaction named %.100q is open: it was never prepared, or has been committed or rolled back", name)
}

func (c *Core) withTransaction(name string, apply func(*state, *transaction) error) (view api.Prepared, err error) {
	err = c.do(func(s *state) error {
		t := s.transactions[name]
		if t == nil {
			return NoTransaction(name)
		}
		err := apply(s, t)
		view = t.Prepared
		return err
	})
	return view, err
}

// Transactions lists the open ones, and those that their timeout has decided.
func (c *Core) Transactions() (views []api.Prepared, err error) {
	err = c.do(func(s *state) error {
		for _, name := range slices.Sorted(maps.Keys(s.transactions)) {
			views = append(views, s.transactions[name].Prepared)
		}
		return nil
	})
	return views, err
}
