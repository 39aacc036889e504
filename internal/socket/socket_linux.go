//go:build !386

// Package socket reads and writes TCP connections without telling the Go scheduler.
//
// Go treats each read and write as a call that might block: it wakes the runtime's
// monitor thread, which then polls, and may hand the work to another thread. On a
// non-blocking socket none of that is needed, and it costs a broker that often
// goes idle for microseconds more than its own work does.
package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

// Conn is a TCP connection for one reader and one writer at a time.
type Conn struct {
	*net.TCPConn
	raw     syscall.RawConn
	in, out transfer

	mu            sync.Mutex
	wanted, armed time.Time // the read deadline, and the one that the runtime knows, which is never later
}

// transfer is a read or a write that is under way. Its step is made once, so that neither allocates.
type transfer struct {
	step  func(fd uintptr) (done bool)
	buf   []byte
	n     int
	errno syscall.Errno
}

// Quicken returns conn with quicker reads and writes, if it is a TCP connection.
func Quicken(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	c := &Conn{TCPConn: tcp}
	c.raw, _ = tcp.SyscallConn() // it fails only for a nil connection
	c.in.step = func(fd uintptr) bool { return c.in.call(syscall.SYS_RECVFROM, fd, 0) }
	c.out.step = func(fd uintptr) bool {
		for c.out.n < len(c.out.buf) && c.out.errno == 0 {
			if !c.out.call(syscall.SYS_SENDTO, fd, syscall.MSG_NOSIGNAL) {
				return false
			}
		}
		return true
	}
	return c
}

// call reports false if the socket is not ready. These two calls skip the file layer that read and write go through.
func (t *transfer) call(trap, fd, flags uintptr) bool {
	for rest := t.buf[t.n:]; ; {
		n, _, errno := syscall.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(&rest[0])), uintptr(len(rest)), flags, 0, 0)
		switch errno {
		case syscall.EINTR:
			continue
		case syscall.EAGAIN:
			return false
		case 0:
			t.n += int(n)
		}
		t.errno = errno
		return true
	}
}

func (c *Conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.in.buf, c.in.n, c.in.errno = p, 0, 0
	err := c.raw.Read(c.in.step)
	for err != nil && errors.Is(err, os.ErrDeadlineExceeded) && c.rearm() {
		err = c.raw.Read(c.in.step)
	}
	n, err := c.in.finish("read", err)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

// SetReadDeadline only notes a deadline that moves later, as a server's does with
// each request. The earlier one then wakes Read, which waits on.
func (c *Conn) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.wanted = t; t.IsZero() || !c.armed.IsZero() && !t.Before(c.armed) {
		return nil
	}
	c.armed = t
	return c.TCPConn.SetReadDeadline(t)
}

// SetDeadline sets both deadlines.
func (c *Conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// rearm reports whether the deadline that has passed was one that has since moved.
func (c *Conn) rearm() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.armed = c.wanted
	return c.TCPConn.SetReadDeadline(c.armed) == nil && (c.armed.IsZero() || time.Until(c.armed) > 0)
}

// WriteTo goes through Read, which the embedded one would not.
func (c *Conn) WriteTo(w io.Writer) (int64, error) { return io.Copy(w, struct{ io.Reader }{c}) }

func (c *Conn) Write(p []byte) (int, error) {
	c.out.buf, c.out.n, c.out.errno = p, 0, 0
	return c.out.finish("write", c.raw.Write(c.out.step))
}

func (t *transfer) finish(op string, err error) (int, error) {
	if t.buf = nil; err == nil && t.errno != 0 {
		err = &net.OpError{Op: op, Net: "tcp", Err: os.NewSyscallError(op, t.errno)}
	}
	return t.n, err
}
