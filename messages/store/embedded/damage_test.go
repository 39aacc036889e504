package embedded

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/mrb-broker/mrb/messages/store"
	"github.com/mrb-broker/mrb/messages/store/storetest"
)

func wantRefused(t *testing.T, dir, cause string) {
	t.Helper()
	before := readImage(t, dir)
	for range 2 { // a refusal leaves no lock behind
		s, err := Open(dir, still)
		if err == nil {
			_ = s.Close()
		}
		if !errors.Is(err, store.ErrRefused) || !strings.Contains(err.Error(), cause) {
			t.Errorf("Open = %v, want a refusal with %q", err, cause)
		}
	}
	if !maps.EqualFunc(before, readImage(t, dir), bytes.Equal) {
		t.Error("the refused store was changed")
	}
}

// editBolt changes a data file behind the store's back.
func editBolt(t *testing.T, dir, bucket, key, value string) string {
	db, err := bbolt.Open(filepath.Join(dir, dataName), 0o600, &bbolt.Options{NoFreelistSync: true})
	must(t, err)
	must(t, db.Update(func(tx *bbolt.Tx) error {
		b, err := tx.CreateBucketIfNotExists([]byte(bucket))
		must(t, err)
		return b.Put([]byte(key), []byte(value))
	}))
	must(t, db.Close())
	return dir
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir(), still)
	must(t, s.Commit(puts(0, 500, 1000)))
	wantRefused(t, s.dir, "another process")
	must(t, s.Close())
	good := readImage(t, s.dir)
	without := func(name string) string {
		files := maps.Clone(good)
		delete(files, name)
		return files.write(t)
	}
	wantRefused(t, editBolt(t, good.write(t), markBucket, formatKey, "2"), "run a newer mrb")
	wantRefused(t, editBolt(t, t.TempDir(), "theirs", "k", "v"), "another program's")
	wantRefused(t, image{dataName: nil}.write(t), "not an mrb store")
	wantRefused(t, image{dataName: bytes.Repeat([]byte("text\n"), 20000)}.write(t), "not an mrb store")
	wantRefused(t, good.with(dataName, func(data []byte) []byte { return data[:len(data)/2] }).write(t), "cut short")
	wantRefused(t, good.with(dataName, func(data []byte) []byte { clear(data[2*pageSize:]); return data }).write(t), "damaged")
	wantRefused(t, without(dataName), "data is missing")
	wantRefused(t, without("journal-1"), "journal-1 is missing")
	if _, err := Open(s.path(dataName), still); !errors.Is(err, store.ErrRefused) {
		t.Errorf("Open of a file = %v", err)
	}
}

// differences counts the values that differ, and fails the test if the keys do.
func differences(t *testing.T, got, want storetest.Model) (n int) {
	t.Helper()
	for key, value := range want {
		if other, ok := got[key]; !ok || len(got) != len(want) {
			t.Fatalf("%d keys of %d are left, without a word", len(got), len(want))
		} else if other != value {
			n++
		}
	}
	return n
}

func TestJournalDamage(t *testing.T) {
	t.Parallel()
	for _, sealed := range []bool{false, true} {
		s, want := open(t, t.TempDir(), still), storetest.Model{}
		commit(t, s, want, puts(0, 2, 10))
		name, size := filepath.Base(s.active.file.Name()), len(s.active.data)
		if sealed { // the next record is then in the other journal
			must(t, s.seal())
		}
		commit(t, s, want, puts(2, 4, 10))
		files := crashImage(t, s)
		for at := range size {
			dir := files.flip(name, at, at%8).write(t)
			if inChange := (at - headerSize) % 21; at < headerSize || inChange < 11 {
				wantRefused(t, dir, "unreadable commit")
			} else if n := differences(t, storetest.Read(t, open(t, dir, still), ""), want); n != 1 {
				t.Errorf("a flip at %d changed %d values", at, n)
			}
		}
	}
}

