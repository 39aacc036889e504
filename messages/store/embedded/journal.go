package embedded

import (
	"bytes"
	"io"
	"os"
	"slices"
)

const (
	headerSize = 40
	growthStep = 64 << 10
)

// header precedes each run in a journal.
type header struct {
	salt, epoch                  uint64
	previous, length, shape, sum uint32
	unsynced                     bool
}

func (h header) appendTo(data []byte) []byte {
	at, flags := len(data), uint32(0)
	if h.unsynced {
		flags = 1
	}
	data = le.AppendUint64(le.AppendUint64(data, h.salt), h.epoch)
	for _, field := range [...]uint32{h.previous, h.length, h.shape, h.sum, flags} {
		data = le.AppendUint32(data, field)
	}
	return le.AppendUint32(data, checksum(uint32(at), data[at:]))
}

// record is a header that was found in a journal, and where.
type record struct {
	header
	at int
}

// findRecords returns every intact header, of any epoch, even beyond damage.
func findRecords(data []byte, salt uint64) (records []record) {
	mark := le.AppendUint64(nil, salt)
	for at := 0; ; at++ {
		skip := bytes.Index(data[at:], mark)
		if at += skip; skip < 0 || at+headerSize > len(data) {
			return records
		}
		if h := data[at:]; checksum(uint32(at), h[:36]) == le.Uint32(h[36:]) {
			records = append(records, record{header{
				salt, le.Uint64(h[8:]), le.Uint32(h[16:]), le.Uint32(h[20:]), le.Uint32(h[24:]), le.Uint32(h[28:]), h[32] == 1,
			}, at})
		}
	}
}

// journal is a journal file. Its table's data is the records of the current epoch.
type journal struct {
	table
	file     *os.File
	size     int // of the file
	epoch    uint64
	previous int // length of the records of the epoch before
}

// grow makes the file at least size bytes long. It doubles, as far as limit.
func (j *journal) grow(size, limit int) error {
	size = max(size, min(limit, max(2*j.size, growthStep)))
	if err := writeZeros(j.file, int64(j.size), int64(size)); err != nil {
		return err
	}
	j.size = size
	return nil
}

// writeZeros writes a page at a time: larger writes make the kernel cache the
// file in larger pieces, and then each small commit costs more to sync.
func writeZeros(file *os.File, from, to int64) error {
	zeros := make([]byte, 4096)
	for ; from < to; from += int64(len(zeros)) {
		if _, err := file.WriteAt(zeros[:min(int64(len(zeros)), to-from)], from); err != nil {
			return err
		}
	}
	return nil
}

// replay loads the journal's epoch, of which the first acknowledged bytes are
// known to have been synced. It writes nothing, and returns the length that settle must clear.
func (j *journal) replay(salt uint64, acknowledged int) (dirty int, err error) {
	info, err := j.file.Stat()
	if err != nil {
		return 0, err
	}
	data := make([]byte, min(info.Size(), 2*maxJournal))
	if _, err := io.ReadFull(io.NewSectionReader(j.file, 0, info.Size()), data); err != nil {
		return 0, err
	}
	records := slices.DeleteFunc(findRecords(data, salt), func(r record) bool { return r.epoch < j.epoch })
	for _, r := range records {
		if r.epoch != j.epoch {
			return 0, damaged("%s is ahead of the data file", j.file.Name())
		}
		if !r.unsynced {
			acknowledged = max(acknowledged, r.at)
		}
		j.previous, dirty = int(r.previous), r.at+headerSize
	}
	var p parser
	j.data, j.size = data, len(data)
	end := 0
	for _, r := range records {
		start := r.at + headerSize
		if r.at != end || int64(r.length) > int64(len(data)-start) {
			break
		}
		run := data[start : start+int(r.length)]
		if !p.matches(run, r.shape) || r.at >= acknowledged && checksum(0, run) != r.sum {
			break
		}
		j.index(start, p.changes)
		end = start + len(run)
	}
	if end < acknowledged {
		return 0, damaged("%s has an unreadable commit at byte %d", j.file.Name(), end)
	}
	j.data = append([]byte(nil), data[:end]...)
	return max(dirty, end), nil
}

// settle makes the file hold what was replayed, and no later record that could come
// back to life. The records are written again, since those of a failed sync may
// be in the kernel's cache only.
func (j *journal) settle(dirty int) error {
	if dirty == 0 {
		return nil
	}
	data := make([]byte, dirty)
	copy(data, j.data)
	if _, err := j.file.WriteAt(data, 0); err != nil {
		return err
	}
	return syncData(j.file)
}
