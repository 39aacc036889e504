// Package store is what the message core needs of a database: ordered keys and
// values, and an atomic, synced commit.
package store

import (
	"encoding/binary"
	"errors"
	"iter"
)

var (
	// ErrNotFound means that a key has no value.
	ErrNotFound = errors.New("no such key")
	// ErrRefused marks a store that opening again cannot help: it is foreign, of
	// a newer format, damaged, or another broker's. It has been left untouched.
	ErrRefused = errors.New("the store is left as it is")
)

// Store is an open store. One goroutine commits; any may read meanwhile, and
// sees each commit whole or not at all, and only once it is synced.
type Store interface {
	// Commit applies all of b or none, in order, and returns once that is synced.
	// Only the store's one owner can commit. After an error the outcome is unknown,
	// and the store must be closed and opened again. It does not keep b.
	Commit(b *Batch) error
	// Get appends the key's value to dst.
	Get(dst, key []byte) ([]byte, error)
	// Scan visits the keys that begin with prefix, in order. Both slices are borrowed.
	Scan(prefix []byte, visit func(key, value []byte) error) error
	// Tight reports that the medium is nearly full. What frees space still
	// commits, and new work should be refused. It does no I/O.
	Tight() bool
	// Close waits for readers. Calls after it fail.
	Close() error
}

// Batch is a list of changes. The zero Batch is empty.
type Batch struct{ data []byte }

// A change is a key's length and bytes, then 0 for a delete, or else the value's length plus 1 and its bytes.

// Put sets key to the parts of a value, joined.
func (b *Batch) Put(key []byte, value ...[]byte) {
	size := 1
	for _, part := range value {
		size += len(part)
	}
	b.add(key, size)
	for _, part := range value {
		b.data = append(b.data, part...)
	}
}

// Delete removes key, if it is there.
func (b *Batch) Delete(key []byte) { b.add(key, 0) }

func (b *Batch) add(key []byte, size int) {
	b.data = binary.AppendUvarint(append(binary.AppendUvarint(b.data, uint64(len(key))), key...), uint64(size))
}

// Reset empties the batch, and keeps its memory.
func (b *Batch) Reset() { b.data = b.data[:0] }

// Bytes is the batch's encoding, which Changes reads.
func (b *Batch) Bytes() []byte { return b.data }

// Changes yields each key of an encoded batch with its value, which is nil for a delete.
func Changes(data []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for rest := data; len(rest) > 0; {
			size, n := binary.Uvarint(rest)
			key := rest[n : n+int(size)]
			rest = rest[n+int(size):]
			size, n = binary.Uvarint(rest)
			var value []byte
			if rest = rest[n:]; size > 0 {
				value, rest = rest[:size-1:size-1], rest[size-1:]
			}
			if !yield(key, value) {
				return
			}
		}
	}
}
