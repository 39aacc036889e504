// Package flow is the flow control of one body: its sender spends credit from a
// Window, and its receiver's Inbox grants credit back as the body is read.
package flow

import "sync"

// Credit is the most bytes of one body that may be sent and not yet read.
const Credit = 256 << 10

// Window is a sender's credit.
type Window struct {
	mu      sync.Mutex
	changed sync.Cond
	credit  int
	err     error
}

// NewWindow returns the window of a body of which spent bytes are already sent.
func NewWindow(spent int) *Window {
	w := &Window{credit: Credit - spent}
	w.changed.L = &w.mu
	return w
}

// Take waits for credit and spends up to limit of it.
func (w *Window) Take(limit int) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.credit <= 0 && w.err == nil {
		w.changed.Wait()
	}
	if w.err != nil {
		return 0, w.err
	}
	n := min(limit, w.credit)
	w.credit -= n
	return n, nil
}

// Spend passes p to send in parts of up to limit bytes, as credit allows.
func (w *Window) Spend(p []byte, limit int, send func([]byte)) (sent int, err error) {
	for sent < len(p) {
		n, err := w.Take(min(len(p)-sent, limit))
		if err != nil {
			return sent, err
		}
		send(p[sent : sent+n])
		sent += n
	}
	return sent, nil
}

// Grant returns n bytes of credit.
func (w *Window) Grant(n int) {
	w.mu.Lock()
	w.credit = min(w.credit+n, Credit)
	w.mu.Unlock()
	w.changed.Signal()
}

// Close makes Take fail with err from now on.
func (w *Window) Close(err error) {
	w.mu.Lock()
	if w.err == nil {
		w.err = err
	}
	w.mu.Unlock()
	w.changed.Broadcast()
}
