package front

import (
	"cmp"
	"strconv"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/messages"
	"github.com/mrb-broker/mrb/monitor/audit"
)

// This file holds publishes and acknowledgements to the groups, and logs and counts them.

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
