package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/monitor/snmp/snmptest"
)

func TestTopicsFiltersAndTheEnvelope(t *testing.T) {
	t.Parallel()
	b := start(t, "PasswordSupervisor = s3cret")
	b.declareQueue("all", `{"subscriptions": [{"topic": "orders.*"}, {"topic": "*.new"}]}`)
	b.declareQueue("large", `{"subscriptions": [{"topic": "orders.*", "filter": "body.total > 100"}]}`)
	b.declareQueue("lines", `{"subscriptions": [{"topic": "carts", "filter": "any(body.lines, .quantity > 10) && body.country in ['NL', 'BE']"}]}`)
	equal(t, "queues", b.publishTo("topics/carts", `{"country": "NL", "lines": [{"quantity": 1}, {"quantity": 11}]}`).Queues, 1)
	before := time.Now().Add(-time.Second)
	equal(t, "queues", b.publishTo("topics/orders.new", `{"total": 120}`, "Content-Type", "application/json", "Mrb-Publisher", "forged").Queues, 2)
	equal(t, "queues", b.publishTo("topics/orders.eu.paid", `{"total": 5}`).Queues, 1)
	equal(t, "queues", b.publishTo("topics/orders.new", "text").Queues, 1)
	equal(t, "queues", b.publishTo("topics/orders", "").Queues, 0)
	equal(t, "filter errors", b.showQueue("large").FilterErrors, 1)
	m := b.take("large", 9)[0]
	equal(t, "envelope", fmt.Sprintln(m.Topic, m.Publisher, m.Address, m.ContentType, m.Size, m.Attempt, m.Priority, m.Time.After(before)),
		"orders.new supervisor 127.0.0.1 application/json 14 1 5 true\n")

	first, again := b.publishTo("queues/all", "once", "Idempotency-Key", "k"), b.publishTo("queues/all", "once", "Idempotency-Key", "k")
	equal(t, "the duplicate", again, api.Published{ID: first.ID, Queues: 1, Duplicate: true})
	b.messages("POST", "queues/all", "other", "Idempotency-Key", "k").fails(t, api.KeyReused, api.NeverStarted)
	equal(t, "bodies", bodiesOf(b.take("all", 9)), `{"total": 120} {"total": 5} text once`)
}

func TestBadMessageCallsSayWhatIsWrong(t *testing.T) {
	t.Parallel()
	b := start(t, "[STORE]\nMaxMessageSize = 1K\nMaxTransactionSize = 2")
	b.declareQueue("q", "")
	for _, c := range []struct {
		call, body string
		code       api.Code
		says       string
	}{
		{"PUT queues/q", `{"subscriptions": [{"topic": "t", "filter": "total >"}]}`, api.BadRequest, "filter"},
		{"PUT queues/q", `{"subscriptions": [{"topic": "a*"}]}`, api.BadRequest, "stands alone"},
		{"PUT queues/q", `{"leese": 1}`, api.BadRequest, "leese"},
		{"PUT queues/q", `{"storage": "volatile"}`, api.Conflict, "delete it first"},
		{"PUT queues/a%2Fb", "", api.BadRequest, "name of a queue"},
		{"POST topics/a.*", "", api.BadRequest, "pattern"},
		{"POST topics/t", strings.Repeat("x", 1025), api.RequestTooLarge, "MaxMessageSize"},
		{"POST queues/none", "", api.NotFound, "declare"},
		{"POST queues/none/consume", "", api.NotFound, "declare"},
		{"POST queues/q/consume?window=0", "", api.BadRequest, "window"},
		{"POST queues/q/receive?wait=soon", "", api.BadRequest, "wait"},
		{"POST queues/q/ack", "", api.BadRequest, "receipts"},
		{"POST transactions", `{"publish": [{"queue": "q"}, {"queue": "none"}]}`, api.NotFound, "none"},
		{"POST transactions", `{"publish": [{"queue": "q"}], "ack": [{"queue": "q", "receipt": "1"}]}`, api.StaleReceipt, "nothing"},
		{"POST transactions", `{"publish": [{"queue": "q"}, {"queue": "q"}, {"queue": "q"}]}`, api.RequestTooLarge, "MaxTransactionSize"},
		{"POST transactions", `{"publish": [{"queue": "q", "priority": 10}]}`, api.BadRequest, "priority"},
	} {
		method, path, _ := strings.Cut(c.call, " ")
		contains(t, b.messages(method, path, c.body).fails(t, c.code, api.NeverStarted).Detail, c.says)
	}
	b.messages("POST", "queues/q", "", "Mrb-TTL", "-1").fails(t, api.BadRequest, api.NeverStarted)
	q := b.showQueue("q")
	equal(t, "messages and consumers", q.Ready+q.Consumers, 0)
}

