package messages

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/messages/store/storetest"
)

func byPublisher() api.QueueSpec { return api.QueueSpec{Order: api.OrderPublisher} }

func TestOrderNeverBlocksOtherPublishers(t *testing.T) {
	run(t, func(r *rig) {
		r.declare("q", byPublisher())
		r.put("q", "A1", "B2", "A3", "C4", "B5", "C6")
		x, y, z := must(r.Consume("q", 10)), must(r.Consume("q", 10)), must(r.Consume("q", 10))
		first := r.take(x, "A1")
		r.take(y, "B2")
		r.take(y, "C4", "B5", "C6")
		r.take(y)
		r.take(z)
		must(r.Ack("q", first))
		r.take(z, "A3")
	})
}

func TestOrderHolds(t *testing.T) {
	for name, disturb := range map[string]func(*rig, api.Receipts){
		"nack": func(r *rig, first api.Receipts) {
			must(r.Nack("q", first))
			r.ok(r.restart())
			r.put("q", "B1")
			must(r.Ack("q", r.visit("q", "B1")))
			pass(2 * time.Second)
		},
		"lease":   func(*rig, api.Receipts) { pass(defaultLease + time.Second) },
		"restart": func(r *rig, _ api.Receipts) { r.ok(r.restart()) },
		"return":  func(r *rig, first api.Receipts) { must(r.Return("q", first)) },
		"read failure": func(r *rig, first api.Receipts) {
			must(r.Return("q", first))
			r.failNth("get", 1, storetest.FailForgotten)
			r.equal(len(must(takeNow(must(r.Consume("q", 0)), 10))), 0)
			pass(2 * time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				r.declare("q", byPublisher())
				r.put("q", "A1", "A2")
				must(r.send(Message{Envelope: Envelope{Publisher: "A"}, Queue: "q", Priority: 9, Body: []byte("A3")}))
				first := r.visit("q", "A1")
				r.visit("q")
				disturb(r, first)
				r.visit("q", "A1", "A2", "A3")
			})
		})
	}
}

// waiting starts a consumer's Next, and returns once that waits.
func waiting(ctx context.Context, c *Consumer) <-chan []*Delivery {
	got := make(chan []*Delivery, 1)
	go func() {
		taken, _ := c.Next(ctx, 1)
		got <- taken
	}()
	synctest.Wait()
	return got
}

func TestEveryWaitingConsumerIsServed(t *testing.T) {
	run(t, func(r *rig) {
		r.declare("q", api.QueueSpec{})
		var all []<-chan []*Delivery
		var together Transaction
		for range 5 {
			all, together.Publish = append(all, waiting(r.t.Context(), must(r.Consume("q", 1)))), append(together.Publish, new(to("q", "m")))
		}
		must(r.Transact(&together))
		synctest.Wait()
		for _, got := range all {
			r.equal(len(got), 1)
		}
	})
}

func TestConsumerThatPrefersItsOwnLaneWakesTheNext(t *testing.T) {
	run(t, func(r *rig) {
		r.declare("q", byPublisher())
		r.put("q", "A1")
		x := must(r.Consume("q", 10))
		r.take(x, "A1")
		first, second := waiting(r.t.Context(), x), waiting(r.t.Context(), must(r.Consume("q", 10)))
		a, b := to("q", "A2"), to("q", "B1")
		a.Publisher, b.Publisher = "A", "B"
		must(r.Transact(&Transaction{Publish: []*Message{&a, &b}}))
		synctest.Wait()
		r.equal([]int{len(first), len(second)}, []int{1, 1})
	})
}

func TestWindowAndClose(t *testing.T) {
	run(t, func(r *rig) {
		r.declare("q", api.QueueSpec{})
		r.put("q", "1", "2", "3")
		c := must(r.Consume("q", 1))
		first := r.take(c, "1")
		next := waiting(r.t.Context(), c)
		r.equal(len(next), 0)
		must(r.Ack("q", first))
		r.equal(string((<-next)[0].Body), "2")
		next = waiting(r.t.Context(), c)
		c.Close()
		c.Close()
		r.equal(len(<-next), 0)
		r.equal(must(r.Queue("q")).Consumers, 0)
		r.visit("q", "2", "3")
	})
}

