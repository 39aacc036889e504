// Package front is the broker's two ports. It decodes HTTP and link frames into
// operations of the router and the fleet, and encodes what they return.
package front

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/messages"
	"github.com/mrb-broker/mrb/monitor"
	"github.com/mrb-broker/mrb/monitor/audit"
	"github.com/mrb-broker/mrb/mrb/access"
	"github.com/mrb-broker/mrb/mrb/async"
	"github.com/mrb-broker/mrb/mrb/certs"
	"github.com/mrb-broker/mrb/mrb/router"
	"github.com/mrb-broker/mrb/mrb/spool"
)

// Limits of an HTTP connection.
const (
	maxHead     = 16 << 10 // the request line and headers
	headTimeout = 30 * time.Second
	idleTimeout = 2 * time.Minute
	// lastWords is how long replies that are on their way get at shutdown.
	lastWords = time.Second
)

// Broker is the operations on the broker as a whole.
type Broker interface {
	Reload() (api.Reloaded, error)
	// Shutdown begins the shutdown. A timeout of nil is ShutdownTimeout.
	Shutdown(timeout *time.Duration)
	// Backup writes a copy of the store.
	Backup(io.Writer) error
	// Ready returns nil between the first engines' start and shutdown.
	Ready() error
}

// Front serves both ports.
type Front struct {
	Broker   Broker
	Router   *router.Router
	Fleet    *engines.Fleet
	Monitor  *monitor.Monitor
	Spool    *spool.Spool
	Messages *messages.Core
	Async    *async.Runner
	Certs    *certs.Store
	Audit    *audit.Log

	settings        atomic.Pointer[settings]
	ctx             context.Context // of Serve
	inside, outside *endpoints
	submit          endpoint
	names           nameLocks

	open       sync.WaitGroup // connections
	seats      seats
	operations sync.WaitGroup
	mu         sync.Mutex
	conns      map[*conn]struct{}
	reviewed   atomic.Pointer[certs.Set] // what conns were last held against
	warned     atomic.Int64              // when a refusal of TLS was last logged
}

// settings is the part of one configuration that requests read.
type settings struct {
	rules        *access.Rules
	superseded   chan struct{} // closed by the next
	requestLimit spool.Limit
	messageLimit spool.Limit
	waitForRoom  time.Duration
	commTimeout  time.Duration
	insidePort   int
}

// Configure applies cfg to the requests that arrive from now on, and its rules to those that last too.
func (f *Front) Configure(cfg *ini.Config, rules *access.Rules) {
	old := f.settings.Swap(&settings{
		rules: rules, superseded: make(chan struct{}), waitForRoom: cfg.Store.WaitForRoom,
		requestLimit: spool.Limit{Size: cfg.MaxRequestSize, Name: "MaxRequestSize"},
		messageLimit: spool.Limit{Size: cfg.Store.MaxMessageSize, Name: "MaxMessageSize"},
		commTimeout:  cfg.CommTimeout, insidePort: cfg.BrokerPort + 1,
	})
	if old != nil {
		close(old.superseded)
	}
}

// Serve answers requesters on outside and everyone else on inside, until ctx ends
// and every connection has closed.
func (f *Front) Serve(ctx context.Context, outside, inside net.Listener) {
	f.mu.Lock()
	f.ctx, f.conns = ctx, map[*conn]struct{}{}
	f.mu.Unlock()
	f.inside, f.outside, f.submit = insideEndpoints(), outsideEndpoints(), submitEndpoint()
	grace, cancel := context.WithCancel(context.Background())
	defer cancel()
	var servers sync.WaitGroup
	servers.Go(growDescriptorTable)
	for l, handler := range map[net.Listener]fasthttp.RequestHandler{outside: f.serveOutside, inside: f.serveInside} {
		server := f.newServer(handler)
		servers.Go(func() {
			_ = server.Serve(&listener{Listener: l, front: f, inside: l == inside}) // it returns only once l is closed
			_ = server.ShutdownWithContext(grace)
		})
	}
	f.followCertificates(ctx)
	outside.Close()
	inside.Close()
	force := time.AfterFunc(lastWords, func() {
		cancel()
		f.each(func(c *conn) { c.Conn.Close() })
	})
	defer force.Stop()
	servers.Wait()
	f.open.Wait()
	f.operations.Wait()
}

func (f *Front) each(do func(*conn)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for c := range f.conns {
		do(c)
	}
}

func (f *Front) newServer(handler fasthttp.RequestHandler) *fasthttp.Server {
	return &fasthttp.Server{
		Handler: func(ctx *fasthttp.RequestCtx) {
			defer f.contain(ctx)
			// This makes fasthttp send the reply at once, and not with that of the next pipelined request.
			_ = ctx.SetWriteDeadline(noDeadline)
			if f.admit(ctx) {
				handler(ctx)
			}
		},
		ExpectHandler:  f.expect,
		ErrorHandler:   unreadable,
		Logger:         log.New(io.Discard, "", 0), // its complaints quote requests, passwords included
		ReadBufferSize: maxHead, ReadTimeout: headTimeout, IdleTimeout: idleTimeout,
		StreamRequestBody: true, MaxRequestBodySize: spool.Small, DisablePreParseMultipartForm: true,
		NoDefaultServerHeader: true, NoDefaultContentType: true,
		CloseOnShutdown: true, LazyRequestTime: true, SecureErrorLogMessage: true,
	}
}

// contain keeps a handler's panic from ending other requests.
func (f *Front) contain(ctx *fasthttp.RequestCtx) {
	if p := recover(); p != nil {
		ctx.SetConnectionClose()
		writeProblem(ctx, f.panicked(p, debug.Stack()))
	}
}

func (f *Front) panicked(p any, stack []byte) *api.Error {
	f.Monitor.Logger().Error().Msgf("panic: %v\n%s", p, stack)
	return api.Interrupted(api.Internal, "the broker has failed on this request; see its log")
}

// unreadable answers a request that fasthttp could not parse.
func unreadable(ctx *fasthttp.RequestCtx, err error) {
	connOf(ctx).linger = true
	if _, ok := errors.AsType[*fasthttp.ErrSmallBuffer](err); ok {
		writeProblem(ctx, api.Refused(api.HeaderTooLarge, "the URL and headers take more than %d bytes; send less, or move it to the body", maxHead))
	} else {
		writeProblem(ctx, api.Refused(api.BadRequest, "the request is not valid HTTP/1.1, or did not arrive whole: %v", err))
	}
}
