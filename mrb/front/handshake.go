package front

import (
	"bytes"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/mrb-broker/mrb/internal/secure"
	"github.com/mrb-broker/mrb/mrb/certs"
)

// handshakeByte begins every TLS connection, and no HTTP request.
const handshakeByte = 0x16

var errNoTLS = errors.New("it looks like TLS, and this broker has no Certificate in [TLS]")

// eitherConn is a connection to a broker that has a certificate. It is plain until
// a handshake has succeeded.
type eitherConn struct {
	net.Conn
	session atomic.Pointer[session]
}

// session is what a handshake has settled.
type session struct {
	secure.Conn
	version         uint16
	shown           []*x509.Certificate
	subject, issuer string
	verdict         atomic.Pointer[verdict] // the last good one
	refused         atomic.Bool
}

// verdict is how long the client's certificate, or its lack of one, is known to be good.
type verdict struct {
	set   *certs.Set
	until time.Time
}

func (e *eitherConn) top() net.Conn {
	if s := e.session.Load(); s != nil {
		return &s.Conn
	}
	return e.Conn
}

func (e *eitherConn) Read(p []byte) (int, error)         { return e.top().Read(p) }
func (e *eitherConn) Write(p []byte) (int, error)        { return e.top().Write(p) }
func (e *eitherConn) SetDeadline(t time.Time) error      { return e.top().SetDeadline(t) }
func (e *eitherConn) SetWriteDeadline(t time.Time) error { return e.top().SetWriteDeadline(t) }

// session returns nil for a plain connection.
func (c *conn) session() *session {
	if c.either == nil {
		return nil
	}
	return c.either.session.Load()
}

func (c *conn) encrypted() bool { return c.session() != nil }

// certificate returns the RFC 2253 names of a client certificate that is verified, and still good.
func (c *conn) certificate() (subject, issuer string, ok bool) {
	s := c.session()
	if s == nil || len(s.shown) == 0 || s.refused.Load() {
		return "", "", false
	}
	return s.subject, s.issuer, true
}

// readFirst is a connection's first Read, which tells TLS from plain.
func (c *conn) readFirst(p []byte) (int, error) {
	if c.either == nil {
		n, err := c.Conn.Read(p)
		if n > 0 && p[0] == handshakeByte {
			return 0, errNoTLS
		}
		return n, err
	}
	set := c.front.Certs.Current()
	_ = c.SetReadDeadline(time.Now().Add(set.HandshakeTimeout)) // if it fails, so does the read
	n, err := c.socket.Read(p)
	if err != nil {
		return 0, io.EOF // there is no telling in what to answer
	}
	if p[0] != handshakeByte {
		return n, c.SetReadDeadline(time.Now().Add(headTimeout))
	}
	if err := c.handshake(set, bytes.Clone(p[:n])); err != nil {
		if c.linger = !errors.Is(err, os.ErrDeadlineExceeded); !errors.Is(err, io.EOF) {
			c.front.warnOfTLS(c, err)
		}
		return 0, io.EOF
	}
	_ = c.SetReadDeadline(time.Now().Add(headTimeout))
	return c.Conn.Read(p)
}

func (c *conn) handshake(set *certs.Set, hello []byte) error {
	s := &session{Conn: secure.Server(&replay{c.socket, hello}, set.Server, c.out.Limit)}
	if err := s.Handshake(); err != nil {
		return err
	}
	state := s.ConnectionState()
	if s.version, s.shown = state.Version, state.PeerCertificates; len(s.shown) > 0 {
		s.subject, s.issuer = certs.Name(s.shown[0].RawSubject), certs.Name(s.shown[0].RawIssuer)
	}
	c.either.session.Store(s)
	return s.check(c.front.Certs.Current()) // a review may have passed during the handshake
}

// check judges the session by set, unless it has been already.
func (s *session) check(set *certs.Set) error {
	now := time.Now()
	if v := s.verdict.Load(); v != nil && v.set == set && (v.until.IsZero() || now.Before(v.until)) {
		return nil
	}
	until, err := set.Verify(s.shown, now)
	if err == nil && s.version < set.Server.MinVersion {
		err = errors.New("its version is below MinVersion")
	}
	if err != nil {
		s.refused.Store(true)
		return err
	}
	s.verdict.Store(&verdict{set, until})
	return nil
}

// replay is a connection with what has been read of it put back.
type replay struct {
	net.Conn
	first []byte
}

func (r *replay) Read(p []byte) (int, error) {
	if len(r.first) == 0 {
		return r.Conn.Read(p)
	}
	n := copy(p, r.first)
	r.first = r.first[n:]
	return n, nil
}
