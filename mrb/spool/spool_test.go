package spool

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/iotest"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/call"
)

var roomy = Limit{Size: 1 << 30}

type budget struct{ used, size int64 }

func (b *budget) Reserve(n int64) *api.Error {
	if b.used+n > b.size {
		return api.Refused(api.StoreFull, "full")
	}
	b.used += n
	return nil
}

func (b *budget) Release(n int64) { b.used -= n }

// newSpool returns a Spool that must hold nothing when the test ends.
func newSpool(t *testing.T) *Spool {
	disk := &budget{size: roomy.Size}
	s, err := Open(filepath.Join(t.TempDir(), "spool"), disk)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if files, _ := os.ReadDir(s.dir); len(files) > 0 || s.memory.Load() != 0 || disk.used != 0 {
			t.Errorf("left: %d files, %d bytes of memory and %d of disk", len(files), s.memory.Load(), disk.used)
		}
	})
	return s
}

// read returns the body as an engine would get it, or the refusal's code.
func read(s *Spool, r io.Reader, size int, limits Limit) ([]byte, api.Code) {
	var c call.Call
	refusal := s.Read(&c, r, int64(size), limits)
	if c.Large != nil {
		defer c.Large.Close()
		c.Body, _ = io.ReadAll(io.NewSectionReader(c.Large, 0, c.Size()))
	}
	if refusal != nil {
		return nil, refusal.Code
	}
	return c.Body, 0
}

func TestOnlyAWholeBodyPasses(t *testing.T) {
	s := newSpool(t)
	for _, size := range []int{1, Small - 1, Small, Small + 1, medium, medium + 1} {
		body := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(body)
		for _, said := range []int{size, -1} {
			if got, code := read(s, iotest.HalfReader(bytes.NewReader(body)), said, Limit{Size: int64(size)}); code != 0 || !bytes.Equal(got, body) {
				t.Errorf("%d bytes, said to be %d: got %d, and the code %d", size, said, len(got), code)
			}
			broken := iotest.DataErrReader(io.MultiReader(bytes.NewReader(body), &failsOnce{}))
			if _, code := read(s, broken, said, roomy); code != api.BadRequest {
				t.Errorf("%d bytes, said to be %d, that break off: %d", size, said, code)
			}
			if _, code := read(s, bytes.NewReader(body), said, Limit{Size: int64(size - 1)}); code != api.RequestTooLarge {
				t.Errorf("%d bytes, said to be %d, over the limit: %d", size, said, code)
			}
		}
		for _, said := range []int{size - 1, size + 1} {
			if _, code := read(s, bytes.NewReader(body), said, roomy); code != api.BadRequest {
				t.Errorf("%d bytes, said to be %d: %d", size, said, code)
			}
		}
	}
}

// failsOnce seems to end properly if it is read again after its error.
type failsOnce struct{ failed bool }

func (r *failsOnce) Read([]byte) (int, error) {
	if r.failed {
		return 0, io.EOF
	}
	r.failed = true
	return 0, io.ErrUnexpectedEOF
}

func TestBodiesFillMemoryAndThenTheDisk(t *testing.T) {
	s, body, taken := newSpool(t), make([]byte, medium), 0
	s.disk.(*budget).size = 2 * medium
	for ; ; taken++ {
		var c call.Call
		refusal := s.Read(&c, bytes.NewReader(body), medium, roomy)
		defer c.Large.Close()
		if refusal != nil {
			if refusal.Code != api.StoreFull || taken != memoryBudget/medium+2 {
				t.Errorf("after %d bodies: %v", taken, refusal)
			}
			return
		}
	}
}

func TestUnwritableFolderIsARefusal(t *testing.T) {
	s := newSpool(t)
	os.Remove(s.dir)
	if _, code := read(s, bytes.NewReader(make([]byte, Small+1)), -1, roomy); code != api.SpoolFull {
		t.Errorf("got the code %d", code)
	}
}
