package embedded

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
)

const maxKey = 1024

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	le         = binary.LittleEndian
)

func checksum(seed uint32, data []byte) uint32 { return crc32.Update(seed, castagnoli, data) }

// change is one put or delete, in the bytes of the run that it came from.
type change struct {
	raw                    []byte
	keyAt, keyEnd, valueAt uint16
	deletes                bool
}

func (c change) key() []byte   { return c.raw[c.keyAt:c.keyEnd:c.keyEnd] }
func (c change) value() []byte { return c.raw[c.valueAt:] }

func byKey(a, b change) int { return bytes.Compare(a.key(), b.key()) }

// search returns how many of the sorted changes come before key, and whether the next has that key.
func search(changes []change, key []byte) (int, bool) {
	return slices.BinarySearchFunc(changes, key, func(c change, key []byte) int { return bytes.Compare(c.key(), key) })
}

// first returns the first change of a run. Unlike store.Changes it takes any
// bytes: raw is nil if they are malformed.
func first(run []byte) change {
	keySize, keyAt := binary.Uvarint(run)
	if keyAt <= 0 || keySize == 0 || keySize > maxKey || keyAt+int(keySize) >= len(run) {
		return change{}
	}
	keyEnd := keyAt + int(keySize)
	size, n := binary.Uvarint(run[keyEnd:])
	valueAt, valueSize := keyEnd+n, max(size, 1)-1
	if n <= 0 || valueSize > uint64(len(run)-valueAt) {
		return change{}
	}
	end := valueAt + int(valueSize)
	return change{run[:end:end], uint16(keyAt), uint16(keyEnd), uint16(valueAt), size == 0}
}

// parser splits runs into changes, and keeps its memory from one to the next.
type parser struct {
	changes []change
	heads   []byte
}

// parse sets p.changes, and returns the run's shape and whether it is well-formed.
func (p *parser) parse(run []byte) (shape uint32, ok bool) {
	changes := p.changes[:0]
	for len(run) > 0 {
		c := first(run)
		if c.raw == nil {
			return 0, false
		}
		changes = append(changes, c)
		run = run[len(c.raw):]
	}
	p.changes = changes
	return p.shape(changes), true
}

func (p *parser) shape(changes []change) uint32 {
	heads := p.heads[:0]
	for i := range changes {
		heads = append(heads, changes[i].raw[:changes[i].valueAt]...)
	}
	p.heads = heads
	return checksum(0, heads)
}

// matches parses a run, and reports whether it has the given shape.
func (p *parser) matches(run []byte, shape uint32) bool {
	got, ok := p.parse(run)
	return ok && got == shape
}
