package flow

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
	"testing/synctest"
)

// In a bubble, a sender and a reader that wait for each other fail the test.
func TestBodyPassesWithinItsCredit(t *testing.T) {
	body := make([]byte, 5*Credit+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	for _, step := range []int{100, Credit/4 - 1, Credit / 4, Credit, 2 * Credit} {
		for _, hide := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				window := NewWindow(0)
				inbox := NewInbox(window.Grant)
				go func() {
					for rest := body; len(rest) > 0; {
						n, _ := window.Take(min(step, len(rest)))
						if err := inbox.Put(rest[:n]); err != nil {
							t.Error(err)
						}
						rest = rest[n:]
					}
					inbox.End(nil)
				}()
				var from io.Reader = inbox
				if hide {
					from = struct{ io.Reader }{inbox}
				}
				var got bytes.Buffer
				if _, err := io.Copy(&got, from); err != nil || !bytes.Equal(got.Bytes(), body) {
					t.Errorf("in steps of %d, %d bytes arrived: %v", step, got.Len(), err)
				}
			})
		}
	}
}

func TestInboxRefusesAnOverrunAndKeepsItsFirstEnd(t *testing.T) {
	inbox := NewInbox(func(int) { t.Error("credit for a body that has ended") })
	if first, second := inbox.Put(make([]byte, Credit)), inbox.Put([]byte{1}); first != nil || !errors.Is(second, ErrOverrun) {
		t.Errorf("Put returned %v and %v", first, second)
	}
	inbox.End(io.ErrUnexpectedEOF)
	inbox.End(nil)
	if got, err := io.ReadAll(inbox); len(got) != Credit || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("read %d bytes, and then %v", len(got), err)
	}
}

func TestWindowCapsItsCreditAndWakesOnClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := NewWindow(1)
		w.Grant(10 * Credit)
		if n, _ := w.Take(10 * Credit); n != Credit {
			t.Errorf("took %d", n)
		}
		go func() {
			synctest.Wait()
			w.Close(io.ErrClosedPipe)
		}()
		if _, err := w.Take(1); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("Take returned %v", err)
		}
	})
}
