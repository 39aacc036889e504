// Package async runs stored work on engines: asynchronous requests, and the
// messages of queues that feed an application. It joins the message core, which
// knows nothing of engines, to the router, which knows nothing of the store.
package async

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/call"
	"github.com/mrb-broker/mrb/internal/names"
	"github.com/mrb-broker/mrb/messages"
	"github.com/mrb-broker/mrb/monitor"
	"github.com/mrb-broker/mrb/mrb/router"
)

// ResultsPath begins the Location of every asynchronous request.
const ResultsPath = "/results/"

// Runner stores asynchronous requests, and runs what is stored.
type Runner struct {
	core    *messages.Core
	router  *router.Router
	monitor *monitor.Monitor

	lanes    map[*messages.Lane]*lane // Run's own
	attempts sync.WaitGroup
	stopping atomic.Bool
	answered chan struct{} // wakes Run

	mu      sync.Mutex
	answers []*attempt          // whose stand-in has won a thread, or was refused
	running map[uint64]*attempt // asynchronous requests, by id
}

// New returns a Runner that runs nothing before Run.
func New(core *messages.Core, r *router.Router, m *monitor.Monitor) *Runner {
	return &Runner{
		core: core, router: r, monitor: m,
		lanes: map[*messages.Lane]*lane{}, answered: make(chan struct{}, 1), running: map[uint64]*attempt{},
	}
}

// Stop says that the broker is shutting down, so that an attempt cut short from now on does not count.
func (r *Runner) Stop() { r.stopping.Store(true) }

// meta is what a stored request or result has beyond a message's envelope.
type meta struct {
	Method     string     `json:"method,omitempty"`
	URI        []byte     `json:"uri,omitempty"`
	Filter     []byte     `json:"filter,omitempty"`
	EndContext bool       `json:"end_context,omitempty"`
	Owner      []byte     `json:"owner,omitempty"`
	Status     int        `json:"status,omitempty"` // of a result, unless it is:
	Error      *api.Error `json:"error,omitempty"`
}

func (m *meta) encode() []byte {
	text, _ := json.Marshal(m) // plain data
	return text
}

func metaOf(e *messages.Envelope) (m meta) {
	_ = json.Unmarshal(e.Meta, &m) // it has passed its checksum; a client's message has none
	return m
}

func callerOf(e *messages.Envelope, m *meta) router.Caller {
	address, _ := netip.ParseAddr(e.Address)
	return router.Caller{Address: address, User: e.Publisher, Owner: string(m.Owner)}
}

// laneKey joins all that decides which engines can take a request. Requests with
// the same key wait behind one stand-in.
func laneKey(q *router.Request, listed bool) string {
	client, opens := "", ""
	if listed {
		client = q.Address.String()
	}
	if q.NewContext {
		opens = api.NewContext
	}
	return strings.Join([]string{client, string(q.Context), opens, string(q.Filter)}, "\n")
}

// applyLaneKey is the reverse of laneKey.
func applyLaneKey(q *router.Request, key string) {
	if parts := strings.SplitN(key, "\n", 4); len(parts) == 4 {
		q.Address, _ = netip.ParseAddr(parts[0])
		q.Context, q.NewContext, q.Filter = append(q.Context, parts[1]...), parts[2] != "", append(q.Filter, parts[3]...)
	}
}

// Options is what a requester may ask of an asynchronous request.
type Options struct {
	Delay  time.Duration
	Key    string // its Idempotency-Key
	Sender string // whose key that is
}

// Submit stores q, and calls done once that is synced. It waits as messages.Core's
// Publish does, and does not use q after it returns.
func (r *Runner) Submit(q *router.Request, opts Options, done func(api.Accepted, error)) {
	m := meta{Method: string(q.Method), URI: q.URI, Filter: q.Filter, EndContext: q.EndContext, Owner: []byte(q.Owner)}
	stored := &messages.Request{
		Message: messages.Message{
			Envelope: messages.Envelope{Publisher: q.User, Address: q.Address.String(), Header: q.Header, Meta: m.encode()},
			Priority: q.Priority, Delay: opts.Delay, Key: opts.Key, Sender: opts.Sender, Body: q.Body,
		},
		Application: names.Key(q.Route.Name), Lane: laneKey(q, r.router.IsListed(q.Address)), InOrder: len(q.Context) > 0,
		Admit: func() error { return q.AdmitStored(opts.Delay > 0) },
	}
	if opts.Key != "" { // with the cookies and the context, so that one user's key never finds another's result
		stored.Content = fmt.Appendf(nil, "%s %s", q.Method, q.URI)
		for name, value := range q.Header.All() {
			if field := call.FieldOf(name); field == call.Cookie || field == call.Context && !q.NewContext {
				stored.Content = fmt.Appendf(stored.Content, "\n%s", value)
			}
		}
	}
	if q.Large != nil {
		stored.Large = q.Large
	}
	r.core.Submit(stored, func(s messages.Submitted, err error) {
		done(api.Accepted{ID: s.ID, Location: location(s.ID, s.Secret), Status: api.Pending, Duplicate: s.Duplicate}, err)
	})
}

func location(id uint64, secret string) string {
	return ResultsPath + strconv.FormatUint(id, 10) + "-" + secret
}
