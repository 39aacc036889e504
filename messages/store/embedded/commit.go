package embedded

import (
	"fmt"
	"math"

	"github.com/mrb-broker/mrb/messages/store"
)

// Commit implements store.Store. Keys have 1 to 1024 bytes. When even the reserve
// is running out, it fails a batch that only adds, so that the backlog can still drain.
func (s *Store) Commit(b *store.Batch) error {
	s.committing.Lock()
	defer s.committing.Unlock()
	err := s.failed()
	if err == nil && len(b.Bytes()) > 0 {
		err = s.fail(s.commit(b.Bytes()))
	}
	if err != nil {
		return fmt.Errorf("commit to the store in %s: %w", s.dir, err)
	}
	return nil
}

func (s *Store) commit(run []byte) error {
	s.busy = true
	shape, ok := s.parser.parse(run)
	if !ok || len(run) > math.MaxInt32/2 {
		return fmt.Errorf("a key must have 1 to %d bytes, and a batch less than 1 GB", maxKey)
	}
	changes := s.parser.changes
	if s.space.exhausted.Load() && isNewWork(changes) {
		return errNoSpace
	}
	if len(run) > s.limit/4 {
		return s.commitDirectly(run, changes)
	}
	size := headerSize + len(run)
	if len(s.active.data)+size > s.limit || len(s.active.offsets) > s.limit/64 {
		if err := s.seal(); err != nil {
			return err
		}
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
	j := s.active
	at := len(j.data)
	if at+size > j.size {
		err := j.grow(at+size, s.limit)
		s.space.refresh()
		if isFull(err) {
			return s.commitDirectly(run, changes)
		} else if err != nil {
			return err
		}
	}

	// Readers do not look past the end of j.data, so the record is built there.
	data := j.data
	if at+size > cap(data) {
		data = append(make([]byte, 0, min(j.size, 4*(at+size))), data...)
	}
	h := header{s.salt, j.epoch, uint32(j.previous), uint32(len(run)), shape, checksum(0, run), s.Unsynced}
	data = append(h.appendTo(data), run...)
	err := s.space.spend(func() error {
		if _, err := j.file.WriteAt(data[at:], int64(at)); err != nil || s.Unsynced {
			return err
		}
		return syncData(j.file)
	})
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	j.data = data
	j.index(at+headerSize, changes)
	return nil
}

// seal turns commits to the other journal, once that has had its checkpoint.
func (s *Store) seal() error {
	if err := s.checkpoint(); err != nil || len(s.active.data) == 0 {
		return err
	}
	if s.Unsynced { // the next epoch's records vouch for this one's
		if err := syncData(s.active.file); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active, s.sealed = s.sealed, s.active
	s.active.epoch, s.active.previous = s.sealed.epoch+1, len(s.sealed.data)
	return nil
}

// flush empties both journals into the data file.
func (s *Store) flush() error {
	if err := s.seal(); err != nil {
		return err
	}
	return s.checkpoint()
}

// commitDirectly writes a batch to the data file alone.
func (s *Store) commitDirectly(run []byte, changes []change) error {
	if err := s.flush(); err != nil {
		return err
	}
	batch := table{data: run}
	batch.index(0, changes)
	defer s.lockData(len(run))()
	s.syncing.Lock()
	defer s.syncing.Unlock()
	s.mu.Lock()
	s.unsettled = batch
	s.mu.Unlock()

	err := s.writeData(&batch, s.data.state.Epoch, whole, !isNewWork(changes))

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unsettled = (table{}); err != nil {
		s.unreadable = err
	}
	return err
}

// checkpoint moves the sealed journal into the data file, or waits while that is being done.
func (s *Store) checkpoint() error {
	if s.awaitingCheckpoint() == nil {
		return nil
	}
	defer s.lockData(s.limit)()
	j := s.awaitingCheckpoint()
	if err := s.failed(); err != nil || j == nil {
		return err
	}
	if err := s.writeData(&j.table, j.epoch, 2*s.limit, true); err != nil {
		return s.fail(fmt.Errorf("checkpoint: %w", err))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	j.reset()
	return nil
}

func (s *Store) awaitingCheckpoint() *journal {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.sealed.data) == 0 {
		return nil
	}
	return s.sealed
}

// lockData takes the right to write about size bytes to the data file. If bbolt might have
// to map the file anew, it also waits for scans: one that calls Get would deadlock with that.
func (s *Store) lockData(size int) (unlock func()) {
	s.writing.Lock()
	if 2*s.data.size.Load()+4*int64(size+s.limit) < s.data.mapped {
		return s.writing.Unlock
	}
	s.scanning.Lock()
	return func() {
		s.scanning.Unlock()
		s.writing.Unlock()
	}
}

// writeData applies a table to the data file, under lockData.
func (s *Store) writeData(t *table, epoch uint64, budget int, useReserve bool) error {
	s.sorted = t.sorted(s.sorted)
	write := func() error {
		err := s.data.write(s.sorted, budget)
		if isFull(err) {
			s.abandonCompaction()
		}
		return err
	}
	var err error
	if useReserve {
		err = s.space.spend(write)
	} else {
		err = write()
	}
	if err == nil {
		err = s.space.spend(func() error { return s.data.finish(epoch) })
	}
	if err != nil {
		s.space.refresh()
		return err
	}
	s.followInCompaction(s.sorted)
	s.refreshSpace()
	return nil
}

// refreshSpace needs s.writing.
func (s *Store) refreshSpace() {
	s.space.reusable.Store(s.data.freeBytes())
	s.space.refresh()
}
