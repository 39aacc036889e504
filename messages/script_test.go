package messages

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mrb-broker/mrb/api"
)

// The steps of a script. Each pairs a call on the core with a change to the model.

var modelQueues = []string{"plain", "ordered", "filtered"}

func oneOf[T any](p *player, options ...T) T { return options[p.IntN(len(options))] }

func (p *player) anyStep() {
	name := oneOf(p, modelQueues...)
	if _, exists := p.m.queues[name]; !exists {
		p.declareQueue(name)
		return
	}
	with := func(where func(item) bool, steps ...func(item)) {
		if found := slices.DeleteFunc(slices.Clone(p.m.items), func(it item) bool { return !where(it) }); len(found) > 0 {
			oneOf(p, steps...)(oneOf(p, found...))
		}
	}
	switch n := p.IntN(100); {
	case n < 12:
		p.publish(name)
	case n < 17:
		p.transact(name)
	case n < 24:
		p.submitRequest()
	case n < 28:
		p.resend()
	case n < 42:
		p.receive(name, 1+p.IntN(3))
	case n < 50:
		p.claimFrom(oneOf(p, "a", "b"))
	case n < 64:
		with(func(it item) bool { return it.state == "leased" && it.queue != requests }, p.ack, p.nack, p.nack, p.giveBack, p.extend)
	case n < 72:
		with(func(it item) bool { return it.state == "leased" && it.queue == requests }, p.finish, p.failClaim, p.failClaim, p.refundClaim)
	case n < 77:
		with(func(it item) bool { return it.queue == requests || it.queue == results }, p.cancel, p.discard, p.prioritize)
	case n < 80:
		with(func(it item) bool { return it.state == "dead" }, p.replay, p.replay, func(it item) { p.purge(it.queue, true) })
	case n < 83:
		if names := slices.Sorted(maps.Keys(p.m.transactions)); len(names) > 0 {
			p.decide(oneOf(p, names...))
		}
	case n < 90:
		oneOf(p, p.closeConsumer, p.closeConsumer, p.declareQueue, p.deleteQueue, func(string) { p.reboot() },
			func(q string) { p.purge(q, false) }, func(q string) { p.pause(q, !p.m.queues[q].paused) })(name)
	default:
		p.wait()
	}
}

func (p *player) declareQueue(name string) {
	spec := api.QueueSpec{Lease: api.Duration(15 * time.Second), RetryDelay: api.Duration(11 * time.Second), MaxAttempts: modelAttempts}
	sub := api.Subscription{Topic: "t.*"}
	switch name {
	case "ordered":
		spec.Order, sub.Topic = api.OrderPublisher, "t.a"
	case "filtered":
		sub.Filter = oneOf(p, "priority > 4", `body contains "odd"`)
	}
	spec.Subscriptions = []api.Subscription{sub}
	p.step("declare "+name, func() error { _, _, err := p.Declare(name, spec); return err },
		func(m *model) { m.queues[name] = modelQueue{sub.Filter, m.queues[name].paused} })
}

func (p *player) deleteQueue(name string) {
	call := func() error { return errOf(p.Delete(name)) }
	if p.m.has(func(it *item) bool { return it.queue == name && it.transaction != "" }) {
		p.refusal("delete "+name, api.Conflict, call)
		return
	}
	delete(p.consumers, name)
	p.step("delete "+name, call, func(m *model) {
		m.each(func(it *item) bool { return it.queue == name }, (*item).end)
		delete(m.queues, name)
	})
}

func (p *player) pause(name string, paused bool) {
	p.step(fmt.Sprint("pause ", name, paused), func() error { return errOf(p.Pause(name, paused)) },
		func(m *model) { m.queues[name] = modelQueue{m.queues[name].filter, paused} })
}

func (p *player) purge(name string, deadLetters bool) {
	p.step(fmt.Sprint("purge ", name, deadLetters), func() error { return errOf(p.Purge(name, deadLetters, nil)) }, func(m *model) {
		m.each(func(it *item) bool {
			return it.queue == name && (deadLetters && it.state == "dead" || !deadLetters && it.waits())
		}, (*item).end)
	})
}

