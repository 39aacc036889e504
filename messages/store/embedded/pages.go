package embedded

import (
	"encoding/binary"
	"io"

	"go.etcd.io/bbolt"
)

// This file reads bbolt's own pages, whose links have no checksum. A wrong link
// could make bbolt overwrite live pages, or recurse or allocate until the process
// dies, which no recover can catch. bbolt's Check can itself die that way.
const (
	pageHeaderSize = 16 // id (8), type (2), count (2), further pages (4)
	branchPage     = 0x01
	leafPage       = 0x02
	freelistPage   = 0x10

	// Above this size only one leaf per tree is read, to keep opening quick.
	thoroughCheck = 64 << 20
)

var native = binary.NativeEndian

// pageCheck finds pages that are out of range, or have two uses.
type pageCheck struct {
	file      io.ReaderAt
	used      []bool
	thorough  bool
	leafDepth int // of the tree in hand, once known
	err       error
}

func checkPages(file io.ReaderAt, tx *bbolt.Tx) error {
	c := pageCheck{file: file, used: make([]bool, tx.Size()/pageSize), thorough: tx.Size() <= thoroughCheck}
	c.use(0, 2)
	c.freelist(native.Uint64(c.read(uint64(tx.ID()%2), pageHeaderSize+32, 8)))
	c.tree(uint64(tx.Cursor().Bucket().Root()), 1)
	if c.err != nil {
		return c.err
	}
	return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
		if c.leafDepth = 0; bucket.Root() != 0 { // or else it lies within its parent's page
			c.tree(uint64(bucket.Root()), 1)
		}
		return c.err
	})
}

func (c *pageCheck) expect(ok bool, id uint64) bool {
	if !ok && c.err == nil {
		c.err = damaged("the data file has a wrong link at page %d", id)
	}
	return c.err == nil
}

func (c *pageCheck) read(id, offset, size uint64) []byte {
	data := make([]byte, size)
	if c.err == nil {
		_, c.err = c.file.ReadAt(data, int64(id*pageSize+offset))
	}
	return data
}

func (c *pageCheck) use(id, count uint64) {
	for ; count > 0 && c.expect(id < uint64(len(c.used)) && !c.used[id], id); id, count = id+1, count-1 {
		c.used[id] = true
	}
}

// page uses a page, and returns its type, its count of items and the bytes it has for them.
func (c *pageCheck) page(id uint64) (kind uint16, count, room uint64) {
	c.use(id, 1)
	h := c.read(id, 0, pageHeaderSize)
	further := uint64(native.Uint32(h[12:]))
	c.expect(native.Uint64(h) == id, id)
	c.use(id+1, further)
	return native.Uint16(h[8:]), uint64(native.Uint16(h[10:])), (1+further)*pageSize - pageHeaderSize
}

func (c *pageCheck) freelist(id uint64) {
	kind, count, room := c.page(id)
	at := uint64(pageHeaderSize)
	if count == 0xffff { // the count is the first item
		count, at, room = native.Uint64(c.read(id, at, 8)), at+8, room-8
	}
	if !c.expect(kind == freelistPage && count <= room/8, id) {
		return
	}
	var before uint64
	for ids := c.read(id, at, 8*count); len(ids) > 0; ids = ids[8:] {
		free := native.Uint64(ids)
		c.expect(free > before, id)
		c.use(free, 1)
		before = free
	}
}

func (c *pageCheck) tree(id uint64, depth int) {
	if depth == c.leafDepth && !c.thorough {
		c.use(id, 1)
		return
	}
	kind, count, room := c.page(id)
	if !c.expect(count <= room/16 && (kind == leafPage || kind == branchPage && count > 0), id) {
		return
	}
	if kind == leafPage {
		c.leafDepth = depth
		return
	}
	for items := c.read(id, pageHeaderSize, 16*count); len(items) > 0; items = items[16:] {
		// An item is its key's offset (4) and length (4), and a child (8).
		c.expect(uint64(native.Uint32(items))+uint64(native.Uint32(items[4:])) <= room, id)
		c.tree(native.Uint64(items[8:]), depth+1)
	}
}
