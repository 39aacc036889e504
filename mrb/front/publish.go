package front

import (
	"net/http"
	"strconv"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/call"
	"github.com/mrb-broker/mrb/messages"
)

// destination says what the name in a publish's path is.
type destination bool

const toTopic, toQueue destination = false, true

const longestContentType, longestLabel = 255, 255

func (op *operation) envelope(contentType []byte, label string) messages.Envelope {
	e := messages.Envelope{Publisher: op.from.name, Address: op.from.address}
	if len(contentType) > longestContentType {
		op.fail("a message's content type has at most %d bytes", longestContentType)
	} else if len(contentType) > 0 {
		e.Header.Add("Content-Type", string(contentType))
	}
	if _, err := api.ParseLabel(label); err != nil || len(label) > longestLabel {
		op.fail("a message's label is numbers from 0 to 63, each once, with commas between")
	} else if label != "" {
		e.Header.Add(api.HeaderLabel, label)
	}
	return e
}

// message reads a publish.
func (to destination) message(op *operation) *messages.Message {
	m := &messages.Message{Priority: api.DefaultPriority, Sender: op.from.key, Body: op.content.Body}
	var contentType, label []byte
	var err *api.Error
	for name, value := range op.header.All() {
		switch call.FieldOf(name) {
		case call.ContentType:
			contentType = value
		case call.Label:
			label = call.JoinValues(label, value)
		case call.IdempotencyKey:
			m.Key = string(value)
		case call.Priority:
			m.Priority, err = readPriority(value)
		case call.Delay:
			m.Delay, err = readDuration(name, value)
		case call.TTL:
			m.TTL, err = readDuration(name, value)
		}
		if err != nil {
			op.err = err
		}
	}
	if m.Envelope = op.envelope(contentType, string(label)); to == toTopic {
		m.Topic = op.parameter
	} else {
		m.Queue = op.parameter
	}
	if op.content.Large != nil {
		m.Large = op.content.Large
	}
	return m
}

// quick publishes without a goroutine of its own, and so in a link's order, unless it might have to wait for room or for the audit log.
func (to destination) quick(f *Front, op *operation) bool {
	m := to.message(op)
	if op.err != nil || f.settings.Load().waitForRoom > 0 || op.permit.LogsPublish(op.parameter) && f.Audit.Waits() {
		return false
	}
	records, err := op.admitSending([]*messages.Message{m}, nil)
	if err != nil {
		op.answer(nil, err)
		return true
	}
	size := op.content.Size()
	f.Messages.Publish(m, func(p api.Published, err error) {
		op.sent(records, err, m, size)
		op.answer(published(p), err)
	})
	return true
}

func (to destination) serve(f *Front, op *operation) (any, error) {
	m := to.message(op)
	if op.err != nil {
		return nil, op.err
	}
	records, err := op.admitSending([]*messages.Message{m}, nil)
	if err != nil {
		return nil, err
	}
	p, err := awaiting(op, func(done func(api.Published, error)) { f.Messages.Publish(m, done) })
	op.sent(records, err, m, op.content.Size())
	return published(p), err
}

// awaiting waits for a change of the store that answers by calling back.
func awaiting[T any](op *operation, change func(done func(T, error))) (result T, err error) {
	err = op.patiently(func() error {
		answered := make(chan error, 1)
		change(func(v T, err error) {
			result = v
			answered <- err
		})
		return <-answered
	})
	return result, err
}

// published writes its JSON by hand, since it is the tuned path. The headers spare a client from reading it.
func published(p api.Published) response {
	h := ownHeader("application/json")
	h = append(strconv.AppendUint(append(h, api.HeaderMessageID+": "...), p.ID, 10), "\r\n"+api.HeaderQueues+": "...)
	h = append(strconv.AppendInt(h, int64(p.Queues), 10), "\r\n"...)
	if p.Duplicate {
		h = call.AppendLine(h, api.HeaderDuplicate, "Y")
	}
	body := strconv.AppendUint(append(h[len(h):], `{"id":`...), p.ID, 10)
	if body = strconv.AppendInt(append(body, `,"queues":`...), int64(p.Queues), 10); p.Duplicate {
		body = append(body, `,"duplicate":true`...)
	}
	return response{status: http.StatusOK, header: h[:len(h):len(h)], body: append(body, "}\n"...)}
}

func (f *Front) transact(op *operation) (any, error) {
	var in api.Transaction
	op.decode(&in)
	t := &messages.Transaction{
		Ack: in.Ack, Key: op.header.Get(api.HeaderIdempotencyKey), Sender: op.from.key,
		Prepare: in.Prepare, Timeout: time.Duration(in.Timeout), OnTimeout: in.OnTimeout, Owner: op.permit.Client(),
	}
	for _, p := range in.Publish {
		m := &messages.Message{
			Envelope: op.envelope([]byte(p.ContentType), p.Label), Queue: p.Queue, Priority: api.DefaultPriority,
			Delay: time.Duration(p.Delay), TTL: time.Duration(p.TTL), Body: p.Bytes(),
		}
		if m.Topic = p.Topic; p.Priority != nil {
			m.Priority = *p.Priority
		}
		if p.Body != nil && p.BodyBase64 != nil {
			op.fail("a message has body or body_base64, and not both")
		}
		t.Publish = append(t.Publish, m)
	}
	if op.err != nil {
		return nil, op.err
	}
	records, err := op.admitSending(t.Publish, t.Ack)
	if err != nil {
		return nil, err
	}
	result, err := awaiting(op, func(done func(api.Transacted, error)) {
		if name := f.names.of(t.Prepare); t.Prepare != "" {
			name.Lock()
			defer name.Unlock()
		}
		done(f.Messages.Transact(t))
	})
	if f.recordFailure(err, records...); err == nil && !result.Duplicate {
		for _, m := range t.Publish {
			op.permit.CountPublish(m.Topic, m.Queue, int64(len(m.Body)))
		}
		op.permit.CountAcknowledged(len(t.Ack))
	}
	return result, err
}

func (f *Front) listTransactions(op *operation) (any, error) {
	q := op.query(defaultLimit)
	if op.err != nil {
		return nil, op.err
	}
	views, err := f.Messages.Transactions()
	return pageAt(visible(op, views, func(v api.Prepared) *api.Client { return v.Owner }), q), err
}

func decide(outcome string) handler {
	return func(f *Front, op *operation) (any, error) { return f.Messages.Decide(op.parameter, outcome) }
}

func (f *Front) forget(op *operation) (any, error) { return f.Messages.Forget(op.parameter) }
