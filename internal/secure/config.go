package secure

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"github.com/mrb-broker/mrb/api"
)

// Files names a client's PEM files. Each that is "" comes from its variable.
type Files struct{ CA, Cert, Key string }

// For returns how to dial broker: as given if that is not nil, else as the
// variables say if its address asks for TLS, and else nil, which is plain.
func For(broker api.Broker, given *tls.Config) (*tls.Config, error) {
	if given != nil || !broker.TLS {
		return given, nil
	}
	return Files{}.Config()
}

// Config verifies a broker against CA, or without one against the system's roots.
func (f Files) Config() (*tls.Config, error) {
	config := new(tls.Config)
	if ca := cmp.Or(f.CA, os.Getenv(api.EnvCA)); ca != "" {
		text, err := os.ReadFile(ca)
		if config.RootCAs = x509.NewCertPool(); err == nil && !config.RootCAs.AppendCertsFromPEM(text) {
			err = fmt.Errorf("%s holds no certificate in PEM form", ca)
		}
		if err != nil {
			return nil, fmt.Errorf("--ca or $%s: %w", api.EnvCA, err)
		}
	}
	cert, key := cmp.Or(f.Cert, os.Getenv(api.EnvCert)), cmp.Or(f.Key, os.Getenv(api.EnvKey))
	if cert == "" && key != "" {
		return nil, errors.New("a key needs its certificate; give --cert or $" + api.EnvCert)
	} else if cert == "" {
		return config, nil
	}
	key = cmp.Or(key, cert)
	// Each handshake reads the files, so an engine that runs for months shows the renewed ones.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("the certificate %s (--cert or $%s) with the key %s (--key or $%s): %w", cert, api.EnvCert, key, api.EnvKey, err)
		}
		return &pair, nil
	}
	_, err := config.GetClientCertificate(nil)
	return config, err
}
