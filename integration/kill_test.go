package integration

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
)

var (
	kills    = flag.Int("kills", 4, "how often TestKilledBrokerLosesNothing kills the broker")
	killSeed = flag.Uint64("kill-seed", 1, "the seed of the moments at which it does")
)

// killsPerAudit lets work meet several crashes, and keeps the backlog from growing without end.
const killsPerAudit = 5

func TestKilledBrokerLosesNothing(t *testing.T) {
	t.Parallel()
	k := &killTest{ledger: ledger{t: t, seen: map[[2]string]*sighting{}, published: map[string]bool{}}}
	k.b = start(t, "QueueMaxSize = 1000000"+httpEngine(t, "app", k.serve)+"MaxAttempts = 3\nRetryDelay = 1ms")
	for queue, more := range map[string]string{plainQueue: `, "order": "publisher"`, movedQueue: "", fedQueue: `, "application": "app"`, leftQueue: "", rightQueue: ""} {
		if queue != leftQueue && queue != rightQueue {
			more += `, "subscriptions": [{"topic": "work.*"}]`
		}
		k.b.api("PUT", "/messages/queues/"+queue, `{"lease": "1h", "max_attempts": 3, "retry_delay": "1ms"`+more+"}").ok(t)
	}
	random := rand.New(rand.NewPCG(*killSeed, 0))
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	for round := 1; round <= *kills && !t.Failed(); round++ {
		before := k.acknowledged.Load()
		k.work(true, func() {
			eventually(t, "work is accepted", func() bool { return k.acknowledged.Load() > before })
			time.Sleep(upTo(300 * time.Millisecond))
			k.over.Store(true)
			k.b.killOutright()
		})
		if random.IntN(4) == 0 { // and again while it recovers
			k.b.launch()
			time.Sleep(upTo(30 * time.Millisecond))
			k.b.killOutright()
		}
		k.b.start()
		if round%killsPerAudit == 0 || round == *kills {
			k.drainAndAudit()
		}
	}
	t.Logf("seed %d: %d kills, %d publishes and requests acknowledged, %d deliveries", *killSeed, *kills, k.acknowledged.Load(), k.delivered)
}

type killTest struct {
	ledger
	b                   *broker
	c                   *client.Client
	over                atomic.Bool // the round is
	names, acknowledged atomic.Int64
	resend              []func() error // work with a key whose outcome is unknown
	requests            sync.Map       // of api.Accepted, by name, since the last audit
}

// work runs the consumers, and maybe the producers, until during returns.
func (k *killTest) work(produce bool, during func()) {
	k.c = k.b.goClient(client.Options{})
	defer k.c.Close()
	k.recover()
	var workers sync.WaitGroup
	defer workers.Wait()
	defer k.over.Store(true)
	k.over.Store(false)
	repeat := func(step func() error) {
		workers.Go(func() {
			for !k.over.Load() {
				if err := step(); err != nil && (!produce || !k.over.Load()) {
					k.t.Errorf("while the broker runs: %v", err)
					return
				}
			}
		})
	}
	for _, queue := range []string{plainQueue, plainQueue, movedQueue, movedQueue, leftQueue, rightQueue} {
		repeat(func() error { return k.consume(queue) })
	}
	for i := 0; produce && i < 3; i++ {
		repeat(func() error { return k.produce(k.publishOne) })
		repeat(func() error { return k.produce(k.submitOne) })
	}
	during()
}

// recover does what a careful client does after a crash.
func (k *killTest) recover() {
	for _, again := range k.resend {
		check(k.t, again())
	}
	k.resend = nil
	open, err := k.c.Transactions(k.t.Context(), client.Range{})
	check(k.t, err)
	for _, p := range open.Items {
		_, err := k.c.Commit(k.t.Context(), p.Name)
		check(k.t, err)
	}
}

func (k *killTest) produce(send func(name, key string) error) error {
	name, key := fmt.Sprint("work/", k.names.Add(1)), ""
	if oneIn(2, "key", name) {
		key = name
	}
	err := send(name, key)
	if err == nil {
		k.acknowledged.Add(1)
	} else if key != "" {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.resend = append(k.resend, func() error { return send(name, key) })
	}
	return err
}

func (k *killTest) publishOne(name, key string) error {
	_, err := k.c.Publish(k.t.Context(), &client.Message{Topic: "work.new", Body: []byte(bodyNamed(name)), ContentType: name, IdempotencyKey: key})
	k.publish(name, err == nil)
	return err
}

func (k *killTest) submitOne(name, key string) error {
	req := &client.Request{Application: "app", Body: []byte(bodyNamed(name))}
	req.Header.Add("Content-Type", name)
	a, err := k.c.Submit(k.t.Context(), req, client.SubmitOptions{IdempotencyKey: key})
	if err != nil {
		return err
	}
	if k.requests.Store(name, a); oneIn(20, "awaited", name) {
		return k.fetch(name, a)
	}
	return nil
}

