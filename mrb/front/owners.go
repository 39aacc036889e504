package front

import (
	"cmp"
	"hash/crc32"
	"slices"
	"strings"
	"sync"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/messages"
	"github.com/mrb-broker/mrb/mrb/access"
)

// This file keeps a member to its own queues and transactions.

// nameLocks keep a name from passing to another client between the check of its owner and its use.
// Whoever may make a queue or a transaction locks its name; a member that uses one shares that lock.
type nameLocks [256]sync.RWMutex

func (l *nameLocks) of(name string) *sync.RWMutex {
	return &l[crc32.ChecksumIEEE([]byte(name))%uint32(len(l))]
}

// confine refuses a path that names another client's queue or transaction, as if there were none.
func (op *operation) confine(p access.Permit) *api.Error {
	switch e := op.endpoint; {
	case !p.Confined || op.parameter == "" || e.right == access.Send:
		return nil
	case strings.HasPrefix(e.path, transactionsPath):
		owner, err := op.front.Messages.TransactionOwner(op.parameter)
		if err == nil && p.Sees(owner) {
			return nil
		}
		return api.AsError(cmp.Or(err, messages.NoTransaction(op.parameter)))
	}
	err := op.front.mayUse(p, op.parameter)
	if err != nil && err.Code == api.NotFound && op.endpoint.right == access.MakeQueues {
		return nil // the core keeps a name that is taken
	}
	return err
}

func (f *Front) mayUse(p access.Permit, queue string) *api.Error {
	if !p.Confined {
		return nil
	}
	owner, err := f.Messages.QueueOwner(queue)
	if err == nil && p.Sees(owner) {
		return p.MayUse(queue, owner)
	}
	return api.AsError(cmp.Or(err, messages.NoQueue(queue)))
}

// consumer opens one. It lasts too long to hold the name's lock, but stays with its queue, so it checks afterwards.
func (op *operation) consumer(window int) (*messages.Consumer, error) {
	consumer, err := op.front.Messages.Consume(op.parameter, window)
	if err != nil {
		return nil, err
	} else if refusal := op.confine(op.permit); refusal != nil {
		consumer.Leave()
		return nil, refusal
	}
	return consumer, nil
}

// visible leaves out what belongs to other clients.
func visible[T any](op *operation, items []T, owner func(T) *api.Client) []T {
	return slices.DeleteFunc(items, func(item T) bool { return !op.permit.Sees(owner(item)) })
}
