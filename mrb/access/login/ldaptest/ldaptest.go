// Package ldaptest runs OpenLDAP's slapd on loopback for a test.
package ldaptest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-ldap/ldap/v3"

	"github.com/mrb-broker/mrb/internal/need"
)

// The settings that fit every Server. Only BindDN may search.
const (
	BaseDN       = "dc=example,dc=org"
	UserDN       = "uid={user}," + BaseDN
	BindDN       = "cn=admin," + BaseDN
	BindPassword = "admin-secret"
)

// It takes a DN with an empty password for an anonymous bind, as Active Directory does.
const config = `include /etc/ldap/schema/core.schema
modulepath /usr/lib/ldap
moduleload back_mdb
allow bind_anon_dn
TLSCertificateFile "%[1]s/certificate.pem"
TLSCertificateKeyFile "%[1]s/key.pem"
database mdb
dbnosync
directory "%[1]s"
suffix "` + BaseDN + `"
rootdn "` + BindDN + `"
rootpw ` + BindPassword + `
access to * by * auth
`

// Server is a running slapd. Its certificate is for 127.0.0.1 alone.
type Server struct {
	URL, SecureURL string // ldap://, which offers StartTLS, and ldaps://
	CAFile         string
	// Stop ends the server, as the test's end does.
	Stop func()

	t     testing.TB
	admin *ldap.Conn
}

// Start returns a server without users.
func Start(t testing.TB) *Server {
	t.Helper()
	program, dir := need.Program(t, "slapd"), t.TempDir()
	s := &Server{t: t, CAFile: filepath.Join(dir, "certificate.pem")}
	s.must(os.WriteFile(filepath.Join(dir, "slapd.conf"), fmt.Appendf(nil, config, dir), 0o600))
	s.writeCertificate(filepath.Join(dir, "key.pem"))
	err := s.launch(program, dir)
	for try := 0; err != nil && try < 3; try++ { // another test may have taken a port
		err = s.launch(program, dir)
	}
	s.must(err)
	t.Cleanup(func() { s.admin.Close() })
	s.must(s.admin.Bind(BindDN, BindPassword))
	s.add(BaseDN, map[string][]string{"objectClass": {"organization", "dcObject"}, "o": {"example"}, "dc": {"example"}})
	return s
}

func (s *Server) launch(program, dir string) error {
	s.URL, s.SecureURL = "ldap://"+s.freeAddress(), "ldaps://"+s.freeAddress()
	var output strings.Builder
	cmd := exec.Command(program, "-d", "none", "-f", filepath.Join(dir, "slapd.conf"), "-h", s.URL+" "+s.SecureURL)
	cmd.Stderr = &output
	s.must(cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the output tells more
		close(exited)
	}()
	s.Stop = sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // it may have ended
		<-exited
	})
	s.t.Cleanup(s.Stop)
	for limit := time.After(time.Minute); ; {
		select {
		case <-exited:
			return fmt.Errorf("slapd ended: %s", output.String())
		case <-limit:
			return errors.New("slapd does not listen")
		case <-time.After(10 * time.Millisecond):
		}
		if conn, err := ldap.DialURL(s.URL); err == nil {
			s.admin = conn
			return nil
		}
	}
}

// Add makes a user whose uid is name and whose sn is surname.
func (s *Server) Add(name, surname, password string) {
	s.t.Helper()
	s.add(dn(name), map[string][]string{
		"objectClass": {"person", "uidObject"}, "uid": {name}, "cn": {name}, "sn": {surname}, "userPassword": {password},
	})
}

// Delete removes a user.
func (s *Server) Delete(name string) {
	s.t.Helper()
	s.must(s.admin.Del(ldap.NewDelRequest(dn(name), nil)))
}

func dn(name string) string { return strings.Replace(UserDN, "{user}", ldap.EscapeDN(name), 1) }

func (s *Server) add(dn string, attributes map[string][]string) {
	s.t.Helper()
	request := ldap.NewAddRequest(dn, nil)
	for name, values := range attributes {
		request.Attribute(name, values)
	}
	s.must(s.admin.Add(request))
}

func (s *Server) freeAddress() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	defer listener.Close()
	return listener.Addr().String()
}

func (s *Server) writeCertificate(keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.must(err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "slapd"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	s.must(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	s.must(err)
	s.must(os.WriteFile(s.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	s.must(os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
