package wire

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"runtime"
	"sync"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/stall"
)

const (
	firstBuffer = 4 << 10 // most links stay quiet, so buffers start small
	roomLimit   = 1 << 20 // WaitRoom waits while more than this is pending
)

// Conn is one end of a link. Senders append frames to one buffer, which a single
// writer swaps out and writes, so a busy link makes few system calls.
type Conn struct {
	conn net.Conn
	in   io.Reader
	out  stall.Writer
	wake chan struct{}

	mu      sync.Mutex
	room    sync.Cond
	pending []byte
	cause   error // why the link ends; nil while it is open
}

// NewConn returns the link on an upgraded connection. It reads from in, which may
// hold bytes read with the upgrade. A write blocked for commTimeout ends the link.
func NewConn(conn net.Conn, in io.Reader, commTimeout time.Duration) *Conn {
	c := &Conn{conn: conn, in: in, out: stall.Writer{Conn: conn, Limit: commTimeout}, wake: make(chan struct{}, 1)}
	c.room.L = &c.mu
	return c
}

// Serve passes each frame to handle until the link ends, and returns why it did.
// An error from handle ends the link; if it is an api.Error the peer is told.
func (c *Conn) Serve(handle func(*Frame) error) error {
	var writer sync.WaitGroup
	writer.Go(c.write)
	c.Close(c.read(handle))
	writer.Wait()
	return c.Err()
}

// Close ends the link once pending frames are written. If cause is an api.Error,
// it is the last of them. Only the first Close or Abort counts.
func (c *Conn) Close(cause error) {
	if e, ok := cause.(*api.Error); ok { //nolint:errorlint // a wrapped one is the peer's own, and does not go back
		c.SendError(0, e)
	}
	c.mu.Lock()
	if c.cause == nil {
		c.cause = cause
	}
	c.mu.Unlock()
	c.room.Broadcast()
	c.wakeWriter()
}

// Abort ends the link at once.
func (c *Conn) Abort(cause error) {
	c.Close(cause)
	c.conn.Close()
}

// Err returns why the link ended, or nil while it is open.
func (c *Conn) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cause
}

// WaitRoom waits until the writer has caught up, or the link has ended. Senders
// that may block call it, which bounds the pending bytes.
func (c *Conn) WaitRoom() {
	c.mu.Lock()
	for len(c.pending) > roomLimit && c.cause == nil {
		c.room.Wait()
	}
	c.mu.Unlock()
}

func (c *Conn) wakeWriter() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *Conn) write() {
	defer c.conn.Close()
	var batch []byte
	for range c.wake {
		runtime.Gosched() // senders that are ready to run join this batch
		c.mu.Lock()
		batch, c.pending = c.pending, batch[:0]
		closing := c.cause != nil
		c.mu.Unlock()
		c.room.Broadcast()
		if len(batch) > 0 {
			if _, err := c.out.Write(batch); err != nil {
				c.Close(err)
				return
			}
		}
		if closing {
			return
		}
		if cap(batch) > roomLimit && len(batch) < firstBuffer {
			batch = nil // the burst is over
		}
	}
}

func (c *Conn) read(handle func(*Frame) error) error {
	var f Frame
	buf := make([]byte, 0, firstBuffer)
	for {
		n, err := c.in.Read(buf[len(buf):cap(buf)])
		rest := buf[:len(buf)+n]
		filled := len(rest) == cap(buf)
		for len(rest) >= prefixSize {
			size := binary.BigEndian.Uint32(rest)
			if size > MaxPayload {
				return Malformed("a frame claims %d bytes, and the limit is %d; check its length field", size, MaxPayload)
			}
			end := prefixSize + int(size)
			if len(rest) < end {
				break
			}
			f = Frame{Type(rest[4]), rest[5]&flagEnd != 0, binary.BigEndian.Uint64(rest[6:]), rest[prefixSize:end:end]}
			if f.Type == TypeError && f.Stream == 0 {
				return peerError(&f)
			}
			if err := handle(&f); err != nil {
				return err
			}
			rest = rest[end:]
		}
		if errors.Is(err, io.EOF) {
			return ErrClosed
		} else if err != nil {
			return err
		}
		if filled && cap(buf) < 2*MaxPayload {
			buf = make([]byte, 0, 4*cap(buf))
		}
		buf = append(buf[:0], rest...)
	}
}

// PeerError is the reason that the other end gave for ending a link.
type PeerError struct{ Cause *api.Error }

func (e PeerError) Error() string { return e.Cause.Error() }
func (e PeerError) Unwrap() error { return e.Cause }

func peerError(f *Frame) error {
	cause := new(api.Error)
	if err := f.JSON(cause); err != nil {
		return err
	}
	return PeerError{cause}
}
