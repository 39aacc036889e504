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
}

// ParseBroker reads "host:port", "host", ":port" or "". What is left out is
// 127.0.0.1 or DefaultPort.
func ParseBroker(text string) (Broker, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = strings.Trim(text, "[]"), strconv.Itoa(DefaultPort)
	}
	if host == "" {
		host = "127.0.0.1"
	}
	n, err := strconv.Atoi(port)
	if err != nil || n < 1 || n > 65534 || strings.ContainsAny(host, "/ @") {
		return Broker{}, fmt.Errorf("%q is not a broker's address; write HOST:PORT, with its BrokerPort", text)
	}
	return Broker{host, n}, nil
}

// String is the address of BrokerPort, which requesters use.
func (b Broker) String() string { return net.JoinHostPort(b.Host, strconv.Itoa(b.Port)) }

// Inside is the address of the next port, which operators, engines and other brokers use.
func (b Broker) Inside() string { return net.JoinHostPort(b.Host, strconv.Itoa(b.Port+1)) }
