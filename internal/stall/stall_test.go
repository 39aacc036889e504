package stall

import (
	"errors"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAWriteWithoutProgressFails(t *testing.T) {
	const limit = 10 * time.Second
	for _, idle := range []time.Duration{0, limit / 8, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			w := Writer{Conn: near, Limit: limit}
			go func() {
				for range 20 {
					time.Sleep(limit * 9 / 10)
					_, _ = far.Read(make([]byte, 1))
				}
			}()
			if n, err := w.Write(make([]byte, 20)); n != 20 || err != nil {
				t.Fatalf("a slow peer took %d bytes: %v", n, err)
			}
			time.Sleep(idle)
			began := time.Now()
			_, err := w.Write([]byte{1})
			if took := time.Since(began); !errors.Is(err, os.ErrDeadlineExceeded) || took < limit || took > limit+limit/checks {
				t.Errorf("after %v idle, a stalled write ended in %v with %v", idle, took, err)
			}
		})
	}
}