func (p *player) replay(it item) {
	p.step(fmt.Sprint("replay ", it), func() error { return errOf(p.Replay(it.queue, []uint64{p.ids[it.serial]})) }, func(m *model) {
		m.each(it.same, func(it *item) { it.state, it.reason, it.attempts, it.due, it.expires = "ready", "", 0, 0, 0 })
	})
}

func (p *player) newMessage() (Message, item) {
	p.serial++
	m := Message{Envelope: Envelope{Publisher: oneOf(p, "a", "b")}, Priority: oneOf(p, 1, 5, 9), Body: bodyFor(p.serial)}
	it := item{serial: p.serial, lane: m.Publisher, state: "ready", priority: m.Priority}
	if p.IntN(4) == 0 {
		m.Delay, it.due = 13*time.Second, p.m.now+2
	}
	if p.IntN(4) == 0 {
		m.TTL, it.expires = 27*time.Second, p.m.now+3
	}
	return m, it
}

// newPublication returns a message for a topic or for the queue, and its copies.
func (p *player) newPublication(queue string) (m Message, copies []item) {
	m, it := p.newMessage()
	if m.Topic = oneOf(p, "t.a", "t.a", "t.b", ""); m.Topic == "" {
		m.Queue = queue
	}
	for _, name := range modelQueues {
		q, exists := p.m.queues[name]
		passes := q.filter == "" || strings.HasPrefix(q.filter, "priority") && m.Priority > 4 || strings.HasPrefix(q.filter, "body") && it.serial%2 == 1
		if it.queue, it.ordered = name, name == "ordered"; m.Queue == name || m.Topic != "" && exists && passes && (!it.ordered || m.Topic == "t.a") {
			copies = append(copies, it)
		}
	}
	return m, copies
}

func (p *player) publish(queue string) {
	m, copies := p.newPublication(queue)
	serial := p.serial
	if len(copies) > 0 && p.IntN(2) == 0 {
		m.Key = fmt.Sprint(serial)
		p.sent[serial] = m
	}
	p.step(fmt.Sprint("publish ", copies), func() error {
		published, err := p.send(m)
		if p.ids[serial] = published.ID; err == nil {
			p.equal(published.Queues, len(copies))
		}
		return err
	}, func(m *model) { m.items, m.keys[serial] = append(m.items, copies...), m.now+4 })
}

func (p *player) submitRequest() {
	m, it := p.newMessage()
	m.Key, m.Sender = fmt.Sprint(it.serial), requests
	p.sent[it.serial], it.queue, it.ordered = m, requests, it.lane == "b"
	p.step(fmt.Sprint("submit ", it), func() error {
		submitted, err := wait(p.Submit, &Request{Message: m, Application: "app", Lane: it.lane, InOrder: it.ordered})
		if err == nil {
			p.ids[it.serial] = submitted.ID
		}
		return err
	}, func(m *model) { m.items = append(m.items, it) })
}

// resend sends a message again whose key must still be known.
func (p *player) resend() {
	known := slices.DeleteFunc(slices.Sorted(maps.Keys(p.sent)), func(serial int) bool {
		return p.m.keys[serial] <= p.m.now && (p.sent[serial].Sender != requests || !p.m.has(func(it *item) bool { return it.serial == serial }))
	})
	if len(known) == 0 {
		return
	}
	serial := oneOf(p, known...)
	p.step(fmt.Sprint("resend ", serial), func() (err error) {
		var got Submitted
		if m := p.sent[serial]; m.Sender == requests {
			got, err = wait(p.Submit, &Request{Message: m, Application: "app"})
		} else {
			var published api.Published
			published, err = p.send(m)
			got = Submitted{ID: published.ID, Duplicate: published.Duplicate}
		}
		if err == nil && (!got.Duplicate || got.ID != p.ids[serial]) {
			p.t.Fatalf("got %+v for message %d", got, p.ids[serial])
		}
		return err
	}, func(*model) {})
}

