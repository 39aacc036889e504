package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/internal/wire"
)

// messages calls a path under /messages/ on BrokerPort, as the supervisor unless the header says otherwise.
func (b *broker) messages(method, path, body string, header ...string) reply {
	b.t.Helper()
	if b.password != "" {
		header = append(header, "Authorization", wire.Basic(api.UserSupervisor, b.password))
	}
	return b.do(method, b.outside("/messages/"+path), body, header...)
}

func (b *broker) declareQueue(name, spec string) {
	b.t.Helper()
	b.messages("PUT", "queues/"+name, spec).ok(b.t)
}

// publishTo sends a message to "topics/t" or "queues/q".
func (b *broker) publishTo(path, body string, header ...string) api.Published {
	b.t.Helper()
	return decode[api.Published](b.t, b.messages("POST", path, body, header...))
}

// take waits for a message, and receives up to limit.
func (b *broker) take(queue string, limit int) []api.Message {
	b.t.Helper()
	items := decode[api.Page[api.Message]](b.t, b.messages("POST", fmt.Sprintf("queues/%s/receive?max=%d&wait=%v", queue, limit, patience), "")).Items
	if len(items) == 0 {
		b.t.Fatalf("waited in vain for a message in %s", queue)
	}
	return items
}

// settleAll posts the receipts of messages of the queue q.
func (b *broker) settleAll(verb string, messages ...api.Message) reply {
	b.t.Helper()
	return b.messages("POST", "queues/q/"+verb, receiptsOf(messages...))
}

// browse lists "q/messages" or "q/dead".
func (b *broker) browse(path string) []api.Message {
	b.t.Helper()
	return decode[api.Page[api.Message]](b.t, b.messages("GET", "queues/"+path, "")).Items
}

func (b *broker) showQueue(name string) api.Queue {
	b.t.Helper()
	return decode[api.Queue](b.t, b.messages("GET", "queues/"+name, ""))
}

// queueHolds waits for these counts.
func (b *broker) queueHolds(name string, ready, leased, dead int) {
	b.t.Helper()
	eventually(b.t, fmt.Sprintf("%s has %d ready, %d leased and %d dead", name, ready, leased, dead), func() bool {
		q := b.showQueue(name)
		return q.Ready == ready && q.Leased == leased && q.Dead == dead
	})
}

func receiptsOf(messages ...api.Message) string {
	var r api.Receipts
	for _, m := range messages {
		r.Receipts = append(r.Receipts, m.Receipt)
	}
	text, _ := json.Marshal(r)
	return string(text)
}

func bodiesOf(messages []api.Message) string {
	bodies := make([]string, len(messages))
	for i, m := range messages {
		bodies[i] = string(m.Bytes())
	}
	return strings.Join(bodies, " ")
}

// consumerOf has a link of its own.
func (b *broker) consumerOf(queue string, window int) *client.Consumer {
	b.t.Helper()
	c, err := b.goClient(client.Options{}).Queue(queue).Consume(b.t.Context(), client.ConsumeOptions{Window: window})
	check(b.t, err)
	b.t.Cleanup(func() { c.Close() })
	return c
}

func nextPushed(t *testing.T, c *client.Consumer) *api.Message {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	m, err := c.Next(ctx)
	check(t, err)
	return m
}

// publishMany delivers n messages to the queue q, a hundred to a transaction.
func (b *broker) publishMany(n int, body func(i int) string) {
	b.t.Helper()
	c := b.goClient(client.Options{})
	for i := 0; i < n; {
		var batch api.Transaction
		for ; i < n && len(batch.Publish) < 100; i++ {
			batch.Publish = append(batch.Publish, api.Publication{Queue: "q", Content: api.ContentOf([]byte(body(i)))})
		}
		_, err := c.Transact(b.t.Context(), batch, "")
		check(b.t, err)
	}
}

// consumeMany acknowledges n messages, and returns how often each body came.
func (b *broker) consumeMany(queue string, n int) map[string]int {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.t.Context(), 2*patience)
	defer cancel()
	c, seen := b.consumerOf(queue, 512), map[string]int{}
	for n > 0 {
		batch, err := c.NextBatch(ctx, n)
		check(b.t, err)
		for _, m := range batch {
			seen[string(m.Bytes())]++
		}
		check(b.t, c.Ack(ctx, batch...))
		n -= len(batch)
	}
	check(b.t, c.Close())
	return seen
}
