package login

import (
	"context"
	"sync"
	"time"
)

// failedShare is the part of one thread, a fifth, that failed checks may use in the long run.
const failedShare = 5

// A check may begin while the work of earlier failures is overdrawn by no more than its
// credit. So those who have failed stop first, and leave the rest to those who have not.
const (
	suspectCredit  = time.Second
	newcomerCredit = 3 * time.Second
	unlimited      = 24 * time.Hour // for a login that was good
)

// budget bounds the processor time that wrong passwords take, from however many addresses.
type budget struct {
	mu   sync.Mutex
	paid time.Time // when the work so far will have been paid for
}

func (b *budget) charge(work time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if began := time.Now().Add(-work); b.paid.Before(began) {
		b.paid = began
	}
	b.paid = b.paid.Add(work * failedShare)
}

func (b *budget) takeSlot(ctx context.Context, slots chan struct{}, deadline time.Time, credit time.Duration) bool {
	return takeWhen(ctx, slots, deadline, func() time.Time {
		b.mu.Lock()
		defer b.mu.Unlock()
		return b.paid.Add(-credit * failedShare)
	})
}
