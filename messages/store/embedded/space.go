package embedded

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"github.com/shirou/gopsutil/v3/disk"
)

// space watches the disk, and keeps a reserve on it: even a delete needs new
// pages, and what the journals hold must always fit into the data file.
type space struct {
	folder *folder
	margin int64 // the largest reserve, and the room below which the disk is tight

	tight     atomic.Bool
	exhausted atomic.Bool // the reserve is running out
	reusable  atomic.Int64
	mu        sync.Mutex // guards the reserve's size
}

// journalLimit is the size of a full journal. The other bounds follow from it, and it shrinks to suit a tiny disk.
func journalLimit(dir string) int {
	usage, err := disk.Usage(dir)
	if err != nil || usage.Total == 0 {
		return maxJournal
	}
	return int(min(max(usage.Total/64, growthStep), maxJournal))
}

// free is the room on the disk. If that is unknown, only a failed write shows that there is none.
func (s *space) free() int64 {
	usage, err := disk.Usage(s.folder.dir)
	if err != nil || usage.Total == 0 {
		return 1 << 60
	}
	return int64(min(usage.Free, 1<<60))
}

// refresh sizes the reserve to suit the store, and judges the room that is left.
func (s *space) refresh() {
	s.mu.Lock()
	defer s.mu.Unlock()
	want := min(s.margin, 4*s.folder.sizeOf(dataName, "journal-0", "journal-1"))
	have, free := s.folder.sizeOf(reserveName), s.free()
	if have > want || have < want && free >= s.margin+want-have {
		if err := s.resize(have, want); err == nil {
			have, free = want, free+have-want
		} else if isFull(err) { // a quota
			free = 0
		}
	}
	room := free + have + s.reusable.Load()
	s.tight.Store(room < want+s.margin)
	s.exhausted.Store(room < want*3/4)
}

func (s *space) resize(from, to int64) error {
	file, err := os.OpenFile(s.folder.path(reserveName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if to < from {
		err = file.Truncate(to)
	} else if err = allocate(file, from, to); err != nil {
		_ = file.Truncate(from)
	}
	return errors.Join(err, file.Close())
}

// spend repeats a write that finds the disk full, giving up the reserve a piece
// at a time: whatever filled the disk would take all that is set free.
func (s *space) spend(write func() error) error {
	err := write()
	if !isFull(err) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tight.Store(true)
	for isFull(err) {
		have := s.folder.sizeOf(reserveName)
		if have == 0 || s.resize(have, max(0, have-s.margin/32)) != nil {
			break
		}
		err = write()
	}
	return err
}

// isNewWork reports whether changes only take space. Rewriting a small value, as a delivery does, is not new work.
func isNewWork(changes []change) bool {
	large := false
	for _, c := range changes {
		if c.deletes {
			return false
		}
		large = large || len(c.value()) > 64
	}
	return large
}
