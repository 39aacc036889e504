package embedded

import (
	"bytes"
	"hash/maphash"
	"slices"
)

// table finds the latest change to each key in a buffer. It holds no pointer
// per key and is reused, so a change costs no allocation. The zero table is empty.
type table struct {
	data    []byte
	offsets []uint32 // in data, for each key in order of arrival
	slots   []slot   // open addressing, at most half full
	seed    maphash.Seed
}

type slot struct{ hash, number uint32 } // number is an index of offsets plus 1

func (t *table) reset() {
	t.data, t.offsets = t.data[:0], t.offsets[:0]
	clear(t.slots)
}

// index adds changes, whose bytes lie one after another in t.data from offset.
func (t *table) index(offset int, changes []change) {
	t.makeRoom(len(t.offsets) + len(changes))
	for _, c := range changes {
		if s, hash := t.find(c.key()); s.number == 0 {
			t.offsets = append(t.offsets, uint32(offset))
			*s = slot{hash, uint32(len(t.offsets))}
		} else {
			t.offsets[s.number-1] = uint32(offset)
		}
		offset += len(c.raw)
	}
}

func (t *table) makeRoom(keys int) {
	if t.slots == nil {
		t.seed, t.slots = maphash.MakeSeed(), make([]slot, 16)
	}
	for len(t.slots) < 2*keys {
		old := t.slots
		t.slots = make([]slot, 2*len(old))
		mask := uint32(len(t.slots) - 1)
		for _, s := range old {
			if s.number == 0 {
				continue
			}
			i := s.hash & mask
			for t.slots[i].number != 0 {
				i = (i + 1) & mask
			}
			t.slots[i] = s
		}
	}
}

// find returns the key's slot, or the free one where it belongs.
func (t *table) find(key []byte) (*slot, uint32) {
	hash, mask := uint32(maphash.Bytes(t.seed, key)), uint32(len(t.slots)-1)
	for i := hash & mask; ; i = (i + 1) & mask {
		s := &t.slots[i]
		if s.number == 0 || s.hash == hash && bytes.Equal(t.at(s).key(), key) {
			return s, hash
		}
	}
}

func (t *table) at(s *slot) change { return first(t.data[t.offsets[s.number-1]:]) }

func (t *table) get(key []byte) (change, bool) {
	if len(t.offsets) > 0 {
		if s, _ := t.find(key); s.number != 0 {
			return t.at(s), true
		}
	}
	return change{}, false
}

// copyFrom adds copies of another table's changes to the keys that begin with prefix.
func (t *table) copyFrom(other *table, prefix []byte) {
	for _, offset := range other.offsets {
		if c := first(other.data[offset:]); bytes.HasPrefix(c.key(), prefix) {
			t.data = append(t.data, c.raw...)
			t.index(len(t.data)-len(c.raw), []change{c})
		}
	}
}

// sorted returns the changes by key, in buffer's memory. Keys with the same
// first byte mostly arrive in order, so grouping them leaves little to sort.
func (t *table) sorted(buffer []change) []change {
	var next [257]int
	for _, offset := range t.offsets {
		next[int(first(t.data[offset:]).key()[0])+1]++
	}
	for kind := range 256 {
		next[kind+1] += next[kind]
	}
	changes := slices.Grow(buffer[:0], 2*len(t.offsets))[:len(t.offsets)]
	for _, offset := range t.offsets {
		c := first(t.data[offset:])
		kind := c.key()[0]
		changes[next[kind]] = c
		next[kind]++
	}
	start := 0
	for _, end := range next[:256] {
		sortStreams(changes[start:end], changes[len(changes):], 3)
		start = end
	}
	return changes
}

// sortStreams is quickest on a few rising streams that are interleaved, as publishes,
// deliveries and acknowledgements are. spare must have room for all the changes.
func sortStreams(changes, spare []change, streams int) {
	if streams == 0 || len(changes) < 2 {
		slices.SortFunc(changes, byKey)
		return
	}
	rising, rest := changes[:1], spare[:0]
	for _, c := range changes[1:] {
		if byKey(rising[len(rising)-1], c) < 0 {
			rising = append(rising, c)
		} else {
			rest = append(rest, c)
		}
	}
	sortStreams(rest, changes[len(rising):], streams-1)
	for i, j := len(rising), len(rest); j > 0; {
		if i > 0 && byKey(rising[i-1], rest[j-1]) > 0 {
			changes[i+j-1] = rising[i-1]
			i--
		} else {
			changes[i+j-1] = rest[j-1]
			j--
		}
	}
}