func TestUnsyncedJournalEndsAtItsFirstHole(t *testing.T) {
	t.Parallel()
	opts := still
	opts.Unsynced = true
	s, want := open(t, t.TempDir(), opts), storetest.Model{}
	commit(t, s, want, puts(0, 1, 10))
	hole := len(s.active.data)
	must(t, s.Commit(puts(1, 2, 10)))
	must(t, s.Commit(puts(2, 3, 10)))
	reopen(t, &s, crashImage(t, s).flip("journal-1", hole, 0).write(t))
	want.Check(t, s)
	commit(t, s, want, puts(3, 4, 10)) // fills the hole exactly
	want.Check(t, open(t, crashImage(t, s).write(t), opts))
}

func TestDamagedMetaPageLosesNothing(t *testing.T) {
	t.Parallel()
	s, want := open(t, t.TempDir(), still), storetest.Model{}
	check := func(files image) {
		for page := range 2 {
			want.Check(t, open(t, files.flip(dataName, page*pageSize+40, 0).write(t), still))
		}
	}
	commit(t, s, want, puts(0, 2000, 1000)) // not journaled
	check(crashImage(t, s))
	commit(t, s, want, puts(0, 200, 999))
	must(t, s.Close())
	check(readImage(t, s.dir))
}

func TestFlippedKeyBitIsCorrected(t *testing.T) {
	t.Parallel()
	s, want := open(t, t.TempDir(), still), storetest.Model{}
	commit(t, s, want, puts(0, 200, 100))
	must(t, s.Close())
	files := readImage(t, s.dir)
	s = open(t, files.flip(dataName, bytes.Index(files[dataName], key('b', 5))+8, 6).write(t), still)
	want.Check(t, s)
	commit(t, s, want, deletes(5, 6, 1))
	want.Check(t, reopen(t, &s, s.dir))
}

// Any flip is harmless, or spoils one value, or gives an error that says so.
func TestDataFileBitFlips(t *testing.T) {
	t.Parallel()
	s, want := open(t, t.TempDir(), still), storetest.Model{}
	commit(t, s, want, puts(0, 300, 300))
	must(t, s.Close())
	files, random := readImage(t, s.dir), rand.New(rand.NewPCG(1, 0))
	refusals := 0
	for range 300 {
		// Aim mostly at the start of a page, where bbolt keeps its links.
		at := random.IntN(int(s.data.size.Load()/pageSize))*pageSize + random.IntN(1<<(4+random.IntN(6)*2))
		dir, got := files.flip(dataName, at, random.IntN(8)).write(t), storetest.Model{}
		s, err := Open(dir, still)
		if err == nil {
			_, _ = s.Get(nil, key('b', random.IntN(300)))
			err = s.Scan(nil, func(key, value []byte) error { got[string(key)] = string(value); return nil })
			if err == nil && differences(t, got, want) > 1 {
				t.Errorf("a flip at %d changed several values", at)
			}
			err = errors.Join(err, s.Commit(deletes(0, 300, 7)), s.Close())
		}
		if errors.Is(err, store.ErrRefused) {
			refusals++
		} else if err != nil {
			t.Errorf("a flip at %d: %v", at, err)
		}
		must(t, os.RemoveAll(dir))
	}
	if refusals == 0 {
		t.Error("no flip hit a link")
	}
}

func TestFileCutWhileOpen(t *testing.T) {
	t.Parallel()
	for _, size := range []int64{0, 2 * pageSize} {
		s := open(t, t.TempDir(), still)
		must(t, s.Commit(puts(0, 2000, 1000)))
		must(t, s.Commit(deletes(0, 10, 1)))
		must(t, os.Truncate(s.path(dataName), size))
		_, getErr := s.Get(nil, key('b', 100))
		for _, err := range []error{getErr, s.flush(), s.Scan(nil, func(_, _ []byte) error { return nil }), s.Commit(puts(0, 1, 10))} {
			if !errors.Is(err, errDamaged) {
				t.Errorf("cut to %d: %v", size, err)
			}
		}
		must(t, s.Close())
	}
}
