package front

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"
)

// This file accepts connections, as many as leave descriptors for the engines and the store.

const (
	acceptPause  = 50 * time.Millisecond
	warnInterval = time.Minute
)

// entrance is where a connection has come in.
type entrance struct {
	inside     bool // on the port after BrokerPort
	onThisHost bool
}

func addressOf(a net.Addr) netip.Addr {
	parsed, _ := netip.ParseAddrPort(a.String())
	return parsed.Addr().Unmap().WithZone("")
}

// seats counts the open connections. All together get three quarters of the descriptors, BrokerPort
// half, and other hosts an eighth on the inside port, so that this host always gets in there.
type seats struct {
	mu                  sync.Mutex
	all, outside, guest int
}

// take counts a connection, unless its share of the descriptors is used up.
func (s *seats) take(e entrance, descriptors int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.all >= descriptors/4*3 || !e.inside && s.outside >= descriptors/2 || e.isGuest() && s.guest >= descriptors/8 {
		return false
	}
	s.add(e, 1)
	return true
}

func (s *seats) leave(e entrance) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.add(e, -1)
}

func (s *seats) add(e entrance, n int) {
	if s.all += n; !e.inside {
		s.outside += n
	} else if e.isGuest() {
		s.guest += n
	}
}

func (e entrance) isGuest() bool { return e.inside && !e.onThisHost }

// listener is for one goroutine.
type listener struct {
	net.Listener
	front  *Front
	inside bool
	warned time.Time
}

// Accept outlasts a lack of descriptors, which would end fasthttp's Serve.
func (l *listener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil, io.EOF
		} else if err != nil {
			l.warn("Cannot accept connections for now: %v", err)
			time.Sleep(acceptPause)
			continue
		}
		from := addressOf(accepted.RemoteAddr())
		if e := (entrance{l.inside, from.IsLoopback() || from == addressOf(accepted.LocalAddr())}); l.awaitSeat(e) {
			return l.front.adopt(accepted, e), nil
		}
		accepted.Close()
	}
}

// awaitSeat gives up at shutdown, and at once for another host on the inside port, behind which this host would wait.
func (l *listener) awaitSeat(e entrance) bool {
	for !l.front.seats.take(e, descriptorLimit()) {
		l.warn("%v has all the connections that a limit of %d descriptors allows; raise ulimit -Hn or LimitNOFILE if they are wanted", l.Addr(), descriptorLimit())
		if e.isGuest() || l.front.ctx.Err() != nil {
			return false
		}
		time.Sleep(acceptPause)
	}
	return true
}

func (l *listener) warn(format string, args ...any) {
	if time.Since(l.warned) > warnInterval {
		l.warned = time.Now()
		l.front.Monitor.Logger().Warn().Msgf(format, args...)
	}
}
