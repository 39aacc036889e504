package embedded

import (
	"errors"

	"go.etcd.io/bbolt"

	"github.com/mrb-broker/mrb/messages/store"
)

// Get implements store.Store.
func (s *Store) Get(dst, key []byte) ([]byte, error) {
	s.mu.RLock()
	if _, unsettled := s.unsettled.get(key); unsettled {
		s.mu.RUnlock()
		s.syncing.RLock()
		s.mu.RLock()
		s.syncing.RUnlock()
	}
	dst, tx, err := s.getRecent(dst, key)
	s.mu.RUnlock()
	if tx == nil {
		return dst, err
	}
	p := s.parsers.Get().(*parser)
	defer s.parsers.Put(p)
	err = within(tx, func(tx *bbolt.Tx) (err error) {
		var found bool
		if dst, found, err = lookUp(tx, p, dst, key); err == nil && !found {
			return store.ErrNotFound
		}
		return err
	})
	return dst, err
}

// getRecent answers from the journals, or else returns a transaction in which to look.
func (s *Store) getRecent(dst, key []byte) ([]byte, *bbolt.Tx, error) {
	if s.unreadable != nil {
		return dst, nil, s.unreadable
	}
	c, found := s.active.get(key)
	if !found {
		c, found = s.sealed.get(key)
	}
	switch {
	case c.deletes || len(key) == 0:
		return dst, nil, store.ErrNotFound
	case found:
		return append(dst, c.value()...), nil, nil
	}
	tx, err := s.data.begin(false)
	return dst, tx, err
}

// Scan implements store.Store. It sees the store as of its start, and commits go on
// meanwhile. The visitor may call Get. Damage that it finds stops all writing.
func (s *Store) Scan(prefix []byte, visit func(key, value []byte) error) error {
	return s.scan(prefix, func(c change) error { return visit(c.key(), c.value()) })
}

func (s *Store) scan(prefix []byte, visit func(change) error) error {
	s.scanning.RLock()
	defer s.scanning.RUnlock()
	var copied table
	tx, err := s.snapshot(&copied, prefix)
	if err != nil {
		return err
	}
	recent, visiting := copied.sorted(nil), false
	var visitErr error
	emit := func(c change) error {
		if !c.deletes {
			visiting = true
			visitErr = visit(c)
			visiting = false
		}
		return visitErr
	}
	err = within(tx, func(tx *bbolt.Tx) error {
		defer blameCaller(&visiting)
		err := walk(tx, prefix, prefix, func(stored change) error {
			for len(recent) > 0 && byKey(recent[0], stored) <= 0 {
				c := recent[0]
				recent = recent[1:]
				if err := emit(c); err != nil || byKey(c, stored) == 0 {
					return err
				}
			}
			return emit(stored)
		})
		for ; err == nil && len(recent) > 0; recent = recent[1:] {
			err = emit(recent[0])
		}
		return err
	})
	if visitErr == nil && errors.Is(err, errDamaged) {
		return s.fail(err)
	}
	return err
}

// snapshot copies the journals' changes under prefix, and returns the data file as of the same moment.
func (s *Store) snapshot(recent *table, prefix []byte) (*bbolt.Tx, error) {
	s.syncing.RLock()
	defer s.syncing.RUnlock()
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.unreadable != nil {
		return nil, s.unreadable
	}
	recent.copyFrom(&s.sealed.table, prefix)
	recent.copyFrom(&s.active.table, prefix)
	return s.data.begin(false)
}
