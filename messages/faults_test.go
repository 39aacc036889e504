package messages

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/messages/store"
	"github.com/mrb-broker/mrb/messages/store/embedded"
	"github.com/mrb-broker/mrb/messages/store/storetest"
)

// hang makes commits wait until the function that it returns gives their outcome.
func (r *rig) hang() (release func(storetest.Outcome)) {
	outcome := make(chan storetest.Outcome)
	r.failWith(func(op string) storetest.Outcome {
		if op == "commit" {
			return <-outcome
		}
		return storetest.Succeed
	})
	return func(o storetest.Outcome) {
		outcome <- o
		close(outcome)
		synctest.Wait()
	}
}

func TestNothingUnsyncedIsSeen(t *testing.T) {
	run(t, func(r *rig) {
		r.declare("q", api.QueueSpec{})
		keyed := func(body string) Message { return Message{Queue: "q", Key: "k", Body: []byte(body)} }
		release := r.hang()
		calls := []func() error{
			func() error { return errOf(r.send(keyed("one"))) },
			func() error { return errOf(r.send(keyed("one"))) },
			func() error { return errOf(r.send(keyed("other"))) },
			func() error { return errOf(r.Queue("q")) },
			func() error { _, _, err := r.Browse("q", false, 0, 1); return err },
			func() error { return errOf(takeNow(must(r.Consume("q", 0)), 1)) },
			func() error { return errOf(r.Purge("q", false, nil)) },
		}
		answers := make(chan error, len(calls))
		for _, call := range calls {
			go func() { answers <- call() }()
			synctest.Wait()
		}
		early := len(answers)
		release(storetest.FailForgotten)
		r.equal(early, 0)
		for range calls {
			r.refused(<-answers, api.StoreUnavailable)
		}
	})
}

func TestHungDiskHoldsNoLookForRequestsThatAreNotThere(t *testing.T) {
	run(t, func(r *rig) {
		r.declare("q", api.QueueSpec{})
		id := r.submit("question").ID
		r.ok(r.claimed("question").Finish(Envelope{}, strings.NewReader("answer")))
		defer r.hang()(storetest.Succeed)
		r.Publish(new(to("q", "m")), func(api.Published, error) {})
		synctest.Wait()
		r.refused(errOf(r.Unended(id)), api.NotFound)
		r.equal(len(must(r.Waiting("", func(id uint64, _ int) uint64 { return id }, 0, 1))), 0)
	})
}

// pausing is a body whose reader runs a function first.
type pausing struct {
	*strings.Reader
	first func()
}

func (p pausing) ReadAt(b []byte, offset int64) (int, error) {
	p.first()
	return p.Reader.ReadAt(b, offset)
}

func TestMessageRoutedPastAnUnsyncedDeleteIsNotLost(t *testing.T) {
	run(t, func(r *rig) {
		r.declare("q", api.QueueSpec{}, "t")
		release := r.hang()
		go r.Delete("q") //nolint:errcheck // it is made to fail
		synctest.Wait()
		_, err := r.send(Message{Envelope: Envelope{Topic: "t"}, Large: pausing{strings.NewReader("m"), func() {
			release(storetest.FailForgotten)
			pass(2 * time.Second)
		}}})
		r.refused(err, api.StoreUnavailable)
		r.holds("q")
	})
}

func TestStoreThatIsBehindHoldsPublishersAndNotClaims(t *testing.T) {
	run(t, func(r *rig) {
		r.declare("q", api.QueueSpec{})
		r.submit("question")
		release := r.hang()
		for range 1 + maxBatch/inlineSize {
			r.Publish(&Message{Queue: "q", Body: make([]byte, inlineSize)}, func(api.Published, error) {})
			synctest.Wait()
		}
		held := make(chan struct{}, 1)
		go func() { r.Publish(new(to("q", "")), func(api.Published, error) {}); held <- struct{}{} }()
		synctest.Wait()
		early, claim := len(held), r.claim("*")
		release(storetest.Succeed)
		r.equal([]int{early, len(held)}, []int{0, 1})
		r.equal(claim.Load(), true)
	})
}

