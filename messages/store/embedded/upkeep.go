package embedded

import (
	"cmp"
	"time"
)

// keepUp checkpoints, watches the disk and compacts, until Close.
// A failure is kept for the next Commit.
func (s *Store) keepUp() {
	ticker := time.NewTicker(cmp.Or(s.tick, time.Second))
	defer ticker.Stop()
	always := make(chan struct{})
	close(always)
	var step <-chan struct{} // ready while a compaction has more to copy
	for {
		select {
		case <-s.stop:
			return
		case <-s.wake:
			_ = s.checkpoint()
			continue
		case <-ticker.C:
			idle := s.restIfIdle()
			s.space.refresh()
			s.considerCompaction(idle)
		case <-step:
		}
		if step = nil; s.compactSome() {
			step = always
		}
	}
}

// restIfIdle reports whether there was no commit since its last call.
func (s *Store) restIfIdle() bool {
	if !s.committing.TryLock() {
		return false
	}
	defer s.committing.Unlock()
	idle := !s.busy
	if s.busy = false; idle && s.failed() == nil {
		_ = s.fail(s.rest())
	}
	return idle
}

// rest empties the journals, and gives back the memory and disk space that load took.
func (s *Store) rest() error {
	if err := s.flush(); err != nil {
		return err
	}
	s.writing.Lock()
	s.mu.Lock()
	s.active.table, s.sealed.table = table{}, table{}
	s.mu.Unlock()
	s.parser, s.sorted, s.data.packer = parser{}, nil, packer{}
	s.writing.Unlock()
	if s.Tight() || max(s.active.size, s.sealed.size) <= growthStep {
		return nil
	}
	defer s.lockData(0)()
	// The older meta page must not need the journal that is about to be cut.
	if err := s.space.spend(func() error { return s.data.finish(s.data.state.Epoch) }); err != nil {
		return err
	}
	for _, j := range []*journal{s.active, s.sealed} {
		j.size = min(j.size, growthStep)
		if err := j.file.Truncate(int64(j.size)); err != nil {
			return err
		}
	}
	s.space.refresh()
	return nil
}
