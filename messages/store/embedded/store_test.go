package embedded

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/messages/store"
	"github.com/mrb-broker/mrb/messages/store/storetest"
)

var (
	// restless makes checkpoints and compactions frequent.
	restless = Options{limit: 16 << 10, tick: 2 * time.Millisecond}
	// still does nothing in the background unless a journal fills.
	still = Options{tick: time.Hour}
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string, opts Options) *Store {
	t.Helper()
	s, err := Open(dir, opts)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func key(kind byte, id int) []byte { return binary.BigEndian.AppendUint64([]byte{kind}, uint64(id)) }

// puts gives the keys from..to-1 values of the given size, each different.
func puts(from, to, size int) *store.Batch {
	var b store.Batch
	for id := from; id < to; id++ {
		b.Put(key('b', id), key('v', id), bytes.Repeat([]byte{'.'}, size-9))
	}
	return &b
}

func deletes(from, to, step int) *store.Batch {
	var b store.Batch
	for id := from; id < to; id += step {
		b.Delete(key('b', id))
	}
	return &b
}

func commit(t testing.TB, s *Store, want storetest.Model, b *store.Batch) {
	t.Helper()
	must(t, s.Commit(b))
	want.Apply(b)
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// image is the files of a folder, by name.
type image map[string][]byte

func readImage(t testing.TB, dir string) image {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	files := image{}
	for _, entry := range entries {
		if entry.Name() != reserveName {
			files[entry.Name()], err = os.ReadFile(filepath.Join(dir, entry.Name()))
			must(t, err)
		}
	}
	return files
}

// crashImage is what a crash of the process would leave now.
func crashImage(t testing.TB, s *Store) image {
	s.committing.Lock()
	defer s.committing.Unlock()
	s.writing.Lock()
	defer s.writing.Unlock()
	return readImage(t, s.dir)
}

func (files image) write(t testing.TB) string {
	dir := t.TempDir()
	for name, data := range files {
		must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	return dir
}

func (files image) with(name string, edit func(data []byte) []byte) image {
	files = maps.Clone(files)
	files[name] = edit(bytes.Clone(files[name]))
	return files
}

func (files image) flip(name string, at, bit int) image {
	return files.with(name, func(data []byte) []byte { data[at] ^= 1 << bit; return data })
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string]Options{"default": {}, "unsynced": {Unsynced: true}, "restless": restless} {
		t.Run(name, func(t *testing.T) {
			storetest.Run(t, func(t *testing.T) storetest.Opener {
				dir := filepath.Join(t.TempDir(), "store")
				return func() (store.Store, error) { return Open(dir, opts) }
			})
		})
	}
}

func TestModelWithCrashes(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		opts := restless
		if opts.Unsynced = seed == 3; seed%2 == 0 {
			opts.tick = time.Hour
		}
		s, want := open(t, t.TempDir(), opts), storetest.Model{}
		for range 400 {
			b := storetest.RandomBatch(random)
			if random.IntN(40) == 0 {
				b.Put([]byte{'b', byte(random.IntN(8) * 36)}, make([]byte, random.IntN(3*largeBlock)))
			}
			dir := s.dir
			switch random.IntN(20) {
			case 0:
				commit(t, s, want, b)
			case 1:
				commit(t, s, want, b)
				dir = crashImage(t, s).write(t)
			case 2, 3:
				dir = crashWhileCommitting(t, s, want, b, random).write(t)
			default:
				commit(t, s, want, b)
				continue
			}
			want.Check(t, reopen(t, &s, dir))
		}
	}
}

func reopen(t testing.TB, s **Store, dir string) *Store {
	t.Helper()
	must(t, (*s).Close())
	*s = open(t, dir, (*s).Options)
	return *s
}

// crashWhileCommitting commits b, and tears its record if that is still the last one in a journal.
func crashWhileCommitting(t *testing.T, s *Store, want storetest.Model, b *store.Batch, random *rand.Rand) image {
	must(t, s.Commit(b))
	s.committing.Lock()
	name, end := filepath.Base(s.active.file.Name()), len(s.active.data)
	s.writing.Lock()
	files := readImage(t, s.dir)
	s.writing.Unlock()
	s.committing.Unlock()
	if end == 0 {
		want.Apply(b)
		return files
	}
	at := end - 1 - random.IntN(headerSize+len(b.Bytes()))
	return files.with(name, func(data []byte) []byte {
		if random.IntN(3) == 0 {
			return data[:at]
		}
		for i := range min(1+random.IntN(512), end-at) {
			data[at+i] ^= byte(1 + random.IntN(255))
		}
		return data
	})
}

func TestEmptyStoreIsSmallAndPrivate(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.Chmod(dir, 0o755))
	must(t, os.WriteFile(filepath.Join(dir, newName), []byte("left by a crash during creation"), 0o600))
	s := open(t, dir, still)
	before := readImage(t, dir)
	if size := s.DiskSize(); size == 0 || size > 2<<20 || s.Tight() {
		t.Errorf("DiskSize = %d, Tight = %v", size, s.Tight())
	}
	s.restIfIdle()
	reopen(t, &s, dir)
	if !maps.EqualFunc(before, readImage(t, dir), bytes.Equal) {
		t.Error("an idle store was written to")
	}
	if info, _ := os.Stat(dir); os.PathSeparator == '/' && info.Mode().Perm() != 0o700 {
		t.Errorf("the folder has mode %v", info.Mode())
	}
}