func (p *player) transact(queue string) {
	name := fmt.Sprint("x", len(p.log))
	t := &Transaction{}
	if p.IntN(2) == 0 && len(p.m.transactions) < p.settings.MaxTransactions {
		t.Prepare, t.Timeout, t.OnTimeout = name, 22*time.Second, oneOf(p, api.Commit, api.Rollback)
	}
	var copies, acked []item
	for range 1 + p.IntN(2) {
		m, more := p.newPublication(queue)
		t.Publish, copies = append(t.Publish, &m), append(copies, more...)
	}
	for _, it := range p.m.items {
		if it.state == "leased" && it.queue != requests && p.IntN(2) == 0 {
			t.Ack, acked = append(t.Ack, api.Acknowledgement{Queue: it.queue, Receipt: p.receiptOf(it).Receipts[0]}), append(acked, it)
		}
	}
	call := func() error {
		result, err := p.Transact(t)
		for i, published := range result.Published {
			p.ids[p.serial-len(t.Publish)+1+i] = published.ID
		}
		return err
	}
	if p.IntN(8) == 0 {
		t.Ack = append(t.Ack, api.Acknowledgement{Queue: queue, Receipt: "stale"})
		if err := p.attempt("transact with a stale receipt", call); !p.crashed.Load() {
			p.refused(err, api.StaleReceipt)
		}
		p.become(p.m)
		return
	}
	p.step(fmt.Sprint("transact ", t.Prepare, copies, acked), call, func(m *model) {
		for _, it := range copies {
			it.state, it.transaction = "staged", name
			m.items = append(m.items, it)
		}
		for _, it := range acked {
			m.each(it.same, func(it *item) { it.state, it.transaction = "held", name })
		}
		if m.transactions[name] = (modelTransaction{deadline: m.now + 3, onTimeout: t.OnTimeout}); t.Prepare == "" {
			m.decide(name, api.Commit)
		}
	})
}

func (p *player) decide(name string) {
	outcome := oneOf(p, api.Commit, api.Rollback)
	p.step("decide "+name+" "+outcome, func() error {
		if p.m.transactions[name].outcome != "" {
			return errOf(p.Forget(name))
		}
		return errOf(p.Decide(name, outcome))
	}, func(m *model) { m.decide(name, outcome) })
}

// receive takes from the queue by its lasting consumer, or in one visit.
func (p *player) receive(name string, limit int) {
	c, holder := p.consumers[name], p.holders[name]
	if visit := p.IntN(3) == 0; visit {
		c, holder = must(p.Consume(name, 0)), len(p.log)
		defer c.Close()
	} else if c == nil {
		c, holder = must(p.Consume(name, 1000)), len(p.log)
		p.consumers[name], p.holders[name] = c, holder
	}
	p.deliver("receive "+name, name, limit, func() ([]*Delivery, error) { return takeNow(c, limit) }, func(m *model) []*item {
		return m.lease(func(it *item) bool { return it.queue == name }, holder, limit, m.now+2)
	})
}

func (p *player) claimFrom(lane string) {
	var claim *Claim
	p.deliver("claim "+lane, requests, 1, func() ([]*Delivery, error) {
		if claim = p.claim(lane); claim == nil || !claim.Load() {
			claim = nil
			return nil, nil
		}
		return []*Delivery{claim.Delivery}, nil
	}, func(m *model) []*item {
		return m.lease(func(it *item) bool { return it.queue == requests && it.lane == lane }, 0, 1, 0)
	})
	if claim != nil {
		p.claims[p.serialOf(&claim.Stored)] = claim
	}
}

func (p *player) deliver(what, queue string, limit int, call func() ([]*Delivery, error), lease func(*model) []*item) {
	var taken []*Delivery
	if err := p.attempt(what, func() (err error) { taken, err = call(); return err }); err != nil && !p.crashed.Load() {
		p.t.Fatal(err)
	}
	var got, want []string
	for _, d := range taken {
		serial := p.serialOf(&d.Stored)
		got, p.receipts[fmt.Sprint(queue, serial)] = append(got, fmt.Sprint(serial, d.Attempt, d.Priority)), d.Receipt
	}
	whole := p.m.after(func(m *model) {
		for _, it := range lease(m) {
			want = append(want, fmt.Sprint(it.serial, it.attempts, it.priority))
		}
	})
	switch {
	case p.crashed.Load():
		p.equal(got, []string{})
		p.become(p.m, whole)
	case p.misread.Load(): // the one that was not read has failed an attempt, and those behind it are back
		var candidates []*model
		for unread := range min(limit, len(want)) {
			candidates = append(candidates, p.m.after(func(m *model) {
				leased := lease(m)
				for _, it := range leased[unread+1:] {
					it.refund()
				}
				if m.backOff(leased[unread]); unread == 0 && queue != requests {
					lease(m)
				}
			}))
		}
		p.become(candidates...)
	default:
		p.equal(got, want)
		p.become(whole)
	}
}

