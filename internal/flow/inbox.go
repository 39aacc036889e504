package flow

import (
	"errors"
	"io"
	"sync"
)

// ErrOverrun means that a sender spent more credit than it had.
var ErrOverrun = errors.New("more of a body was sent than its credit allows")

// Inbox passes a body from a goroutine that may not block to one that reads it.
// It holds at most Credit bytes.
type Inbox struct {
	grant func(n int)

	mu      sync.Mutex
	changed sync.Cond
	filling []byte
	spent   int   // received and not granted back
	err     error // io.EOF after a whole body

	// The reader's own.
	batch  []byte
	unread []byte
	owed   int // read and not granted back
}

// NewInbox returns an Inbox that calls grant, on its reader's goroutine, to ask for more.
func NewInbox(grant func(n int)) *Inbox {
	in := &Inbox{grant: grant}
	in.changed.L = &in.mu
	return in
}

// Put copies p in. After End it does nothing.
func (in *Inbox) Put(p []byte) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.err != nil {
		return nil //nolint:nilerr // the reader has its error; the sender did nothing wrong
	}
	if in.spent += len(p); in.spent > Credit {
		return ErrOverrun
	}
	in.filling = append(in.filling, p...)
	in.changed.Signal()
	return nil
}

// End closes the body: the reader gets what has arrived and then err, or io.EOF
// if err is nil. Only the first End counts.
func (in *Inbox) End(err error) {
	if err == nil {
		err = io.EOF
	}
	in.mu.Lock()
	if in.err == nil {
		in.err = err
	}
	in.mu.Unlock()
	in.changed.Signal()
}

// refill waits until there is something unread.
func (in *Inbox) refill() error {
	if len(in.unread) > 0 {
		return nil
	}
	// Credit goes back in large steps. The sender keeps the other three quarters meanwhile.
	if in.owed >= Credit/4 {
		in.mu.Lock()
		in.spent -= in.owed
		open := in.err == nil
		in.mu.Unlock()
		if open {
			in.grant(in.owed)
		}
		in.owed = 0
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	for len(in.filling) == 0 {
		if in.err != nil {
			return in.err
		}
		in.changed.Wait()
	}
	in.batch, in.filling = in.filling, in.batch[:0]
	in.unread = in.batch
	in.owed += len(in.batch)
	return nil
}

func (in *Inbox) Read(p []byte) (int, error) {
	if err := in.refill(); err != nil {
		return 0, err
	}
	n := copy(p, in.unread)
	in.unread = in.unread[n:]
	return n, nil
}

// WriteTo writes each part of the body as soon as it arrives.
func (in *Inbox) WriteTo(w io.Writer) (total int64, err error) {
	for {
		if err := in.refill(); errors.Is(err, io.EOF) {
			return total, nil
		} else if err != nil {
			return total, err
		}
		n, err := w.Write(in.unread)
		total, in.unread = total+int64(n), in.unread[n:]
		if err != nil {
			return total, err
		}
	}
}
