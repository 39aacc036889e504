package messages

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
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
	damaged  [][]byte // the keys of records that can be mended
}

type promise struct {
	transaction *transaction
	phase       phase
}

func (c *Core) load() (*state, error) {
	opened, err := c.opts.Open()
	if err != nil {
		return nil, err
	}
	l, err := c.readStore(opened)
	if err == nil && len(l.damaged) > 0 {
		if err = l.mend(); err == nil {
			l, err = c.readStore(opened)
		}
		if err == nil && len(l.damaged) > 0 {
			err = errors.New("its records are damaged again as soon as they are mended; check the disk")
		}
	}
	if err != nil {
		c.stored.Store(0)
		return nil, errors.Join(err, opened.Close())
	}
	l.tidy()
	c.opts.SkipIDs(l.lastID)
	return l.state, nil
}

func (c *Core) readStore(opened store.Store) (*loader, error) {
	c.stored.Store(0)
	s := &state{
		core: c, store: opened, dropped: make(chan struct{}), clock: clock{opened: time.Now()}, batch: new(store.Batch),
		queues: map[string]*queue{}, bodies: map[uint64]*body{}, leases: map[uint64]*lease{}, keys: map[digest]*key{},
		transactions: map[string]*transaction{}, requests: map[uint64]*entry{}, watchers: map[uint64][]chan struct{}{},
		lastLease: rand.Uint64() >> 2, // receipts from before a restart are stale
		loading:   true,
	}
	l := &loader{state: s, at: s.now(), byID: map[uint32]*queue{}, prepared: map[address]promise{}, blobs: map[uint64]int64{}}
	return l, l.readAll()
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
		read    func(key []byte, value fields) error
	}{
		{queueRecord, 4, l.readQueue}, {transactionRecord, 0, l.readTransaction}, {blobRecord, 8, l.readBlob},
		{entryRecord, 12, l.readEntry}, {keyRecord, len(digest{}), l.readKey},
	} {
		err := l.store.Scan([]byte{kind.prefix}, func(key, sealed []byte) error {
			if kind.keySize > 0 && len(key) != 1+kind.keySize {
				return refuse("the key %x is damaged", key)
			}
			if value, fault := unseal(key, sealed); fault == nil {
				return kind.read(key[1:], value)
			}
			return l.noteDamage(key)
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

func (l *loader) readQueue(key []byte, value fields) error {
	id := binary.BigEndian.Uint32(key)
	var d definition
	fault := json.Unmarshal(value, &d)
	filters, err := compile(d.Subscriptions)
	if err = errors.Join(fault, err); err != nil {
		return refuse("the record of queue number %d cannot be read: %v", id, err)
	}
	l.byID[id] = l.addQueue(id, d)
	l.byID[id].filters = filters
	return nil
}

func (l *loader) readTransaction(key []byte, value fields) error {
	t := new(transaction)
	if err := json.Unmarshal(value, t); err != nil {
		return refuse("the record of the transaction %q cannot be read: %v", key, err)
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

func (l *loader) readBlob(key []byte, value fields) error {
	id, size := binary.BigEndian.Uint64(key), int64(value.number())
	l.blobs[id], l.lastID = size, max(l.lastID, id)
	l.core.stored.Add(size)
	return nil
}

func addressOf(key []byte) address {
	return address{binary.BigEndian.Uint64(key), binary.BigEndian.Uint32(key[8:])}
}

// queueOf returns a deleted queue for an id that has no record.
func (l *loader) queueOf(id uint32) *queue {
	q := l.byID[id]
	if q == nil {
		q = l.addQueue(id, definition{})
		q.deleted, l.byID[id] = true, q
		delete(l.queues, "")
	}
	return q
}

func (l *loader) readEntry(key []byte, value fields) error {
	at := addressOf(key)
	model, q := entry{id: at.Message}, l.queueOf(at.Queue)
	blobID, laneKey, why := readEntry(value, &model)
	lane := q.lanes[string(laneKey)] // without a copy of the key
	if lane == nil {
		lane = q.lane(string(laneKey))
	}
	e := l.addEntry(model, lane)
	l.countBody(e, blobID)
	l.last, l.lastID = e, max(l.lastID, e.id&^resultBit)
	switch p := l.prepared[at]; {
	case p.transaction != nil:
		l.move(e, p.phase)
		p.transaction.entries = append(p.transaction.entries, e)
	case why.reason != "":
		l.move(e, dead)
	default:
		l.enqueue(e, l.at)
	}
	if q.deleted {
		l.strays = append(l.strays, e)
	}
	return nil
}

// countBody counts e's message once: the entries of one message come in a row.
func (l *loader) countBody(e *entry, blobID uint64) {
	if l.last != nil && l.last.id == e.id {
		b := l.bodyOf(e.id)
		b.stored = max(b.stored, 1) + 1
	} else {
		l.core.stored.Add(recordCost + int64(e.size))
	}
	if size, unnamed := l.blobs[blobID]; unnamed {
		b := l.bodyOf(e.id)
		b.blob, b.stored = blob{blobID, size}, max(b.stored, 1)
		delete(l.blobs, blobID)
	}
}

func (l *loader) readKey(key []byte, value fields) error {
	k := readKey(key, value)
	l.addKey(k)
	l.lastID = max(l.lastID, k.id)
	return nil
}

// tidy finishes what a crash has interrupted.
func (l *loader) tidy() {
	for id, size := range l.blobs {
		l.deleteBlob(blob{id, size})
	}
	for _, e := range slices.Backward(l.strays) {
		l.remove(e)
	}
}
