// Package certs holds the files of [TLS]: it loads them, follows their changes, and
// decides which client certificates are good.
package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/mrb-broker/mrb/ini"
)

// Set is the files of [TLS] as they were at one time. It never changes.
type Set struct {
	ini.TLS
	Server   *tls.Config // nil without a Certificate. Its sessions resume under no other Set.
	Client   *tls.Config // for a loader
	Warnings []string

	roots, intermediates *x509.CertPool
	issuers              []*x509.Certificate
	lists                []*list
}

// Load reads the files. An error names the key and its file.
func Load(cfg ini.TLS) (*Set, error) {
	s := &Set{TLS: cfg, Client: &tls.Config{MinVersion: tls.VersionTLS12}}
	if cfg.MinVersion == "1.3" {
		s.Client.MinVersion = tls.VersionTLS13
	}
	for _, file := range []struct {
		key, path string
		read      func([]byte) error
	}{
		{"CA", cfg.CA, s.readCA},
		{"Certificate", cfg.Certificate, s.readCertificate},
		{"ClientCA", cfg.ClientCA, s.readClientCA},
		{"CRL", cfg.CRL, s.readLists},
	} {
		if file.path == "" {
			continue
		}
		text, err := os.ReadFile(file.path)
		if err == nil {
			err = file.read(text)
		}
		if err != nil {
			return nil, fmt.Errorf("[TLS] %s %s: %w", file.key, file.path, err)
		}
	}
	return s, nil
}

// Required reports whether a client must show a certificate.
func (s *Set) Required() bool { return s.ClientAuth == "required" }

func (s *Set) readCA(text []byte) error {
	authorities, err := parseCertificates(text)
	if err != nil {
		return err
	}
	if s.Client.RootCAs, err = x509.SystemCertPool(); err != nil {
		return err
	}
	for _, c := range authorities {
		s.Client.RootCAs.AddCert(c)
	}
	return nil
}

func (s *Set) readCertificate(text []byte) error {
	chain, err := parseCertificates(text)
	if err != nil {
		return err
	}
	var pair tls.Certificate
	path := cmp.Or(s.Key, s.Certificate)
	key, err := os.ReadFile(path)
	if err == nil {
		pair, err = tls.X509KeyPair(text, key)
	}
	if err != nil {
		return fmt.Errorf("with Key %s: %w", path, err)
	}
	if end := chain[0].NotAfter; time.Now().After(end) {
		s.Warnings = append(s.Warnings, fmt.Sprintf("[TLS] Certificate %s expired at %s, so clients refuse it; renew it", s.Certificate, end.Format(time.RFC3339)))
	}
	s.Client.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	s.Server = &tls.Config{
		Certificates: []tls.Certificate{pair}, MinVersion: s.Client.MinVersion, NextProtos: []string{"http/1.1", "http/1.0"},
		DynamicRecordSizingDisabled: true, // a record is a system call
	}
	return nil
}

func (s *Set) readClientCA(text []byte) (err error) {
	if s.Server == nil {
		return errors.New("it needs a Certificate")
	}
	if s.issuers, err = parseCertificates(text); err != nil {
		return err
	}
	s.roots, s.intermediates, s.Server.ClientCAs = x509.NewCertPool(), x509.NewCertPool(), x509.NewCertPool()
	for _, c := range s.issuers {
		// As a root, an issuer would end every chain, and its own revocation would go unseen.
		if s.Server.ClientCAs.AddCert(c); s.hasParent(c) {
			s.intermediates.AddCert(c)
		} else {
			s.roots.AddCert(c)
		}
	}
	if s.Server.ClientAuth = tls.RequestClientCert; s.Required() {
		s.Server.ClientAuth = tls.RequireAnyClientCert
	}
	// Unlike the library's own check, this one also runs for a resumed session.
	s.Server.VerifyConnection = func(state tls.ConnectionState) error {
		_, err := s.Verify(state.PeerCertificates, time.Now())
		return err
	}
	return nil
}

func parseCertificates(text []byte) ([]*x509.Certificate, error) {
	var all []*x509.Certificate
	for _, der := range blocks(text, "CERTIFICATE") {
		c, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, err
		}
		all = append(all, c)
	}
	if all == nil {
		return nil, errors.New("it holds no certificate in PEM form")
	}
	return all, nil
}

func blocks(text []byte, kind string) (all [][]byte) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == kind {
			all = append(all, block.Bytes)
		}
	}
	return all
}
