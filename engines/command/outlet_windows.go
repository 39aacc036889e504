package command

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

const cancelInterval = 100 * time.Millisecond

// finish is called after the command's exit, and waits until the pipe is empty. A pipe
// takes no deadline here, but a read that waits has found it empty, and can be cancelled.
func (o *outlet) finish() {
	for {
		select {
		case <-o.done:
			return
		case <-time.After(cancelInterval):
			if raw, err := o.file.SyscallConn(); err == nil {
				_ = raw.Control(func(fd uintptr) { _ = syscall.CancelIoEx(syscall.Handle(fd), nil) })
			}
		}
	}
}

func (o *outlet) Read(p []byte) (int, error) {
	n, err := o.file.Read(p)
	if errors.Is(err, os.ErrClosed) || errors.Is(err, syscall.ERROR_OPERATION_ABORTED) {
		err = io.EOF
	}
	return n, err
}
