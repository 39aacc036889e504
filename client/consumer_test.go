package client_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/internal/wire"
)

// consuming starts a Consumer that is pushed the bodies, with the receipts r0, r1 and so on.
func consuming(t *testing.T, lease string, bodies ...string) (*script, asked, *client.Consumer) {
	t.Helper()
	s := newScript(t)
	opened := make(chan asked, 1)
	go func() {
		a := <-s.asked
		var text []byte
		for i, body := range bodies {
			envelope, _ := json.Marshal(api.Message{Receipt: fmt.Sprint("r", i), Size: int64(len(body))})
			text = fmt.Appendf(text, "%s\n%s\n", envelope, body)
		}
		a.conn.SendReply(a.stream, &wire.Reply{Status: 200, Header: api.Header("Mrb-Lease: " + lease + "\r\n"), Body: text}, false)
		opened <- a
	}()
	consumer, err := s.Queue("q").Consume(t.Context(), client.ConsumeOptions{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		s.Close()
		consumer.Close()
	})
	return s, <-opened, consumer
}

func take(t *testing.T, c *client.Consumer, n int) (all []*api.Message) {
	t.Helper()
	for len(all) < n {
		batch, err := c.NextBatch(t.Context(), n-len(all))
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, batch...)
	}
	return all
}

// receipts returns the action of a call that settles, and its receipts in order.
func (a asked) receipts() string {
	var r api.Receipts
	_ = json.Unmarshal([]byte(a.body), &r) // the text shows what is missing
	slices.Sort(r.Receipts)
	return strings.TrimPrefix(a.line, "POST /messages/queues/q/") + " " + strings.Join(r.Receipts, " ")
}

func TestConsumerReadsBodiesOfAnyBytes(t *testing.T) {
	t.Parallel()
	bodies := []string{"two\nlines\n", "", "\xff\x00{}"}
	_, _, c := consuming(t, "1h", bodies...)
	for i, m := range take(t, c, len(bodies)) {
		if string(m.Bytes()) != bodies[i] {
			t.Errorf("message %d is %q", i, m.Bytes())
		}
	}
}

func TestConsumerRenewsWhatIsUnsettled(t *testing.T) {
	t.Parallel()
	s, _, c := consuming(t, "30ms", "settled", "read", "unread")
	first := take(t, c, 2)[0]
	nacked := make(chan error, 1)
	go func() { nacked <- c.Nack(t.Context(), client.Failure{}, first) }()
	for awaited := []string{"nack r0", "extend r1 r2"}; len(awaited) > 0; {
		a := s.next(t)
		if a.reply(200, "", "{}"); a.receipts() == awaited[0] {
			awaited = awaited[1:]
		}
	}
	if err := <-nacked; err != nil {
		t.Error(err)
	}
}

func TestAcksShareACallAndCloseWaitsForThem(t *testing.T) {
	t.Parallel()
	s, _, c := consuming(t, "1h", "a", "b", "c")
	messages := take(t, c, 3)
	// With a context that has ended, Ack leaves its receipts and does not wait.
	ack := func(m *api.Message) { _ = c.Ack(ended(), m) }
	ack(messages[0])
	first := s.next(t)
	ack(messages[1])
	ack(messages[2])
	closed := make(chan error, 1)
	go func() { closed <- c.Close() }()
	first.reply(200, "", "{}")
	second := s.next(t)
	second.reply(200, "", "{}")
	s.next(t).reply(200, "", "{}") // the call that follows the stream's cancel
	if err := <-closed; err != nil || first.receipts() != "ack r0" || second.receipts() != "ack r1 r2" {
		t.Errorf("it sent %q and %q, and closed with %v", first.receipts(), second.receipts(), err)
	}
	if _, err := c.Next(t.Context()); !errors.Is(err, client.ErrConsumerClosed) || !errors.Is(c.Ack(t.Context(), messages[0]), client.ErrConsumerClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestConsumerSaysWhyItHasEnded(t *testing.T) {
	t.Parallel()
	for want, end := range map[string]func(asked){
		"has been deleted": func(a asked) { a.conn.SendError(a.stream, api.Refused(api.NotFound, "the queue has been deleted")) },
		"ended the deliv":  func(a asked) { a.conn.SendData(a.stream, []byte(`{"size":5}`+"\nab"), true) },
		"the link":         func(a asked) { a.conn.Abort(errors.New("gone")) },
		"not the envelope": func(a asked) { a.conn.SendData(a.stream, []byte(`{"size":-1}`+"\n"), false) },
	} {
		_, stream, c := consuming(t, time.Hour.String())
		end(stream)
		if m, err := c.Next(t.Context()); err == nil || !strings.Contains(err.Error(), want) || c.Close() != nil {
			t.Errorf("got %v and %v; want %q", m, err, want)
		}
	}
}
