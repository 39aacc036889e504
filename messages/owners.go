package messages

import "github.com/mrb-broker/mrb/api"

// This file is whose a queue or a prepared transaction is. What an owner may have is for Settings.Takes to say.

// maxOwnQueues bounds the queues of one owner.
const maxOwnQueues = 1000

// Maker is who declares a queue.
type Maker struct {
	Client *api.Client // owns it, if it is new; nil for nobody
	// Confined holds the maker to its own queues, and to a number of them.
	Confined bool
}

// admitMaker returns an error unless the maker may declare q, which is nil if it is new.
func (s *state) admitMaker(by Maker, q *queue) error {
	if !by.Confined || q != nil && by.Client.Is(q.Owner) {
		return nil
	} else if q != nil {
		return api.Refused(api.AccessDenied, "the name %q is not free; choose another", q.Name)
	}
	own := 0
	for _, other := range s.queues {
		if by.Client.Is(other.Owner) {
			own++
		}
	}
	if own >= maxOwnQueues {
		return api.Refused(api.Conflict, "this client has %d queues, which is the limit; delete some", maxOwnQueues)
	}
	return nil
}

// takes reports whether a queue with this owner, which feeds this application if any, may have the message.
func (s *Settings) takes(owner *api.Client, application string, e *Envelope) bool {
	return owner == nil || s.Takes == nil || s.Takes(owner, application, e.Topic, e.Header.Get(api.HeaderLabel))
}

// QueueOwner returns nil for a queue that is nobody's, or is not there. It waits for no commit.
func (c *Core) QueueOwner(name string) (owner *api.Client, err error) {
	err = c.look(func(s *state) error {
		if q := s.queues[name]; q != nil {
			owner = q.Owner
		}
		return nil
	})
	return owner, err
}

// TransactionOwner is QueueOwner for a prepared transaction.
func (c *Core) TransactionOwner(name string) (owner *api.Client, err error) {
	err = c.look(func(s *state) error {
		if t := s.transactions[name]; t != nil {
			owner = t.Owner
		}
		return nil
	})
	return owner, err
}

// Leased returns the messages that a queue's receipts stand for, without those of stale ones.
func (c *Core) Leased(queue string, receipts []string) ([]*Seen, error) {
	return c.list(func(s *state) (entries []*entry, err error) {
		q, err := s.findOwn(queue)
		if err != nil {
			return nil, err
		}
		named := map[*lease]bool{nil: true}
		for _, receipt := range receipts {
			if l := s.findLease(q, receipt); !named[l] {
				entries, named[l] = append(entries, l.entry), true
			}
		}
		return entries, nil
	})
}
