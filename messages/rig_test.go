package messages

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/messages/store"
	"github.com/mrb-broker/mrb/messages/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a running Core on a disk in memory.
type rig struct {
	*Core
	t        testing.TB
	disk     *storetest.Memory
	settings Settings
	open     func() (store.Store, error)
	stop     func()
	fail     atomic.Pointer[func(op string) storetest.Outcome]
	heads    map[*Lane]Head

	mu     sync.Mutex
	events []Event
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t, disk: storetest.NewMemory(), stop: func() {}, settings: Settings{
		MaxSize: 1 << 40, MaxMemory: 1 << 40, WarnPercent: 80, RefusePercent: 90, MaxMessageSize: 16 << 20,
		DuplicateWindow: 35 * time.Second, MaxTransactionSize: 100, MaxTransactions: 10, TransactionTimeout: time.Minute, ReopenDelay: time.Second,
		Requests: func(string) RequestLimits {
			return RequestLimits{MaxAttempts: 3, RetryDelay: 11 * time.Second, ResultTTL: 45 * time.Second}
		},
	}}
	r.open = r.disk.Open
	r.disk.Fail = func(op string) storetest.Outcome {
		if fail := r.fail.Load(); fail != nil {
			return (*fail)(op)
		}
		return storetest.Succeed
	}
	t.Cleanup(func() { r.stop() })
	return r
}

// run runs test on a started rig, under a clock that moves only when all wait.
func run(t *testing.T, test func(r *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.ok(r.restart())
		test(r)
	})
}

// restart replaces the Core with a new one, which knows only what the disk has.
func (r *rig) restart() error {
	r.stop()
	var ids atomic.Uint64
	ids.Store(uint64(time.Now().UnixMicro()) << 8)
	if r.Core != nil {
		ids.Store(r.opts.NextID())
	}
	r.heads = map[*Lane]Head{}
	r.Core = New(Options{
		Open: r.open, NextID: func() uint64 { return ids.Add(1) },
		SkipIDs: func(last uint64) { ids.Store(max(ids.Load(), last)) },
		Report: func(kind Event, _ string) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.events = append(r.events, kind)
		},
	}, r.settings)
	err := r.Open()
	if !errors.Is(err, store.ErrRefused) {
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() { r.Run(ctx) })
		r.stop = func() { cancel(); running.Wait() }
	}
	return err
}

func (r *rig) configure(change func(*Settings)) {
	change(&r.settings)
	r.Configure(r.settings)
}

func (r *rig) failWith(fail func(op string) storetest.Outcome) { r.fail.Store(&fail) }

// failNth fails the n-th of the operations named op from now, and no other.
func (r *rig) failNth(op string, n int64, outcome storetest.Outcome) {
	var count atomic.Int64
	r.failWith(func(name string) storetest.Outcome {
		if name == op && count.Add(1) == n {
			return outcome
		}
		return storetest.Succeed
	})
}

func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) refused(err error, code api.Code) {
	r.t.Helper()
	if !errors.Is(err, code) {
		r.t.Fatalf("got %v, want %s", err, code.Name())
	}
}

func (r *rig) equal(got, want any) {
	r.t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		r.t.Fatalf("-want +got:\n%s", diff)
	}
}

func errOf[T any](_ T, err error) error { return err }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// reported checks the events since it was last called.
func (r *rig) reported(want ...Event) {
	r.t.Helper()
	synctest.Wait()
	r.mu.Lock()
	got := r.events
	r.events = nil
	r.mu.Unlock()
	r.equal(got, want)
}

func (r *rig) declare(name string, spec api.QueueSpec, topics ...string) {
	r.t.Helper()
	for _, topic := range topics {
		spec.Subscriptions = append(spec.Subscriptions, api.Subscription{Topic: topic})
	}
	_, _, err := r.Declare(name, spec)
	r.ok(err)
}

// wait turns a call with a callback into one that waits.
func wait[A, T any](call func(A, func(T, error)), arg A) (result T, err error) {
	done := make(chan struct{})
	call(arg, func(v T, e error) { result, err = v, e; close(done) })
	<-done
	return result, err
}

