package engine

import (
	"context"
	"errors"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/wire"
)

var (
	errTerminated   = errors.New("the broker told this engine to end")
	errSilentBroker = errors.New("the broker does not answer I-AM-ALIVE")
)

// missedBeats unanswered I-AM-ALIVEs make an engine started by hand dial again.
const missedBeats = 3

// session is an engine's life on one link.
type session struct {
	conn    *wire.Conn
	handler Handler
	opts    *Options
	byHand  bool

	unanswered atomic.Int32

	work  chan *exchange // never full: it has room for every thread
	alive chan time.Duration
	grace chan time.Duration
	idle  chan struct{} // signalled when the last running request ends
	spare sync.Pool

	// The reader's own.
	welcomed bool
	threads  sync.WaitGroup
	started  int // goroutines that run handlers

	mu       sync.Mutex
	running  map[uint64]*exchange
	stopping bool
}

// exchange is a request and its reply.
type exchange struct {
	request Request
	reply   Reply
}

func newSession(conn *wire.Conn, handler Handler, opts *Options, byHand bool) *session {
	return &session{
		conn: conn, handler: handler, opts: opts, byHand: byHand,
		work:    make(chan *exchange, opts.MaxThreads),
		alive:   make(chan time.Duration, 1),
		grace:   make(chan time.Duration, 1),
		idle:    make(chan struct{}, 1),
		spare:   sync.Pool{New: func() any { return new(exchange) }},
		running: map[uint64]*exchange{},
	}
}

// run returns nil if the broker told the engine to end. It waits for the
// handlers, so the thread count also holds across a reconnection.
func (s *session) run(ctx context.Context) error {
	s.conn.SendJSON(wire.TypeRegister, 0, wire.Register{
		Application: s.opts.Application, Threads: s.opts.Threads, MaxThreads: s.opts.MaxThreads,
		Priority: s.opts.Priority, Host: s.opts.Host, PID: os.Getpid(),
	})
	ended := make(chan struct{})
	s.threads.Go(func() { s.keep(ctx, ended) })
	err := s.conn.Serve(s.receive)
	close(ended)
	close(s.work)
	s.cancelAll(err)
	s.threads.Wait()
	if s.stopping {
		return nil
	}
	return err
}

// keep sends I-AM-ALIVE, and ends the session in order.
func (s *session) keep(ctx context.Context, ended <-chan struct{}) {
	var beat, overdue <-chan time.Time
	for stop := ctx.Done(); ; {
		select {
		case <-ended:
			return
		case interval := <-s.alive:
			beat = time.Tick(interval)
		case <-beat:
			if s.unanswered.Add(1) > missedBeats && s.byHand {
				s.conn.Abort(errSilentBroker)
			}
			s.conn.Send(wire.TypeAlive, 0, nil)
		case <-stop:
			// The broker answers with terminate once it has no request here, so none is dropped.
			s.conn.Send(wire.TypeDrain, 0, nil)
			stop = nil
		case grace := <-s.grace:
			overdue = time.After(grace)
		case <-overdue:
			s.conn.Close(errTerminated)
		case <-s.idle:
			s.conn.Close(errTerminated)
		}
	}
}

func (s *session) receive(f *wire.Frame) error {
	switch f.Type {
	case wire.TypeRequest:
		return s.accept(f)
	case wire.TypeData, wire.TypeCredit, wire.TypeCancel:
		return s.forward(f)
	case wire.TypeWelcome:
		var w wire.Welcome
		err := f.JSON(&w)
		s.welcomed = true
		offer(s.alive, time.Duration(w.AliveMS)*time.Millisecond)
		return err
	case wire.TypeTerminate:
		var t wire.Terminate
		err := f.JSON(&t)
		s.mu.Lock()
		if s.stopping = true; len(s.running) == 0 {
			t.GraceMS = 0
		}
		s.mu.Unlock()
		offer(s.grace, time.Duration(t.GraceMS)*time.Millisecond)
		return err
	case wire.TypeAlive:
		s.unanswered.Store(0)
	case wire.TypeContextEnd:
		if s.opts.OnContextEnd != nil {
			s.opts.OnContextEnd(string(f.Payload))
		}
	}
	return nil // a later broker may send frames that this engine can do without
}

// offer replaces what ch holds with v. Only one goroutine sends on ch.
func offer[T any](ch chan T, v T) {
	select {
	case <-ch:
	default:
	}
	ch <- v
}

func (s *session) accept(f *wire.Frame) error {
	var head wire.Request
	if err := f.Request(&head); err != nil {
		return err
	}
	x := s.spare.Get().(*exchange)
	x.request.reset(s.conn, f, &head)
	x.reply.reset(s.conn, &x.request)
	s.mu.Lock()
	busy := len(s.running)
	admitted := busy < s.opts.MaxThreads && !s.stopping
	if admitted {
		s.running[f.Stream] = x
	}
	s.mu.Unlock()
	if !admitted {
		s.conn.SendError(f.Stream, api.Refused(api.AppInUse, "the engine has no free thread"))
		return nil
	}
	if busy >= s.started {
		s.started++
		s.threads.Go(s.thread)
	}
	s.work <- x
	return nil
}

// forward passes a frame to its request. One for a request that has ended is late, and harmless.
func (s *session) forward(f *wire.Frame) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	x := s.running[f.Stream]
	switch {
	case x == nil:
		return nil
	case f.Type == wire.TypeData:
		return x.request.receive(f)
	case f.Type == wire.TypeCredit:
		n, err := f.Credit()
		x.request.grant(n)
		return err
	}
	x.request.cancel(context.Canceled)
	return nil
}

func (s *session) cancelAll(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, x := range s.running {
		x.request.cancel(cause)
	}
}

func (s *session) thread() {
	for x := range s.work {
		s.handle(x)
		x.reply.settle()
		s.conn.WaitRoom()
		// The last frame frees the thread, so the next request can follow it at once.
		s.mu.Lock()
		delete(s.running, x.request.ID)
		x.reply.finish()
		if s.stopping && len(s.running) == 0 {
			offer(s.idle, struct{}{})
		}
		s.mu.Unlock()
		x.request.cancel(context.Canceled)
		s.spare.Put(x)
	}
}

func (s *session) handle(x *exchange) {
	defer func() {
		if p := recover(); p != nil {
			s.opts.Logf("request %d: panic: %v\n%s", x.request.ID, p, debug.Stack())
			x.reply.Abort(errors.New("its handler panicked; see the engine's output"))
		}
	}()
	s.handler(&x.reply, &x.request)
}
