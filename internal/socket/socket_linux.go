//go:build !386

// Package socket reads and writes TCP connections without telling the Go scheduler.
//
// Go treats each read and write as a call that might block: it wakes the runtime's
// monitor thread, which then polls, and may hand the work to another thread. On a
// non-blocking socket none of that is needed, and it costs a broker that often
// goes idle for microseconds more than its own work does.
package socket

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// Conn is a TCP connection for one reader and one writer at a time.
type Conn struct {
	*net.TCPConn
	raw     syscall.RawConn
	in, out transfer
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
	n, err := c.in.finish("read", c.raw.Read(c.in.step))
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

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
