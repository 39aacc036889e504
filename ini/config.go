// Package ini reads mgrb.ini into a typed, validated Config.
package ini

import (
	"net/netip"
	"time"

	"github.com/mrb-broker/mrb/filters"
)

// Config is one mgrb.ini with every default filled in and every path absolute.
// It does not change after Load.
type Config struct {
	Path string // "" when there is no file
	Dir  string // where relative paths start
	Env
	Applications []*Application // in the file's order
	ClientsMap   []ServerClients
	Store        Store
	Topics       []Topic // in the file's order; the first match holds
	SNMP         SNMP
	Security
	Warnings []string
}

// Env is [MRB_ENV].
type Env struct {
	BrokerPort                     int
	BindAddress                    netip.Addr
	BrokerName                     string
	EnginesPriority                []string
	PasswordSupervisor             string
	PasswordQuery                  string
	Reload                         bool
	Log                            Log
	ActivityLog                    string
	LogMaxSize                     int64
	LogMaxFiles                    int
	Syslog                         string // a facility; "" is off
	SyslogAddress                  string // "" is the local daemon
	EnableFilters                  bool
	Filters                        filters.List
	AllowReserve                   bool
	QueueMaxSize                   int
	ReqHistorySize                 int
	LoadBalancing                  Policy
	ServerTimeout                  time.Duration
	CommTimeout                    time.Duration
	ShutdownTimeout                time.Duration
	TerminateEnginesDuringShutdown bool
	BrokerTimeout                  time.Duration
	RequesterTimeout               time.Duration
	ContextTimeout                 time.Duration
	MaxContexts                    int
	ContextsUsage                  bool
	ContextsUsageLog               string // YYYY_MM_DD in it stands for the day
	FloatingLicense                bool
	MaxRequestSize                 int64
	TrustedProxies                 []netip.Prefix
	DataDir                        string
}

// Policy is a LoadBalancing value.
type Policy string

// The load balancing policies.
const (
	ByAverage Policy = "Y"
	ByThreads Policy = "T"
	ByOrder   Policy = "N"
	Adaptive  Policy = "A"
)

// Log is the Log key.
type Log struct {
	Path  string // "" is no file
	Sync  string // Y, N or F
	Level string // B, C, S or R
}

// Kind is how the broker talks to an application's engines.
type Kind string

// The kinds of engine.
const (
	Native  Kind = "native"
	HTTP    Kind = "http"
	Command Kind = "command"
	Process Kind = "process"
)

// Application joins all that the file says under one name.
type Application struct {
	Name    string  // as first written, composed (NFC)
	Entries []Entry // the local one first, if there is one
	Tuning
}

// Tuning is [APPLICATION name].
type Tuning struct {
	Kind                  Kind
	Threads               int // 0 for native and process
	MaxThreads            int // at least Threads
	Addresses             []string
	ReadyPath             string
	KeepAlive             time.Duration
	StartTimeout          time.Duration
	IdleTimeout           time.Duration
	DrainTimeout          time.Duration
	MaxRunTime            time.Duration
	MaxMemory             int64
	MaxRequests           int
	LoadBalancingPriority int
	Filters               filters.List // its own, else the broker's
	QueueMaxSize          int          // its own, else the broker's
	OwnQueue              bool         // QueueMaxSize is its own, and not the broker's, which applications share
	Env                   []string     // NAME=value, sorted
	Sticky                bool
	ControlHeaders        bool
	ContentType           string
	Stream                bool
	MaxOutputSize         int64
	MaxAttempts           int
	RetryDelay            time.Duration // after the first failed attempt; it then doubles
	ResultTTL             time.Duration
}

// Entry is a line of [APPLICATIONS_LIST] or, with Loader set, of [REMOTE_APPLICATIONS_LIST].
type Entry struct {
	Command []string // split, with placeholders left in
	WorkDir string
	User    string

	Loader     string // host:BrokerPort
	TLS        bool   // the loader was written as tls://host
	Password   string // the loader's: its own field, else PasswordSupervisor
	RemoteName string

	Start int // engines started with the broker
	Max   int // no start on demand at this many engines
}

// ServerClients is a line of [APPLICATION_CLIENTS_MAP].
type ServerClients struct {
	Server  string   `json:"server"`
	Clients []string `json:"clients"` // names, addresses or prefixes, unresolved
}

// Store is [STORE].
type Store struct {
	MaxSize            int64 // of messages, results, dead letters and the spool
	MaxMemory          int64
	WarnPercent        int
	RefusePercent      int
	WaitForRoom        time.Duration
	MaxMessageSize     int64
	Sync               bool
	DuplicateWindow    time.Duration
	MaxTransactionSize int
	MaxTransactions    int
	TransactionTimeout time.Duration
	ReopenDelay        time.Duration
	ReopenCount        int // 0 is without end
}

// Topic is [TOPIC pattern].
type Topic struct {
	Pattern       string
	TimeToLive    time.Duration // 0 is no limit
	KeepUnmatched bool
}

// SNMP is [SNMP].
type SNMP struct {
	AverageWaitTime     time.Duration
	AverageProcessTime  time.Duration
	DelayThresholdTraps time.Duration
	NMSAddress          []string // host:port
	Version             string   // 2c or 3
	Community           string
	Inform              bool
	User                string
	AuthProtocol        string // MD5, SHA, SHA224, SHA256, SHA384 or SHA512
	AuthPassword        string
	PrivProtocol        string // DES, AES, AES192 or AES256
	PrivPassword        string
	EngineID            string // hex; "" derives one from BrokerName
}
