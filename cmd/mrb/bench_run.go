package main

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mrb-broker/mrb/api"
)

// bench is a closed loop: each caller sends again as soon as it has its answer.
type bench struct {
	once    func() error
	most    int          // of calls in all; 0 is no limit
	begun   atomic.Int64 // counted only under a limit
	callers []caller
	start   time.Time
	end     atomic.Int64 // since start
	first   atomic.Pointer[string]

	// drain, if set, waits for what follows the completed calls, and returns how many got through that too.
	drain   func(completed uint64) (uint64, error)
	dropped uint64        // did not
	drained time.Duration // since start
}

// caller shares nothing with the others, so counting costs no contention.
type caller struct {
	completed, failed atomic.Uint64
	longest, finished time.Duration
	times             histogram
}

func (b *bench) run() {
	var callers sync.WaitGroup
	for i := range b.callers {
		callers.Go(func() { b.repeat(&b.callers[i]) })
	}
	callers.Wait()
	if b.drain != nil {
		completed, _ := b.counts()
		through, err := b.drain(completed)
		if b.dropped, b.drained = completed-through, time.Since(b.start); err != nil {
			b.fail(err)
		}
	}
}

// repeat reads the clock once for each call: the end of one is the start of the next.
func (b *bench) repeat(c *caller) {
	for began := time.Since(b.start); b.most == 0 || b.begun.Add(1) <= int64(b.most); began = c.finished {
		err := b.once()
		c.finished = time.Since(b.start)
		if err == nil {
			c.completed.Add(1)
			c.times.add(c.finished - began)
			c.longest = max(c.longest, c.finished-began)
		} else if c.failed.Add(1) == 1 {
			b.fail(err)
		}
		if int64(c.finished) >= b.end.Load() {
			return
		}
	}
}

// fail keeps err if it is the first.
func (b *bench) fail(err error) { b.first.CompareAndSwap(nil, new(err.Error())) }

func (b *bench) counts() (completed, failed uint64) {
	for i := range b.callers {
		completed += b.callers[i].completed.Load()
		failed += b.callers[i].failed.Load()
	}
	return completed, failed
}

func (b *bench) summarize(r *benchResult) {
	var times histogram
	var longest, elapsed time.Duration
	for i := range b.callers {
		c := &b.callers[i]
		times.merge(&c.times)
		longest, elapsed = max(longest, c.longest), max(elapsed, c.finished)
	}
	r.Completed, r.Errors = b.counts()
	r.Completed, r.Errors = r.Completed-b.dropped, r.Errors+b.dropped
	r.Seconds = max(elapsed, b.drained, time.Microsecond).Seconds()
	r.Rate = float64(r.Completed) / r.Seconds
	r.P50MS = api.Milliseconds(min(times.percentile(50), longest))
	r.P99MS = api.Milliseconds(min(times.percentile(99), longest))
	r.MaxMS = api.Milliseconds(longest)
	if first := b.first.Load(); first != nil {
		r.FirstError = *first
	}
}

// A histogram has 64 buckets for each doubling, so a percentile is within 1%. It
// counts microseconds, up to 71 minutes.
const (
	stepBits  = 6
	rangeBits = 32
)

type histogram [(rangeBits - stepBits + 1) << stepBits]uint64

func (h *histogram) add(d time.Duration) {
	us := min(uint64(d.Microseconds()), 1<<rangeBits-1)
	shift := max(bits.Len64(us)-stepBits-1, 0)
	h[shift<<stepBits+int(us>>shift)]++
}

func (h *histogram) merge(other *histogram) {
	for i, n := range other {
		h[i] += n
	}
}

// percentile returns the middle of the bucket in which it lies, or 0 if nothing was added.
func (h *histogram) percentile(p uint64) time.Duration {
	var total, seen uint64
	for _, n := range h {
		total += n
	}
	for i, n := range h {
		if seen += n; n > 0 && seen*100 >= total*p {
			shift := max(i>>stepBits-1, 0)
			width := time.Microsecond << shift
			return time.Duration(i-shift<<stepBits)*width + width/2
		}
	}
	return 0
}
