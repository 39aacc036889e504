package messages

import (
	"strings"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
)

// pipeline leases "in", and returns a transaction that acknowledges it and delivers "out".
func (r *rig) pipeline(prepare string) *Transaction {
	r.declare("q", api.QueueSpec{})
	r.put("q", "in")
	return &Transaction{Prepare: prepare, Publish: []*Message{new(to("q", "out"))}, Ack: []api.Acknowledgement{{Queue: "q", Receipt: r.visit("q", "in").Receipts[0]}}}
}

func TestTransactionIsAllOrNone(t *testing.T) {
	run(t, func(r *rig) {
		good := r.pipeline("")
		good.Key = "k"
		twice, lost := *good, *good
		twice.Ack = append(twice.Ack, twice.Ack...)
		lost.Publish = []*Message{new(to("q", strings.Repeat("x", inlineSize+1))), new(to("nowhere", ""))}
		r.refused(errOf(r.Transact(&twice)), api.StaleReceipt)
		r.refused(errOf(r.Transact(&lost)), api.NotFound)
		r.holds("q", "in")
		r.equal(must(r.Transact(good)).Duplicate, false)
		r.equal(must(r.Transact(good)).Duplicate, true)
		must(r.Ack("q", r.visit("q", "out")))
		pass(time.Minute)
		r.drained()
	})
}

func TestTransactionKeyCoversLargeBodies(t *testing.T) {
	run(t, func(r *rig) {
		r.declare("q", api.QueueSpec{})
		send := func(body string) error {
			return errOf(r.Transact(&Transaction{Key: "k", Publish: []*Message{{Queue: "q", Large: strings.NewReader(body)}}}))
		}
		r.ok(send("one"))
		r.refused(send("two"), api.KeyReused)
	})
}

func TestTransactionLimits(t *testing.T) {
	run(t, func(r *rig) {
		r.configure(func(s *Settings) { s.MaxTransactions, s.MaxTransactionSize = 1, 2 })
		must(r.Transact(r.pipeline("x")))
		m := new(to("q", ""))
		r.refused(errOf(r.Transact(&Transaction{})), api.BadRequest)
		r.refused(errOf(r.Transact(&Transaction{Publish: []*Message{m, m, m}})), api.RequestTooLarge)
		r.refused(errOf(r.Transact(&Transaction{Publish: []*Message{m}, Prepare: "x"})), api.Conflict)
		r.refused(errOf(r.Transact(&Transaction{Publish: []*Message{m}, Prepare: "y"})), api.QueueLimit)
		r.refused(errOf(r.Decide("x", "maybe")), api.BadRequest)
	})
}

func TestPreparedSurvivesRestart(t *testing.T) {
	for outcome, left := range map[string]string{api.Commit: "out", api.Rollback: "in"} {
		t.Run(outcome, func(t *testing.T) {
			run(t, func(r *rig) {
				must(r.Transact(r.pipeline("x")))
				r.countsAsLoaded()
				pass(defaultLease + time.Second)
				r.visit("q")
				must(r.Decide("x", outcome))
				must(r.Ack("q", r.visit("q", left)))
				r.drained()
			})
		})
	}
}

func TestHeuristicDecisionStaysListedForTenDays(t *testing.T) {
	run(t, func(r *rig) {
		prepared := r.pipeline("x")
		prepared.OnTimeout = api.Commit
		must(r.Transact(prepared))
		pass(r.settings.TransactionTimeout + 2*time.Second)
		r.reported(Heuristic)
		must(r.Ack("q", r.visit("q", "out")))
		r.stop()
		pass(10*24*time.Hour - time.Minute)
		r.ok(r.restart())
		r.refused(errOf(r.Decide("x", api.Rollback)), api.Conflict)
		r.equal(must(r.Decide("x", api.Commit)).Heuristic != nil, true)
		r.equal(len(must(r.Transactions())), 1)
		pass(time.Minute)
		r.drained()
	})
}
