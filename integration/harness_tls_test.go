package integration

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// credential is a certificate that a test has made. Its file holds its key too.
type credential struct {
	t    *testing.T
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
	pem  string // the certificate alone
	file string
}

// newAuthority makes a root.
func newAuthority(t *testing.T, name string) *credential {
	return (&credential{t: t}).issue(name, asAuthority)
}

func asAuthority(c *x509.Certificate) {
	c.IsCA, c.BasicConstraintsValid, c.KeyUsage, c.ExtKeyUsage = true, true, x509.KeyUsageCertSign|x509.KeyUsageCRLSign, nil
}

// issue makes a certificate for a client, or a broker at 127.0.0.1, unless changes say otherwise.
func (ca *credential) issue(name string, changes ...func(*x509.Certificate)) *credential {
	t := ca.t
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{{127, 0, 0, 1}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, change := range changes {
		change(template)
	}
	if ca.cert == nil {
		ca = &credential{cert: template, key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.cert, key.Public(), ca.key)
	check(t, err)
	c := &credential{t: t, key: key, pem: asPEM("CERTIFICATE", der), file: filepath.Join(t.TempDir(), name+".pem")}
	c.cert, err = x509.ParseCertificate(der)
	check(t, err)
	check(t, os.WriteFile(c.file, []byte(c.pem+c.keyPEM()), 0o600))
	return c
}

func asPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func (ca *credential) keyPEM() string {
	der, err := x509.MarshalPKCS8PrivateKey(ca.key)
	check(ca.t, err)
	return asPEM("PRIVATE KEY", der)
}

// revoke returns a revocation list in DER form that is good for so long.
func (ca *credential) revoke(life time.Duration, revoked ...*credential) []byte {
	list := &x509.RevocationList{Number: big.NewInt(1), ThisUpdate: time.Now().Add(-time.Hour), NextUpdate: time.Now().Add(life)}
	for _, c := range revoked {
		list.RevokedCertificateEntries = append(list.RevokedCertificateEntries, x509.RevocationListEntry{SerialNumber: c.cert.SerialNumber, RevocationTime: list.ThisUpdate})
	}
	der, err := x509.CreateRevocationList(rand.Reader, list, ca.cert, ca.key)
	check(ca.t, err)
	return der
}

// trusted is a client's TLS that trusts ca, and shows own unless that is nil.
func (ca *credential) trusted(own *credential) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	if config.RootCAs.AddCert(ca.cert); own != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &tls.Certificate{Certificate: [][]byte{own.cert.Raw}, PrivateKey: own.key}, nil
		}
	}
	return config
}

// tlsSection goes with prepareTLS. More keys of [TLS] may follow it.
const tlsSection = "\n[TLS]\nCertificate = broker.pem\nKey = broker.key\n"

// prepareTLS is prepare, with a certificate from ca, and with ca in ca.pem.
func prepareTLS(ca *credential, config string) *broker {
	b := prepare(ca.t, config)
	b.present(ca.issue("broker"))
	b.write("ca.pem", ca.pem)
	return b
}

func startTLS(ca *credential, config string) *broker {
	b := prepareTLS(ca, config)
	b.start()
	return b
}

func (b *broker) present(c *credential) {
	b.write("broker.pem", c.pem)
	b.write("broker.key", c.keyPEM())
}
