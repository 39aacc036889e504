// Package client is the Go requester: it calls applications over the link.
//
//	c, err := client.Dial(ctx, "127.0.0.1:5115", client.Options{})
//	reply, err := c.Call(ctx, &client.Request{Application: "echo", Body: []byte("hello")})
//
// The broker's own errors are *api.Error, whose Outcome says whether the request
// may have run. An engine's reply is never an error, whatever its status.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/secure"
	"github.com/mrb-broker/mrb/internal/wire"
)

// ErrClosed is the error of a call on a closed Client.
var ErrClosed = errors.New("the client is closed")

// Options says who the requester is. A name and password make it the owner of
// its requests, who may see, clear and prioritise them.
type Options struct {
	User     string
	Password string
	// TLS, if set, is used whatever the address says. Without it, a tls:// address is
	// verified against $MRB_CA or the system's roots, and is shown $MRB_CERT and $MRB_KEY.
	TLS *tls.Config
}

// Client is safe for many goroutines, which share one link. After the link is
// lost, the next call opens another; no request is ever sent twice.
type Client struct {
	dialer  wire.Dialer
	current atomic.Pointer[link]
	turn    chan struct{} // held to dial or close
	closed  bool
	links   sync.WaitGroup
}

// Dial connects to the broker at [tls://]host:BrokerPort; "" is $MRB_BROKER or 127.0.0.1:5115.
// Without a user, a spawned engine gives $MRB_TOKEN to its own broker.
func Dial(ctx context.Context, broker string, opts Options) (*Client, error) {
	address, err := api.ParseBroker(cmp.Or(broker, os.Getenv(api.EnvBroker)))
	if err != nil {
		return nil, err
	}
	config, err := secure.For(address, opts.TLS)
	if err != nil {
		return nil, err
	}
	c := &Client{turn: make(chan struct{}, 1), dialer: wire.Dialer{
		Address: address.Outside(), TLS: config, Role: wire.RoleRequester,
		Authorization: wire.Basic(opts.User, opts.Password), Timeout: wire.DefaultTimeout,
	}}
	// The token goes only to the broker that gave it.
	if own, _ := api.ParseBroker(os.Getenv(api.EnvBroker)); own == address && opts.User == "" && os.Getenv(api.EnvToken) != "" {
		c.dialer.Authorization = "Bearer " + os.Getenv(api.EnvToken)
	}
	if _, err := c.link(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

// Close ends the link, which cancels the calls in flight.
func (c *Client) Close() error {
	c.turn <- struct{}{}
	c.closed = true
	if l := c.current.Swap(nil); l != nil {
		l.conn.Abort(ErrClosed)
	}
	<-c.turn
	c.links.Wait()
	return nil
}

// Call sends req and returns the whole reply. When ctx ends, the request is cancelled.
func (c *Client) Call(ctx context.Context, req *Request) (*Reply, error) {
	reply, rest, err := c.start(ctx, req)
	if rest != nil {
		defer rest.Close()
		reply.Body, err = io.ReadAll(rest)
	}
	if err != nil {
		return nil, err
	}
	return reply, nil
}

// Open sends req and returns as soon as the reply begins. The body comes from
// the reader, which the caller closes; a body that breaks off ends in an error.
func (c *Client) Open(ctx context.Context, req *Request) (*Reply, io.ReadCloser, error) {
	reply, rest, err := c.start(ctx, req)
	switch {
	case err != nil:
		return nil, nil, err
	case rest == nil:
		return reply, reply.detachBody(), nil
	}
	return reply, rest, nil
}

func (c *Client) start(ctx context.Context, req *Request) (*Reply, *replyBody, error) {
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	l, err := c.link(ctx)
	if err != nil {
		return nil, nil, err
	}
	return l.call(ctx, req)
}

// link returns the open link, and dials if there is none.
func (c *Client) link(ctx context.Context) (*link, error) {
	if l := c.current.Load(); l != nil {
		return l, nil
	}
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if c.closed {
		return nil, ErrClosed
	}
	if l := c.current.Load(); l != nil {
		return l, nil
	}
	conn, err := c.dialer.Dial(ctx)
	if err != nil {
		return nil, err
	}
	l := &link{conn: conn, calls: map[uint64]*pending{}, spare: sync.Pool{New: newPending}}
	c.current.Store(l)
	c.links.Go(func() {
		err := conn.Serve(l.receive)
		c.current.CompareAndSwap(l, nil)
		l.fail(err)
	})
	return l, nil
}
