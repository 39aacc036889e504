package messages

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"io"
	"slices"
	"time"

	"github.com/mrb-broker/mrb/api"
)

// Message is a message to send. The Core keeps none of its slices.
type Message struct {
	Envelope
	Queue    string // deliver to this queue alone, in place of a topic
	Priority int
	Delay    time.Duration
	TTL      time.Duration // 0 is the topic's
	Key      string        // its Idempotency-Key
	Sender   string        // whose key that is

	Body  []byte // a body, or else:
	Large Source
}

// Source is a body that is not in memory.
type Source interface {
	io.ReaderAt
	Size() int64
}

func (m *Message) size() int64 {
	if m.Large != nil {
		return m.Large.Size()
	}
	return int64(len(m.Body))
}

func (m *Message) reader() io.Reader {
	if m.Large != nil {
		return io.NewSectionReader(m.Large, 0, m.Large.Size())
	}
	return bytes.NewReader(m.Body)
}

// draft is a message with all the work done that needs no lock.
type draft struct {
	*Message
	routed  *state // whose subscriptions chose its queues
	queues  []*queue
	puzzled []*queue // whose filter could not judge it
	rule    TopicRule
	lane    string // of a stored request
	small   []byte
	upload  upload
	content digest // if it has a key
}

// Publish sends a message to every queue that subscribes to it, or to m.Queue, and
// calls done once that is synced. done must not block. Publish waits only for a
// large body to be written, or while the store is far behind.
func (c *Core) Publish(m *Message, done func(api.Published, error)) {
	d := &draft{Message: m}
	if err := c.prepare(d, false); err != nil {
		done(api.Published{}, err)
		return
	}
	var result api.Published
	c.change(func(s *state) error {
		name := digestOf(d.Sender, d.Topic, d.Queue, d.Key)
		if known, err := s.recall(d.Key, name, d.content); known != nil || err != nil {
			if known != nil {
				result = api.Published{ID: known.id, Queues: known.queues, Duplicate: true}
			}
			return err
		}
		if err := cmp.Or(s.resolve(d), s.admit(d.cost(), false)); err != nil {
			return err
		}
		now := s.now()
		result = s.publish(d, now, nil)
		s.remember(d.Key, key{name: name, content: d.content, id: result.ID, queues: result.Queues, expires: now.add(c.settings.Load().DuplicateWindow)})
		return nil
	}, func(err error) { done(result, err) })
	d.upload.abandon(c)
}

// prepare checks a client's message, routes it, and stores a large body.
func (c *Core) prepare(d *draft, finishing bool) (err error) {
	if limit := c.settings.Load().MaxMessageSize; d.size() > limit {
		return api.Refused(api.RequestTooLarge, "the message is larger than MaxMessageSize (%d bytes); send less, or raise that", limit)
	}
	switch {
	case (d.Queue == "") == (d.Topic == ""):
		return invalid("a message goes to a topic or to a queue; name one of them")
	case d.Topic != "":
		if err = checkTopic(d.Topic); err == nil {
			err = c.route(d)
		}
	}
	if err != nil {
		return err
	}
	return d.takeBody(c, finishing, nil)
}

func checkPriority(priority int) error {
	if priority < api.MinPriority || priority > api.MaxPriority {
		return invalid("a priority is %d to %d", api.MinPriority, api.MaxPriority)
	}
	return nil
}

// takeBody takes the message's body into the draft, or into the store if it is
// large. A key's digest covers also, and the body.
func (d *draft) takeBody(c *Core, finishing bool, also []byte) error {
	if err := checkPriority(d.Priority); err != nil {
		return err
	}
	if d.Key != "" {
		sum := sha256.New()
		sum.Write(appendText(nil, also))
		if _, err := io.Copy(sum, d.reader()); err != nil {
			return err
		}
		d.content = digest(sum.Sum(nil))
	}
	if d.Large == nil && len(d.Body) <= inlineSize {
		d.small = d.Body
		return nil
	}
	return d.readBody(c, d.reader(), finishing)
}

// readBody is takeBody for a body of any size in r.
func (d *draft) readBody(c *Core, r io.Reader, finishing bool) error {
	head, err := io.ReadAll(io.LimitReader(r, inlineSize+1))
	if err != nil || len(head) <= inlineSize {
		d.small = head
		return err
	}
	if err = d.upload.write(c, io.MultiReader(bytes.NewReader(head), r), finishing); err != nil {
		d.upload.abandon(c)
	}
	return err
}

