package messages

import (
	"strings"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
)

func filtered(filter string) api.QueueSpec {
	return api.QueueSpec{Subscriptions: []api.Subscription{{Topic: "*", Filter: filter}}}
}

func TestWildcards(t *testing.T) {
	run(t, func(r *rig) {
		r.declare("exact", api.QueueSpec{}, "orders.new")
		r.declare("below", api.QueueSpec{}, "orders.*")
		r.declare("middle", api.QueueSpec{}, "*.new")
		r.declare("twice", api.QueueSpec{}, "orders.new", "*")
		for topic, queues := range map[string]int{"orders.new": 4, "orders": 1, "orders.new.eu": 2, "bills.new": 2, "ערוץ.new": 2} {
			r.equal(must(r.send(on(topic, topic))).Queues, queues)
		}
		r.holds("exact", "orders.new")
		r.equal(must(r.Queue("twice")).Ready, 5)
		for _, topic := range []string{"orders.*", "a..b", ".", "a b", "a\r\nb", "$x", "\xff", strings.Repeat("a", 256)} {
			r.refused(errOf(r.send(on(topic, ""))), api.BadRequest)
		}
	})
}

func TestFilters(t *testing.T) {
	run(t, func(r *rig) {
		m := on("orders.new", `{"total": 150, "lines": [{"sku": "a1"}, {"sku": "b2"}]}`)
		m.Publisher, m.Priority, m.Header = "shop", 7, api.Header("Content-Type: application/json\r\n")
		for filter, queues := range map[string]int{
			`body.total > 100`: 1, `body.total > 200`: 0, `any(body.lines, .sku matches "^b")`: 1, `len(body.lines) == 3`: 0,
			`publisher in ["shop"] && priority == 7 && topic endsWith ".new"`: 1, `content_type == "application/json" && size > 10`: 1,
			`(body.discount ?? 0) == 0`: 1,
		} {
			r.declare("q", filtered(filter))
			if got := must(r.send(m)).Queues; got != queues {
				t.Errorf("%s: %d queues, want %d", filter, got, queues)
			}
		}
	})
}

func TestFilterThatCannotJudgeIsCounted(t *testing.T) {
	run(t, func(r *rig) {
		r.declare("picky", filtered("body.total > 100"))
		r.declare("all", api.QueueSpec{}, "*")
		r.equal(must(r.send(on("t", "not JSON"))).Queues, 1)
		r.equal(must(r.Queue("picky")).FilterErrors, uint64(1))
	})
}

func TestBadOrCostlyDeclarationsAreRefused(t *testing.T) {
	run(t, func(r *rig) {
		specs := []api.QueueSpec{
			{Storage: "disk"}, {Order: "fifo"}, {MaxAttempts: -1}, {MaxAttempts: 1 << 16}, {MaxMessages: 5}, {RetryDelay: -1}, {Program: "p"},
			{Storage: api.Volatile, Application: "app"}, {Subscriptions: []api.Subscription{{Topic: "orders*"}}},
		}
		for _, filter := range []string{
			`body.total >`, `total > 100`, `priority + 1`, `priority == "high"`, `topic matches "("`, strings.Repeat("true && ", 600) + "true",
			`len(1..900000) > 0`, `repeat(body, 1000000) == ""`, `let a = [body, body]; let b = [a, a]; b == b`, `topic matches body`,
			`all(body.a, all([1, 2], # > 0))`, `any(body.a, # in body.b)`, `any(body.a, # in $env.body.b)`, `reduce(body.a, [#acc, #acc]) == 1`,
		} {
			specs = append(specs, filtered(filter))
		}
		for _, spec := range specs {
			_, _, err := r.Declare("q", spec)
			r.refused(err, api.BadRequest)
		}
		r.equal(must(r.Queues()), []api.Queue{})
	})
}

func TestBadMessagesAreRefused(t *testing.T) {
	run(t, func(r *rig) {
		r.configure(func(s *Settings) { s.MaxMessageSize = 3 })
		r.declare("q", api.QueueSpec{})
		r.refused(errOf(r.send(to("q", "four"))), api.RequestTooLarge)
		for _, m := range []Message{{}, {Queue: "q", Envelope: Envelope{Topic: "t"}}, {Queue: "q", Priority: 10}, {Queue: "q", Key: strings.Repeat("k", maxKey+1)}} {
			r.refused(errOf(r.send(m)), api.BadRequest)
		}
		r.drained()
	})
}

func TestEnvelopeIsKept(t *testing.T) {
	run(t, func(r *rig) {
		r.declare("q", api.QueueSpec{}, "t")
		want := Envelope{Topic: "t", Publisher: "p", Address: "127.0.0.1", Header: api.Header("A: b\r\n"), Meta: []byte("m")}
		must(r.send(Message{Envelope: want}))
		want.Time = time.Now()
		pass(time.Hour)
		r.ok(r.restart())
		r.equal(r.browse("q", false)[0].Envelope, want)
	})
}

func TestIdempotencyKeys(t *testing.T) {
	run(t, func(r *rig) {
		r.declare("q", api.QueueSpec{})
		send := func(sender, body string) (api.Published, error) {
			return r.send(Message{Queue: "q", Key: "k", Sender: sender, Body: []byte(body)})
		}
		first := must(send("a", "one"))
		r.ok(r.restart())
		r.equal(must(send("a", "one")), api.Published{ID: first.ID, Queues: 1, Duplicate: true})
		r.refused(errOf(send("a", "other")), api.KeyReused)
		must(send("b", "two"))
		pass(r.settings.DuplicateWindow + time.Second)
		must(send("a", "three"))
		r.holds("q", "one", "two", "three")
	})
}

func TestUnmatchedAreKeptAndReplayed(t *testing.T) {
	run(t, func(r *rig) {
		r.configure(func(s *Settings) {
			s.Topics = []TopicRule{{Pattern: "kept.not"}, {Pattern: "kept.*", KeepUnmatched: true}}
		})
		large := strings.Repeat("x", chunkSize+1)
		for _, m := range []Message{on("kept.not", "0"), on("other", "0"), on("kept.a", "1"), on("kept.b", "2"), on("kept.a", large)} {
			r.equal(must(r.send(m)).Queues, 0)
		}
		r.declare("q", api.QueueSpec{}, "kept.a")
		r.equal(must(r.Replay(api.Unmatched, nil)).Count, 2)
		r.deadLetters(api.Unmatched, "2 unmatched")
		must(r.Ack("q", r.visit("q", "1", large)))
		must(r.Purge(api.Unmatched, true, nil))
		r.drained()
	})
}