func TestBodiesOfEverySizeComeBackWhole(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.declareQueue("q", `{"subscriptions": [{"topic": "t"}]}`)
	b.declareQueue("pushed", `{"subscriptions": [{"topic": "t"}]}`)
	link, consumer := b.goClient(client.Options{}), b.consumerOf("pushed", 2)
	bodies := []string{"", "\x00", "é\n<\u2028>\"", noise(16<<10 + 1), noise(64<<10 + 1), noise(128 << 10), strings.Repeat("é", 512<<10), noise(10 << 20)}
	for i, body := range bodies {
		if i%2 == 0 {
			b.publishTo("topics/t", body)
		} else {
			_, err := link.Publish(t.Context(), &client.Message{Topic: "t", Body: []byte(body)})
			check(t, err)
		}
		received, pushed := b.take("q", 1)[0], nextPushed(t, consumer)
		equal(t, fmt.Sprint("the body of ", len(body)), string(received.Bytes()) == body && string(pushed.Bytes()) == body, true)
		equal(t, "it is text", received.Body != nil, i < 3 || i == 6)
		b.settleAll("ack", received).ok(t)
		check(t, consumer.Ack(t.Context(), pushed))
	}
	eventually(t, "the budget is all free", func() bool { return decode[api.Store](t, b.api("GET", "/api/store", "")).Bytes == 0 })
}

func TestPriorityDelayAndAttemptsOutliveAKill(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.declareQueue("q", `{"lease": "1h"}`)
	b.publishTo("queues/q", "leased")
	old := b.take("q", 1)
	b.publishTo("queues/q", "low", "Mrb-Priority", "0")
	b.publishTo("queues/q", "later", "Mrb-Priority", "9", "Mrb-Delay", "1h")
	b.publishTo("queues/q", "high", "Mrb-Priority", "9")
	b.messages("POST", "queues/q/pause", "").ok(t)
	b.killOutright()
	b.start()
	contains(t, b.messages("POST", "queues/q/receive", "").ok(t).body, `"items":[]`)
	b.messages("POST", "queues/q/resume", "").ok(t)
	all := b.take("q", 9)
	equal(t, "order and attempt", fmt.Sprintln(bodiesOf(all), all[1].Attempt, b.showQueue("q").Delayed), "high leased low 2 1\n")
	b.settleAll("ack", old...).fails(t, api.StaleReceipt, api.NeverStarted)
}

func TestLeasesAttemptsAndDeadLetters(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.declareQueue("q", `{"lease": "1h", "max_attempts": 3, "retry_delay": "1ms"}`)
	b.publishTo("queues/q", "poison")
	b.settleAll("return", b.take("q", 1)...).ok(t)
	first := b.take("q", 1)[0]
	equal(t, "attempt after a return", first.Attempt, 1)
	b.messages("POST", "queues/q/extend", fmt.Sprintf(`{"receipts": [%q], "lease": "10ms"}`, first.Receipt)).ok(t)
	second := b.take("q", 1)[0]
	b.settleAll("ack", first).fails(t, api.StaleReceipt, api.NeverStarted)
	b.settleAll("nack", second).ok(t)
	b.messages("POST", "queues/q/nack", fmt.Sprintf(`{"receipts": [%q], "reason": "no such customer"}`, b.take("q", 1)[0].Receipt)).ok(t)
	dead := b.browse("q/dead")[0]
	equal(t, "dead letter", fmt.Sprintln(dead.Reason, dead.Detail, dead.Attempt, *dead.Body), "attempts no such customer 3 poison\n")
	contains(t, b.messages("POST", "queues/q/dead/purge", `{"ids": []}`).ok(t).body, `"count":0`)
	b.messages("POST", "queues/q/dead/replay", "").ok(t)
	equal(t, "attempt after a replay", b.take("q", 1)[0].Attempt, 1)
}

func TestTimeToLiveAndUnmatchedMessages(t *testing.T) {
	t.Parallel()
	b := start(t, "[TOPIC quotes.*]\nTimeToLive = 20ms\n[TOPIC orders.*]\nKeepUnmatched = Y")
	b.declareQueue("q", `{"subscriptions": [{"topic": "quotes.*"}]}`)
	b.publishTo("topics/quotes.a", "lasting", "Mrb-TTL", "1h")
	b.publishTo("topics/quotes.a", "brief")
	b.publishTo("queues/q", "briefer", "Mrb-TTL", "1ms")
	b.queueHolds("q", 1, 0, 2)
	dead := b.browse("q/dead")
	equal(t, "expired", fmt.Sprintln(bodiesOf(dead), dead[0].Reason), "brief briefer expired\n")

	b.publishTo("topics/orders.new", "kept")
	b.publishTo("topics/other", "dropped")
	equal(t, "unmatched", bodiesOf(b.browse("$unmatched/dead")), "kept")
	b.declareQueue("orders", `{"subscriptions": [{"topic": "orders.*"}]}`)
	b.mrb("dead", "replay", "$unmatched")
	equal(t, "replayed", bodiesOf(b.take("orders", 9)), "kept")
}

