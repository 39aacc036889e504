package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/engines/engine"
)

func TestConsumerKeepsToItsWindowAndRefundsWhatItDidNotRead(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.declareQueue("q", `{"retry_delay": "1ms"}`)
	b.publishMany(5, strconv.Itoa)
	c := b.consumerOf("q", 3)
	b.queueHolds("q", 2, 3, 0)
	check(t, c.Ack(t.Context(), nextPushed(t, c)))
	b.queueHolds("q", 1, 3, 0)
	nextPushed(t, c)
	check(t, c.Close())
	b.queueHolds("q", 4, 0, 0)
	attempts := ""
	for _, m := range b.browse("q/messages") {
		attempts += strconv.Itoa(m.Attempt)
	}
	equal(t, "attempts", attempts, "1000")
}

func TestConsumerRenewsLeasesButNotOneThatItFailedToSettle(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.declareQueue("q", `{"lease": "1500ms", "retry_delay": "1ms"}`)
	b.publishMany(2, strconv.Itoa)
	c := b.consumerOf("q", 2)
	slow, failed := nextPushed(t, c), nextPushed(t, c)
	_, err := c.Transact(t.Context(), api.Transaction{Publish: []api.Publication{{Queue: "none"}}}, "", failed)
	isError(t, err, api.NotFound)
	again := nextPushed(t, c)
	equal(t, "it comes again", fmt.Sprint(again.ID == failed.ID, again.Attempt), "true 2")
	check(t, c.Ack(t.Context(), slow, again))
}

func TestStreamOverHTTP(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.declareQueue("q", `{"lease": "1h"}`)
	stream := func() (*rawConn, *bufio.Reader) {
		c := b.raw(requestHead("POST /messages/queues/q/consume?window=1", "Content-Length: 0"))
		head, body := c.begin("POST")
		equal(t, "lease", head.ok(t).header.Get(api.HeaderLease), "1h0m0s")
		return c, bufio.NewReader(body)
	}
	next := func(in *bufio.Reader) (m api.Message) {
		line, err := in.ReadBytes('\n')
		check(t, err)
		check(t, json.Unmarshal(line, &m))
		body := make([]byte, m.Size+1)
		_, err = io.ReadFull(in, body)
		check(t, err)
		equal(t, "body", string(body), "two\nlines\n")
		return m
	}
	c, in := stream()
	b.publishTo("queues/q", "two\nlines")
	next(in)
	c.Close()
	_, in = stream()
	equal(t, "attempt after its consumer has gone", next(in).Attempt, 2)
	b.messages("DELETE", "queues/q", "").ok(t)
	_, err := in.ReadByte()
	isError(t, err, io.ErrUnexpectedEOF)
}

func TestVolatileQueueDiscardsTheOldestAndGoesWithItsConsumer(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.declareQueue("q", `{"storage": "volatile", "max_messages": 2}`)
	c := b.consumerOf("q", 1)
	b.publishTo("queues/q", "first")
	first := nextPushed(t, c)
	b.publishMany(10, strconv.Itoa)
	check(t, c.Ack(t.Context(), first))
	m := nextPushed(t, c)
	equal(t, "next, missed and discarded", fmt.Sprintln(string(m.Bytes()), m.Missed, b.showQueue("q").Discarded), "8 8 8\n")
	check(t, c.Close())
	eventually(t, "the queue has gone", func() bool { return b.messages("GET", "queues/q", "").status == 404 })
}

func TestSuspendedSubscriberStallsNobodyAndLosesNothing(t *testing.T) {
	t.Parallel()
	const n, window = 300, 64
	b := start(t, "")
	for _, queue := range []string{"a", "b"} {
		b.declareQueue(queue, `{"subscriptions": [{"topic": "t"}]}`)
	}
	b.declareQueue("slow", `{"subscriptions": [{"topic": "t"}], "lease": "1s", "max_attempts": 3}`)
	var out buffer
	slow := b.command("receive", "slow", "--follow")
	slow.Stdout, slow.Stderr = &out, b.console
	check(t, slow.Start())
	defer slow.Wait()         //nolint:errcheck // it is killed
	defer slow.Process.Kill() //nolint:errcheck // it may have ended
	eventually(t, "it has subscribed", func() bool { return b.showQueue("slow").Consumers == 1 })
	check(t, slow.Process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(slow.Process.Pid, nil, syscall.WUNTRACED, nil)
	check(t, err)

	link := b.goClient(client.Options{})
	for i := range n {
		_, err := link.Publish(t.Context(), &client.Message{Topic: "t", Body: fmt.Appendf(nil, "<%d>", i)})
		check(t, err)
	}
	equal(t, "the others have all", len(b.consumeMany("a", n))+len(b.consumeMany("b", n)), 2*n)
	b.queueHolds("slow", n, 0, 0) // its leases have run out, and it gets no more
	equal(t, "attempts beyond its window", b.browse("slow/messages")[window].Attempt, 0)

	check(t, slow.Process.Signal(syscall.SIGCONT))
	b.queueHolds("slow", 0, 0, 0)
	for i := range n {
		eventually(t, "it has printed each", func() bool { return strings.Contains(out.String(), fmt.Sprintf("<%d>", i)) })
	}
}

// It cannot be parallel, as Dial reads the environment.
func TestEngineDialsWithItsTokenOrThePassword(t *testing.T) {
	b := start(t, "PasswordSupervisor = s3cret\n[APPLICATIONS_LIST]\napp = testengine,,,,1")
	b.declareQueue("q", "")
	publish := func() error {
		c, err := engine.Dial(t.Context())
		check(t, err)
		defer c.Close()
		_, err = c.Publish(t.Context(), &client.Message{Queue: "q"})
		return err
	}
	t.Setenv(api.EnvBroker, b.address())
	isError(t, publish(), api.Authentication)
	t.Setenv(api.EnvPassword, "s3cret")
	check(t, publish())
	equal(t, "publisher", b.take("q", 1)[0].Publisher, "supervisor")

	for _, variable := range decode[struct{ Env []string }](t, b.get("app/show")).Env {
		if token, ok := strings.CutPrefix(variable, api.EnvToken+"="); ok {
			t.Setenv(api.EnvToken, token)
		}
	}
	check(t, publish())
	equal(t, "publisher", b.take("q", 1)[0].Publisher, "application app")
	b.do("GET", b.inside("/api/backup"), "", "Authorization", "Bearer "+os.Getenv(api.EnvToken)).fails(t, api.AccessDenied, api.NeverStarted)
	b.mrb("stop", "app")
	isError(t, publish(), api.Authentication)
}