func TestFailedUploadLeavesNothing(t *testing.T) {
	run(t, func(r *rig) {
		r.declare("q", api.QueueSpec{})
		body := strings.Repeat("01234567", (chunkGroup+1)*chunkSize/8)
		for n, err := int64(1), errNothing; err != nil; n++ {
			r.failNth("commit", n, storetest.FailApplied)
			_, err = r.send(to("q", body))
			r.fail.Store(nil)
			pass(2 * time.Second)
			if err == nil || must(r.Queue("q")).Ready > 0 {
				must(r.Ack("q", r.visit("q", body)))
			}
			r.drained()
		}
	})
}

func TestReopen(t *testing.T) {
	run(t, func(r *rig) {
		r.configure(func(s *Settings) { s.ReopenDelay, s.ReopenCount = 10*time.Second, 3 })
		r.declare("q", api.QueueSpec{})
		r.put("q", "kept")
		var opens atomic.Int64
		breakStore := func() {
			r.failWith(func(op string) storetest.Outcome {
				if op == "open" {
					opens.Add(1)
				}
				return storetest.FailForgotten
			})
			r.equal(api.AsError(errOf(r.send(to("q", "lost")))).Outcome, api.Unknown)
		}
		breakStore()
		pass(25 * time.Second)
		r.equal([]any{opens.Swap(0), r.Status().Available}, []any{int64(2), false})
		r.equal(api.AsError(errOf(r.send(to("q", "refused")))).Outcome, api.NeverStarted)
		r.fail.Store(nil)
		pass(6 * time.Second)
		r.reported(StoreFailed, StoreReopened)
		r.holds("q", "kept")

		breakStore()
		pass(time.Hour)
		r.equal(opens.Load(), int64(3))
		r.reported(StoreFailed, StoreFailed)
	})
}

func TestBudgets(t *testing.T) {
	const limit = 200_000
	for name, set := range map[string]func(*Settings){
		"MaxSize":   func(s *Settings) { s.MaxSize = limit },
		"MaxMemory": func(s *Settings) { s.MaxMemory = limit / 4 },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				r.configure(set)
				r.submit("question")
				pipeline, m := r.pipeline(""), to("q", strings.Repeat("x", 200))
				percent := func() int64 { s := r.Status(); return max(100*s.Bytes/s.MaxBytes, 100*s.MemoryBytes/s.MaxMemory) }
				for percent() < 80 {
					r.reported()
					must(r.send(m))
				}
				r.reported(BudgetHigh)
				err := errOf(r.send(m))
				for err == nil {
					err = errOf(r.send(m))
				}
				r.refused(err, api.StoreFull)
				r.equal([]bool{strings.Contains(err.Error(), name), percent() == 89 || percent() == 90}, []bool{true, true})
				r.reported(BudgetFull)
				brief, cancel := context.WithTimeout(context.Background(), time.Second)
				defer cancel()
				r.equal(r.WaitForRoom(brief, 400), false)

				r.ok(r.claimed("question").Finish(Envelope{}, bytes.NewReader(make([]byte, limit/20))))
				must(r.Transact(pipeline))
				r.declare("q", api.QueueSpec{})
				must(r.Ack("q", r.visit("q", string(m.Body))))

				room := make(chan bool)
				go func() { room <- r.WaitForRoom(context.Background(), 200) }()
				must(r.Purge("q", false, nil))
				r.equal(<-room, true)
				r.reported(BudgetRecovered)
			})
		})
	}
}

func TestSpoolAndUploadsShareTheBudget(t *testing.T) {
	run(t, func(r *rig) {
		r.configure(func(s *Settings) { s.MaxSize = 4 * chunkSize })
		r.declare("q", api.QueueSpec{})
		large := to("q", strings.Repeat("x", 2*chunkSize))
		r.equal([]bool{r.Reserve(2*chunkSize) == nil, r.Reserve(2*chunkSize) == nil}, []bool{true, false})
		r.refused(errOf(r.send(large)), api.StoreFull)
		r.Release(2 * chunkSize)
		r.drained()
		must(r.send(large))
	})
}

