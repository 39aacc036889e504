package messages

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/messages/store"
)

// The records, by the first byte of their key. Numbers in keys are big-endian.
// Every value begins with a CRC-32C of its key and the rest of itself. In that
// rest, a number is a uvarint, and a text is its length and its bytes.
const (
	formatRecord      = 'v' // the format, as a number
	queueRecord       = 'q' // + queue(4): definition, in JSON
	entryRecord       = 'e' // + message(8) + queue(4): see saveEntry
	bodyRecord        = 'b' // + message(8): see appendEnvelope; then the body, unless it is a blob
	blobRecord        = 'l' // + blob(8): its size so far
	chunkRecord       = 'c' // + blob(8) + number(4): chunkSize bytes, or the last ones
	keyRecord         = 'k' // + digest(16): see saveKey
	transactionRecord = 't' // + name: transaction, in JSON
)

// format is the version of the records.
const format = 1

const checksumSize = 4

var errDamaged = errors.New("its record fails its checksum")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func keyOf(kind byte, id uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 13), kind), id)
}

func pairKey(kind byte, id uint64, n uint32) []byte {
	return binary.BigEndian.AppendUint32(keyOf(kind, id), n)
}

// put adds a record whose value is head, then tail.
func (s *state) put(key, head, tail []byte) {
	s.scratch = append(append(s.scratch[:0], key...), head...) // so neither needs to outlive its caller's stack
	sum := crc32.Update(crc32.Checksum(s.scratch, castagnoli), castagnoli, tail)
	s.batch.Put(key, binary.BigEndian.AppendUint32(make([]byte, 0, checksumSize), sum), head, tail)
}

func (s *state) putJSON(key []byte, v any) {
	text, _ := json.Marshal(v) // our records are plain data
	s.put(key, nil, text)
}

// unseal returns a value without its checksum.
func unseal(key, value []byte) ([]byte, error) {
	if len(value) < checksumSize || binary.BigEndian.Uint32(value) != crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value[checksumSize:]) {
		return nil, errDamaged
	}
	return value[checksumSize:], nil
}

// get reads a record into buf. It is called without the lock.
func get(from store.Store, buf, key []byte) ([]byte, error) {
	value, err := from.Get(buf[:0], key)
	if err != nil {
		return nil, err
	}
	return unseal(key, value)
}

func appendText[T ~string | ~[]byte](b []byte, text T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

// fields reads a value that has passed its checksum.
type fields []byte

func (f *fields) number() uint64 {
	n, size := binary.Uvarint(*f)
	*f = (*f)[max(size, 0):]
	return n
}

func (f *fields) text() []byte {
	n := min(f.number(), uint64(len(*f)))
	text := (*f)[:n:n]
	*f = (*f)[n:]
	return text
}

// Envelope is what is kept of a message beside its body.
type Envelope struct {
	Topic     string
	Publisher string
	Address   string
	Time      time.Time // the core stamps it
	Header    api.Header
	Meta      []byte // the caller's own
	Secret    string // admits to a stored request, and to its result
}

func appendEnvelope(b []byte, e *Envelope, at uint64, large blob) []byte {
	b = appendNumbers(b, at, large.id, uint64(large.size))
	b = appendText(appendText(appendText(b, e.Topic), e.Publisher), e.Address)
	return appendText(appendText(appendText(b, e.Header), e.Meta), e.Secret)
}

func readEnvelope(record fields) (e Envelope, large blob, small []byte) {
	e.Time, large.id, large.size = time.UnixMilli(int64(record.number())), record.number(), int64(record.number())
	e.Topic, e.Publisher, e.Address = string(record.text()), string(record.text()), string(record.text())
	e.Header, e.Meta, e.Secret = record.text(), record.text(), string(record.text())
	return e, large, record
}

// obituary is why an entry is a dead letter. Only the store holds it.
type obituary struct {
	reason api.Reason
	detail string
}

// saveEntry stores what must outlive a restart. A leased entry comes back ready.
func (s *state) saveEntry(e *entry, why obituary) {
	if e.lane.queue.volatile() {
		return
	}
	due, blobID := e.due, uint64(0)
	if e.phase == leased {
		due = s.now()
	}
	if b := s.bodies[e.id]; b != nil {
		blobID = b.id
	}
	value := appendNumbers(make([]byte, 0, 96), uint64(e.priority), uint64(e.attempts), s.stored(due), s.stored(e.expires), uint64(e.size), blobID)
	s.put(e.key(), appendText(appendText(appendText(value, e.lane.key), why.reason), why.detail), nil)
}

func readEntry(value fields, e *entry) (blobID uint64, lane []byte, why obituary) {
	e.priority, e.attempts, e.due, e.expires = uint8(value.number()), uint16(value.number()), moment(value.number()), moment(value.number())
	e.size, blobID, lane = uint32(value.number()), value.number(), value.text()
	return blobID, lane, obituary{api.Reason(value.text()), string(value.text())}
}
