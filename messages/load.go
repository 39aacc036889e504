package messages

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/mrb-broker/mrb/messages/store"
)

// loader builds a state from a store. It reads no bodies.
type loader struct {
	*state
	at       moment
	byID     map[uint32]*queue
	prepared map[address]promise
	blobs    map[uint64]int64 // those that no entry has named yet
	last     *entry
	lastID   uint64
	strays   []*entry // of deleted queues
	damaged  []*entry
}

type promise struct {
	transaction *transaction
	phase       phase
}

func (c *Core) load() (s *state, err error) {
	opened, err := c.opts.Open()
	if err != nil {
		return nil, err
	}
	s = &state{
		core: c, store: opened, dropped: make(chan struct{}), clock: clock{opened: time.Now()}, batch: new(store.Batch),
		queues: map[string]*queue{}, bodies: map[uint64]*body{}, leases: map[uint64]*lease{}, keys: map[digest]*key{},
		transactions: map[string]*transaction{}, requests: map[uint64]*entry{}, watchers: map[uint64][]chan struct{}{},
		lastLease: rand.Uint64() >> 2, // receipts from before a restart are stale
		level:     BudgetRecovered, loading: true,
	}
	l := &loader{state: s, at: s.now(), byID: map[uint32]*queue{}, prepared: map[address]promise{}, blobs: map[uint64]int64{}}
	if err := l.readAll(); err != nil {
		c.stored.Store(0)
		return nil, errors.Join(err, opened.Close())
	}
	l.tidy()
	c.opts.SkipIDs(l.lastID)
	return s, nil
}

// begin makes a loaded state the Core's. The Core is locked.
func (s *state) begin() {
	s.loading = false
	s.core.routes.Store(nil)
	for _, q := range s.queues {
		q.touchLanes()
	}
}

