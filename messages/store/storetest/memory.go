package storetest

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mrb-broker/mrb/messages/store"
)

// Outcome is what becomes of one operation on a Memory.
type Outcome int

// The outcomes. The two failures differ only for a commit.
const (
	Succeed       Outcome = iota
	FailForgotten         // fails, and changes nothing
	FailApplied           // fails, although the batch is applied
)

var (
	// ErrInjected is the error of an operation that Memory.Fail made fail.
	ErrInjected = errors.New("injected store failure")

	errFenced = errors.New("the store is closed, or has been opened again")
	errBroken = errors.New("an earlier commit failed; open the store again")
)

// Memory is a disk in memory, whose contents outlive the stores opened on it.
type Memory struct {
	// Fail, if set, decides the outcome of each "open", "commit", "get" and "scan".
	// Set it before use. It is called with no lock held, so it may block, and
	// may be called from several goroutines at once.
	Fail func(op string) Outcome

	tight  atomic.Bool
	mu     sync.Mutex
	values map[string][]byte // a value is replaced, never changed
	owner  *opened
}

// NewMemory returns an empty disk.
func NewMemory() *Memory { return &Memory{values: map[string][]byte{}} }

// Open opens a store on the disk. Every call on the previous one fails from then on.
func (m *Memory) Open() (store.Store, error) {
	if m.outcome("open") != Succeed {
		return nil, ErrInjected
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.owner = &opened{disk: m}
	return m.owner, nil
}

// SetTight sets what the store's Tight reports.
func (m *Memory) SetTight(tight bool) { m.tight.Store(tight) }

// Flip inverts a bit of the key's value, counting modulo its length, and reports whether there was one.
func (m *Memory) Flip(key []byte, bit int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	value := bytes.Clone(m.values[string(key)])
	if len(value) == 0 {
		return false
	}
	value[bit/8%len(value)] ^= 1 << (bit % 8)
	m.values[string(key)] = value
	return true
}

// Len is the number of keys.
func (m *Memory) Len() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.values)
}

func (m *Memory) outcome(op string) Outcome {
	if m.Fail == nil {
		return Succeed
	}
	return m.Fail(op)
}

type opened struct {
	disk   *Memory
	broken bool
}

func (o *opened) Commit(b *store.Batch) error {
	m := o.disk
	outcome := m.outcome("commit")
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.owner != o:
		return errFenced
	case o.broken:
		return errBroken
	}
	if outcome != FailForgotten {
		for key, value := range store.Changes(b.Bytes()) {
			if value == nil {
				delete(m.values, string(key))
			} else {
				m.values[string(key)] = bytes.Clone(value)
			}
		}
	}
	if o.broken = outcome != Succeed; o.broken {
		return ErrInjected
	}
	return nil
}

// read runs look under the disk's lock, unless the operation is to fail.
func (o *opened) read(op string, look func(values map[string][]byte)) error {
	m := o.disk
	if m.outcome(op) != Succeed {
		return ErrInjected
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.owner != o {
		return errFenced
	}
	look(m.values)
	return nil
}

func (o *opened) Get(dst, key []byte) ([]byte, error) {
	var value []byte
	err := o.read("get", func(values map[string][]byte) { value = values[string(key)] })
	if err == nil && value == nil {
		err = store.ErrNotFound
	}
	return append(dst, value...), err
}

func (o *opened) Scan(prefix []byte, visit func(key, value []byte) error) error {
	found := map[string][]byte{}
	err := o.read("scan", func(values map[string][]byte) {
		for key, value := range values {
			if strings.HasPrefix(key, string(prefix)) {
				found[key] = value
			}
		}
	})
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(found)) {
		// The slices are only borrowed: spoil them afterwards, to expose a caller that keeps them.
		k, v := []byte(key), bytes.Clone(found[key])
		if err := visit(k, v); err != nil {
			return err
		}
		clear(k)
		clear(v)
	}
	return nil
}

func (o *opened) Tight() bool { return o.disk.tight.Load() }

func (o *opened) Close() error {
	o.disk.mu.Lock()
	defer o.disk.mu.Unlock()
	if o.disk.owner == o {
		o.disk.owner = nil
	}
	return nil
}