func TestOrderByPublisherBlocksNoOther(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.declareQueue("q", `{"order": "publisher", "lease": "1h", "retry_delay": "1ms"}`)
	for i, body := range []string{"a1", "a2", "b1", "b2"} {
		b.publishTo("queues/q", body, "Authorization", wire.Basic(body[:1], "x"), "Mrb-Priority", fmt.Sprint(5+i%2))
	}
	a1 := b.take("q", 1)
	equal(t, "while a1 is out", bodiesOf(a1)+", "+bodiesOf(b.take("q", 9)), "a1, b1 b2")
	b.settleAll("nack", a1...).ok(t)
	equal(t, "after it has failed", bodiesOf(b.take("q", 9)), "a1 a2")
}

func TestPreparedTransactionsOutliveAKill(t *testing.T) {
	t.Parallel()
	b := start(t, "[STORE]\nMaxTransactions = 2")
	b.declareQueue("in", `{"lease": "1h"}`)
	b.declareQueue("out", "")
	prepare := func(name string) reply {
		b.publishTo("queues/in", name)
		return b.messages("POST", "transactions", fmt.Sprintf(
			`{"prepare": %q, "publish": [{"queue": "out", "body": %[1]q}], "ack": [{"queue": "in", "receipt": %q}]}`, name, b.take("in", 1)[0].Receipt))
	}
	prepare("yes").ok(t)
	prepare("no").ok(t)
	contains(t, b.messages("POST", "transactions", `{"prepare": "third", "publish": [{"queue": "out"}]}`).fails(t, api.QueueLimit, api.NeverStarted).Detail, "MaxTransactions")
	b.killOutright()
	b.start()
	contains(t, b.mrb("transaction", "list"), "yes", "no")
	b.queueHolds("in", 0, 0, 0)
	b.queueHolds("out", 0, 0, 0)
	b.messages("DELETE", "queues/out", "").fails(t, api.Conflict, api.NeverStarted)
	b.mrb("transaction", "commit", "yes")
	b.mrb("transaction", "rollback", "no")
	equal(t, "in and out", bodiesOf(b.take("in", 9))+", "+bodiesOf(b.take("out", 9)), "no, yes")
}

func TestTimeoutDecidesAPreparedTransaction(t *testing.T) {
	t.Parallel()
	nms := snmptest.Start(t)
	b := start(t, "[STORE]\nTransactionTimeout = 10ms\n[SNMP]\nNMSAddress = "+nms.Address)
	b.declareQueue("q", "")
	b.messages("POST", "transactions", `{"prepare": "a", "publish": [{"queue": "q", "body": "a"}]}`).ok(t)
	b.messages("POST", "transactions", `{"prepare": "b", "on_timeout": "commit", "publish": [{"queue": "q", "body": "b"}]}`).ok(t)
	nms.Wait(t, "mrbTransactionDecided")
	equal(t, "committed", bodiesOf(b.take("q", 9)), "b")
	b.killOutright()
	b.start()
	b.messages("POST", "transactions/a/commit", "").fails(t, api.Conflict, api.NeverStarted)
	b.mrb("transaction", "forget", "b")
	listed := decode[api.Page[api.Prepared]](t, b.messages("GET", "transactions", "")).Items
	equal(t, "listed", fmt.Sprintln(len(listed), listed[0].Outcome, listed[0].Heuristic != nil), "1 rollback true\n")
}

func TestMessageCommands(t *testing.T) {
	t.Parallel()
	b := start(t, "PasswordSupervisor = s3cret\nPasswordQuery = qu3ry")
	b.mrb("queue", "declare", "q", "--topic", "orders.*", "--filter", "priority > 1", "--max-attempts", "1")
	contains(t, b.mrb("publish", "orders.new", "--priority", "0"), "no subscription")
	large := noise(1 << 20)
	b.write("large", large)
	contains(t, b.mrb("publish", "orders.new", "--data-file", "large"), "1 queue")
	equal(t, "the large body", b.mrb("receive", "q") == large, true)
	_, _, code := b.try("receive", "q")
	equal(t, "exit code when none is ready", code, 9)

	b.write("t.json", `{"publish": [{"queue": "q", "body": "one"}, {"topic": "orders.x", "body": "two"}, {"queue": "q", "body": "three"}]}`)
	b.mrb("transaction", "send", "t.json", "--idempotency-key", "k")
	contains(t, b.mrb("transaction", "send", "t.json", "--idempotency-key", "k"), "nothing was done")
	contains(t, b.mrb("queue", "browse", "q"), "one", "orders.x", "supervisor")
	equal(t, "followed", b.mrb("receive", "q", "--follow", "--max", "2"), "one\ntwo\n")
	b.queueHolds("q", 1, 0, 0)
	b.settleAll("nack", printedJSON[api.Message](t, b.mrb("receive", "q", "--no-ack", "--json"))).ok(t)
	contains(t, b.mrb("dead", "list", "q"), "attempts", "three")
	contains(t, b.mrb("dead", "replay", "q")+b.mrb("queue", "purge", "q"), "Replayed 1", "Purged 1")

	b.password = "qu3ry"
	contains(t, b.mrb("queue", "list")+b.mrb("queue", "show", "q")+b.mrb("query", "store"), "guaranteed", "priority > 1")
	_, _, code = b.try("queue", "delete", "q")
	equal(t, "exit code of a change with PasswordQuery", code, 4)
}
