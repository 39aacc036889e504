//go:build unix

package command

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

// maxPipe is the most that a pipe can hold. What comes beyond it is from a child that lives on.
const maxPipe = 1 << 20

// finish is called after the command's exit, and waits until the pipe is empty.
func (o *outlet) finish() {
	_ = o.file.SetReadDeadline(time.Unix(1, 0)) // a pipe always takes one
	<-o.done
}

func (o *outlet) Read(p []byte) (int, error) {
	n, err := o.file.Read(p)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	// The descriptor does not block, so this takes only what is there.
	raw, err := o.file.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), p) })
	}
	if err != nil {
		return 0, err
	}
	if o.late += n; n <= 0 || o.late > maxPipe {
		return 0, io.EOF
	}
	return n, nil
}
