package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync/atomic"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/secure"
	"github.com/mrb-broker/mrb/internal/wire"
)

// ErrNoAnswer is in the chain of an Admin's error when no broker answered.
var ErrNoAnswer = errors.New("no answer from a broker")

const (
	readTimeout  = 30 * time.Second // controls have none: they wait for engines
	maxAdminBody = 256 << 20
)

// Admin queries and controls a broker over its HTTP API. It is safe for many
// goroutines. The broker's refusals are *api.Error.
type Admin struct {
	broker    api.Broker
	opts      Options
	transport *http.Transport
	queryOnly atomic.Bool // the nameless password has proved to be PasswordQuery
}

// NewAdmin returns the Admin of the broker at [tls://]host:BrokerPort; "" is $MRB_BROKER or
// 127.0.0.1:5115. A password without a user is taken for PasswordSupervisor and,
// if a query is refused that way, for PasswordQuery.
func NewAdmin(broker string, opts Options) (*Admin, error) {
	address, err := api.ParseBroker(cmp.Or(broker, os.Getenv(api.EnvBroker)))
	if err != nil {
		return nil, err
	}
	config, err := secure.For(address, opts.TLS)
	if err != nil {
		return nil, err
	}
	// A bare Transport uses no proxy and follows no redirect, so the password goes to the broker alone.
	transport := &http.Transport{IdleConnTimeout: readTimeout, DialContext: func(ctx context.Context, _, inside string) (net.Conn, error) {
		return secure.Dial(ctx, inside, config, wire.DefaultTimeout)
	}}
	return &Admin{broker: address, opts: opts, transport: transport}, nil
}

// Close drops the idle connections.
func (a *Admin) Close() { a.transport.CloseIdleConnections() }

// operation is one call of the API.
type operation struct {
	method, path string
	query        url.Values
	body         any
	wait         time.Duration // how long the broker may hold a query
	key          string        // the Idempotency-Key of an operation on BrokerPort
	download     io.Writer     // takes the reply, which may take any time
}

// perform returns the decoded reply to op.
func perform[T any](ctx context.Context, a *Admin, op operation) (reply T, err error) {
	err = a.sendAsUser(ctx, op, &reply)
	return reply, err
}

func (a *Admin) sendAsUser(ctx context.Context, op operation, reply any) error {
	reading := op.method == http.MethodGet && op.download == nil
	if reading {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, readTimeout+op.wait)
		defer cancel()
	}
	if a.opts.User != "" || a.opts.Password == "" {
		return a.send(ctx, op, a.opts.User, reply)
	}
	if reading && a.queryOnly.Load() {
		return a.send(ctx, op, api.UserQuery, reply)
	}
	err := a.send(ctx, op, api.UserSupervisor, reply)
	if reading && denied(err) {
		if second := a.send(ctx, op, api.UserQuery, reply); !denied(second) {
			a.queryOnly.Store(second == nil)
			return second
		}
	}
	return err
}

func denied(err error) bool {
	return errors.Is(err, api.Authentication) || errors.Is(err, api.AccessDenied)
}

// send decodes the answer into reply, unless that is nil.
func (a *Admin) send(ctx context.Context, op operation, user string, reply any) error {
	req, err := op.request(ctx, a.broker)
	if err != nil {
		return err
	}
	if authorization := wire.Basic(user, a.opts.Password); authorization != "" {
		req.Header.Set("Authorization", authorization)
	}
	resp, err := a.transport.RoundTrip(req)
	if err != nil {
		return a.noAnswer(err)
	}
	defer resp.Body.Close()
	if op.download != nil && resp.StatusCode/100 == 2 {
		_, err := io.Copy(op.download, resp.Body)
		return err
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAdminBody))
	if err != nil {
		return a.noAnswer(err)
	}
	if resp.StatusCode/100 == 2 {
		if reply == nil || json.Unmarshal(body, reply) == nil {
			return nil
		}
	} else if refusal := new(api.Error); json.Unmarshal(body, refusal) == nil && refusal.Code < 0 {
		return refusal
	}
	return a.noAnswer(fmt.Errorf("what listens on %s answered %s, and not as mrb's API does", a.broker.Inside(), resp.Status))
}

func (a *Admin) noAnswer(cause error) error {
	return fmt.Errorf("%w at %s: %w", ErrNoAnswer, a.broker, cause)
}

func (op operation) request(ctx context.Context, broker api.Broker) (*http.Request, error) {
	var body bytes.Buffer
	if op.body != nil {
		if err := json.NewEncoder(&body).Encode(op.body); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, op.method, "http://"+broker.Inside()+op.path, &body)
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = op.query.Encode()
	if op.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	return req, nil
}