func TestBadKeyIsNotJournaled(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir(), still)
	for _, size := range []int{0, maxKey + 1} {
		b := puts(0, 1, 10)
		b.Put(make([]byte, size))
		if s.Commit(b) == nil {
			t.Errorf("a key of %d bytes was accepted", size)
		}
		storetest.Model{}.Check(t, reopen(t, &s, s.dir))
	}
}

func TestFailedCheckpointFailsNextCommit(t *testing.T) {
	t.Parallel()
	s, want := open(t, t.TempDir(), still), storetest.Model{}
	commit(t, s, want, puts(0, 100, 100))
	must(t, s.data.file.Close())
	must(t, s.seal())
	s.wake <- struct{}{}
	eventually(t, "the checkpoint fails", func() bool { return s.failed() != nil })
	if err := s.Commit(puts(100, 101, 100)); err == nil || errors.Is(err, store.ErrRefused) {
		t.Errorf("Commit = %v", err)
	}
	_ = s.Close()
	want.Check(t, open(t, crashImage(t, s).write(t), still))
}

func TestVisitorsPanicIsNotCalledDamage(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir(), still)
	must(t, s.Commit(puts(0, 1, 10)))
	defer func() {
		if cause := recover(); cause != "mine" {
			t.Errorf("recovered %v", cause)
		}
		must(t, s.Close())
	}()
	_ = s.Scan(nil, func(_, _ []byte) error { panic("mine") })
}

func TestDiskUseFollowsLiveData(t *testing.T) {
	t.Parallel()
	s, want := open(t, t.TempDir(), Options{limit: 128 << 10, tick: 5 * time.Millisecond}), storetest.Model{}
	for id := 0; id < 20000; id += 100 {
		commit(t, s, want, puts(id, id+100, 1000))
	}
	full := s.DiskSize()
	for id := 0; id < 20000; id += 100 {
		commit(t, s, want, deletes(id+1, id+100, 1))
	}
	eventually(t, "the files shrink", func() bool { return s.DiskSize() < full/8 })
	want.Check(t, s)
	want.Check(t, reopen(t, &s, s.dir))
}

func TestCommitsAndCrashesDuringCompaction(t *testing.T) {
	t.Parallel()
	opts := Options{limit: 64 << 10, tick: time.Hour}
	s, want := open(t, t.TempDir(), opts), storetest.Model{}
	commit(t, s, want, puts(0, 5000, 1000))
	commit(t, s, want, deletes(1000, 5000, 1))
	full := s.sizeOf(dataName)
	s.considerCompaction(true)
	random, steps := rand.New(rand.NewPCG(1, 0)), 0
	for ; s.compactSome(); steps++ {
		commit(t, s, want, storetest.RandomBatch(random))
		commit(t, s, want, deletes(steps, 1000, 50))
		must(t, s.flush())
		commit(t, s, want, storetest.RandomBatch(random))
		want.Check(t, open(t, crashImage(t, s).write(t), opts))
	}
	if size := s.sizeOf(dataName); steps < 3 || size > full/2 {
		t.Errorf("%d steps took the file from %d to %d bytes", steps, full, size)
	}
	want.Check(t, s)
	want.Check(t, open(t, crashImage(t, s).write(t), opts))
}
