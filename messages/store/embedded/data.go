package embedded

import (
	"encoding/binary"
	"errors"
	"math"
	"os"
	"runtime"
	"sort"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mrb-broker/mrb/internal/filelock"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	formatVersion = 1
	pageSize      = 16 << 10

	markBucket = "mrb"
	formatKey  = "format"
	stateKey   = "state"
)

// state is what the data file says of itself.
type state struct {
	Salt   uint64
	Epoch  uint64      // the last one checkpointed
	Counts [256]uint64 // of keys by first byte, which shows when damage hides some
}

// dataFile is the bbolt database. One goroutine at a time may write.
type dataFile struct {
	db     *bbolt.DB
	file   *os.File
	mapped int64        // bbolt waits for all readers when the file outgrows this
	size   atomic.Int64 // of all pages, free or not

	beginning sync.Mutex
	wedged    bool // bbolt panicked with its locks held

	state  state // as last written
	packer packer
}

// openData opens a data file, having first checked it without write access.
func openData(path string) (*dataFile, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() < 4*4096 {
		return nil, refused("%s is not an mrb store, or is cut short", path)
	}
	d, err := openBolt(path, true, 0)
	if err != nil {
		return nil, err
	}
	var found state
	var size int64
	err = d.transact(false, func(tx *bbolt.Tx) (err error) {
		if size = tx.Size(); size > info.Size() {
			return damaged("%s is cut short", path)
		}
		if found, err = readState(tx); err != nil {
			return err
		}
		return checkPages(d.file, tx)
	})
	if err := errors.Join(err, d.close()); err != nil {
		return nil, err
	}
	if d, err = openWritable(path, size); err == nil {
		d.state = found
	}
	return d, err
}

// createData starts a data file, which is complete after its first finish.
func createData(path string, salt uint64) (*dataFile, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	d, err := openWritable(path, 0)
	if err == nil {
		d.state.Salt = salt
	}
	return d, err
}

// openWritable maps far more than the file, which costs only addresses, so that a
// long read does not hold up writes. Windows would grow the file to match.
func openWritable(path string, size int64) (*dataFile, error) {
	mapped := max(64<<30, 4*size)
	if runtime.GOOS == "windows" || strconv.IntSize == 32 {
		mapped = 0
	}
	d, err := openBolt(path, false, mapped)
	if errors.Is(err, syscall.ENOMEM) { // addresses are limited
		d, err = openBolt(path, false, 0)
	}
	if err == nil {
		d.size.Store(size)
	}
	return d, err
}

func openBolt(path string, readOnly bool, mapped int64) (*dataFile, error) {
	d := &dataFile{mapped: mapped}
	err := guard(func() (err error) {
		d.db, err = bbolt.Open(path, 0o600, &bbolt.Options{
			ReadOnly: readOnly, Timeout: time.Second, PageSize: pageSize, InitialMmapSize: int(mapped),
			OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
				d.file, err = os.OpenFile(name, flag, mode)
				return d.file, err
			},
		})
		return err
	})
	switch {
	case err == nil:
		d.db.AllocSize = 4 * pageSize
		return d, nil
	case errors.Is(err, bolterrors.ErrTimeout):
		err = refused("%s is open in another process", path)
	case errors.Is(err, errDamaged):
		_ = filelock.Release(d.file) // a panic left it open
	case !errors.As(err, new(syscall.Errno)):
		err = refused("%s is not an mrb store, or is damaged (%v)", path, err)
	}
	return nil, err
}

func (d *dataFile) close() error {
	d.beginning.Lock()
	defer d.beginning.Unlock()
	if d.wedged {
		return filelock.Release(d.file)
	}
	return d.db.Close()
}

func (d *dataFile) begin(writable bool) (tx *bbolt.Tx, err error) {
	d.beginning.Lock()
	defer d.beginning.Unlock()
	if d.wedged {
		return nil, damaged("the data file has lost its first pages")
	}
	err = guard(func() (err error) {
		tx, err = d.db.Begin(writable)
		return err
	})
	d.wedged = errors.Is(err, errDamaged)
	return tx, err
}

