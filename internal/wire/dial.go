package wire

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/secure"
)

// The upgrade that starts a link.
const (
	Path       = "/link"
	Protocol   = "mrb/1"
	HeaderRole = "Mrb-Role"
)

// Role is what the dialling end of a link is. The upgrade fixes it.
type Role string

// The roles.
const (
	RoleRequester Role = "requester"
	RoleEngine    Role = "engine"
	RoleBroker    Role = "broker" // asks a loader for an engine
	RoleTunnel    Role = "tunnel" // asks a loader for plain bytes to and from a lent HTTP engine
)

// DefaultTimeout is the CommTimeout of an end that has no mgrb.ini.
const DefaultTimeout = 10 * time.Second

// Dialer opens links.
type Dialer struct {
	Address       string
	TLS           *tls.Config // nil for a plain connection
	Role          Role
	Authorization string
	Header        api.Header
	Timeout       time.Duration // for the upgrade, and for a blocked write
}

// Basic returns the Authorization value of a name and password, or "" if there are neither.
func Basic(user, password string) string {
	if user == "" && password == "" {
		return ""
	}
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

// Dial opens a link. If the broker refuses, the error is its api.Error.
func (d Dialer) Dial(ctx context.Context) (*Conn, error) {
	conn, in, err := d.Upgrade(ctx)
	if err != nil {
		return nil, err
	}
	return NewConn(conn, in, d.Timeout), nil
}

// Upgrade returns the upgraded connection, and the reader to read it with.
func (d Dialer) Upgrade(ctx context.Context) (net.Conn, io.Reader, error) {
	ctx, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	conn, err := secure.Dial(ctx, d.Address, d.TLS, d.Timeout)
	if err != nil {
		return nil, nil, err
	}
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	in := bufio.NewReader(conn)
	err = d.handshake(conn, in)
	if !keep() {
		err = fmt.Errorf("open a link to %s: %w", d.Address, ctx.Err())
	}
	if err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, in, nil
}

func (d Dialer) handshake(conn net.Conn, in *bufio.Reader) error {
	head := api.Header("GET " + Path + " HTTP/1.1\r\n")
	head.Add("Host", d.Address)
	head.Add("Connection", "Upgrade")
	head.Add("Upgrade", Protocol)
	head.Add(HeaderRole, string(d.Role))
	if d.Authorization != "" {
		head.Add("Authorization", d.Authorization)
	}
	if _, err := conn.Write(append(append(head, d.Header...), "\r\n"...)); err != nil {
		return err
	}
	resp, err := http.ReadResponse(in, nil)
	if errors.Is(err, secure.ErrHandshake) {
		return err
	} else if err != nil {
		return fmt.Errorf("%s is not an mrb broker: %w", d.Address, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusSwitchingProtocols {
		return nil
	}
	refusal := new(api.Error)
	if json.NewDecoder(io.LimitReader(resp.Body, MaxHead)).Decode(refusal) != nil || refusal.Code == 0 {
		return fmt.Errorf("%s is not an mrb broker: it answered %s", d.Address, resp.Status)
	}
	return refusal
}
