package wire

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/mrb-broker/mrb/api"
)

// sent returns the bytes that send puts on a link.
func sent(send func(c *Conn)) []byte {
	c := NewConn(nil, nil, 0)
	send(c)
	return c.pending
}

func FuzzRequestSurvivesTheLink(f *testing.F) {
	f.Add(uint64(1), int64(-1), []byte("app"), []byte("A: b\r\n"), []byte("body"), true)
	f.Add(^uint64(0), int64(1)<<40, []byte{}, make([]byte, 30000), make([]byte, MaxChunk), false)
	f.Fuzz(func(t *testing.T, stream uint64, size int64, name, header, body []byte, end bool) {
		want := Request{Application: name, Method: []byte("GET"), URI: []byte("/"), Header: header, Size: size, Body: body}
		if want.HeadSize() > MaxHead || len(body) > MaxChunk {
			t.Skip()
		}
		frame := sent(func(c *Conn) { c.SendRequest(stream, &want, end) })
		for _, split := range []func(io.Reader) io.Reader{iotest.HalfReader, iotest.DataErrReader} {
			frames := 0
			err := NewConn(nil, split(bytes.NewReader(bytes.Repeat(frame, 5))), 0).read(func(f *Frame) error {
				var got Request
				err := f.Request(&got)
				if frames++; f.Stream != stream || f.End != end || got.Size != size ||
					!bytes.Equal(got.Application, name) || !bytes.Equal(got.Header, header) || !bytes.Equal(got.Body, body) {
					t.Errorf("frame %d has changed", frames)
				}
				return err
			})
			if frames != 5 || !errors.Is(err, ErrClosed) {
				t.Errorf("read %d frames, and then: %v", frames, err)
			}
		}
	})
}

func FuzzAnyBytesEndInAKnownError(f *testing.F) {
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Add(sent(func(c *Conn) { c.Send(TypeRequest, 1, []byte("\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff")) }))
	f.Add(sent(func(c *Conn) { c.SendReply(1, &Reply{Status: 200}, true); c.SendCredit(1, 5) }))
	f.Add(sent(func(c *Conn) { c.Send(TypeError, 0, []byte("null")) }))
	f.Fuzz(func(t *testing.T, text []byte) {
		err := NewConn(nil, iotest.OneByteReader(bytes.NewReader(text)), 0).read(func(f *Frame) (err error) {
			switch f.Type {
			case TypeRequest:
				err = f.Request(new(Request))
			case TypeReply:
				err = f.Reply(new(Reply))
			case TypeCredit:
				_, err = f.Credit()
			default:
				_, err = f.Data()
			}
			return err
		})
		if _, told := errors.AsType[PeerError](err); !told && !errors.Is(err, ErrClosed) && !errors.Is(err, api.LinkError) {
			t.Errorf("ended with %v", err)
		}
	})
}

func TestCloseSendsPendingFramesAndThenItsCause(t *testing.T) {
	near, far := net.Pipe()
	a, b := NewConn(near, near, time.Minute), NewConn(far, far, time.Minute)
	a.SendData(1, []byte("before"), true)
	a.Close(api.Refused(api.ShuttingDown, "bye"))
	a.SendData(2, []byte("after"), true)
	var ends sync.WaitGroup
	defer ends.Wait()
	ends.Go(func() { _ = a.Serve((*Frame).Unexpected) })
	var got []byte
	err := b.Serve(func(f *Frame) error {
		got = append(got, f.Payload...)
		return nil
	})
	if string(got) != "before" || !errors.Is(err, api.ShuttingDown) {
		t.Errorf("got %q, and then %v", got, err)
	}
}

func TestPeerThatDoesNotReadHoldsSendersBackAndLosesTheLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, _ := net.Pipe()
		c, total := NewConn(near, near, time.Second), 0
		var sender sync.WaitGroup
		sender.Go(func() {
			for ; c.Err() == nil; total += MaxChunk {
				c.SendData(1, make([]byte, MaxChunk), false)
				c.WaitRoom()
			}
		})
		err := c.Serve((*Frame).Unexpected)
		if sender.Wait(); !errors.Is(err, os.ErrDeadlineExceeded) || total > 3*roomLimit {
			t.Errorf("ended with %v after %d bytes", err, total)
		}
	})
}
