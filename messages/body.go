package messages

import (
	"errors"
	"fmt"
	"io"

	"github.com/mrb-broker/mrb/internal/fill"
	"github.com/mrb-broker/mrb/internal/nudge"
	"github.com/mrb-broker/mrb/messages/store"
)

const (
	inlineSize = 128 << 10 // a larger body is a blob: chunks of their own
	chunkSize  = 512 << 10
	chunkGroup = 8 // chunks in one commit
)

type blob struct {
	id   uint64 // 0 for none
	size int64
}

// body is kept for a message that is in several queues or a volatile one, or is
// large. Any other message is just its entry.
type body struct {
	blob
	stored, volatile int    // its entries
	record           []byte // for the volatile ones
}

func (s *state) bodyOf(id uint64) *body {
	b := s.bodies[id]
	if b == nil {
		b = new(body)
		s.bodies[id] = b
		s.memory += mappedMemory
	}
	return b
}

// releaseBody removes what only e, which is gone, had kept.
func (s *state) releaseBody(e *entry, volatile bool) {
	b := s.bodies[e.id]
	if b == nil {
		s.deleteRecord(e)
		return
	}
	if volatile {
		if b.volatile--; b.volatile == 0 {
			s.memory -= int64(len(b.record))
			b.record = nil
		}
	} else if b.stored--; b.stored == 0 {
		s.deleteRecord(e)
	}
	if b.volatile == 0 && (b.stored == 0 || b.stored == 1 && b.id == 0) { // gone, or no longer unusual
		delete(s.bodies, e.id)
		s.memory -= mappedMemory
		s.deleteBlob(b.blob)
	}
}

func (s *state) deleteRecord(e *entry) {
	s.batch.Delete(keyOf(bodyRecord, e.id))
	s.core.stored.Add(-recordCost - int64(e.size))
}

func (s *state) deleteBlob(b blob) {
	if b.id == 0 {
		return
	}
	for n := range uint32((b.size + chunkSize - 1) / chunkSize) {
		s.batch.Delete(pairKey(chunkRecord, b.id, n))
	}
	s.batch.Delete(keyOf(blobRecord, b.id))
	s.core.stored.Add(-b.size)
}

// upload is a blob that no entry refers to yet. A load removes those that a crash leaves.
type upload struct {
	blob
	state *state
}

func errReopened() error { return unavailable(errors.New("it was reopened meanwhile")) }

// write stores all of r, a few chunks to a commit. After an error, the caller still abandons u.
func (u *upload) write(c *Core, r io.Reader, finishing bool) error {
	u.id = c.opts.NextID()
	chunk, synced := make([]byte, chunkSize), make(chan error, chunkGroup)
	for n, last := uint32(0), false; !last; n++ {
		size, err := fill.From(r, chunk)
		if err != nil {
			return err
		}
		last = size < chunkSize
		c.change(func(s *state) error { return u.add(s, n, chunk[:size], finishing) }, func(err error) { synced <- err })
		if last || n%chunkGroup == chunkGroup-1 {
			for range n%chunkGroup + 1 {
				if err := <-synced; err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (u *upload) add(s *state, n uint32, chunk []byte, finishing bool) error {
	if u.state != nil && u.state != s || u.size != int64(n)*chunkSize { // or an earlier chunk was refused
		return errReopened()
	}
	if err := s.admit(int64(len(chunk)), finishing); err != nil {
		return err
	}
	u.state = s
	if u.size += int64(len(chunk)); len(chunk) > 0 {
		s.put(pairKey(chunkRecord, u.id, n), nil, chunk)
	}
	s.put(keyOf(blobRecord, u.id), appendNumbers(nil, uint64(u.size)), nil)
	s.core.stored.Add(int64(len(chunk)))
	return nil
}

// abandon removes an upload that no entry has taken. It does not wait.
func (u *upload) abandon(c *Core) {
	if u.id == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if u.state != nil && u.state == c.state {
		u.state.deleteBlob(u.blob)
		nudge.Send(c.wake)
	}
	u.state = nil
}

// Stored is a message as it is read back.
type Stored struct {
	ID uint64
	Envelope
	Body  []byte // a small body, or else:
	Large *Large
}

// Size is the body's length.
func (m *Stored) Size() int64 {
	if m.Large != nil {
		return m.Large.size
	}
	return int64(len(m.Body))
}

// Bytes reads the whole body.
func (m *Stored) Bytes() ([]byte, error) {
	if m.Large == nil {
		return m.Body, nil
	}
	body := make([]byte, m.Large.size)
	_, err := m.Large.ReadAt(body, 0)
	return body, err
}

// read returns a message whose entry is synced. record is the one in memory, if any. It is called without the lock.
func (s *state) read(id uint64, record []byte) (m Stored, err error) {
	if record == nil {
		if record, err = get(s.store, nil, keyOf(bodyRecord, id)); err != nil {
			return Stored{ID: id}, err
		}
	}
	var large blob
	m.ID = id
	if m.Envelope, large, m.Body = readEnvelope(record); large.id != 0 {
		m.Large = &Large{blob: large, store: s.store}
	}
	return m, nil
}

// Large reads a large body from the store, a chunk at a time. It is for one
// goroutine, and fails once its message is gone.
type Large struct {
	blob
	store  store.Store
	buf    []byte
	chunk  []byte
	number uint32
}

// Size is the body's length.
func (l *Large) Size() int64 { return l.size }

// Close does nothing: a Large holds only memory.
func (l *Large) Close() error { return nil }

// ReadAt implements io.ReaderAt.
func (l *Large) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		if offset >= l.size {
			return n, io.EOF
		}
		if number := uint32(offset / chunkSize); l.chunk == nil || number != l.number {
			if l.buf == nil {
				l.buf = make([]byte, 0, min(l.size, chunkSize)+checksumSize)
			}
			if l.chunk, err = get(l.store, l.buf, pairKey(chunkRecord, l.id, number)); err != nil {
				return n, fmt.Errorf("read part %d of the body: %w", number+1, err)
			}
			l.number = number
		}
		copied := copy(p[n:], l.chunk[offset%chunkSize:])
		n, offset = n+copied, offset+int64(copied)
	}
	return n, nil
}

// verify reads every chunk, so that no part of a damaged body is ever delivered.
func (l *Large) verify() error {
	for offset := int64(0); l != nil && offset < l.size; offset += chunkSize {
		if _, err := l.ReadAt(make([]byte, 1), offset); err != nil {
			return err
		}
	}
	if l != nil {
		l.buf, l.chunk = nil, nil // many deliveries may wait their turn
	}
	return nil
}
