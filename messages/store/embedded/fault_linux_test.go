package embedded

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mrb-broker/mrb/internal/need"
	"github.com/mrb-broker/mrb/messages/store"
	"github.com/mrb-broker/mrb/messages/store/storetest"
)

const writerVariable = "EMBEDDED_TEST_WRITER"

func TestMain(m *testing.M) {
	if dir := os.Getenv(writerVariable); dir != "" {
		fmt.Fprintln(os.Stderr, writeUntilKilled(dir))
		os.Exit(1)
	}
	goleak.VerifyTestMain(m)
}

// numbered is the writer's nth batch. A backlog comes and goes, so that there is something to compact.
func numbered(n int) *store.Batch {
	b := storetest.RandomBatch(rand.New(rand.NewPCG(uint64(n), 0)))
	if ballast := key('c', n/40); n%40 == 0 {
		b.Put(ballast, make([]byte, 1<<20))
	} else if n%40 == 10 {
		b.Delete(ballast)
	}
	b.Put([]byte("n"), []byte(strconv.Itoa(n)))
	return b
}

func lastNumber(s *Store) int {
	value, _ := s.Get(nil, []byte("n"))
	n, _ := strconv.Atoi(string(value))
	return n
}

func writeUntilKilled(dir string) error {
	s, err := Open(dir, restless)
	if err != nil {
		return err
	}
	for n := lastNumber(s) + 1; err == nil; n++ {
		if err = s.Commit(numbered(n)); err == nil {
			_, err = fmt.Println(n)
		}
	}
	return err
}

func TestKilledWriter(t *testing.T) {
	t.Parallel()
	dir, want, applied := t.TempDir(), storetest.Model{}, 0
	random := rand.New(rand.NewPCG(1, 0))
	for range 10 {
		cmd := exec.Command(os.Args[0])
		cmd.Env, cmd.Stderr = append(os.Environ(), writerVariable+"="+dir), os.Stderr
		out, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		acknowledged, killAt := 0, applied+1+random.IntN(150)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			if acknowledged, _ = strconv.Atoi(lines.Text()); acknowledged == killAt {
				time.AfterFunc(time.Duration(random.IntN(5000))*time.Microsecond, func() { _ = cmd.Process.Kill() })
			}
		}
		if err := cmd.Wait(); cmd.ProcessState.Exited() {
			t.Fatalf("the writer ended by itself: %v", err)
		}
		s := open(t, readImage(t, dir).write(t), still) // the next writer recovers for itself
		n := lastNumber(s)
		if n != acknowledged && n != acknowledged+1 {
			t.Fatalf("%d commits were acknowledged, and %d kept", acknowledged, n)
		}
		for ; applied < n; applied++ {
			want.Apply(numbered(applied + 1))
		}
		want.Check(t, s)
	}
}

// smallDisk mounts a file system. Its fill takes all the room that is left, and free gives that back.
func smallDisk(t *testing.T, size string) (dir string, fill, free func()) {
	need.Root(t)
	root := t.TempDir()
	if err := syscall.Mount("tmpfs", root, "tmpfs", 0, "size="+size); err != nil {
		need.Missing(t, "the right to mount a tmpfs")
	}
	filler, err := os.Create(filepath.Join(root, "filler"))
	t.Cleanup(func() { must(t, errors.Join(filler.Close(), syscall.Unmount(root, syscall.MNT_DETACH))) })
	must(t, err)
	fill = func() {
		for block := make([]byte, 64<<10); ; {
			if _, err := filler.Write(block); err != nil {
				return
			}
		}
	}
	return filepath.Join(root, "store"), fill, func() { must(t, filler.Truncate(0)) }
}

var watchful = Options{tick: 20 * time.Millisecond}

func TestCreationOnFullDisk(t *testing.T) {
	t.Parallel()
	dir, fill, free := smallDisk(t, "4m")
	fill()
	if _, err := Open(dir, still); !isFull(err) || errors.Is(err, store.ErrRefused) {
		t.Errorf("Open = %v", err)
	}
	free()
	must(t, open(t, dir, still).Commit(puts(0, 1, 10)))
}

func TestDiskFilledByAnother(t *testing.T) {
	t.Parallel()
	dir, fill, free := smallDisk(t, "32m")
	s, want := open(t, dir, watchful), storetest.Model{}
	for id := 0; id < 10000; id += 50 {
		commit(t, s, want, puts(id, id+50, 1000))
	}
	if s.Tight() {
		t.Error("tight too early")
	}
	fill()
	eventually(t, "the store is tight", s.Tight)
	if !reopen(t, &s, dir).Tight() {
		t.Error("not tight after opening")
	}
	for start := range 10 { // scattered deletes touch every page
		for id := start; id < 10000; id += 500 {
			fill()
			commit(t, s, want, deletes(id, id+500-start, 10))
		}
		want.Check(t, reopen(t, &s, dir))
	}
	free()
	eventually(t, "there is room", func() bool { return !s.Tight() })
	commit(t, s, want, puts(0, 1000, 1000))
	want.Check(t, reopen(t, &s, dir))
}

func TestDiskFilledByTheStore(t *testing.T) {
	t.Parallel()
	for _, group := range []int{20, 400} { // through the journal, and past it
		dir, _, _ := smallDisk(t, "16m")
		s, want, id := open(t, dir, watchful), storetest.Model{}, 0
		for failures := 0; failures < 10; { // a writer that ignores Tight
			b, warned := puts(id, id+group, 1000), s.Tight()
			err := s.Commit(b)
			if err == nil {
				want.Apply(b)
				id += group
				continue
			}
			if failures++; !isFull(err) || !warned {
				t.Fatalf("Commit = %v, after Tight = %v", err, warned)
			}
			reopen(t, &s, dir)
		}
		want.Check(t, s)
		for from := 0; from < id; from += 100 {
			commit(t, s, want, deletes(from, from+100, 1))
		}
		eventually(t, "the space is given back", func() bool { return !s.Tight() && s.DiskSize() < 4<<20 })
		commit(t, s, want, puts(0, 1000, 1000))
		want.Check(t, reopen(t, &s, dir))
	}
}
