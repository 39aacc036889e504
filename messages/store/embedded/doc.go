// Package embedded is the store that needs nothing installed: a write-ahead
// journal in front of bbolt.
//
// A commit is one write and one sync of a journal, whose contents are also a
// table in memory that readers consult first. When a journal is full or idle,
// commits turn to the other one, and a checkpoint moves the first into the data
// file in the background. A large batch goes straight to the data file.
//
// # Format, version 1
//
// Integers are little-endian, and checksums are CRC-32C. A run is a sequence of
// changes, encoded as in store.Batch. Its shape is the checksum of everything but
// the values' bytes. Values carry their own checksums, so a run with the right
// shape is used even if a value is damaged: that costs one value, not the store.
//
// The file "data" is a bbolt database. Its bucket "mrb" holds "format", the version
// in decimal, and "state": a random salt (8 bytes), the last epoch checkpointed (8),
// the number of keys for each first byte (256 x 8), and their checksum (4).
// Each first byte has a bucket of that name, which holds blocks: a shape (4), then a
// sorted run of puts, filed under its last key. A block over 128 KB is the value of
// "block" in a bucket under that key, so that changing its neighbours does not copy
// it. One flipped bit in a block's shape, keys or lengths is corrected on reading.
//
// Each filling of a journal is an epoch. Even ones are in "journal-0", which is also
// the store's lock, and odd ones in "journal-1". A journal grows by writing zeros
// ahead, so that most syncs touch no metadata. It holds records from offset 0:
//
//	 0  salt (8)
//	 8  epoch (8)
//	16  length of the previous epoch's records (4)
//	20  length of the run (4)
//	24  shape of the run (4)
//	28  checksum of the run (4)
//	32  1 if the record was not synced, else 0 (4)
//	36  checksum of the above, seeded with the record's offset (4)
//	40  the run
//
// Opening replays the two epochs after the last one checkpointed. A faulty record
// is known to have been acknowledged if a synced record follows it, in its epoch or
// the next: it is applied if its shape is right, and otherwise the store is refused.
// Any other faulty record is a torn write, and vanishes whole.
//
// The file "reserve" holds disk space for checkpoints on a full disk. The files
// "data.new" and "data.old" exist only while the data file is being replaced.
//
// A backup is the line "mrb backup 1", then frames, the last of them empty. A frame
// is a length (4) and a sorted run, each followed by the checksum (4) of all the
// lengths and runs so far.
package embedded
