package messages

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/mrb-broker/mrb/api"
)

// mendedResultAge is how long a result is kept whose own time is no longer known.
const mendedResultAge = 24 * time.Hour

// noteDamage keeps a record for mend, or refuses the store. Without a queue's or a
// transaction's record, many messages would be lost or wrongly delivered.
func (l *loader) noteDamage(key []byte) error {
	switch key[0] {
	case queueRecord:
		return refuse("the record of queue number %d is damaged; restore a backup", binary.BigEndian.Uint32(key[1:]))
	case transactionRecord:
		return refuse("the record of the transaction %q is damaged; restore a backup", key[1:])
	}
	l.damaged = append(l.damaged, bytes.Clone(key))
	return nil
}

// mend writes the damaged records again from what the others say. The store must then be read anew.
func (l *loader) mend() (err error) {
	reports := make([]string, len(l.damaged))
	for i, key := range l.damaged {
		switch key[0] {
		case entryRecord:
			reports[i], err = l.mendEntry(addressOf(key[1:]))
		case blobRecord:
			reports[i], err = "The record of a large body's size was damaged, and has been mended", l.mendBlob(binary.BigEndian.Uint64(key[1:]))
		case keyRecord:
			reports[i] = "The record of an Idempotency-Key is damaged, and has been removed"
			l.batch.Delete(key)
		}
		if err != nil {
			return err
		}
	}
	if err := l.store.Commit(l.batch); err != nil {
		return err
	}
	for _, report := range reports {
		l.core.opts.Report(Damaged, report)
	}
	return nil
}

func (l *loader) mendBlob(id uint64) error {
	size := 0
	err := l.store.Scan(keyOf(chunkRecord, id), func(_, value []byte) error {
		size += len(value) - checksumSize
		return nil
	})
	l.put(keyOf(blobRecord, id), appendNumbers(nil, uint64(size)), nil)
	return err
}

// mendEntry keeps the message, whose priority, times and attempts are lost. It is a
// dead letter, unless it is a result or a transaction has still to decide on it.
func (l *loader) mendEntry(at address) (report string, err error) {
	record, err := get(l.store, nil, keyOf(bodyRecord, at.Message))
	if err != nil && !isLost(err) {
		return "", err
	}
	envelope, large, _ := readEnvelope(record)
	l.bodyOf(at.Message).blob = large
	q := l.queueOf(at.Queue)
	e := &entry{id: at.Message, lane: q.lane(q.laneFor(envelope.Publisher)), due: l.at, size: uint32(len(record)), priority: api.DefaultPriority}
	why, outcome := obituary{}, "mended"
	if q.Kind == resultQueue {
		e.expires = l.at.add(mendedResultAge)
	} else if l.prepared[at].transaction == nil {
		why, outcome = obituary{api.ReasonDamaged, "the record of its priority, times and attempts failed its checksum"}, "set aside"
	}
	l.saveEntry(e, why)
	return fmt.Sprintf("Message %d of the queue %q has a damaged record, and has been %s", e.id&^resultBit, q.Name, outcome), nil
}
