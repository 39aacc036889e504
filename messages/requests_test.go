package messages

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mrb-broker/mrb/api"
)

func (r *rig) claimed(body string) *Claim {
	r.t.Helper()
	claim := r.claim("*")
	if claim == nil || !claim.Load() {
		r.t.Fatalf("%q cannot be claimed", body)
	}
	r.equal(string(must(claim.Bytes())), body)
	return claim
}

func TestRequestToResult(t *testing.T) {
	run(t, func(r *rig) {
		submitted := r.submit("question")
		ended := make(chan struct{}, 1)
		go func() { r.Await(r.t.Context(), submitted.ID); ended <- struct{}{} }()
		claim := r.claimed("question")
		pass(time.Hour) // a claim's lease has no end
		r.equal([]any{len(ended), r.claim("*") == nil, must(r.Look(submitted.ID)).State}, []any{0, true, "leased"})
		r.ok(claim.Finish(Envelope{Secret: claim.Secret}, strings.NewReader("answer")))
		<-ended
		r.countsAsLoaded()
		result := must(r.Look(submitted.ID))
		r.equal([]any{result.ID, result.Ended, string(result.Body), result.Admits(submitted.Secret), result.Admits("")}, []any{submitted.ID, true, "answer", true, false})
		pass(46 * time.Second)
		r.refused(errOf(r.Look(submitted.ID)), api.NotFound)
		r.drained()
	})
}

func TestDuplicateNeedsNoAdmission(t *testing.T) {
	run(t, func(r *rig) {
		submit := func(key string, admit error) (Submitted, error) {
			return wait(r.Submit, &Request{Message: Message{Key: key}, Application: "app", Admit: func() error { return admit }})
		}
		first, full := must(submit("k", nil)), api.Refused(api.QueueLimit, "full")
		pass(time.Hour) // the key lasts as long as its request
		r.ok(r.restart())
		r.equal(must(submit("k", full)), Submitted{first.ID, first.Secret, true})
		r.refused(errOf(submit("new", full)), api.QueueLimit)
	})
}

func TestLateResultIsRefused(t *testing.T) {
	run(t, func(r *rig) {
		id := r.submit("question").ID
		claim := r.claimed("question")
		r.equal(must(r.Cancel(id, Envelope{}, []byte("cancelled"))), true)
		r.refused(claim.Finish(Envelope{}, strings.NewReader(strings.Repeat("x", chunkSize))), api.StaleReceipt)
		r.equal(string(must(r.Look(id)).Body), "cancelled")
		r.ok(r.Discard(id))
		r.drained()
	})
}

func TestClientsCannotReachStoredRequests(t *testing.T) {
	run(t, func(r *rig) {
		id := r.submit("question").ID
		r.refused(errOf(r.Consume(RequestQueue("app"), 0)), api.NotFound)
		r.refused(errOf(r.send(to(RequestQueue("app"), ""))), api.NotFound)
		r.refused(errOf(r.Prioritize(id, 10)), api.BadRequest)
		r.equal(must(r.Queues()), []api.Queue{})
	})
}

func TestWaitingIsInTheCallersOrder(t *testing.T) {
	run(t, func(r *rig) {
		first, _, last := r.submit("1").ID, r.submit("2"), r.submit("3").ID
		must(r.Prioritize(last, 9))
		var got []string
		for _, p := range must(r.Waiting("", func(id uint64, priority int) uint64 { return uint64(10-priority)<<8 + id - first }, 0, 2)) {
			got = append(got, p.Application+string(p.Body))
		}
		r.equal(got, []string{"app3", "app1"})
	})
}

func TestQueueFeedsApplication(t *testing.T) {
	run(t, func(r *rig) {
		r.declare("q", api.QueueSpec{Application: "app", Program: "run"})
		r.refused(errOf(r.Consume("q", 0)), api.Conflict)
		r.put("q", "m")
		r.equal(len(r.Fed()), 1)
		claim := r.claimed("m")
		r.equal([]string{claim.Queue, claim.Program}, []string{"q", "run"})
		r.ok(claim.Finish(Envelope{}, strings.NewReader("nobody asks for this")))
		r.drained()
	})
}

// An engine with eight threads ends, with all that it runs, whenever it gets the poison.
func TestPoisonTakesNoOtherWithIt(t *testing.T) {
	run(t, func(r *rig) {
		for i := range 100 {
			if r.submit(fmt.Sprint(i)); i == 3 {
				r.submit("poison")
			}
		}
		finished := 0
		for range 40 {
			var running []*Claim
			for len(running) < 8 {
				claim := r.claim("*")
				if claim == nil || !claim.Load() {
					break
				}
				running = append(running, claim)
			}
			lost := slices.ContainsFunc(running, func(c *Claim) bool { return string(c.Body) == "poison" })
			for _, claim := range running {
				if lost {
					r.ok(claim.Fail(Failure{Lost: true}))
				} else {
					r.ok(claim.Finish(Envelope{}, nil))
					finished++
				}
			}
			time.Sleep(30 * time.Second) // so the same ones meet again
			synctest.Wait()
		}
		r.equal(finished, 100)
		r.deadLetters(RequestQueue("app"), "poison attempts")
		must(r.Replay(RequestQueue("app"), nil))
		r.equal(r.claimed("poison").Attempt, 1)
	})
}