func TestLeases(t *testing.T) {
	run(t, func(r *rig) {
		r.declare("q", api.QueueSpec{Lease: api.Duration(2 * time.Second)})
		r.put("q", "m")
		first := r.visit("q", "m")
		for range 10 {
			pass(time.Second)
			must(r.Extend("q", first))
			r.visit("q")
		}
		pass(3 * time.Second)
		second := r.visit("q", "m")
		r.refused(errOf(r.Ack("q", first)), api.StaleReceipt)
		r.ok(r.restart())
		r.refused(errOf(r.Ack("q", second)), api.StaleReceipt)
		r.equal(r.browse("q", false)[0].Attempt, 2)
	})
}

func TestPauseAndDeleteReachThoseWhoWait(t *testing.T) {
	run(t, func(r *rig) {
		r.declare("q", api.QueueSpec{})
		must(r.Pause("q", true))
		c := must(r.Consume("q", 5))
		got := waiting(r.t.Context(), c)
		r.put("q", "m")
		pass(time.Minute)
		r.equal(len(got), 0)
		must(r.Pause("q", false))
		r.equal(len(<-got), 1)
		got = waiting(r.t.Context(), c)
		must(r.Delete("q"))
		r.equal(len(<-got), 0)
		r.refused(errOf(takeNow(c, 1)), api.NotFound)
		r.drained()
	})
}

func TestDeadLetters(t *testing.T) {
	run(t, func(r *rig) {
		r.configure(func(s *Settings) { s.Topics = []TopicRule{{Pattern: "brief", TimeToLive: time.Minute}} })
		r.declare("q", api.QueueSpec{MaxAttempts: 1}, "brief")
		r.put("q", "refused")
		nack := r.visit("q", "refused")
		nack.Reason = "no such customer"
		must(r.Nack("q", nack))
		must(r.send(on("brief", "late")))
		pass(61 * time.Second)
		r.ok(r.restart())
		r.deadLetters("q", "refused attempts", "late expired")
		letters := r.browse("q", true)
		r.equal(letters[0].Detail, "no such customer")
		_, _, err := r.Declare("q", byPublisher())
		r.refused(err, api.Conflict)

		r.equal(must(r.Replay("q", []uint64{letters[1].ID})).Count, 1)
		r.equal(must(r.Purge("q", true, []uint64{})).Count, 0)
		r.equal(must(r.Purge("q", true, nil)).Count, 1)
		must(r.Ack("q", r.visit("q", "late")))
		r.drained()
	})
}

func TestBrowsePages(t *testing.T) {
	run(t, func(r *rig) {
		r.declare("q", api.QueueSpec{})
		for i := range 10 {
			must(r.send(Message{Queue: "q", Priority: i, Body: fmt.Append(nil, i)}))
		}
		got := ""
		for cursor := uint64(1); cursor != 0; got += "|" {
			page, next, err := r.Browse("q", false, cursor, 4)
			r.ok(err)
			for _, v := range page {
				got += string(v.Body)
			}
			cursor = next
		}
		r.equal(got, "0123|4567|89|")
	})
}

func TestVolatileQueueDiscardsTheOldest(t *testing.T) {
	run(t, func(r *rig) {
		r.declare("q", api.QueueSpec{Storage: api.Volatile, MaxMessages: 2})
		c := must(r.Consume("q", 10))
		r.put("q", "out")
		out := r.take(c, "out")
		r.put("q", "1", "2", "3", "4", "5")
		r.equal(r.keys(queueRecord, entryRecord, bodyRecord), [][]byte{})
		taken := must(takeNow(c, 10))
		r.equal([]any{len(taken), string(taken[0].Body), taken[0].Missed, taken[1].Missed}, []any{2, "4", uint64(3), uint64(0)})
		r.equal(must(r.Queue("q")).Discarded, uint64(3))
		must(r.Ack("q", out))
	})
}

func TestVolatileQueueGoes(t *testing.T) {
	for name, end := range map[string]func(*rig){
		"with its last consumer": func(r *rig) {
			one, other := must(r.Consume("q", 1)), must(r.Consume("q", 1))
			one.Close()
			pass(time.Hour)
			r.take(other, "small")
			other.Close()
		},
		"when nobody asks": func(*rig) { pass(defaultLease + 2*time.Second) },
		"with a restart":   func(r *rig) { r.ok(r.restart()) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				r.declare("q", api.QueueSpec{Storage: api.Volatile}, "t")
				r.declare("kept", api.QueueSpec{}, "t")
				large := strings.Repeat("x", inlineSize+1)
				must(r.send(on("t", "small")))
				must(r.send(on("t", large)))
				r.put("q", large)
				end(r)
				r.refused(errOf(r.Queue("q")), api.NotFound)
				must(r.Ack("kept", r.visit("kept", "small", large)))
				r.drained()
			})
		})
	}
}