func (r *rig) send(m Message) (api.Published, error) { return wait(r.Publish, &m) }

func to(queue, body string) Message { return Message{Queue: queue, Body: []byte(body)} }

func on(topic, body string) Message {
	return Message{Envelope: Envelope{Topic: topic}, Body: []byte(body)}
}

// put delivers each body to the queue, from the publisher named by its first letter.
func (r *rig) put(queue string, bodies ...string) {
	r.t.Helper()
	for _, body := range bodies {
		m := to(queue, body)
		m.Publisher = body[:1]
		r.ok(errOf(r.send(m)))
	}
}

func (r *rig) submit(body string) Submitted {
	return must(wait(r.Submit, &Request{Message: Message{Body: []byte(body)}, Application: "app"}))
}

// takeNow returns what the consumer can have without waiting.
func takeNow(c *Consumer, limit int) ([]*Delivery, error) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	return c.Next(ended, limit)
}

// take checks that the consumer gets these bodies now, or with none that it gets nothing.
func (r *rig) take(c *Consumer, want ...string) api.Receipts {
	r.t.Helper()
	var got []string
	var receipts api.Receipts
	for _, d := range must(takeNow(c, max(1, len(want)))) {
		got, receipts.Receipts = append(got, string(must(d.Bytes()))), append(receipts.Receipts, d.Receipt)
	}
	r.equal(got, want)
	return receipts
}

// visit is take by a consumer that then leaves.
func (r *rig) visit(queue string, want ...string) api.Receipts {
	r.t.Helper()
	c := must(r.Consume(queue, 0))
	defer c.Close()
	return r.take(c, want...)
}

func (r *rig) browse(queue string, deadLetters bool) []*Seen {
	r.t.Helper()
	page, _, err := r.Browse(queue, deadLetters, 0, 1000)
	r.ok(err)
	return page
}

func (r *rig) holds(queue string, want ...string) {
	r.t.Helper()
	var got []string
	for _, v := range r.browse(queue, false) {
		got = append(got, string(must(v.Bytes())))
	}
	r.equal(got, want)
}

// deadLetters checks the queue's dead letters, each given as "body reason".
func (r *rig) deadLetters(queue string, want ...string) {
	r.t.Helper()
	var got []string
	for _, v := range r.browse(queue, true) {
		got = append(got, string(v.Body)+" "+string(v.Reason))
	}
	r.equal(got, want)
}

// claim claims from a lane that Heads has shown to be ready, or returns nil. key "*" is any.
func (r *rig) claim(key string) *Claim {
	for _, h := range r.Heads(nil, func(string, int) {}) {
		if r.heads[h.Lane] = h; h.Ready == 0 {
			delete(r.heads, h.Lane)
		}
	}
	for lane, h := range r.heads {
		if key == "*" || h.Key == key {
			if claim := r.Claim(lane); claim != nil {
				return claim
			}
		}
	}
	return nil
}

// keys returns the disk's keys of these kinds.
func (r *rig) keys(kinds ...byte) (keys [][]byte) {
	var from store.Store
	r.ok(r.do(func(s *state) error { from = s.store; return nil }))
	r.ok(from.Scan(nil, func(key, _ []byte) error {
		if slices.Contains(kinds, key[0]) {
			keys = append(keys, bytes.Clone(key))
		}
		return nil
	}))
	return keys
}

// countsAsLoaded checks that the budgets' counters are what a restart makes them.
func (r *rig) countsAsLoaded() {
	r.t.Helper()
	before := r.Status()
	r.ok(r.restart())
	r.equal(before, r.Status())
}

// drained checks that nothing but queues is left, on the disk or in the budget.
func (r *rig) drained() {
	r.t.Helper()
	r.equal(r.keys(entryRecord, bodyRecord, blobRecord, chunkRecord, keyRecord, transactionRecord), [][]byte{})
	r.equal(r.Status().Bytes, int64(0))
	r.countsAsLoaded()
}
