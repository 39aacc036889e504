package audit

import (
	"bytes"
	"fmt"
)

// batchSize is written without waiting for Buffer records.
const batchSize = 1 << 20

// room is how many bytes may wait for a slow disk. Traffic leaves some for the other categories.
func room(c Category) int {
	if c == Messages || c == Connections {
		return 8 * batchSize
	}
	return 12 * batchSize
}

// A batch is the records that share one write, and one sync.
type batch struct {
	lines   []byte
	records int
	done    chan struct{}
	err     error // valid after done
}

func newBatch() *batch { return &batch{done: make(chan struct{})} }

func (b *batch) add(line []byte) {
	b.lines = append(b.lines, line...)
	b.records++
}

// queue adds one of the log's own records, of which there are few.
func (l *Log) queue(e entry) {
	line := e.line()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.next.add(line)
}

func (l *Log) flush() {
	l.mu.Lock()
	b := l.next
	l.mu.Unlock()
	l.await(b)
}

// await returns when b has been written: by another caller, or else by this one.
func (l *Log) await(b *batch) {
	select {
	case <-b.done:
	case l.turn <- struct{}{}:
		select {
		case <-b.done:
		default:
			l.writeNext(l.settings.Load())
		}
		<-l.turn
	}
}

// writeNext writes the waiting batch, and puts later records under the settings then.
// The caller has the turn.
func (l *Log) writeNext(then *settings) {
	l.mu.Lock()
	s, b, lost := l.settings.Swap(then), l.next, l.lost
	l.next, l.lost = newBatch(), 0
	l.mu.Unlock()
	defer close(b.done)
	if s.file == nil || b.records+lost == 0 {
		return
	}

	var gap []byte
	if lost > 0 {
		gap = entry{Record: Record{Category: Broker, Action: "audit-gap", Detail: "records were dropped"}, Count: lost}.line()
		b.lines = append(b.lines, gap...)
	}
	var written int
	written, b.err = s.file.Write(b.lines)
	switch {
	case b.err != nil && !l.failing && s.Required:
		l.warn(fmt.Sprintf("Cannot write the audit log, so operations that it records are refused: %v.", b.err))
	case b.err != nil && !l.failing:
		l.warn(fmt.Sprintf("Cannot write the audit log, so its records are dropped: %v.", b.err))
	case b.err == nil && lost > 0:
		l.warn(fmt.Sprintf("%d audit records were dropped while the file was too slow or could not be written.", lost))
	}
	if l.failing = b.err != nil; l.failing {
		l.mu.Lock()
		l.lost += lost + max(0, b.records-bytes.Count(b.lines[:written], []byte("\n")))
		l.mu.Unlock()
	}
}

func (l *Log) lostRecords() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lost
}
