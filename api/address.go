package api

import (
	"fmt"
	"net"
	"strconv"
	"strings"
)

// DefaultPort is the default BrokerPort.
const DefaultPort = 5115

// The variables that tell a spawned engine, and the command line, of their broker.
const (
	EnvBroker      = "MRB_BROKER"
	EnvApplication = "MRB_APPLICATION"
	EnvToken       = "MRB_TOKEN"
	EnvPassword    = "MRB_PASSWORD"
	EnvCA          = "MRB_CA"
	EnvCert        = "MRB_CERT"
	EnvKey         = "MRB_KEY"
)

// The user names that go with PasswordSupervisor and PasswordQuery.
const (
	UserSupervisor = "supervisor"
	UserQuery      = "query"
)

// Broker names a broker by its host and BrokerPort.
type Broker struct {
	Host string
	Port int
	TLS  bool
}

// ParseBroker reads "host:port", "host", ":port" or "". What is left out is
// 127.0.0.1 or DefaultPort. "tls://" or "https://" before it asks for TLS.
func ParseBroker(text string) (Broker, error) {
	address, secure := text, false
	if scheme, rest, ok := strings.Cut(text, "://"); ok && (strings.EqualFold(scheme, "tls") || strings.EqualFold(scheme, "https")) {
		address, secure = strings.TrimSuffix(rest, "/"), true
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = strings.Trim(address, "[]"), strconv.Itoa(DefaultPort)
	}
	if host == "" {
		host = "127.0.0.1"
	}
	n, err := strconv.Atoi(port)
	if err != nil || n < 1 || n > 65534 || strings.ContainsAny(host, "/ @") {
		return Broker{}, fmt.Errorf("%q is not a broker's address; write HOST:PORT or tls://HOST:PORT, with its BrokerPort", text)
	}
	return Broker{host, n, secure}, nil
}

// String is what ParseBroker reads.
func (b Broker) String() string {
	if b.TLS {
		return "tls://" + b.Outside()
	}
	return b.Outside()
}

// Outside is the address of BrokerPort, which requesters use.
func (b Broker) Outside() string { return net.JoinHostPort(b.Host, strconv.Itoa(b.Port)) }

// Inside is the address of the next port, which operators, engines and other brokers use.
func (b Broker) Inside() string { return net.JoinHostPort(b.Host, strconv.Itoa(b.Port+1)) }
