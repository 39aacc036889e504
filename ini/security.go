package ini

import "time"

// Security is who may join the broker, over what, and what is recorded of it.
type Security struct {
	Groups []*Group
	Labels map[string]Labels // [ACCESS_LABELS], by user name
	Login  Login
	TLS    TLS
	Audit  Audit

	SecretVariables []string // those that ${env:NAME} reads; engines do not inherit them
}

// Labels is a set of access labels, each a bit from 0 to 63.
type Labels uint64

// Encryption says when a group's members must use TLS.
type Encryption string

// The values of Encryption.
const (
	EncryptRemote Encryption = "remote" // unless they are on this host
	EncryptAlways Encryption = "Y"
	EncryptNever  Encryption = "N"
)

// Group is [CLIENT_GROUP name].
type Group struct {
	Name           string
	Description    string
	Storage        string // of its members' queues: guaranteed or volatile
	Users          []string
	Authenticators []string
	Encryption     Encryption
	LabelRequired  bool

	CanPublish, CanSubscribe   []string // topic patterns
	CanDeliver                 []string // patterns of other clients' queues
	CanCall, CanServe          []string // applications; "*" is all
	LogPublish, LogAcknowledge []string // topic patterns
}

// Login is [LOGIN] and [LDAP].
type Login struct {
	UsersFile     string
	CacheValidity time.Duration
	MaxChecks     int // at once
	LDAP          LDAP
}

// LDAP is off without a URL. A user is found by UserDN, or else by searching BaseDN with Filter.
type LDAP struct {
	URL          string
	StartTLS     bool
	CAFile       string
	UserDN       string // with {user}
	BindDN       string
	BindPassword string
	BaseDN       string
	Filter       string // with {user}
	Timeout      time.Duration
}

// TLS is [TLS]. Both ports speak it when there is a Certificate.
type TLS struct {
	Certificate, Key string
	ClientCA         string // the issuers of client certificates
	ClientAuth       string // optional or required
	CRL              string
	CheckWholeChain  bool
	CheckPurpose     bool
	HandshakeTimeout time.Duration
	MinVersion       string // 1.2 or 1.3
	CA               string // verifies other brokers, beside the system's
}

// Audit is [AUDIT].
type Audit struct {
	Enabled       bool
	File          string
	Categories    []string
	MaxSize       int64
	MaxFiles      int
	Buffer        int // records; 1 writes each at once
	WriteInterval time.Duration
	Required      bool // an operation that cannot be recorded is refused
	UsageInterval time.Duration
}
