package api

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

// The headers of asynchronous requests and messages.
const (
	HeaderPrefer         = "Prefer"
	HeaderIdempotencyKey = "Idempotency-Key"
	HeaderDelay          = "Mrb-Delay"
	HeaderTTL            = "Mrb-TTL"
	HeaderAttempt        = "Mrb-Attempt"
	HeaderTopic          = "Mrb-Topic"
	HeaderQueue          = "Mrb-Queue"
	HeaderPublisher      = "Mrb-Publisher"
	HeaderMessageID      = "Mrb-Message-Id"
	HeaderQueues         = "Mrb-Queues"
	HeaderDuplicate      = "Mrb-Duplicate"
	HeaderPending        = "Mrb-Pending"
	HeaderLease          = "Mrb-Lease"
)

// Duration is a time that JSON gives as seconds or as "250ms", and shows in the second form.
type Duration time.Duration

// ParseDuration reads seconds, or a time with a unit.
func ParseDuration(text string) (time.Duration, error) {
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%.40q is not a time; give seconds, or add a unit as in 250ms, 5m or 48h", text)
	}
	return d, nil
}

// MarshalJSON implements json.Marshaler.
func (d Duration) MarshalJSON() ([]byte, error) { return json.Marshal(time.Duration(d).String()) }

// UnmarshalJSON implements json.Unmarshaler.
func (d *Duration) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	parsed, err := ParseDuration(strings.Trim(string(text), `"`))
	*d = Duration(parsed)
	return err
}

// The values of a queue's storage and order.
const (
	Guaranteed     = "guaranteed" // on disk, until it is deleted
	Volatile       = "volatile"   // in memory, while it has a consumer
	OrderNone      = "none"
	OrderPublisher = "publisher"
)

// Unmatched is the queue whose dead letters are the messages that no subscription took.
const Unmatched = "$unmatched"

// QueueSpec declares a queue. What is left out has its default.
type QueueSpec struct {
	Subscriptions []Subscription `json:"subscriptions"`
	Storage       string         `json:"storage,omitempty"`
	Order         string         `json:"order,omitempty"`
	Lease         Duration       `json:"lease,omitempty"`
	MaxAttempts   int            `json:"max_attempts,omitempty"`
	RetryDelay    Duration       `json:"retry_delay,omitempty"`  // after the first failed attempt; it then doubles
	MaxMessages   int            `json:"max_messages,omitempty"` // of a volatile queue
	Application   string         `json:"application,omitempty"`  // runs each message as a request,
	Program       string         `json:"program,omitempty"`      // to this program
}

// Subscription takes the messages of the matching topics that pass the filter.
type Subscription struct {
	Topic  string `json:"topic"`
	Filter string `json:"filter,omitempty"`
}

// Queue is a queue, and its messages by state. The last three count from when the store was opened.
type Queue struct {
	Name string `json:"name"`
	QueueSpec
	Owner        *Client `json:"owner,omitempty"` // none for the supervisor's
	Paused       bool    `json:"paused"`
	Consumers    int     `json:"consumers"`
	Ready        int     `json:"ready"`
	Delayed      int     `json:"delayed"`
	Leased       int     `json:"leased"`
	Prepared     int     `json:"prepared"`
	Dead         int     `json:"dead"`
	OldestWaitMS float64 `json:"oldest_wait_ms"` // of the messages that are next
	Acknowledged uint64  `json:"acknowledged"`
	Discarded    uint64  `json:"discarded"`     // by a volatile queue
	FilterErrors uint64  `json:"filter_errors"` // messages that a filter could not judge, and did not take
}

// Content is a body in JSON: text if it is UTF-8, and otherwise base64.
type Content struct {
	Body       *string `json:"body,omitempty"`
	BodyBase64 []byte  `json:"body_base64,omitempty"`
}

// ContentOf returns body as JSON carries it.
func ContentOf(body []byte) Content {
	if utf8.Valid(body) {
		return Content{Body: new(string(body))}
	}
	return Content{BodyBase64: body}
}

// Bytes is the body.
func (c Content) Bytes() []byte {
	if c.Body != nil {
		return []byte(*c.Body)
	}
	return c.BodyBase64
}

// Message is a message as it is received or browsed. The broker stamps publisher, address and time.
type Message struct {
	ID          uint64    `json:"id"`
	Receipt     string    `json:"receipt,omitempty"`
	Topic       string    `json:"topic"` // "" if it was delivered to the queue
	Attempt     int       `json:"attempt"`
	Priority    int       `json:"priority"`
	Publisher   string    `json:"publisher"`
	Address     string    `json:"address"`
	Time        time.Time `json:"time"`
	ContentType string    `json:"content_type,omitempty"`
	Label       string    `json:"label,omitempty"`
	Missed      uint64    `json:"missed,omitempty"` // discarded by a volatile queue since its last delivery
	Size        int64     `json:"size"`
	Content

	// Only when browsed.
	State  string     `json:"state,omitempty"` // ready, delayed, leased, prepared or dead
	Due    *time.Time `json:"due,omitempty"`   // of a delayed one; when a dead letter became one
	Reason Reason     `json:"reason,omitempty"`
	Detail string     `json:"detail,omitempty"`
}

