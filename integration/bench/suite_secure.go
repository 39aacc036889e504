package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/crypto/bcrypt"
)

const (
	groupTarget = 0.9 // times the open rate
	user        = "ann"
	password    = "not-a-secret"
	certificate = "certificate.pem" // with its key
)

const groupConfig = "[LOGIN]\nUsersFile = users\n[CLIENT_GROUP callers]\nUsers = " + user + "\nCanCall = " + application + "\n"

func secureSuite(ctx context.Context, b *bench) {
	b.section("Groups and TLS", "Two native engines, and bodies of 128 bytes. A member of a group gives a password from the users file, over HTTP with each request. "+
		"TLS is version 1.3 with a P-256 certificate and, where the processor has AES, AES-128-GCM. On every side it covers the callers' connections, "+
		"and not those of engines, servers or responders on the same host. Over TLS, wrk runs for a second longer, and its handshakes count.")
	openLink := overLink("Link, open", "", "call")
	memberLink := &side{name: "Link, in a group", run: func(s *scope, w work, _ settings) (result, error) {
		broker, err := startWithGroup(s)
		if err != nil {
			return result{}, err
		}
		broker.password = password
		return broker.bench(w, "call", "--target", application, "--user", user)
	}}
	openHTTP := &side{name: "HTTP, open", knobs: []knob{threads(wrkThreads)}, run: wrkToBroker("http://", func(s *scope) (*broker, error) { return startNative(s, "") })}
	memberHTTP := &side{name: "HTTP, in a group", like: openHTTP, run: wrkToBroker("http://"+user+":"+password+"@", startWithGroup)}

	natsTLS := natsRequestReplyWith("NATS over TLS", func(s *scope) (string, []nats.Option) {
		config := s.certify()
		return "allow_non_tls: true\ntls { cert_file: " + certificate + ", key_file: " + certificate + " }", []nats.Option{nats.Secure(config)}
	})
	linkTLS := &side{name: "Link over TLS", run: func(s *scope, w work, _ settings) (result, error) {
		broker, err := startWithTLS(s)
		if err != nil {
			return result{}, err
		}
		return broker.bench(w, "call", "--target", application, "--ca", certificate)
	}}
	haproxyTLS := underWrk("HAProxy over TLS", func(s *scope, set settings) (string, error) {
		s.certify()
		return haproxyToEchoes(s, set)
	}, threads(haproxyThreads))
	httpTLS := &side{name: "HTTP over TLS", like: haproxyTLS, run: wrkToBroker("https://", startWithTLS)}

	defer b.rateTable()()
	for _, callers := range []int{64, 256} {
		b.compare(ctx, callers, smallBody, match{memberLink, openLink, groupTarget}, match{memberHTTP, openHTTP, groupTarget},
			match{linkTLS, natsTLS, linkTarget}, match{httpTLS, haproxyTLS, nativeTarget})
	}
}

// wrkToBroker loads a broker at a URL that begins with prefix.
func wrkToBroker(prefix string, start func(*scope) (*broker, error)) func(*scope, work, settings) (result, error) {
	return func(s *scope, w work, set settings) (result, error) {
		b, err := start(s)
		if err != nil {
			return result{}, err
		}
		return runWrk(s, w, set, prefix+b.address+appPath)
	}
}

// startWithGroup fails if the application is open all the same.
func startWithGroup(s *scope) (*broker, error) {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
	if err != nil {
		return nil, err
	}
	s.write("users", "%s:%s\n", user, hash)
	b, err := startNative(s, groupConfig)
	if err != nil {
		return nil, err
	}
	if _, _, err := fetch(s, http.MethodGet, b.url(appPath), nil); err == nil {
		return nil, errors.New("the broker has served a caller who is in no group")
	}
	return b, nil
}

func startWithTLS(s *scope) (*broker, error) {
	s.certify()
	return startNative(s, "[TLS]\nCertificate = "+certificate+"\nKey = "+certificate+"\nMinVersion = 1.3")
}

// certify writes a certificate for 127.0.0.1 that signs itself, and makes the scope's
// proxy and its callers use it. A failure aborts the scope.
func (s *scope) certify() *tls.Config {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "bench"}, IPAddresses: []net.IP{{127, 0, 0, 1}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // the system's randomness does not fail
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err = errors.Join(err, keyErr); err != nil {
		s.abort(err)
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	s.write(certificate, "%s%s", text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
	s.tls = &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS13}
	s.tls.RootCAs.AppendCertsFromPEM(text)
	return s.tls
}