// cost is what the draft will add to the store, beyond a body that is there already.
func (d *draft) cost() int64 {
	return int64(len(d.small) + len(d.Header) + len(d.Meta) + recordCost*len(d.queues))
}

// resolve settles the draft's queues, which may have changed since it was routed.
func (s *state) resolve(d *draft) error {
	if d.upload.id != 0 && d.upload.state != s || d.routed != nil && d.routed != s {
		return errReopened()
	}
	if d.Queue != "" {
		q, err := s.findOwn(d.Queue)
		if d.queues = []*queue{q}; err == nil && !s.core.settings.Load().takes(q.Owner, q.Application, &d.Envelope) {
			return api.Refused(api.AccessDenied, "the owner of the queue %q lacks a label of this message, or a right that the queue needs", q.Name)
		}
		return err
	}
	d.queues = slices.DeleteFunc(d.queues, func(q *queue) bool { return q.deleted })
	return nil
}

// publish adds a resolved draft. With stage, its entries wait there for a decision.
func (s *state) publish(d *draft, now moment, stage *[]*entry) api.Published {
	for _, q := range d.puzzled {
		q.filterErrors++
	}
	result := api.Published{ID: s.core.opts.NextID(), Queues: len(d.queues)}
	if len(d.queues) == 0 && d.rule.KeepUnmatched {
		d.queues = append(d.queues, s.ownQueue(definition{Name: api.Unmatched, Kind: unmatchedQueue}))
	}
	s.insert(result.ID, d, now, stage)
	return result
}

// insert stores a message once, and an entry for each of its queues.
func (s *state) insert(id uint64, d *draft, now moment, stage *[]*entry) {
	if len(d.queues) == 0 {
		return
	}
	envelope := appendEnvelope(make([]byte, 0, 256), &d.Envelope, s.stored(now), d.upload.blob)
	size, volatile := len(envelope)+len(d.small), 0
	for _, q := range d.queues {
		if q.volatile() {
			volatile++
		}
	}
	if len(d.queues) > 1 || volatile > 0 || d.upload.id != 0 {
		b := s.bodyOf(id)
		b.blob, b.stored, b.volatile, d.upload.state = d.upload.blob, len(d.queues)-volatile, volatile, nil
		if volatile > 0 {
			b.record = append(append(make([]byte, 0, size), envelope...), d.small...)
			s.memory += int64(size)
		}
	}
	if volatile < len(d.queues) {
		s.put(keyOf(bodyRecord, id), envelope, d.small)
		s.core.stored.Add(recordCost + int64(size))
	}
	model := entry{id: id, due: after(now, d.Delay), size: uint32(size), priority: uint8(d.Priority)}
	if ttl := cmp.Or(d.TTL, d.rule.TimeToLive); ttl > 0 {
		model.expires = after(now, ttl)
	}
	for _, q := range d.queues {
		e := s.addEntry(model, q.lane(cmp.Or(d.lane, q.laneFor(d.Publisher))))
		s.saveEntry(e, obituary{})
		if stage != nil {
			s.move(e, staged)
			*stage = append(*stage, e)
		} else {
			s.arrive(e, now)
		}
	}
}

func (q *queue) laneFor(publisher string) string {
	if q.Order == api.OrderPublisher {
		return orderedLane + publisher
	}
	return plainLane
}

// addEntry counts an entry that has no phase yet.
func (s *state) addEntry(model entry, l *Lane) *entry {
	e, q := &model, l.queue
	e.lane = l
	s.memory += entryMemory
	if q.volatile() {
		q.arrivals, q.bytes = append(q.arrivals, e), q.bytes+int64(e.size)
	} else {
		s.core.stored.Add(recordCost)
	}
	if q.Kind == requestQueue || q.Kind == resultQueue {
		s.requests[e.id] = e
		s.memory += mappedMemory
	}
	return e
}

// arrive lets a new entry be delivered.
func (s *state) arrive(e *entry, now moment) {
	switch q := e.lane.queue; {
	case q.Kind == unmatchedQueue:
		s.kill(e, api.ReasonUnmatched, "no subscription took it", now)
	case q.volatile():
		s.enqueue(e, now)
		q.bound()
	default:
		s.enqueue(e, now)
	}
}
