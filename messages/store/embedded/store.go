package embedded

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mrb-broker/mrb/internal/disk"
	"github.com/mrb-broker/mrb/messages/store"
)

const maxJournal = 4 << 20

// Options are the choices of Open.
type Options struct {
	// Unsynced makes Commit return before the journal is synced. A crash of the
	// process still loses nothing. One of the machine loses the latest commits, each whole.
	Unsynced bool

	limit int           // of a journal; 0 to suit the disk
	tick  time.Duration // between rounds of upkeep; 0 for a second
}

// Store is an open embedded store. Its locks are taken in the order of their declaration.
type Store struct {
	Options
	folder
	space space
	salt  uint64

	committing sync.Mutex // guards the active journal's file, and these
	parser     parser
	busy       bool // there was a commit since the last round of upkeep
	closed     bool

	writing    sync.Mutex // guards writes to the data file, and these
	sorted     []change
	compaction *compaction

	scanning sync.RWMutex // held by scans, which keep the data file's mapping in use
	syncing  sync.RWMutex // held while the data file may show a commit that is not yet synced

	mu         sync.RWMutex // guards what readers see: the journals' tables, and these
	data       *dataFile
	active     *journal // takes the commits
	sealed     *journal // the other; empty unless it awaits its checkpoint
	unsettled  table    // the commit that holds syncing
	unreadable error

	failure atomic.Pointer[error] // ends all writing
	parsers sync.Pool
	wake    chan struct{}
	stop    chan struct{}
	upkeep  sync.WaitGroup
}

var _ store.Store = (*Store)(nil)

// Open opens the store in the folder dir, or creates it there. A store that is
// foreign, newer, too damaged or in use gives an error that wraps store.ErrRefused.
func Open(dir string, opts Options) (*Store, error) {
	s := &Store{Options: opts, folder: folder{dir: dir}, wake: make(chan struct{}, 1), stop: make(chan struct{})}
	s.parsers.New = func() any { return new(parser) }
	if err := s.load(); err != nil {
		if s.data != nil {
			_ = s.data.close()
		}
		_ = s.release()
		return nil, fmt.Errorf("open the store: %w", err)
	}
	s.upkeep.Go(s.keepUp)
	return s, nil
}

func (s *Store) load() (err error) {
	if err := s.claim(); err != nil {
		return err
	}
	if !s.hasData {
		if err := s.create(func(*dataFile) error { return nil }); err != nil {
			return err
		}
	}
	if s.data, err = openData(s.path(dataName)); err != nil {
		return err
	}
	s.salt = s.data.state.Salt
	epoch := s.data.state.Epoch + 1
	older, newer := &s.journals[epoch%2], &s.journals[(epoch+1)%2]
	older.epoch, newer.epoch = epoch, epoch+1
	newerDirty, err := newer.replay(s.salt, 0)
	if err != nil {
		return err
	}
	olderDirty, err := older.replay(s.salt, newer.previous)
	if err != nil {
		return err
	}
	if s.active, s.sealed = older, newer; len(newer.data) > 0 {
		s.active, s.sealed = newer, older
	}

	// The store is accepted, and may be changed from here on.
	_, _ = os.Remove(s.path(newName)), os.Remove(s.path(oldName))
	_ = os.Chmod(s.dir, 0o700) // the files are owner-only in any case
	if s.limit == 0 {
		s.limit = journalLimit(s.dir)
	}
	s.space.folder, s.space.margin = &s.folder, 8*int64(s.limit)
	err = s.space.spend(func() error {
		return errors.Join(disk.SyncFolder(s.dir), syncData(s.data.file), older.settle(olderDirty), newer.settle(newerDirty))
	})
	s.refreshSpace()
	return err
}

// Tight reports that the disk is nearly full, as of a second ago at most.
func (s *Store) Tight() bool { return s.space.tight.Load() }

// DiskSize is the size of the store's files, with up to 32 MB of reserve.
func (s *Store) DiskSize() int64 {
	return s.sizeOf(dataName, newName, reserveName, "journal-0", "journal-1")
}

// Close checkpoints the journals and waits for readers. An error loses no commit.
func (s *Store) Close() error {
	s.committing.Lock()
	defer s.committing.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	s.shutOutReaders(errClosed)
	close(s.stop)
	s.upkeep.Wait()
	s.abandonCompaction()
	var err error
	if s.failed() == nil {
		err = s.rest()
	}
	_ = s.fail(errClosed)
	s.scanning.Lock()
	defer s.scanning.Unlock()
	return errors.Join(err, s.data.close(), s.release())
}

func (s *Store) shutOutReaders(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unreadable = err
}

// fail returns err. If that is not nil, nothing more is written.
func (s *Store) fail(err error) error {
	if err != nil {
		cause := err
		s.failure.CompareAndSwap(nil, &cause)
	}
	return err
}

func (s *Store) failed() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}
