package messages

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mrb-broker/mrb/api"
)

// What things count against the budgets beyond their bytes: their keys and the
// store's pages, and their place in the index.
const (
	recordCost   = 64
	entryMemory  = 80
	mappedMemory = 128 // a key, a lane, an unusual body, or a stored request's look-up
)

// budget is the use of MaxSize.
type budget struct {
	stored  atomic.Int64
	spooled atomic.Int64
}

func (b *budget) used() int64 { return b.stored.Load() + b.spooled.Load() }

func percentOf(limit int64, percent int) int64 {
	return limit/100*int64(percent) + limit%100*int64(percent)/100
}

func errFull(key string, limit int64, percent int) *api.Error {
	return api.Refused(api.StoreFull, "this would take the store past %d%% of its %s (%d bytes); try again once it has drained, purge dead letters, or raise that", percent, key, limit)
}

// Reserve counts n bytes outside the store, such as a spooled body, against MaxSize.
func (c *Core) Reserve(n int64) *api.Error {
	s := c.settings.Load()
	if c.spooled.Add(n)+c.stored.Load() > percentOf(s.MaxSize, s.RefusePercent) {
		c.spooled.Add(-n)
		return errFull("MaxSize", s.MaxSize, s.RefusePercent)
	}
	return nil
}

// Release undoes Reserve.
func (c *Core) Release(n int64) { c.spooled.Add(-n) }

// admit refuses size bytes of new work near a limit. What is left then is for
// finishing work, such as results.
func (s *state) admit(size int64, finishing bool) error {
	settings := s.core.settings.Load()
	percent := settings.RefusePercent
	if finishing {
		percent = 100
	}
	switch {
	case finishing && size == 0:
	case s.core.used()+size+2*recordCost > percentOf(settings.MaxSize, percent):
		return errFull("MaxSize", settings.MaxSize, percent)
	case s.memory >= percentOf(settings.MaxMemory, percent):
		return errFull("MaxMemory", settings.MaxMemory, percent)
	case !finishing && s.store.Tight():
		return api.Refused(api.StoreFull, "the store's disk is nearly full; try again once there is room on it")
	}
	return nil
}

// watchBudget reports each rise of the budgets' level, and the return to normal.
func (s *state) watchBudget() {
	settings := s.core.settings.Load()
	size, memory := 100*float64(s.core.used())/float64(settings.MaxSize), 100*float64(s.memory)/float64(settings.MaxMemory)
	use, level, advice := max(size, memory), s.core.level, ""
	switch {
	case s.store.Tight():
		level, advice = BudgetFull, "; its disk is nearly full, and new durable work is refused"
	case use >= float64(settings.RefusePercent)-1: // refusals keep it just below
		level, advice = BudgetFull, ", and refuses new durable work"
	case use >= float64(settings.WarnPercent) && level != BudgetFull:
		level = BudgetHigh
	case use < 0.95*float64(settings.WarnPercent):
		level = BudgetRecovered
	}
	if level != s.core.level {
		s.core.level = level
		s.core.opts.Report(level, fmt.Sprintf("The store uses %.0f%% of MaxSize and %.0f%% of MaxMemory%s", size, memory, advice))
	}
}

// WaitForRoom returns once the store would take size bytes of new work, or with false when ctx ends.
func (c *Core) WaitForRoom(ctx context.Context, size int64) bool {
	// Room also comes from the disk and the spool, which send no word.
	for every := time.Tick(20 * time.Millisecond); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-every:
		}
		if ctx.Err() == nil && c.look(func(s *state) error { return s.admit(size, false) }) == nil {
			return true
		}
	}
	return false
}
