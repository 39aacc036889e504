// Package storetest holds the tests that every store.Store must pass, and a
// store in memory that fails on demand.
package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mrb-broker/mrb/messages/store"
)

// Opener opens the same store each time it is called.
type Opener = func() (store.Store, error)

// Run checks a kind of store. Each test calls create for a new, empty one.
func Run(t *testing.T, create func(t *testing.T) Opener) {
	for name, test := range map[string]func(*subject){
		"changes apply in order":     changesApplyInOrder,
		"get appends":                getAppends,
		"scan keeps to its prefix":   scanKeepsToPrefix,
		"scan stops at an error":     scanStopsAtError,
		"scan may call get":          scanMayCallGet,
		"batch is not kept":          batchIsNotKept,
		"large batches":              largeBatches,
		"readers see whole commits":  readersSeeWholeCommits,
		"calls after close fail":     callsAfterCloseFail,
		"agrees with a map, reopens": agreesWithMap,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &subject{T: t, open: create(t), want: Model{}}
			s.reopen()
			defer func() { s.must(s.store.Close()) }()
			test(s)
			s.want.Check(t, s.store)
			s.reopen()
			s.want.Check(t, s.store)
		})
	}
}

// Model is what a store should hold.
type Model map[string]string

// Apply makes the batch's changes.
func (m Model) Apply(b *store.Batch) {
	for key, value := range store.Changes(b.Bytes()) {
		if value == nil {
			delete(m, string(key))
		} else {
			m[string(key)] = string(value)
		}
	}
}

// Check fails the test unless Scan and Get find exactly the model in s.
func (m Model) Check(t testing.TB, s store.Store) {
	t.Helper()
	got := Read(t, s, "")
	for key, want := range m {
		value, err := s.Get(nil, []byte(key))
		if scanned, ok := got[key]; err != nil || !ok || scanned != want || string(value) != want {
			t.Fatalf("key %q: Get = %.40q, %v; Scan = %.40q, %v; want %.40q", key, value, err, scanned, ok, want)
		}
	}
	if len(got) != len(m) {
		t.Fatalf("Scan found %d keys, want %d", len(got), len(m))
	}
}

// Read returns what s holds under prefix, and checks that it comes in order.
func Read(t testing.TB, s store.Store, prefix string) Model {
	t.Helper()
	got, last := Model{}, ""
	err := s.Scan([]byte(prefix), func(key, value []byte) error {
		if string(key) <= last {
			return fmt.Errorf("%q comes after %q", key, last)
		}
		last = string(key)
		got[last] = string(value)
		return nil
	})
	if err != nil {
		t.Errorf("Scan(%q): %v", prefix, err)
	}
	return got
}

// RandomBatch returns a few puts and deletes among a few hundred keys.
func RandomBatch(random *rand.Rand) *store.Batch {
	var b store.Batch
	for range 1 + random.IntN(12) {
		key := []byte{"\x00be\xff"[random.IntN(4)], byte(random.IntN(8) * 36), byte(random.IntN(8))}[:1+random.IntN(3)]
		if random.IntN(3) == 0 {
			b.Delete(key)
			continue
		}
		value := make([]byte, random.IntN(1<<random.IntN(13)))
		for i := range value {
			value[i] = byte(random.Uint32())
		}
		b.Put(key, value)
	}
	return &b
}

// subject is a store under test, with what it should hold.
type subject struct {
	*testing.T
	open  Opener
	store store.Store
	want  Model
}

func (s *subject) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *subject) reopen() {
	s.Helper()
	if s.store != nil {
		s.must(s.store.Close())
	}
	opened, err := s.open()
	s.must(err)
	s.store = opened
}

func (s *subject) commit(b *store.Batch) {
	s.Helper()
	s.must(s.store.Commit(b))
	s.want.Apply(b)
}

// put commits the keys, each with the same value.
func (s *subject) put(value string, keys ...string) {
	s.Helper()
	var b store.Batch
	for _, key := range keys {
		b.Put([]byte(key), []byte(value))
	}
	s.commit(&b)
}

