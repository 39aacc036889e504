package embedded

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"time"

	"go.etcd.io/bbolt"

	"github.com/mrb-broker/mrb/internal/disk"
)

// compaction is a smaller copy of the data file in the making, since bbolt never
// shrinks a file. It is made in steps between checkpoints, which apply to both files.
type compaction struct {
	copy     *dataFile // nil once abandoned
	next     []byte    // the keys before this have been copied
	complete bool
	retryAt  time.Time // once abandoned
}

var errStepDone = errors.New("step done")

// considerCompaction starts one if most of the file is waste, and more readily when idle.
func (s *Store) considerCompaction(idle bool) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if c := s.compaction; s.failed() != nil || c != nil && (c.copy != nil || time.Now().Before(c.retryAt)) {
		return
	}
	live := s.data.size.Load() - s.data.freeBytes()
	waste := s.sizeOf(dataName) - live
	worthwhile := waste > max(3*live, s.space.margin) || idle && waste > max(live, int64(s.limit), 32*pageSize)
	if !worthwhile || !s.fitsReserve(live) && s.space.free() < 2*live+s.space.margin {
		return
	}
	c := &compaction{}
	s.compaction = c
	err := s.writeCopy(func() (err error) {
		c.copy, err = createData(s.path(newName), s.salt)
		return err
	})
	if err != nil {
		s.abandonCompaction()
	}
}

func (s *Store) fitsReserve(live int64) bool { return live < s.space.margin/2 }

// writeCopy lets a small copy use the reserve: it is how a drained store frees a full disk.
func (s *Store) writeCopy(write func() error) error {
	if s.fitsReserve(s.data.size.Load() - s.data.freeBytes()) {
		return s.space.spend(write)
	}
	return write()
}

// abandonCompaction drops the copy, if there is one. The store is none the worse.
func (s *Store) abandonCompaction() {
	c := s.compaction
	if c == nil {
		return
	}
	if c.copy != nil {
		_ = c.copy.close()
	}
	_ = os.Remove(s.path(newName))
	*c = compaction{retryAt: time.Now().Add(10 * time.Second)}
}

// followInCompaction repeats sorted changes in the part that has been copied.
func (s *Store) followInCompaction(changes []change) {
	c := s.compaction
	if c == nil || c.copy == nil {
		return
	}
	if !c.complete {
		n, _ := search(changes, c.next)
		changes = changes[:n]
	}
	if c.copy.write(changes, 2*s.limit) != nil {
		s.abandonCompaction()
	}
}

// compactSome takes a compaction one step further, and reports whether to call it again at once.
func (s *Store) compactSome() bool {
	s.writing.Lock()
	defer s.writing.Unlock()
	c := s.compaction
	if c == nil || c.copy == nil {
		return false
	}
	err := s.failed()
	switch {
	case err != nil:
	case !c.complete:
		if err = s.writeCopy(func() error { return c.copySome(s.data, 2*s.limit) }); err == nil {
			return true
		}
	case s.scanning.TryLock():
		defer s.scanning.Unlock()
		err = s.adoptCopy()
	}
	if err != nil {
		s.abandonCompaction()
	}
	return false
}

func (c *compaction) copySome(from *dataFile, budget int) error {
	return from.transact(false, func(tx *bbolt.Tx) error {
		var puts []change
		var next []byte
		err := walk(tx, nil, c.next, func(put change) error {
			if budget <= 0 {
				next = bytes.Clone(put.key())
				return errStepDone
			}
			puts, budget = append(puts, put), budget-len(put.raw)-64
			return nil
		})
		if err != nil && !errors.Is(err, errStepDone) {
			return err
		}
		if err := c.copy.write(puts, whole); err != nil {
			return err
		}
		c.next, c.complete = next, next == nil
		return nil
	})
}

// adoptCopy replaces the data file. Both files hold the same, so a crash may leave either.
func (s *Store) adoptCopy() error {
	c := s.compaction
	for range 2 { // for both meta pages
		if err := s.writeCopy(func() error { return c.copy.finish(s.data.state.Epoch) }); err != nil {
			return err
		}
	}
	if c.copy.state != s.data.state {
		return errors.New("the copy differs")
	}
	if err := c.copy.close(); err != nil {
		return err
	}
	// A second name puts off the slow freeing of the old file until readers run again.
	_ = os.Link(s.path(dataName), s.path(oldName))
	err := s.swapData()
	_ = os.Remove(s.path(oldName))
	if err == nil {
		s.compaction = nil
		s.refreshSpace()
	}
	return errors.Join(err, s.fail(disk.SyncFolder(s.dir)))
}

// swapData closes the data file around the rename, as Windows requires.
func (s *Store) swapData() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	renameErr := errors.Join(s.data.close(), os.Rename(s.path(newName), s.path(dataName)))
	data, err := openData(s.path(dataName))
	if err != nil {
		s.unreadable = fmt.Errorf("reopen the data file after compaction: %w", err)
		return s.fail(s.unreadable)
	}
	s.data = data
	return renameErr
}