func (p *player) closeConsumer(name string) {
	if c := p.consumers[name]; c != nil {
		delete(p.consumers, name)
		_ = p.attempt("close "+name, func() error { c.Close(); return nil })
		p.become(p.m.after(func(m *model) {
			m.each(func(it *item) bool { return it.state == "leased" && it.holder == p.holders[name] }, func(it *item) { it.retry(0) })
		}), p.m)
	}
}

func (p *player) receiptOf(it item) api.Receipts {
	return api.Receipts{Receipts: []string{p.receipts[fmt.Sprint(it.queue, it.serial)]}}
}

func (p *player) change(what string, it item, call func() error, change func(*model, *item)) {
	p.step(fmt.Sprint(what, it), call, func(m *model) { m.each(it.same, func(it *item) { change(m, it) }) })
}

func (p *player) ack(it item) {
	call := func() error { return errOf(p.Ack(it.queue, p.receiptOf(it))) }
	p.change("ack", it, call, func(_ *model, it *item) { it.end() })
	p.refusal("ack again", api.StaleReceipt, call)
}

func (p *player) nack(it item) {
	r, change := p.receiptOf(it), (*model).backOff
	if p.IntN(3) > 0 {
		r.Delay, change = new(api.Duration), func(_ *model, it *item) { it.retry(0) }
	}
	p.change("nack", it, func() error { return errOf(p.Nack(it.queue, r)) }, change)
}

func (p *player) giveBack(it item) {
	p.change("return", it, func() error { return errOf(p.Return(it.queue, p.receiptOf(it))) }, func(_ *model, it *item) { it.refund() })
}

func (p *player) extend(it item) {
	r := p.receiptOf(it)
	r.Lease = api.Duration(25 * time.Second)
	p.change("extend", it, func() error { return errOf(p.Extend(it.queue, r)) }, func(m *model, it *item) { it.due = m.now + 3 })
}

func (p *player) finish(it item) {
	p.change("finish", it, func() error { return p.claims[it.serial].Finish(Envelope{}, bytes.NewReader(bodyFor(it.serial))) }, (*model).conclude)
}

func (p *player) failClaim(it item) {
	p.change("fail", it, func() error { return p.claims[it.serial].Fail(Failure{}) }, (*model).backOff)
}

func (p *player) refundClaim(it item) {
	p.change("refund", it, p.claims[it.serial].Refund, func(_ *model, it *item) { it.refund() })
}

// answers turns a wrong answer into an error.
func answers(want bool) func(bool, error) error {
	return func(got bool, err error) error {
		if err == nil && got != want {
			return errors.New("the answer is wrong")
		}
		return err
	}
}

func (p *player) cancel(it item) {
	open := it.queue == requests && it.state != "dead"
	p.change("cancel", it, func() error { return answers(open)(p.Cancel(p.ids[it.serial], Envelope{}, bodyFor(it.serial))) }, func(m *model, it *item) {
		if open {
			m.conclude(it)
		}
	})
}

func (p *player) discard(it item) {
	p.change("discard", it, func() error { return p.Discard(p.ids[it.serial]) }, func(_ *model, it *item) {
		if it.queue == results || it.state == "dead" {
			it.end()
		}
	})
}

func (p *player) prioritize(it item) {
	waits, priority := it.queue == requests && it.waits(), p.IntN(10)
	p.change("prioritize", it, func() error { return answers(waits)(p.Prioritize(p.ids[it.serial], priority)) }, func(_ *model, it *item) {
		if waits {
			it.priority = priority
		}
	})
}