func changesApplyInOrder(s *subject) {
	var b store.Batch
	s.commit(&b)
	b.Put([]byte("gone"), []byte("1"))
	b.Delete([]byte("gone"))
	b.Delete([]byte("back"))
	b.Put([]byte("back"), []byte("1"))
	b.Put([]byte("back"), []byte("2"), []byte("3"))
	b.Put([]byte("empty"))
	b.Delete([]byte("never"))
	s.commit(&b)
	Model{"back": "23", "empty": ""}.Check(s, s.store)
	for _, key := range []string{"gone", "never", "bac", "backs"} {
		if _, err := s.store.Get(nil, []byte(key)); !errors.Is(err, store.ErrNotFound) {
			s.Errorf("Get(%q) = %v, want ErrNotFound", key, err)
		}
	}
}

func getAppends(s *subject) {
	s.put("value", "key")
	for range 2 {
		got, err := s.store.Get([]byte("a "), []byte("key"))
		if err != nil || string(got) != "a value" {
			s.Errorf("Get = %q, %v", got, err)
		}
		got, _ = s.store.Get(nil, []byte("key"))
		clear(got) // the result is the caller's own
		s.reopen()
	}
}

func scanKeepsToPrefix(s *subject) {
	s.put("old", "a", "b", "b\x00", "ba", "b\xff\xff", "\xff")
	s.reopen()
	s.put("new", "ab", "ba", "bb", "b\xff", "c", "\xff\xff")
	for _, prefix := range []string{"", "a", "b", "ba", "bab", "b\xff", "d", "\xff"} {
		want := maps.Clone(s.want)
		maps.DeleteFunc(want, func(key, _ string) bool { return !strings.HasPrefix(key, prefix) })
		if got := Read(s, s.store, prefix); !maps.Equal(got, want) {
			s.Errorf("Scan(%q) = %q, want %q", prefix, got, want)
		}
	}
}

func scanStopsAtError(s *subject) {
	s.put("1", "a", "b")
	stop, visits := errors.New("stop"), 0
	err := s.store.Scan(nil, func(_, _ []byte) error { visits++; return stop })
	if !errors.Is(err, stop) || visits != 1 {
		s.Errorf("Scan = %v after %d visits", err, visits)
	}
}

func scanMayCallGet(s *subject) {
	s.put("1", "a", "b")
	s.reopen()
	s.must(s.store.Scan(nil, func(key, _ []byte) error {
		_, err := s.store.Get(nil, key)
		return err
	}))
}

func batchIsNotKept(s *subject) {
	var b store.Batch
	b.Put([]byte("key"), []byte("value"))
	s.commit(&b)
	clear(b.Bytes())
}

func largeBatches(s *subject) {
	for _, chunks := range []int{1, 8, 40} {
		var b store.Batch
		for i := range chunks {
			b.Put([]byte{'c', byte(i)}, bytes.Repeat([]byte{byte(chunks), byte(i)}, 256<<10))
		}
		b.Delete([]byte("small"))
		s.put("before", "small", "c\x00")
		s.commit(&b)
		s.put("after", "c\x01")
	}
}

func readersSeeWholeCommits(s *subject) {
	keys := []string{"a", "b1", "b2", "z"}
	version := func(n int) string { return fmt.Sprintf("%01000d", n) }
	s.put(version(0), keys...)
	var (
		readers sync.WaitGroup
		done    atomic.Bool
	)
	defer readers.Wait()
	defer done.Store(true)
	for range 2 {
		readers.Go(func() {
			for !done.Load() {
				before, err := s.store.Get(nil, []byte("a"))
				got := slices.Collect(maps.Values(Read(s, s.store, "")))
				if err != nil || len(got) != len(keys) || slices.Min(got) != slices.Max(got) || got[0] < string(before) {
					s.Errorf("a scan saw part of a commit, or went back in time (Get: %v)", err)
					return
				}
			}
		})
	}
	for n := range 100 {
		s.put(version(n), keys...)
	}
}

func callsAfterCloseFail(s *subject) {
	s.put("1", "a")
	closed := s.store
	s.reopen()
	var b store.Batch
	b.Delete([]byte("a"))
	if closed.Commit(&b) == nil {
		s.Error("Commit succeeded")
	}
	if _, err := closed.Get(nil, []byte("a")); err == nil || errors.Is(err, store.ErrNotFound) {
		s.Errorf("Get = %v", err)
	}
	if closed.Scan(nil, func(_, _ []byte) error { return nil }) == nil {
		s.Error("Scan succeeded")
	}
	s.must(closed.Close())
}

func agreesWithMap(s *subject) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		s.commit(RandomBatch(random))
		switch random.IntN(30) {
		case 0:
			s.reopen()
		case 1, 2:
			s.want.Check(s, s.store)
		}
	}
}
