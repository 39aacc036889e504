package front

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/messages"
	"github.com/mrb-broker/mrb/monitor/audit"
	"github.com/mrb-broker/mrb/mrb/access"
)

// This file holds an operation to its caller's rights, and records it in the audit log.

// authorize refuses the operation unless the caller has its endpoint's right.
func (op *operation) authorize(from *peer, rules *access.Rules) (err *api.Error) {
	if op.permit, err = from.session.Permit(op.front.ctx, rules, from.show(), op.endpoint.right); err != nil {
		return op.denied(err)
	}
	op.owner, op.from = op.permit.Requests, sender{address: from.text}
	if op.permit.Address != from.address {
		op.from.address = op.permit.Address.String()
	}
	op.from.name = cmp.Or(op.permit.Publisher(), op.from.address)
	if op.from.key = cmp.Or(op.permit.Owner, op.from.name); op.endpoint.lasts {
		op.standing = from.standing()
	}
	return nil
}

func (op *operation) action() string { return op.endpoint.method + " " + op.endpoint.path }

// target is the path's parameter, without the secret of a result's location.
func (op *operation) target() string {
	if id, _, _ := strings.Cut(op.parameter, "-"); op.endpoint.right == access.Public {
		return id
	}
	return op.parameter
}

func (op *operation) denied(err *api.Error) *api.Error {
	if err == nil {
		return nil
	}
	return op.permit.Denied(op.action(), op.target(), err)
}

// perform runs the handler of an operation that is within its caller's own things, and on record.
func (op *operation) perform() (reply any, err error) {
	e, f := op.endpoint, op.front
	if refusal := op.confine(op.permit); refusal != nil {
		return nil, op.denied(refusal)
	}
	if e.category == "" || e.category == audit.Messages { // those are recorded message by message
		return e.serve(f, op)
	}
	record := op.permit.Record(e.category, op.action(), op.target())
	if refusal := f.record(record); refusal != nil {
		return nil, refusal
	}
	reply, err = e.serve(f, op)
	f.recordFailure(err, record)
	return reply, err
}

// record returns an error if what is about to happen must be recorded, and cannot be.
func (f *Front) record(records ...audit.Record) *api.Error {
	for i, r := range records {
		if f.Audit.Write(r) != nil {
			refusal := api.Refused(api.AuditUnavailable, "[AUDIT] has Required, and the audit log cannot be written; see the broker's log")
			f.recordFailure(refusal, records[:i]...)
			return refusal
		}
	}
	return nil
}

// recordFailure says that what was recorded has not happened, unless err is nil.
func (f *Front) recordFailure(err error, records ...audit.Record) {
	for i := 0; err != nil && i < len(records); i++ {
		r := records[i]
		r.Outcome = "failed: " + api.AsError(err).Detail
		_ = f.Audit.Write(r) // there is nothing left to refuse
	}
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

// watch ends an operation that lasts when its caller loses the right to it.
func (op *operation) watch() (stop func()) {
	return op.front.guard(op.standing, op.target(), func(c *access.Caller) *api.Error {
		p, err := c.Permit(&op.standing.shown.Origin, op.endpoint.right)
		if err != nil {
			return err
		}
		return op.confine(p)
	}, func(err *api.Error) {
		op.revoked.Store(err)
		op.withdraw()
	})
}

// visible leaves out what belongs to other clients.
func visible[T any](op *operation, items []T, owner func(T) *api.Client) []T {
	return slices.DeleteFunc(items, func(item T) bool { return !op.permit.Sees(owner(item)) })
}

// admitSending refuses messages and acknowledgements unless the caller may make all
// of them. It records those that its groups have logged, and returns the records.
func (op *operation) admitSending(sent []*messages.Message, acks []api.Acknowledgement) (records []audit.Record, err error) {
	f, p := op.front, op.permit
	for _, m := range sent {
		if refusal := op.maySend(m); refusal != nil {
			return nil, p.Denied(op.action(), cmp.Or(m.Topic, m.Queue), refusal)
		}
		if name := cmp.Or(m.Topic, m.Queue); p.LogsPublish(name) && f.Audit.Wants(audit.Messages) {
			r := p.Record(audit.Messages, "publish", name)
			if m.Topic == "" {
				r.Action = "deliver"
			}
			records = append(records, r)
		}
	}
	for len(acks) > 0 {
		queue, receipts := acks[0].Queue, []string{}
		for ; len(acks) > 0 && acks[0].Queue == queue; acks = acks[1:] {
			receipts = append(receipts, acks[0].Receipt)
		}
		if refusal := f.mayUse(p, queue); refusal != nil {
			return nil, p.Denied(op.action(), queue, refusal)
		}
		if records, err = op.appendAcknowledged(records, queue, receipts); err != nil {
			return nil, err
		}
	}
	if refusal := f.record(records...); refusal != nil {
		return nil, refusal
	}
	return records, nil
}

func (op *operation) maySend(m *messages.Message) *api.Error {
	p := op.permit
	if !p.Confined {
		return nil
	}
	var err *api.Error
	if m.Topic != "" {
		err = p.MayPublish(m.Topic)
	} else if m.Queue != "" && op.front.mayUse(p, m.Queue) != nil {
		err = p.MayDeliver(m.Queue)
	}
	return cmp.Or(err, p.MayLabel(m.Header.Get(api.HeaderLabel)))
}

// appendAcknowledged adds a record for each of the receipts whose topic is under LogAcknowledge.
func (op *operation) appendAcknowledged(records []audit.Record, queue string, receipts []string) ([]audit.Record, error) {
	if !op.permit.LogsAcknowledge("*") || !op.front.Audit.Wants(audit.Messages) {
		return records, nil
	}
	leased, err := op.front.Messages.Leased(queue, receipts)
	for _, m := range leased {
		if name := cmp.Or(m.Topic, queue); op.permit.LogsAcknowledge(name) {
			r := op.permit.Record(audit.Messages, "acknowledge", name)
			r.Detail = "message " + strconv.FormatUint(m.ID, 10) + " of the queue " + queue
			records = append(records, r)
		}
	}
	return records, err
}

// acknowledge is the one way to settle that is logged and counted.
func (f *Front) acknowledge(op *operation) (any, error) {
	return settle(func(core *messages.Core, queue string, r api.Receipts) (api.Count, error) {
		records, err := op.appendAcknowledged(nil, queue, r.Receipts)
		if err != nil {
			return api.Count{}, err
		} else if refusal := f.record(records...); refusal != nil {
			return api.Count{}, refusal
		}
		count, err := core.Ack(queue, r)
		if op.permit.CountAcknowledged(count.Count); count.Count == 0 || count.Count < len(records) {
			f.recordFailure(err, records...)
		}
		return count, err
	})(f, op)
}

// sent ends what admitSending began.
func (op *operation) sent(records []audit.Record, err error, m *messages.Message, size int64) {
	if op.front.recordFailure(err, records...); err == nil {
		op.permit.CountPublish(m.Topic, m.Queue, size)
	}
}

// recordConnection is for a category that is off by default, so it costs one load.
func (c *conn) recordConnection(action string) {
	if log := c.front.Audit; log.Wants(audit.Connections) {
		_ = log.Write(audit.Record{Category: audit.Connections, Action: action, Target: c.LocalAddr().String(), Address: c.RemoteAddr().String()}) // it changes nothing
	}
}