func TestNearlyFullDiskStillDrains(t *testing.T) {
	run(t, func(r *rig) {
		r.declare("q", api.QueueSpec{})
		r.put("q", "m")
		r.disk.SetTight(true)
		r.refused(errOf(r.send(to("q", ""))), api.StoreFull)
		must(r.Ack("q", r.visit("q", "m")))
		r.disk.SetTight(false)
		r.put("q", "m")
		r.reported(BudgetFull, BudgetRecovered)
	})
}

// flip damages the first record of a kind, and restarts.
func (r *rig) flip(kind byte) error {
	r.disk.Flip(r.keys(kind)[0], 37)
	return r.restart()
}

func TestFlippedBitInOneMessage(t *testing.T) {
	large := strings.Repeat("x", chunkSize+1)
	for name, c := range map[string]struct {
		kind      byte
		setAside  bool
		bodyWhole bool
	}{
		"body": {bodyRecord, true, false}, "chunk": {chunkRecord, true, false}, "entry": {entryRecord, true, true},
		"size": {blobRecord, false, true}, "key": {keyRecord, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				r.declare("q", api.QueueSpec{})
				must(r.send(Message{Queue: "q", Key: "k", Body: []byte(large)}))
				r.put("q", "other")
				r.ok(r.flip(c.kind))
				if c.setAside {
					must(r.Ack("q", r.visit("q", "other")))
					r.deadLetters("q", " damaged")
				} else {
					must(r.Ack("q", r.visit("q", large, "other")))
				}
				r.reported(Damaged)
				r.countsAsLoaded()
				if c.setAside && c.bodyWhole {
					must(r.Replay("q", nil))
					must(r.Ack("q", r.visit("q", large)))
				}
				must(r.Purge("q", true, nil))
				pass(time.Minute)
				r.drained()
				r.reported()
			})
		})
	}
}

func TestFlippedBitInTheEntryOfAResult(t *testing.T) {
	run(t, func(r *rig) {
		id := r.submit("question").ID
		r.ok(r.claimed("question").Finish(Envelope{}, strings.NewReader("answer")))
		r.ok(r.flip(entryRecord))
		r.equal(string(must(r.Look(id)).Body), "answer")
		r.ok(r.Discard(id))
		r.drained()
	})
}

func TestFlippedBitInAPreparedMessageDoesNotCommitIt(t *testing.T) {
	run(t, func(r *rig) {
		r.declare("q", api.QueueSpec{})
		must(r.Transact(&Transaction{Prepare: "x", Publish: []*Message{new(to("q", "m"))}}))
		r.ok(r.flip(entryRecord))
		must(r.Decide("x", api.Rollback))
		r.drained()
	})
}

func TestFlippedBitThatRefusesTheStore(t *testing.T) {
	for name, kind := range map[string]byte{"format": formatRecord, "queue": queueRecord, "transaction": transactionRecord} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				must(r.Transact(r.pipeline("x")))
				r.failWith(func(op string) storetest.Outcome {
					if op == "commit" {
						t.Error("the store was written to")
					}
					return storetest.Succeed
				})
				if err := r.flip(kind); !errors.Is(err, store.ErrRefused) || !strings.Contains(err.Error(), name) {
					r.t.Fatal(err)
				}
			})
		})
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	run(t, func(r *rig) {
		r.ok(r.do(func(s *state) error {
			s.put([]byte{formatRecord}, appendNumbers(nil, format+1), nil)
			return nil
		}))
		r.equal(errors.Is(r.restart(), store.ErrRefused), true)
	})
}

func TestOnTheEmbeddedStore(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := newRig(t)
	r.open = func() (store.Store, error) { return embedded.Open(dir, embedded.Options{}) }
	r.ok(r.restart())
	large := strings.Repeat("x", 2*chunkSize)
	must(r.Transact(r.pipeline("x")))
	r.put("q", large, "small")
	r.countsAsLoaded()
	must(r.Decide("x", api.Commit))
	must(r.Ack("q", r.visit("q", "out", large, "small")))
	r.drained()
}