func (d *dataFile) transact(writable bool, use func(*bbolt.Tx) error) error {
	tx, err := d.begin(writable)
	if err != nil {
		return err
	}
	return within(tx, use)
}

// within calls use, and ends the transaction if use did not.
func within(tx *bbolt.Tx, use func(*bbolt.Tx) error) error {
	return guard(func() error {
		defer func() { _ = tx.Rollback() }()
		return use(tx)
	})
}

// freeBytes is the size of the pages that can be used again.
func (d *dataFile) freeBytes() int64 {
	stats := d.db.Stats()
	return int64(stats.FreePageN+stats.PendingPageN) * pageSize
}

func readState(tx *bbolt.Tx) (s state, err error) {
	path, mark := tx.DB().Path(), tx.Bucket([]byte(markBucket))
	if mark == nil {
		return s, refused("%s is not an mrb store, but another program's database", path)
	}
	format := mark.Get([]byte(formatKey))
	version, _ := strconv.Atoi(string(format[:min(len(format), 9)]))
	if version > formatVersion {
		return s, refused("%s has format %d and this mrb reads format %d: run a newer mrb", path, version, formatVersion)
	}
	data := mark.Get([]byte(stateKey))
	n, err := binary.Decode(data, le, &s)
	if version != formatVersion || err != nil || len(data) != n+4 || checksum(0, data[:n]) != le.Uint32(data[n:]) {
		return s, damaged("%s has an unreadable header", path)
	}
	return s, nil
}

// update runs one write transaction, in which edit may change the state.
func (d *dataFile) update(edit func(*bbolt.Tx, *state) error) error {
	return d.transact(true, func(tx *bbolt.Tx) error {
		next := d.state
		if err := edit(tx, &next); err != nil {
			return err
		}
		mark, err := tx.CreateBucketIfNotExists([]byte(markBucket))
		if err != nil {
			return err
		}
		data, _ := binary.Append(nil, le, &next)
		err = errors.Join(
			mark.Put([]byte(formatKey), []byte(strconv.Itoa(formatVersion))),
			mark.Put([]byte(stateKey), le.AppendUint32(data, checksum(0, data))))
		if err == nil {
			err = tx.Commit()
		}
		if err == nil {
			d.state = next
		}
		return err
	})
}

// whole is the budget of a write that must be atomic.
const whole = math.MaxInt

// write applies sorted changes, of which a repeat does no harm. It starts a new
// transaction whenever one has touched budget bytes, which bounds the memory and
// the spare disk space that scattered changes need.
func (d *dataFile) write(changes []change, budget int) error {
	for len(changes) > 0 {
		err := d.update(func(tx *bbolt.Tx, next *state) (err error) {
			changes, err = d.writeSome(tx, next, changes, budget)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *dataFile) writeSome(tx *bbolt.Tx, next *state, changes []change, budget int) (rest []change, err error) {
	p := &d.packer
	p.blocks, p.touched = p.blocks[:0], 0
	for len(changes) > 0 {
		kind := changes[0].key()[0]
		bucket, err := tx.CreateBucketIfNotExists([]byte{kind})
		if err != nil {
			return nil, err
		}
		bucket.FillPercent = 1
		cursor := bucket.Cursor()
		for left := sort.Search(len(changes), func(i int) bool { return changes[i].key()[0] > kind }); left > 0; {
			n, err := p.mergeBlock(cursor, changes[:left], &next.Counts[kind])
			if err != nil {
				return nil, err
			}
			changes, left = changes[n:], left-n
			if stats := tx.Stats(); int(stats.GetNodeCount())*pageSize+p.touched > budget {
				return changes, nil
			}
		}
	}
	return nil, nil
}

// finish records an epoch as checkpointed. Being a transaction of its own, it also
// puts the preceding write under both of bbolt's meta pages: bbolt silently falls
// back on the older if the newer is damaged.
func (d *dataFile) finish(epoch uint64) error {
	return d.update(func(tx *bbolt.Tx, next *state) error {
		next.Epoch = epoch
		d.size.Store(tx.Size())
		return nil
	})
}
