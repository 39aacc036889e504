package certs

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"
)

// list is a revocation list whose signature has been checked.
type list struct {
	issuer  *x509.Certificate
	revoked map[string]bool // by serial number
	due     time.Time       // of its next update, or zero
}

func (l *list) expired(now time.Time) bool { return !l.due.IsZero() && now.After(l.due) }

func sameIssuer(a, b *x509.Certificate) bool {
	return bytes.Equal(a.RawSubject, b.RawSubject) && bytes.Equal(a.RawSubjectPublicKeyInfo, b.RawSubjectPublicKeyInfo)
}

// hasParent reports whether another issuer of ClientCA has signed c.
func (s *Set) hasParent(c *x509.Certificate) bool {
	return slices.ContainsFunc(s.issuers, func(parent *x509.Certificate) bool {
		return !sameIssuer(parent, c) && bytes.Equal(c.RawIssuer, parent.RawSubject) && c.CheckSignatureFrom(parent) == nil
	})
}

func (s *Set) readLists(text []byte) error {
	all := blocks(text, "X509 CRL")
	if all == nil {
		all = [][]byte{text}
	}
	for _, der := range all {
		crl, err := x509.ParseRevocationList(der)
		if err != nil {
			return fmt.Errorf("it is not a version 2 revocation list in PEM or DER form: %w", err)
		}
		signer := slices.IndexFunc(s.issuers, func(c *x509.Certificate) bool {
			return bytes.Equal(crl.RawIssuer, c.RawSubject) && crl.CheckSignatureFrom(c) == nil
		})
		if signer < 0 {
			return fmt.Errorf("no certificate in ClientCA has signed the list of %q; add that issuer there", crl.Issuer)
		}
		l := &list{issuer: s.issuers[signer], revoked: map[string]bool{}, due: crl.NextUpdate}
		for _, entry := range crl.RevokedCertificateEntries {
			l.revoked[entry.SerialNumber.String()] = true
		}
		if s.lists = append(s.lists, l); l.expired(time.Now()) {
			s.Warnings = append(s.Warnings, fmt.Sprintf("[TLS] CRL %s: the list of %q has expired; without a newer one, its certificates are refused", s.CRL, crl.Issuer))
		}
	}
	return nil
}

// Verify judges what a client has shown, which may be nothing. The answer holds
// for this Set until the time returned, or for good if that is zero.
func (s *Set) Verify(shown []*x509.Certificate, now time.Time) (until time.Time, err error) {
	switch {
	case len(shown) == 0 && s.Required():
		return until, errors.New("it has shown no certificate, and ClientAuth is required")
	case len(shown) == 0:
		return until, nil
	case s.roots == nil: // to the library, nil is the system's roots
		return until, errors.New("there is no ClientCA to verify its certificate")
	}
	opts := x509.VerifyOptions{Roots: s.roots, Intermediates: s.intermediates.Clone(), CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	if s.CheckPurpose {
		opts.KeyUsages[0] = x509.ExtKeyUsageClientAuth
	}
	for _, c := range shown[1:] {
		opts.Intermediates.AddCert(c)
	}
	chains, err := shown[0].Verify(opts)
	for _, chain := range chains {
		if until, err = s.checkChain(chain, now); err == nil {
			return until, nil
		}
	}
	return until, fmt.Errorf("certificate %.200q: %w", shown[0].Subject, err)
}

func (s *Set) checkChain(chain []*x509.Certificate, now time.Time) (until time.Time, err error) {
	var ends []time.Time
	for i, c := range chain {
		ends = append(ends, c.NotAfter)
		if s.CRL == "" || i > 0 && (!s.CheckWholeChain || i == len(chain)-1) {
			continue
		}
		due, err := s.checkLists(c, chain[min(i+1, len(chain)-1)], now)
		if err != nil {
			return until, err
		} else if !due.IsZero() {
			ends = append(ends, due)
		}
	}
	return slices.MinFunc(ends, time.Time.Compare), nil
}

// checkLists refuses c without a current list of its issuer's: whoever can keep a
// new list away must not gain by it.
func (s *Set) checkLists(c, issuer *x509.Certificate, now time.Time) (due time.Time, err error) {
	err = fmt.Errorf("CRL has no list of %q, or only one that has expired", issuer.Subject)
	for _, l := range s.lists {
		switch {
		case !sameIssuer(l.issuer, issuer):
		case l.revoked[c.SerialNumber.String()]:
			return due, fmt.Errorf("%q is revoked", c.Subject)
		case !l.expired(now):
			due, err = l.due, nil
		}
	}
	return due, err
}

// Name writes the subject or issuer of a parsed certificate as RFC 2253 does. Unlike
// pkix.Name, it keeps every attribute and their order, so different names stay different.
func Name(raw []byte) string {
	var name pkix.RDNSequence
	if _, err := asn1.Unmarshal(raw, &name); err != nil {
		return "#" + hex.EncodeToString(raw)
	}
	return name.String()
}
