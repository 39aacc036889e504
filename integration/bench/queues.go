package main

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// topic is what every side publishes to.
const topic = "bench"

func (b *broker) queueURL(queue string) string { return b.url("/messages/queues/" + queue) }

func (b *broker) declare(queue, topic string) error {
	_, _, err := fetch(b.scope, http.MethodPut, b.queueURL(queue), fmt.Appendf(nil, `{"subscriptions":[{"topic":%q}]}`, topic))
	return err
}

func (b *broker) purge(queue string) error {
	_, _, err := fetch(b.scope, http.MethodPost, b.queueURL(queue)+"/purge", nil)
	return err
}

// checkHolds makes sure that what was acknowledged is in the queue.
func (b *broker) checkHolds(queue string, want int) error {
	text, _, err := fetch(b.scope, http.MethodGet, b.queueURL(queue), nil)
	if err != nil {
		return err
	}
	var state struct{ Ready int }
	if err := json.Unmarshal(text, &state); err != nil || state.Ready < want {
		return fmt.Errorf("queue %s should hold %d messages: %.200s", queue, want, text)
	}
	return nil
}

// receiveOne fails unless the queue hands out a message.
func (b *broker) receiveOne(queue string) error {
	text, _, err := fetch(b.scope, http.MethodPost, b.queueURL(queue)+"/receive?max=1", nil)
	if err != nil {
		return err
	}
	var page struct{ Items []json.RawMessage }
	if err := json.Unmarshal(text, &page); err != nil || len(page.Items) != 1 {
		return fmt.Errorf("queue %s gave no message: %.200s", queue, text)
	}
	return nil
}

// flow is what happens to each message.
type flow struct {
	queues   int  // that it reaches
	consumed bool // and acknowledged, from the one queue
}

// publish declares the flow's queues, and measures it.
func (b *broker) publish(w work, f flow) (result, error) {
	for n := range f.queues {
		if err := b.declare(queueName(n), topic); err != nil {
			return result{}, err
		}
	}
	if f.consumed {
		return b.bench(w, "publish", "--target", topic, "--receive", queueName(0))
	}
	r, err := b.bench(w, "publish", "--target", topic)
	for n := 0; n < f.queues && err == nil; n++ {
		err = b.checkHolds(queueName(n), r.Completed)
	}
	return r, err
}

func queueName(n int) string { return fmt.Sprintf("%s-%d", topic, n) }

// publishing is our side of a flow, on a fresh store.
func publishing(name string, f flow) *side {
	return &side{name: name, run: func(s *scope, w work, _ settings) (result, error) {
		b, err := startBroker(s, 0, "")
		if err != nil {
			return result{}, err
		}
		return b.publish(w, f)
	}}
}
