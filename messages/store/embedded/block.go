package embedded

import (
	"bytes"
	"slices"

	"go.etcd.io/bbolt"
)

// Keys are packed into blocks because each bbolt operation costs several
// allocations, and because bbolt has no checksum for keys.
const (
	blockSize  = 4000 // four to a page; only a block of one key is larger
	largeBlock = 128 << 10
	blockKey   = "block"
)

// blockAt returns the block that a cursor of bucket found.
func blockAt(bucket *bbolt.Bucket, key, value []byte) []byte {
	if key != nil && value == nil {
		return bucket.Bucket(key).Get([]byte(blockKey))
	}
	return value
}

// parseBlock returns the changes of the block filed under last. They are valid until p's next use.
func (p *parser) parseBlock(tx *bbolt.Tx, last, block []byte) ([]change, error) {
	if len(block) > 4 && int64(len(block)) < tx.Size() && (p.matches(block[4:], le.Uint32(block)) || p.correct(block)) &&
		bytes.Equal(p.changes[len(p.changes)-1].key(), last) {
		return p.changes, nil
	}
	return nil, damaged("the data file has an unreadable block of keys")
}

// correct looks for the one flipped bit that spoils a block's shape.
func (p *parser) correct(block []byte) bool {
	block = bytes.Clone(block)
	for bit := range 8 * min(len(block), blockSize+4) {
		block[bit/8] ^= 1 << (bit % 8)
		if p.matches(block[4:], le.Uint32(block)) {
			return true
		}
		block[bit/8] ^= 1 << (bit % 8)
	}
	return false
}

// packer merges changes into blocks, and keeps its memory from one transaction to the next.
type packer struct {
	parser
	merged  []change
	blocks  []byte // bbolt borrows these until the transaction ends
	touched int    // bytes of the blocks replaced in this transaction
}

// mergeBlock applies the leading changes, sorted and of one kind, that belong in one
// block. It returns how many those were, and adjusts the kind's count of keys.
func (p *packer) mergeBlock(cursor *bbolt.Cursor, changes []change, count *uint64) (int, error) {
	bucket, n := cursor.Bucket(), len(changes)
	last, block := cursor.Seek(changes[0].key())
	hitsLast := false
	if last != nil {
		if n, hitsLast = search(changes, last); hitsLast {
			n++
		}
		if n == 0 {
			return 0, damaged("the data file has keys out of order")
		}
	}
	var old []change
	// A block of one large value stays as it is, unless that very key changes.
	if block = blockAt(bucket, last, block); last != nil && (hitsLast || len(block) <= blockSize+4) {
		var err error
		if old, err = p.parseBlock(bucket.Tx(), last, block); err != nil {
			return 0, err
		}
	}
	if !p.merge(old, changes[:n]) {
		return n, nil
	}
	*count += uint64(len(p.merged) - len(old))
	if old != nil {
		var err error
		if len(block) > largeBlock {
			err = bucket.DeleteBucket(last)
		} else {
			p.touched += len(block)
			err = cursor.Delete()
		}
		if err != nil {
			return 0, err
		}
	}
	return n, p.pack(bucket, p.merged)
}

// merge sets p.merged to old with the changes made, and reports whether any had an effect.
func (p *packer) merge(old, changes []change) (changed bool) {
	merged := p.merged[:0]
	for _, c := range changes {
		for len(old) > 0 {
			order := byKey(old[0], c)
			if order > 0 {
				break
			}
			kept := old[0]
			if old = old[1:]; order == 0 {
				changed = true
				break
			}
			merged = append(merged, kept)
		}
		if !c.deletes {
			merged, changed = append(merged, c), true
		}
	}
	merged = append(merged, old...)
	p.merged = merged
	return changed
}

// pack stores sorted puts as blocks. It halves what is a little too much for one
// block, or scattered inserts would each split off a tiny one.
func (p *packer) pack(bucket *bbolt.Bucket, puts []change) error {
	left := 0
	for i := range puts {
		left += len(puts[i].raw)
	}
	for len(puts) > 0 {
		target := blockSize
		if left > blockSize && left < blockSize*3/2 {
			target = left * 2 / 3
		}
		n, size := 1, len(puts[0].raw)
		for ; n < len(puts) && size+len(puts[n].raw) <= target; n++ {
			size += len(puts[n].raw)
		}
		if err := putBlock(bucket, puts[n-1].key(), p.encode(puts[:n], size)); err != nil {
			return err
		}
		puts, left = puts[n:], left-size
	}
	return nil
}

func (p *packer) encode(puts []change, size int) []byte {
	if cap(p.blocks)-len(p.blocks) < 4+size {
		p.blocks = slices.Grow([]byte(nil), max(4+size, 2*cap(p.blocks)))
	}
	block := le.AppendUint32(p.blocks[len(p.blocks):], p.shape(puts))
	for i := range puts {
		block = append(block, puts[i].raw...)
	}
	p.blocks = p.blocks[:len(p.blocks)+len(block)]
	return block
}

func putBlock(bucket *bbolt.Bucket, last, block []byte) error {
	if len(block) <= largeBlock {
		return bucket.Put(last, block)
	}
	own, err := bucket.CreateBucket(last)
	if err != nil {
		return err
	}
	return own.Put([]byte(blockKey), block)
}