func (l *loader) readAll() error {
	if err := l.checkFormat(); err != nil {
		return err
	}
	for _, kind := range []struct {
		prefix  byte
		keySize int
		read    func(key []byte, value fields, fault error) error
	}{
		{queueRecord, 4, l.readQueue}, {transactionRecord, 0, l.readTransaction}, {blobRecord, 8, l.readBlob},
		{entryRecord, 12, l.readEntry}, {keyRecord, len(digest{}), l.readKey},
	} {
		err := l.store.Scan([]byte{kind.prefix}, func(key, sealed []byte) error {
			if kind.keySize > 0 && len(key) != 1+kind.keySize {
				return refuse("the key %x is damaged", key)
			}
			value, fault := unseal(key, sealed)
			return kind.read(key[1:], value, fault)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func refuse(format string, args ...any) error {
	return fmt.Errorf("%s; %w", fmt.Sprintf(format, args...), store.ErrRefused)
}

func (l *loader) checkFormat() error {
	key := []byte{formatRecord}
	value, err := get(l.store, nil, key)
	switch version := (*fields)(&value).number(); {
	case errors.Is(err, store.ErrNotFound):
		l.put(key, appendNumbers(nil, format), nil)
		return nil
	case errors.Is(err, errDamaged):
		return refuse("the record of its format is damaged")
	case err == nil && version != format:
		return refuse("its records have format %d, and this mrb reads format %d", version, format)
	}
	return err
}

// Messages can be set aside one by one. Without a queue's or a transaction's record, many would be lost or wrongly delivered.

func (l *loader) readQueue(key []byte, value fields, fault error) error {
	id := binary.BigEndian.Uint32(key)
	var d definition
	if fault == nil {
		fault = json.Unmarshal(value, &d)
	}
	filters, err := compile(d.Subscriptions)
	if err = errors.Join(fault, err); err != nil {
		return refuse("the record of queue number %d is damaged (%v); restore a backup", id, err)
	}
	l.byID[id] = l.addQueue(id, d)
	l.byID[id].filters = filters
	return nil
}

func (l *loader) readTransaction(key []byte, value fields, fault error) error {
	t := new(transaction)
	if fault != nil || json.Unmarshal(value, t) != nil {
		return refuse("the record of the transaction %q is damaged; restore a backup", key)
	}
	if t.deadline = moment(t.Deadline.UnixMilli()); t.Heuristic != nil {
		t.deadline = moment(t.Heuristic.Add(heuristicAge).UnixMilli())
	}
	for _, at := range t.Staged {
		l.prepared[at] = promise{t, staged}
	}
	for _, at := range t.Held {
		l.prepared[at] = promise{t, held}
	}
	l.addTransaction(t)
	return nil
}

func (l *loader) readBlob(key []byte, value fields, fault error) error {
	id, size := binary.BigEndian.Uint64(key), int64(value.number())
	if fault != nil { // its chunks tell the same
		size = -1
	}
	l.blobs[id], l.lastID = size, max(l.lastID, id)
	return nil
}

func (l *loader) readEntry(key []byte, value fields, fault error) error {
	at := address{binary.BigEndian.Uint64(key), binary.BigEndian.Uint32(key[8:])}
	model := entry{id: at.Message}
	blobID, lane, why := readEntry(value, &model)
	if fault != nil {
		lane = []byte(plainLane)
	}
	q := l.byID[at.Queue]
	if q == nil {
		q = l.addQueue(at.Queue, definition{Kind: clientQueue})
		q.deleted, l.byID[at.Queue] = true, q
		delete(l.queues, "")
	}
	if known := q.lanes[string(lane)]; known != nil {
		model.lane = known
	} else {
		model.lane = q.lane(string(lane))
	}
	e := l.addEntry(model, q, model.lane.key)
	l.countBody(e, blobID)
	l.last, l.lastID = e, max(l.lastID, e.id&^resultBit)
	switch p := l.prepared[at]; {
	case p.transaction != nil && fault == nil:
		l.move(e, p.phase)
		p.transaction.entries = append(p.transaction.entries, e)
	case why.reason != "" || fault != nil:
		l.move(e, dead)
	default:
		l.enqueue(e, l.at)
	}
	if q.deleted {
		l.strays = append(l.strays, e)
	} else if fault != nil {
		l.damaged = append(l.damaged, e)
	}
	return nil
}

// countBody counts e's message once: the entries of one message come in a row.
func (l *loader) countBody(e *entry, blobID uint64) {
	if l.last != nil && l.last.id == e.id {
		b := l.bodyOf(e.id)
		b.stored, e.size = max(b.stored, 1)+1, l.last.size
	} else {
		l.core.stored.Add(recordCost + int64(e.size))
	}
	if size, unnamed := l.blobs[blobID]; unnamed {
		b := l.bodyOf(e.id)
		b.blob, b.stored = blob{blobID, size}, max(b.stored, 1)
		delete(l.blobs, blobID)
	}
}

func (l *loader) readKey(key []byte, value fields, fault error) error {
	if fault != nil {
		l.batch.Delete(append([]byte{keyRecord}, key...))
		l.core.opts.Report(Damaged, "The record of an Idempotency-Key is damaged, and has been removed")
		return nil //nolint:nilerr // the rest of the store is sound
	}
	k := readKey(key, value)
	l.addKey(k)
	l.lastID = max(l.lastID, k.id)
	return nil
}

// tidy finishes what a crash has interrupted, and sets damaged entries aside.
func (l *loader) tidy() {
	count := func(b blob) blob {
		if b.size < 0 {
			b.size = 0
			_ = l.store.Scan(keyOf(chunkRecord, b.id), func(_, value []byte) error { // a store that fails here fails its first commit too
				b.size += int64(len(value) - checksumSize)
				return nil
			})
		}
		l.core.stored.Add(b.size)
		return b
	}
	for _, b := range l.bodies {
		b.blob = count(b.blob)
	}
	for id, size := range l.blobs {
		l.deleteBlob(count(blob{id, size}))
	}
	for _, e := range l.strays {
		l.remove(e)
	}
	for _, e := range l.damaged {
		l.setAside(e, errDamaged, l.at)
	}
}