// Reason is why a message is a dead letter.
type Reason string

// The reasons.
const (
	ReasonAttempts  Reason = "attempts"
	ReasonExpired   Reason = "expired"
	ReasonUnmatched Reason = "unmatched"
	ReasonDamaged   Reason = "damaged"
)

// Published says what became of a message.
type Published struct {
	ID        uint64 `json:"id"`
	Queues    int    `json:"queues"`
	Duplicate bool   `json:"duplicate,omitempty"` // its Idempotency-Key was known, and nothing was added
}

// Receipts is the body of ack, nack, return and extend.
type Receipts struct {
	Receipts []string  `json:"receipts"`
	Delay    *Duration `json:"delay,omitempty"`  // nack: in place of the back-off
	Reason   string    `json:"reason,omitempty"` // nack: kept if this was the last attempt
	Lease    Duration  `json:"lease,omitempty"`  // extend: from now; the queue's by default
	// Stream has extend renew all that was pushed on the same streams too, which their consumer may not have read yet.
	Stream bool `json:"stream,omitempty"`
}

// Selection is the body of replay and purge. Without ids, it means all.
type Selection struct {
	IDs []uint64 `json:"ids"`
}

// Count says how many messages an operation has changed.
type Count struct {
	Count int `json:"count"`
}

// Transaction is publishes and acknowledgements that happen all or not at all.
type Transaction struct {
	Publish []Publication     `json:"publish,omitempty"`
	Ack     []Acknowledgement `json:"ack,omitempty"`

	// Prepare names the transaction, and leaves it open until it is committed or rolled back.
	Prepare   string   `json:"prepare,omitempty"`
	Timeout   Duration `json:"timeout,omitempty"`
	OnTimeout string   `json:"on_timeout,omitempty"` // Rollback, or Commit
}

// The two ends of a prepared transaction.
const (
	Commit   = "commit"
	Rollback = "rollback"
)

// Publication is a message of a transaction, for a topic or for one queue.
type Publication struct {
	Topic       string   `json:"topic,omitempty"`
	Queue       string   `json:"queue,omitempty"`
	Priority    *int     `json:"priority,omitempty"`
	Delay       Duration `json:"delay,omitempty"`
	TTL         Duration `json:"ttl,omitempty"`
	ContentType string   `json:"content_type,omitempty"`
	Label       string   `json:"label,omitempty"` // as in HeaderLabel
	Content
}

// Acknowledgement is a delivery that a transaction acknowledges.
type Acknowledgement struct {
	Queue   string `json:"queue"`
	Receipt string `json:"receipt"`
}

// Transacted is the reply to a Transaction.
type Transacted struct {
	Published []Published `json:"published"`
	Duplicate bool        `json:"duplicate,omitempty"`
}

// Prepared is a two-phase transaction that is open, or that the broker has decided.
type Prepared struct {
	Name      string     `json:"name"`
	Owner     *Client    `json:"owner,omitempty"`
	Prepared  time.Time  `json:"prepared"`
	Deadline  time.Time  `json:"deadline"`
	OnTimeout string     `json:"on_timeout"`
	Publishes int        `json:"publishes"`
	Acks      int        `json:"acks"`
	Outcome   string     `json:"outcome,omitempty"`   // Commit or Rollback; "" while it is open
	Heuristic *time.Time `json:"heuristic,omitempty"` // when its timeout decided it
}

// Store is /api/store.
type Store struct {
	Available   bool   `json:"available"`
	Error       string `json:"error,omitempty"` // why not
	Accepting   bool   `json:"accepting"`       // new work
	Bytes       int64  `json:"bytes"`           // messages, results, dead letters and the spool
	MaxBytes    int64  `json:"max_bytes"`
	MemoryBytes int64  `json:"memory_bytes"`
	MaxMemory   int64  `json:"max_memory"`
	Queues      int    `json:"queues"`
	Messages    int    `json:"messages"`
	Results     int    `json:"results"`
	Dead        int    `json:"dead"`
}

// Accepted is the body of a 202 for an asynchronous request that has not ended.
type Accepted struct {
	ID        uint64        `json:"id"`
	Location  string        `json:"location"`
	Status    RequestStatus `json:"status"`
	Attempt   int           `json:"attempt"` // how many have begun
	Duplicate bool          `json:"duplicate,omitempty"`
}
