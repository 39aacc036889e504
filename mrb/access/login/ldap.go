package login

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/go-ldap/ldap/v3"

	"github.com/mrb-broker/mrb/ini"
)

const userMark = "{user}"

// ldapServer checks a password by binding as its user, on a connection for that check alone.
type ldapServer struct {
	ini.LDAP
	address string
	ldaps   bool
	tls     *tls.Config
}

// newLDAP returns nil if LDAP is off.
func newLDAP(cfg ini.LDAP) (*ldapServer, error) {
	if cfg.URL == "" {
		return nil, nil
	}
	u, err := url.Parse(cfg.URL)
	if err != nil || u.Hostname() == "" || u.Scheme != "ldap" && u.Scheme != "ldaps" {
		return nil, errors.New("[LDAP] URL: write ldap://HOST[:PORT] or ldaps://HOST[:PORT]")
	}
	s := &ldapServer{LDAP: cfg, ldaps: u.Scheme == "ldaps", tls: &tls.Config{ServerName: u.Hostname(), MinVersion: tls.VersionTLS12}}
	port := ldap.DefaultLdapPort
	if s.ldaps {
		port = ldap.DefaultLdapsPort
	}
	s.address = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
	if cfg.UserDN == "" {
		if _, err := ldap.CompileFilter(s.filter("name")); err != nil {
			return nil, fmt.Errorf("[LDAP] Filter: write one like (uid={user}): %w", err)
		}
	}
	if cfg.CAFile != "" {
		pem, err := os.ReadFile(cfg.CAFile)
		if err != nil {
			return nil, fmt.Errorf("[LDAP] CAFile: %w", err)
		}
		if s.tls.RootCAs = x509.NewCertPool(); !s.tls.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("[LDAP] CAFile: %s holds no PEM certificate", cfg.CAFile)
		}
	}
	return s, nil
}

func (s *ldapServer) filter(name string) string {
	return strings.ReplaceAll(s.Filter, userMark, ldap.EscapeFilter(name))
}

// check returns nil, ErrWrong or ErrUnavailable, within Timeout.
func (s *ldapServer) check(ctx context.Context, name, password string) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	err := s.bind(ctx, name, password)
	switch {
	case err == nil || errors.Is(err, ErrWrong):
		return err
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("%w: %s did not answer within %v", ErrUnavailable, s.address, s.Timeout)
	}
	return fmt.Errorf("%w: %s: %w", ErrUnavailable, s.address, err)
}

func (s *ldapServer) bind(ctx context.Context, name, password string) error {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", s.address)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	stream := socket
	if s.ldaps {
		secured := tls.Client(socket, s.tls)
		if err := secured.Handshake(); err != nil {
			socket.Close()
			return err
		}
		stream = secured
	}
	conn := ldap.NewConn(stream, s.ldaps)
	conn.Start()
	defer conn.Close()
	if s.StartTLS && !s.ldaps {
		if err := conn.StartTLS(s.tls); err != nil {
			return fmt.Errorf("StartTLS: %w", err)
		}
	}
	dn, err := s.find(conn, name)
	if err != nil {
		return err
	}
	err = conn.Bind(dn, password)
	// Servers differ in how they refuse an unknown, locked or expired account.
	if ldap.IsErrorAnyOf(err, ldap.LDAPResultInvalidCredentials, ldap.LDAPResultNoSuchObject, ldap.LDAPResultInvalidDNSyntax,
		ldap.LDAPResultInappropriateAuthentication, ldap.LDAPResultConstraintViolation, ldap.LDAPResultUnwillingToPerform) {
		return ErrWrong
	}
	return err
}

// find returns the DN of the one entry that has the name.
func (s *ldapServer) find(conn *ldap.Conn, name string) (string, error) {
	if s.UserDN != "" {
		return strings.ReplaceAll(s.UserDN, userMark, ldap.EscapeDN(name)), nil
	}
	if s.BindDN != "" {
		if err := conn.Bind(s.BindDN, s.BindPassword); err != nil {
			return "", fmt.Errorf("bind as BindDN: %w", err)
		}
	}
	found, err := conn.Search(&ldap.SearchRequest{
		BaseDN: s.BaseDN, Scope: ldap.ScopeWholeSubtree, Filter: s.filter(name),
		SizeLimit: 2, Attributes: []string{"1.1"}, // which asks for none
	})
	if err != nil && !ldap.IsErrorWithCode(err, ldap.LDAPResultSizeLimitExceeded) {
		return "", fmt.Errorf("search BaseDN: %w", err)
	}
	if err != nil || len(found.Entries) != 1 || found.Entries[0].DN == "" {
		return "", ErrWrong
	}
	return found.Entries[0].DN, nil
}
