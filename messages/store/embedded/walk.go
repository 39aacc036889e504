package embedded

import (
	"bytes"

	"go.etcd.io/bbolt"
)

// lookUp appends the key's value to dst, and reports whether it has one.
func lookUp(tx *bbolt.Tx, p *parser, dst, key []byte) (_ []byte, found bool, err error) {
	bucket := tx.Bucket(key[:1])
	if bucket == nil {
		return dst, false, nil
	}
	last, block := bucket.Cursor().Seek(key)
	if last == nil {
		return dst, false, nil
	}
	puts, err := p.parseBlock(tx, last, blockAt(bucket, last, block))
	i, found := search(puts, key)
	if found {
		dst = append(dst, puts[i].value()...)
	}
	return dst, found, err
}

// walk visits, in order, the keys that begin with prefix and are not before from.
func walk(tx *bbolt.Tx, prefix, from []byte, visit func(change) error) error {
	s, err := readState(tx)
	if err != nil {
		return err
	}
	var p parser
	for kind, count := range s.Counts {
		name := []byte{byte(kind)}
		if count == 0 || len(prefix) > 0 && prefix[0] != name[0] || len(from) > 0 && from[0] > name[0] {
			continue
		}
		bucket := tx.Bucket(name)
		if bucket == nil {
			return damaged("the data file has lost its %q keys", name)
		}
		cursor := bucket.Cursor()
		var before []byte
		for last, block := cursor.Seek(from); last != nil; last, block = cursor.Next() {
			puts, err := p.parseBlock(tx, last, blockAt(bucket, last, block))
			if err != nil {
				return err
			}
			if bytes.Compare(before, puts[0].key()) >= 0 || last[0] != name[0] {
				return damaged("the data file has keys out of order")
			}
			before, count = last, count-uint64(len(puts))
			start, _ := search(puts, from)
			for _, c := range puts[start:] {
				if !bytes.HasPrefix(c.key(), prefix) {
					return nil
				}
				if err := visit(c); err != nil {
					return err
				}
			}
		}
		if count != 0 && bytes.Compare(from, name) <= 0 {
			return damaged("the data file has lost some of its %q keys", name)
		}
	}
	return nil
}
