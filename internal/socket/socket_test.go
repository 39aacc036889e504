//go:build unix

package socket

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"testing"
	"time"
)

// flood is more than the buffers of a pair hold.
const flood = 4 << 20

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pair returns a quickened connection, and its plain peer.
func pair(t *testing.T) (net.Conn, *net.TCPConn) {
	t.Helper()
	t.Parallel()
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	defer l.Close()
	conn, err := net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr))
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	peer, err := l.AcceptTCP()
	check(t, err)
	t.Cleanup(func() { peer.Close() })
	check(t, errors.Join(conn.SetWriteBuffer(64<<10), peer.SetReadBuffer(128<<10)))
	return Quicken(conn), peer
}

func TestLargeWriteArrivesWholeWhileReading(t *testing.T) {
	conn, peer := pair(t)
	sent := make([]byte, flood)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		_, _ = io.Copy(peer, peer) // a failure shows in what comes back
		peer.Close()
	}()
	go func() {
		if n, err := conn.Write(sent); n != flood || err != nil {
			t.Errorf("wrote %d, %v", n, err)
		}
		_ = conn.(interface{ CloseWrite() error }).CloseWrite()
	}()
	if got, err := io.ReadAll(conn); !bytes.Equal(got, sent) || err != nil {
		t.Errorf("%d bytes came back as %d, %v", flood, len(got), err)
	}
}

func TestWriteDeadlineCountsWhatWasSent(t *testing.T) {
	conn, peer := pair(t)
	check(t, conn.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
	n, err := conn.Write(make([]byte, flood))
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got %d, %v", n, err)
	}
	conn.Close()
	if arrived, err := io.Copy(io.Discard, peer); arrived != int64(n) || err != nil {
		t.Errorf("the write counted %d, and %d arrived, %v", n, arrived, err)
	}
}

func TestReadGoesOnAfterADeadline(t *testing.T) {
	conn, peer := pair(t)
	check(t, conn.SetReadDeadline(time.Now().Add(10*time.Millisecond)))
	if n, err := conn.Read(make([]byte, 1)); n != 0 || !errors.Is(err, os.ErrDeadlineExceeded) || !os.IsTimeout(err) {
		t.Fatalf("got %d, %v", n, err)
	}
	_, err := peer.Write([]byte("late"))
	check(t, errors.Join(err, peer.Close(), conn.SetReadDeadline(time.Time{})))
	if got, err := io.ReadAll(conn); string(got) != "late" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestEmptyBuffersAreNoEnd(t *testing.T) {
	conn, _ := pair(t)
	for _, transfer := range []func([]byte) (int, error){conn.Read, conn.Write} {
		if n, err := transfer(nil); n != 0 || err != nil {
			t.Errorf("got %d, %v", n, err)
		}
	}
}

func TestResetIsNoEOF(t *testing.T) {
	conn, peer := pair(t)
	check(t, errors.Join(peer.SetLinger(0), peer.Close()))
	if n, err := conn.Read(make([]byte, 1)); n != 0 || !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("read %d, %v", n, err)
	}
	if n, err := conn.Write([]byte("x")); n != 0 || !errors.Is(err, syscall.EPIPE) {
		t.Errorf("wrote %d, %v", n, err)
	}
}

func TestCloseEndsBlockedCalls(t *testing.T) {
	conn, peer := pair(t)
	ended := make(chan error)
	for _, transfer := range []func([]byte) (int, error){conn.Read, conn.Write} {
		go func() {
			_, err := transfer(make([]byte, flood))
			ended <- err
		}()
	}
	_, err := peer.Read(make([]byte, 1)) // the write is under way
	check(t, errors.Join(err, conn.Close()))
	for range 2 {
		if err := <-ended; !errors.Is(err, net.ErrClosed) {
			t.Errorf("got %v", err)
		}
	}
}

func TestOtherConnectionsStayAsTheyAre(t *testing.T) {
	t.Parallel()
	if conn, _ := net.Pipe(); Quicken(conn) != conn {
		t.Error("a pipe was wrapped")
	}
}

func TestOnlyTheLastReadDeadlineCounts(t *testing.T) {
	const short, long = 10 * time.Millisecond, 80 * time.Millisecond
	conn, _ := pair(t)
	for _, deadlines := range [][2]time.Duration{{short, long}, {-time.Hour, long}, {time.Hour, short}} {
		began := time.Now()
		check(t, errors.Join(conn.SetReadDeadline(began.Add(deadlines[0])), conn.SetReadDeadline(began.Add(deadlines[1]))))
		if _, err := io.Copy(io.Discard, conn); !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(began) < deadlines[1] {
			t.Errorf("%v: got %v after %v", deadlines, err, time.Since(began))
		}
	}
}
