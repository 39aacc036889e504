// Package secure is TLS as both ends of a connection to a broker use it.
package secure

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/mrb-broker/mrb/internal/socket"
	"github.com/mrb-broker/mrb/internal/stall"
)

// Conn is a TLS connection. A write that has timed out would corrupt it, so it ignores
// write deadlines, and fails a write that stalls by itself, below TLS.
type Conn struct{ *tls.Conn }

// Server returns the broker's end of conn, before its handshake.
func Server(conn net.Conn, config *tls.Config, commTimeout time.Duration) Conn {
	return Conn{tls.Server(newCarrier(conn, commTimeout), config)}
}

// Close never waits for the peer. An orderly end calls CloseWrite first.
func (c Conn) Close() error { return c.NetConn().Close() }

// carrier is the connection below TLS.
type carrier struct {
	net.Conn
	out stall.Writer
}

func newCarrier(conn net.Conn, limit time.Duration) *carrier {
	return &carrier{conn, stall.Writer{Conn: conn, Limit: limit}}
}

func (c *carrier) Write(p []byte) (int, error)      { return c.out.Write(p) }
func (c *carrier) SetWriteDeadline(time.Time) error { return nil }
func (c *carrier) SetDeadline(t time.Time) error    { return c.SetReadDeadline(t) }

// Dial connects to a broker within timeout, over TLS unless config is nil.
func Dial(ctx context.Context, address string, config *tls.Config, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	if conn = socket.Quicken(conn); config == nil {
		return conn, nil
	}
	config = config.Clone()
	config.MinVersion, config.NextProtos = max(config.MinVersion, tls.VersionTLS12), nil
	config.DynamicRecordSizingDisabled = true // a record is a system call
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(address) // it has just been dialled
	}
	c := dialled{Conn{tls.Client(newCarrier(conn, timeout), config)}}
	if err := c.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, explain(err)
	}
	return c, nil
}

// dialled is a client's end. Under TLS 1.3 it learns only by reading that its certificate was refused.
type dialled struct{ Conn }

func (c dialled) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		err = explain(err)
	}
	return n, err
}

// ErrHandshake is in the chain of an error when something answered, but the two ends did not agree on TLS.
var ErrHandshake = errors.New("TLS failed")

// explain adds what to do to an error of TLS, and returns any other as it is.
func explain(err error) error {
	var advice string
	alert, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.As(err, new(tls.RecordHeaderError)):
		advice = "the broker does not speak TLS; give it a Certificate in [TLS], or dial it without tls://"
	case errors.As(err, new(x509.UnknownAuthorityError)):
		advice = "name the authority of the broker's certificate with --ca or $MRB_CA or, between brokers, with CA in [TLS]"
	case errors.As(err, new(x509.HostnameError)):
		advice = "dial the broker by a name that its certificate has, or add this one to the certificate"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		advice = "the broker needs another certificate"
	case alert != nil && alert.Op == "remote error":
		advice = "the broker has refused, and its log says why; a client certificate is given with --cert and --key, or $MRB_CERT and $MRB_KEY"
	default:
		return err
	}
	return fmt.Errorf("%w (%w): %s", ErrHandshake, err, advice)
}
