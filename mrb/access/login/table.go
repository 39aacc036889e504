package login

import (
	"sync"
	"time"
)

const (
	tableSize      = 16384
	evictionSample = 8
)

// table is a bounded map whose entries expire. Its zero value is empty.
type table[K comparable, V any] struct {
	mu   sync.RWMutex
	rows map[K]row[V]
}

type row[V any] struct {
	value  V
	expiry time.Time
}

func (t *table[K, V]) get(key K, now time.Time) (value V, expiry time.Time, ok bool) {
	t.mu.RLock()
	r := t.rows[key]
	t.mu.RUnlock()
	if !now.Before(r.expiry) {
		return value, expiry, false
	}
	return r.value, r.expiry, true
}

// put makes room in a full table by dropping, of a few entries, the first to expire.
func (t *table[K, V]) put(key K, value V, expiry time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.rows == nil {
		t.rows = map[K]row[V]{}
	}
	if _, replaces := t.rows[key]; !replaces && len(t.rows) >= tableSize {
		var first K
		seen := 0
		for k, r := range t.rows {
			if seen == 0 || r.expiry.Before(t.rows[first].expiry) {
				first = k
			}
			if seen++; seen == evictionSample {
				break
			}
		}
		delete(t.rows, first)
	}
	t.rows[key] = row[V]{value, expiry}
}

func (t *table[K, V]) remove(key K) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.rows, key)
}
