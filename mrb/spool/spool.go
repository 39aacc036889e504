// Package spool holds request bodies, whole and verified, while their requests
// wait and run. So a slow upload never takes an engine's thread.
package spool

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"sync/atomic"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/call"
	"github.com/mrb-broker/mrb/internal/fill"
)

const (
	// Small is the most that a call holds in its own Body.
	Small = 16 << 10

	medium       = 1 << 20  // up to here a body stays in memory,
	memoryBudget = 32 << 20 // while all such bodies together take no more than this
)

// Limit is the largest body, and the setting that says so.
type Limit struct {
	Size int64
	Name string
}

// Budget is the disk space that the spool shares with the store.
type Budget interface {
	Reserve(n int64) *api.Error
	Release(n int64)
}

// Check refuses a body that says it is too large. A size of -1 is unknown.
func (l Limit) Check(size int64) *api.Error {
	if size > l.Size {
		return api.Refused(api.RequestTooLarge, "the body is larger than %s (%d bytes); send less, or raise that", l.Name, l.Size)
	}
	return nil
}

// Spool is the folder, and the memory, that large bodies share.
type Spool struct {
	dir    string
	disk   Budget
	memory atomic.Int64
}

// Open makes the folder anew, without what a killed broker left there.
func Open(dir string, disk Budget) (*Spool, error) {
	return &Spool{dir: dir, disk: disk}, errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700))
}

// Read makes all of r the body of c. size is how long r says it is, or -1.
func (s *Spool) Read(c *call.Call, r io.Reader, size int64, limit Limit) *api.Error {
	if err := limit.Check(size); err != nil {
		return err
	}
	var got int64
	var err error
	if size > Small && size <= medium && reserve(&s.memory, size, memoryBudget) {
		c.Large, got, err = s.hold(r, size)
	} else if got, err = readSmall(c, r, size); got > Small && err == nil {
		c.Large, got, err = s.write(io.MultiReader(bytes.NewReader(c.Body), r), limit)
		c.Body = c.Body[:0]
	}
	switch refusal, ours := errors.AsType[*api.Error](err); {
	case ours:
		return refusal
	case err != nil:
		return api.Refused(api.BadRequest, "the body broke off after %d bytes (%v); send it again", got, err)
	case size >= 0 && got != size:
		return api.Refused(api.BadRequest, "the body should have %d bytes, and has %d; send it again", size, got)
	}
	return limit.Check(got)
}

// readSmall reads into c.Body until r ends, or proves longer than it said or than Small.
func readSmall(c *call.Call, r io.Reader, size int64) (int64, error) {
	room := Small + 1
	if size >= 0 && size < Small {
		room = int(size) + 1
	}
	c.Body = slices.Grow(c.Body[:0], room)[:room]
	n, err := fill.From(r, c.Body)
	c.Body = c.Body[:n]
	return int64(n), err
}

func reserve(used *atomic.Int64, n, limit int64) bool {
	if used.Add(n) > limit {
		used.Add(-n)
		return false
	}
	return true
}

func (s *Spool) hold(r io.Reader, size int64) (call.Body, int64, error) {
	p := make([]byte, size+1)
	n, err := fill.From(r, p)
	return &held{bytes.NewReader(p[:size]), s}, int64(n), err
}

type held struct {
	*bytes.Reader
	spool *Spool
}

func (h *held) Close() error {
	h.spool.memory.Add(-h.Size())
	return nil
}

func (s *Spool) write(r io.Reader, limit Limit) (call.Body, int64, error) {
	f, err := os.CreateTemp(s.dir, "body")
	if err != nil {
		return nil, 0, errDisk(err)
	}
	body := &file{f: f, spool: s, limit: limit}
	n, err := io.CopyBuffer(body, struct{ io.Reader }{r}, make([]byte, 128<<10))
	return body, n, err
}

func errDisk(err error) *api.Error {
	if path, ok := errors.AsType[*os.PathError](err); ok {
		err = path.Err // the broker's folders are not the requester's business
	}
	return api.Refused(api.SpoolFull, "the broker cannot write the body under DataDir (%v); try again later", err)
}

type file struct {
	f     *os.File
	spool *Spool
	limit Limit
	size  int64
}

func (b *file) Write(p []byte) (int, error) {
	if err := b.limit.Check(b.size + int64(len(p))); err != nil {
		return 0, err
	}
	if err := b.spool.disk.Reserve(int64(len(p))); err != nil {
		return 0, err
	}
	b.size += int64(len(p))
	if n, err := b.f.Write(p); err != nil {
		return n, errDisk(err)
	}
	return len(p), nil
}

func (b *file) ReadAt(p []byte, offset int64) (int, error) { return b.f.ReadAt(p, offset) }
func (b *file) Size() int64                                { return b.size }

func (b *file) Close() error {
	b.spool.disk.Release(b.size)
	return errors.Join(b.f.Close(), os.Remove(b.f.Name()))
}