// fetch waits for a request's end, which must be the same each time.
func (k *killTest) fetch(name string, a api.Accepted) error {
	r, err := k.c.Result(k.t.Context(), a.Location, patience)
	if errors.Is(err, api.DeadLetter) {
		k.note(asRequest, name, a.ID, func(s *sighting) { s.dead = true })
		return nil
	} else if err != nil {
		return fmt.Errorf("the result of %s: %w", name, err)
	}
	attempt, _ := strconv.Atoi(r.Header.Get(api.HeaderAttempt))
	k.note(asRequest, name, a.ID, func(s *sighting) {
		if s.ended = cmp.Or(s.ended, attempt); s.ended != attempt || s.offered != attempt || string(r.Body) != bodyNamed(name) {
			k.t.Errorf("%s has a wrong result, of attempt %d and %d bytes: %+v", name, attempt, len(r.Body), *s)
		}
	})
	return nil
}

// serve is the engine, for requests and for the messages of fedQueue.
func (k *killTest) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler) // the broker was killed
	}
	id, _ := strconv.ParseUint(cmp.Or(r.Header.Get(api.HeaderMessageID), r.Header.Get(api.HeaderRequestID)), 10, 64)
	attempt, _ := strconv.Atoi(r.Header.Get(api.HeaderAttempt))
	if !k.deliver(cmp.Or(r.Header.Get(api.HeaderQueue), asRequest), r.Header.Get("Content-Type"), id, attempt, string(body)) {
		w.WriteHeader(http.StatusTooManyRequests)
	}
	_, _ = w.Write(body)
}

func (k *killTest) consume(queue string) error {
	ctx, q := k.t.Context(), k.c.Queue(queue)
	batch, err := q.Receive(ctx, 32, 20*time.Millisecond)
	var taken []api.Message
	var acks, nacks []string
	for _, m := range batch {
		if k.deliver(queue, m.ContentType, m.ID, m.Attempt, string(m.Bytes())) {
			taken, acks = append(taken, m), append(acks, m.Receipt)
		} else {
			nacks = append(nacks, m.Receipt)
		}
	}
	if err = cmp.Or(err, q.Nack(ctx, client.Failure{}, nacks...)); err != nil || len(taken) == 0 {
		return err
	}
	var move api.Transaction
	if queue == movedQueue {
		move = moveOf(taken)
		_, err = k.c.Transact(ctx, move, "")
	} else {
		err = q.Ack(ctx, acks...)
	}
	if err != nil {
		return err
	}
	for _, m := range taken {
		k.note(queue, m.ContentType, m.ID, func(s *sighting) { s.ended = m.Attempt })
	}
	if move.Prepare != "" {
		_, err = k.c.Commit(ctx, move.Prepare)
	}
	return err
}

// moveOf acknowledges messages and publishes each twice, sometimes in two phases.
func moveOf(taken []api.Message) (move api.Transaction) {
	for _, m := range taken {
		move.Ack = append(move.Ack, api.Acknowledgement{Queue: movedQueue, Receipt: m.Receipt})
		for _, to := range []string{leftQueue, rightQueue} {
			move.Publish = append(move.Publish, api.Publication{Queue: to, ContentType: m.ContentType, Content: m.Content})
		}
	}
	if oneIn(3, "prepared", taken[0].ContentType) {
		move.Prepare = taken[0].Receipt
	}
	return move
}

// drainAndAudit lets all work end, and checks it.
func (k *killTest) drainAndAudit() {
	t, ctx := k.t, k.t.Context()
	drains := func(show func() (api.Queue, error)) {
		eventually(t, "the queues are empty", func() bool {
			q, err := show()
			check(t, err)
			return q.Ready+q.Delayed+q.Leased+q.Prepared == 0 || t.Failed()
		})
	}
	buries := func(place string, dead client.DeadLetters) {
		page, err := dead.List(ctx, client.Range{Limit: 10000})
		check(t, err)
		for _, m := range page.Items {
			equal(t, "the reason", m.Reason, api.ReasonAttempts)
			k.note(place, m.ContentType, m.ID, func(s *sighting) { s.dead = true })
		}
		_, err = dead.Purge(ctx, client.Selection{All: true})
		check(t, err)
	}
	k.work(false, func() {
		for _, queue := range []string{plainQueue, fedQueue, movedQueue, leftQueue, rightQueue} {
			drains(func() (api.Queue, error) { return k.c.Queue(queue).Show(ctx) })
			buries(queue, k.c.Queue(queue).Dead())
		}
		drains(func() (api.Queue, error) { return k.c.StoredRequests(ctx, "app") })
		for name, a := range k.requests.Range {
			check(t, k.fetch(name.(string), a.(api.Accepted)))
			check(t, k.c.Cancel(ctx, a.(api.Accepted).Location))
		}
		k.requests.Clear()
		buries(asRequest, k.c.DeadRequests("app"))
	})
	k.audit()
	equal(t, "messages left", decode[api.Store](t, k.b.api("GET", "/api/store", "")).Messages, 0)
}
