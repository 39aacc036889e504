package client

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/mrb-broker/mrb/api"
)

const (
	topicsPath       = "/messages/topics"
	queuesPath       = "/messages/queues"
	applicationsPath = "/messages/applications"
	transactionsPath = "/messages/transactions"
)

func pathOf(collection, name string) string { return collection + "/" + url.PathEscape(name) }

// Message is a message to publish. It has either Topic or Queue.
type Message struct {
	Topic string // every queue that subscribes to it gets the message
	Queue string // this queue alone gets it

	Body        []byte
	BodyReader  io.Reader // replaces Body
	ContentType string
	Label       string // the access labels that a receiver needs, such as "0,5"

	Priority       *int          // 0 to 9, 9 first; 5 if nil
	Delay          time.Duration // deliver no sooner than this
	TTL            time.Duration // make it a dead letter if it waits this long; 0 is the topic's rule
	IdempotencyKey string        // makes it safe to publish again after an unknown outcome
}

// headers holds *api.Header for reuse: a call has copied its request's when it returns.
var headers = sync.Pool{New: func() any { return new(api.Header) }}

// Publish returns once the message is on disk in each guaranteed queue that takes it.
// Concurrent calls share their syncs.
//
// This and the other message operations need a client group's right, or the supervisor's.
// On a broker without groups, a spawned engine's token does too.
func (c *Client) Publish(ctx context.Context, m *Message) (api.Published, error) {
	if (m.Topic == "") == (m.Queue == "") {
		return api.Published{}, api.Refused(api.BadRequest, "a message has either a topic or a queue")
	}
	collection, name := topicsPath, m.Topic
	if m.Queue != "" {
		collection, name = queuesPath, m.Queue
	}
	h := headers.Get().(*api.Header)
	defer headers.Put(h)
	*h = (*h)[:0]
	addText(h, "Content-Type", m.ContentType)
	addText(h, api.HeaderLabel, m.Label)
	addTime(h, api.HeaderDelay, m.Delay)
	addTime(h, api.HeaderTTL, m.TTL)
	addText(h, api.HeaderIdempotencyKey, m.IdempotencyKey)
	reply, err := c.Call(ctx, &Request{
		Program: pathOf(collection, name), Method: http.MethodPost, Header: *h,
		Body: m.Body, BodyReader: m.BodyReader, Priority: m.Priority,
	})
	if err != nil {
		return api.Published{}, err
	}
	if reply.Status != http.StatusOK {
		return api.Published{}, unexpected(reply)
	}
	return published(reply.Header), nil
}

// published reads the headers, which repeat the JSON and cost far less. The broker wrote the numbers.
func published(h api.Header) (p api.Published) {
	for name, value := range h.All() {
		switch string(name) {
		case api.HeaderMessageID:
			p.ID, _ = strconv.ParseUint(string(value), 10, 64)
		case api.HeaderQueues:
			p.Queues, _ = strconv.Atoi(string(value))
		case api.HeaderDuplicate:
			p.Duplicate = string(value) == "Y"
		}
	}
	return p
}

func addText(h *api.Header, name, value string) {
	if value != "" {
		h.Add(name, value)
	}
}

func addTime(h *api.Header, name string, d time.Duration) {
	if d != 0 {
		h.Add(name, seconds(d))
	}
}

// seconds is d in ASCII, which Duration.String does not promise.
func seconds(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', -1, 64) }

// ask performs op on BrokerPort, over the link, and returns the decoded reply.
func ask[T any](ctx context.Context, c *Client, op operation) (answer T, err error) {
	req := &Request{Program: op.path, Method: op.method}
	if len(op.query) > 0 {
		req.Program += "?" + op.query.Encode()
	}
	addText(&req.Header, api.HeaderIdempotencyKey, op.key)
	if op.body != nil {
		if req.Body, err = json.Marshal(op.body); err != nil {
			return answer, err
		}
		req.Header.Add("Content-Type", "application/json")
	}
	reply, err := c.Call(ctx, req)
	if err == nil {
		err = decode(reply, &answer)
	}
	return answer, err
}

func decode(reply *Reply, answer any) error {
	if reply.Status/100 != 2 || json.Unmarshal(reply.Body, answer) != nil {
		return unexpected(reply)
	}
	return nil
}

func unexpected(reply *Reply) error {
	return fmt.Errorf("the broker's answer, with status %d, is not one that this client knows; check that both are of one version", reply.Status)
}
