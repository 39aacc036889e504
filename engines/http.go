package engines

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/mrb-broker/mrb/engines/proxy"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/nudge"
	"github.com/mrb-broker/mrb/internal/socket"
	"github.com/mrb-broker/mrb/internal/wire"
)

// The pause between probes grows from the first to the last while a server is not fit.
const (
	firstProbePause = time.Millisecond
	lastProbePause  = 250 * time.Millisecond
	readyPathPause  = 5 * time.Second // the longest while it is
)

// serveHTTP makes the engine the HTTP server at address. It is ready once a probe succeeds.
func (e *engine) serveHTTP(address string, cfg *ini.Config) {
	r := e.recipe
	dial := func(ctx context.Context) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return socket.Quicken(conn), err
	}
	p := &prober{address: address, path: r.ReadyPath, dial: dial, timeout: cfg.CommTimeout, again: make(chan struct{}, 1)}
	e.fleet.mu.Lock()
	e.address, e.prober = address, p
	e.server = proxy.New(proxy.Options{Host: address, Dial: dial, KeepAlive: r.KeepAlive, CommTimeout: cfg.CommTimeout})
	e.fleet.mu.Unlock()
	e.helpers.Go(func() {
		if p.until(e.ctx) {
			e.registered <- wire.Register{Threads: r.Threads, MaxThreads: r.MaxThreads}
			p.keep(e.ctx, e.probePause, func() { nudge.Send(e.nudge) })
		}
	})
}

func (e *engine) probePause() time.Duration {
	e.fleet.mu.Lock()
	defer e.fleet.mu.Unlock()
	pause := e.fleet.cfg.ServerTimeout / 2
	if pause == 0 || e.recipe.ReadyPath != "" && pause > readyPathPause {
		return readyPathPause
	}
	return pause
}

// prober is an HTTP server's I-AM-ALIVE: ReadyPath answers 2xx or, without one, the port accepts.
type prober struct {
	address, path string
	dial          func(context.Context) (net.Conn, error)
	timeout       time.Duration
	again         chan struct{}

	mu    sync.Mutex
	heard time.Time
	unfit bool // it has refused; silence alone is the watchdog's to judge
}

func (p *prober) result() (heard time.Time, fit bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.heard, !p.unfit
}

// doubt counts the server as unfit until a probe succeeds.
func (p *prober) doubt() {
	p.mu.Lock()
	p.unfit = true
	p.mu.Unlock()
	nudge.Send(p.again)
}

// until probes until one succeeds, and reports false if ctx ends first.
func (p *prober) until(ctx context.Context) bool {
	for pause := firstProbePause; p.probe(ctx) != nil; pause = min(pause+pause/8, lastProbePause) {
		if !sleep(ctx, pause) {
			return false
		}
	}
	return true
}

// keep probes a ready server until ctx ends.
func (p *prober) keep(ctx context.Context, pause func() time.Duration, changed func()) {
	refuses := func() bool {
		err := p.probe(ctx)
		return err != nil && !errors.Is(err, context.DeadlineExceeded) && !ourShortage(err)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.again:
			p.until(ctx)
			changed()
		case <-time.After(pause()):
			if refuses() && sleep(ctx, lastProbePause) && refuses() {
				p.doubt()
				changed()
			}
		}
	}
}

func (p *prober) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	err := p.ask(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		p.heard, p.unfit = time.Now(), false
	} else if ourShortage(err) {
		p.heard = time.Now() // a server that was not asked is not silent
	}
	return err
}

// ourShortage reports whether a probe failed because the broker has no descriptor for it.
func ourShortage(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

func (p *prober) ask(ctx context.Context) error {
	if p.path == "" {
		conn, err := p.dial(ctx)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.address+p.path, nil)
	if err != nil {
		return err
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return errors.New(resp.Status)
	}
	return nil
}
