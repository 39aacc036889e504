// Package stall fails a write that makes no progress, however long one that
// does make progress may take.
package stall

import (
	"errors"
	"net"
	"os"
	"time"
)

// checks is how many times the limit is looked at before it has passed.
const checks = 4

// Writer writes to Conn, and owns its write deadline. It is for one goroutine at a time.
type Writer struct {
	Conn  net.Conn
	Limit time.Duration
	armed bool
}

// Write fails once the peer has taken nothing for Limit. The deadline is renewed
// only after it has passed, so a write that does not block pays nothing for it.
func (w *Writer) Write(p []byte) (written int, err error) {
	for misses := 0; ; {
		if !w.armed {
			if err := w.Conn.SetWriteDeadline(time.Now().Add(w.Limit / checks)); err != nil {
				return written, err
			}
			w.armed = true
		}
		n, err := w.Conn.Write(p[written:])
		written += n
		if n > 0 {
			misses = 0
		}
		if misses++; err == nil || !errors.Is(err, os.ErrDeadlineExceeded) || misses > checks {
			return written, err
		}
		w.armed = false
	}
}