func TestStoppedVolatileSubscriberStallsNobody(t *testing.T) {
	run(t, func(r *rig) {
		r.configure(func(s *Settings) { s.MaxMemory = 100_000 })
		r.declare("stopped", api.QueueSpec{Storage: api.Volatile}, "t")
		r.declare("well", api.QueueSpec{}, "t")
		stopped, body := must(r.Consume("stopped", 1)), strings.Repeat("x", 1000)
		for range 200 {
			must(r.send(on("t", body)))
			must(r.Ack("well", r.visit("well", body)))
		}
		r.equal(must(takeNow(stopped, 1))[0].Missed > 150, true)
	})
}

func TestMoreThanOneSweep(t *testing.T) {
	const n = sweepSize + 10
	run(t, func(r *rig) {
		r.declare("many", byPublisher())
		for i := range n {
			r.Publish(&Message{Queue: "many", Key: fmt.Sprint(i), TTL: time.Second, Body: fmt.Append(nil, i)}, func(api.Published, error) {})
		}
		pass(2 * time.Second)
		r.equal(must(r.Queue("many")).Dead, n)
		first := waiting(r.t.Context(), must(r.Consume("many", 1)))
		r.equal(must(r.Replay("many", nil)).Count, n)
		r.equal(string((<-first)[0].Body), "0")
		r.put("many", "last")
		must(r.Delete("many"))
		pass(time.Minute)
		r.drained()
	})
}

// Publishers and consumers run freely while commits fail. Each publisher sends again
// under its key until it is acknowledged.
func TestManyAtOnce(t *testing.T) {
	const publishers, each = 16, 60
	run(t, func(r *rig) {
		r.configure(func(s *Settings) { s.DuplicateWindow = time.Hour })
		r.declare("q", api.QueueSpec{Order: api.OrderPublisher, MaxAttempts: 1000}, "t")
		var commits atomic.Int64
		r.failWith(func(op string) storetest.Outcome {
			if op != "commit" {
				return storetest.Succeed
			}
			return map[int64]storetest.Outcome{13: storetest.FailApplied, 29: storetest.FailForgotten}[commits.Add(1)%30]
		})
		var mu sync.Mutex
		var reached [publishers]int
		consume := func(ctx context.Context, c *Consumer) {
			defer c.Close()
			for {
				taken, _ := c.Next(ctx, 3)
				if len(taken) == 0 {
					return
				}
				var receipts api.Receipts
				mu.Lock()
				for _, d := range taken {
					if from, n := d.Body[0], int(d.Body[1]); n > reached[from] {
						t.Errorf("publisher %d: %d came before %d", from, n, reached[from])
					} else {
						reached[from] = max(reached[from], n+1)
					}
					receipts.Receipts = append(receipts.Receipts, d.Receipt)
				}
				mu.Unlock()
				if errOf(r.Ack("q", receipts)) != nil {
					return
				}
			}
		}
		ctx, stop := context.WithCancel(context.Background())
		var sending, taking sync.WaitGroup
		for from := range byte(publishers) {
			sending.Go(func() {
				for n := range byte(each) {
					m := Message{Envelope: Envelope{Topic: "t", Publisher: fmt.Sprint(from)}, Key: fmt.Sprint(from, n), Body: []byte{from, n}}
					for errOf(r.send(m)) != nil {
						time.Sleep(time.Second)
					}
				}
			})
			taking.Go(func() {
				for ; ctx.Err() == nil; time.Sleep(time.Second) {
					if c, err := r.Consume("q", 4); err == nil {
						consume(ctx, c)
					}
				}
			})
		}
		sending.Wait()
		pass(2 * time.Hour)
		r.fail.Store(nil)
		stop()
		taking.Wait()
		for _, n := range reached {
			r.equal(n, each)
		}
		r.drained()
	})
}
