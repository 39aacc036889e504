package ini

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/hashicorp/go-multierror"

	"github.com/mrb-broker/mrb/filters"
)

// Tests parse their text as a file in testdata, a folder that exists.
const testPath = "testdata/mgrb.ini"

// Headers that many cases start with.
const (
	env     = "[MRB_ENV]\n"
	store   = "[STORE]\n"
	snmp    = "[SNMP]\n"
	local   = "[APPLICATIONS_LIST]\n"
	remote  = "[REMOTE_APPLICATIONS_LIST]\n"
	clients = "[APPLICATION_CLIENTS_MAP]\n"
	tuning  = "[APPLICATION a]\n"

	nativeApp  = local + "a = sh,,,,0,1\n" + tuning
	httpApp    = local + "a = sh {port},,,,0,1\n" + tuning
	commandApp = nativeApp + "Kind = command\n"
	processApp = env + "Reload = Y\n" + local + "a = sh,,,,1\n" + tuning + "Kind = process\n"
	remoteApp  = remote + "a = localhost/5225,,a,0,1\n" + tuning
	addressApp = tuning + "Addresses = localhost:8000\n"
)

func parse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse([]byte(text), testPath)
	if err != nil {
		t.Fatalf("%q:\n%v", text, err)
	}
	return c
}

func faults(t *testing.T, text string) []string {
	t.Helper()
	_, err := Parse([]byte(text), testPath)
	if err == nil {
		t.Fatalf("%q was accepted", text)
	}
	return strings.Split(err.Error(), "\n")
}

func equal(t *testing.T, subject string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{})); diff != "" {
		t.Errorf("%q (-want +got):\n%s", subject, diff)
	}
}

func asJSON(t *testing.T, view Effective) string {
	t.Helper()
	text, err := json.MarshalIndent(view, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func write(t *testing.T, path, text string, mode fs.FileMode) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), mode)); err != nil {
		t.Fatal(err)
	}
	return path
}

func cleanFile(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile("testdata/clean.ini")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestDefaults(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	host, _ := os.Hostname()
	got, err := Load("")
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "defaults", got, &Config{
		Dir: dir,
		Env: Env{
			BrokerPort: 5115, BindAddress: netip.MustParseAddr("127.0.0.1"), BrokerName: host + ":5115",
			Log: Log{Sync: "F", Level: "C"}, ActivityLog: filepath.Join(dir, "BrokerActivity.log"), LogMaxSize: 10 << 20, LogMaxFiles: 5,
			AllowReserve: true, QueueMaxSize: 1000, ReqHistorySize: 20000, LoadBalancing: ByAverage,
			ServerTimeout: time.Minute, CommTimeout: 10 * time.Second, ShutdownTimeout: time.Second,
			BrokerTimeout: 10 * time.Second, ContextTimeout: 24 * time.Hour, MaxContexts: 200000,
			ContextsUsageLog: filepath.Join(dir, "ContextsUsage_YYYY_MM_DD.Log"),
			MaxRequestSize:   1 << 30, DataDir: filepath.Join(dir, "mrb-data"),
		},
		Store: Store{
			MaxSize: 10 << 30, MaxMemory: 512 << 20, WarnPercent: 80, RefusePercent: 90, MaxMessageSize: 16 << 20, Sync: true,
			DuplicateWindow: time.Hour, MaxTransactionSize: 100, MaxTransactions: 1000, TransactionTimeout: 10 * time.Minute, ReopenDelay: time.Second,
		},
		SNMP: SNMP{
			AverageWaitTime: 3 * time.Second, AverageProcessTime: 30 * time.Second, DelayThresholdTraps: time.Minute,
			Version: "2c", Community: "public", AuthProtocol: "SHA256", PrivProtocol: "AES",
		},
		Security: Security{
			Login: Login{CacheValidity: 10 * time.Second, MaxChecks: max(1, runtime.NumCPU()/2), LDAP: LDAP{Filter: "(uid={user})", Timeout: 5 * time.Second}},
			TLS:   TLS{ClientAuth: "optional", CheckPurpose: true, HandshakeTimeout: 10 * time.Second, MinVersion: "1.2"},
			Audit: Audit{
				Enabled: true, File: filepath.Join(dir, "mrb-data", "audit.log"), MaxSize: 20 << 20, MaxFiles: 10, Buffer: 500,
				Categories:    []string{"logins", "broker", "engines", "requests", "queues", "messages", "usage"},
				WriteInterval: time.Second, UsageInterval: 10 * time.Minute,
			},
		},
	})
}

func TestEveryKeyReachesItsField(t *testing.T) {
	t.Parallel()
	c, err := Load("testdata/every-key.ini")
	if err != nil {
		t.Fatal(err)
	}
	in := func(name string) string { return filepath.Join(c.Dir, name) }
	shared := filters.List{{Name: "web", Percent: 40}}
	equal(t, "MRB_ENV", c.Env, Env{
		BrokerPort: 4000, BindAddress: netip.MustParseAddr("::"), BrokerName: "east", EnginesPriority: []string{"alpha", "beta"},
		PasswordSupervisor: "boss", PasswordQuery: "look", Reload: true,
		Log: Log{in("logs/broker.log"), "N", "R"}, ActivityLog: "/var/log/activity.log", LogMaxSize: 2 << 20, LogMaxFiles: 7,
		Syslog: "local3", SyslogAddress: "logs.example.com:514", EnableFilters: true, Filters: shared,
		QueueMaxSize: 11, ReqHistorySize: 5000, LoadBalancing: Adaptive,
		ServerTimeout: 12 * time.Second, CommTimeout: 13 * time.Second, ShutdownTimeout: 14 * time.Second, TerminateEnginesDuringShutdown: true,
		BrokerTimeout: 15 * time.Second, RequesterTimeout: 16 * time.Second, ContextTimeout: 17 * time.Second, MaxContexts: 18,
		ContextsUsage: true, ContextsUsageLog: in("usage.log"), FloatingLicense: true, MaxRequestSize: 19 << 10,
		TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("192.0.2.1/32")}, DataDir: in("state"),
	})
	equal(t, "STORE", c.Store, Store{
		MaxSize: 33 << 20, MaxMemory: 34 << 20, WarnPercent: 35, RefusePercent: 36, WaitForRoom: 37 * time.Second, MaxMessageSize: 38 << 10, Sync: true,
		DuplicateWindow: 39 * time.Second, MaxTransactionSize: 40, MaxTransactions: 41, TransactionTimeout: 42 * time.Second,
		ReopenDelay: 43 * time.Second, ReopenCount: 44,
	})
	equal(t, "topics", c.Topics, []Topic{{"orders.*.new", 45 * time.Second, true}, {"Orders.*", 0, false}, {"orders.*", 46 * time.Second, false}})
	equal(t, "SNMP", c.SNMP, SNMP{
		AverageWaitTime: 21 * time.Second, AverageProcessTime: 22 * time.Second, DelayThresholdTraps: 23 * time.Minute,
		NMSAddress: []string{"nms:162", "[::1]:1162"}, Version: "3", Community: "public", Inform: true, User: "watcher",
		AuthProtocol: "SHA512", AuthPassword: "auth-phrase", PrivProtocol: "AES256", PrivPassword: "priv-phrase", EngineID: "80000001ab",
	})
	equal(t, "applications", c.Applications, []*Application{{
		Name: "Web",
		Entries: []Entry{
			{Command: []string{"sh", "-c", "exec server {port}"}, WorkDir: "/", User: "www", Start: 1, Max: 2},
			{Loader: "alpha:5115", Password: "boss", RemoteName: "Web", Max: 3},
			{Loader: "beta:5225", TLS: true, Password: "theirs", RemoteName: "Site", Start: 4, Max: 5},
		},
		Tuning: Tuning{
			Kind: HTTP, Threads: 24, MaxThreads: 25, Addresses: []string{"gamma:80"}, ReadyPath: "/up", KeepAlive: 0,
			StartTimeout: 26 * time.Second, IdleTimeout: 27 * time.Second, DrainTimeout: 28 * time.Second,
			MaxRunTime: 29 * time.Second, MaxMemory: 30 << 20, MaxRequests: 31, LoadBalancingPriority: 5,
			Filters: filters.List{{Name: "own", Percent: 32}}, OwnQueue: true, Env: []string{"GPU={slot}", "gpu="}, Sticky: true,
			MaxAttempts: 47, RetryDelay: 48 * time.Second, ResultTTL: 49 * time.Second, MaxOutputSize: 1 << 30,
		},
	}, {
		Name:    "convert",
		Entries: []Entry{{Command: []string{"cat", "{input}"}, WorkDir: c.Dir, Max: 1}},
		Tuning: Tuning{
			Kind: Command, Threads: runtime.NumCPU(), MaxThreads: runtime.NumCPU(), KeepAlive: time.Second,
			StartTimeout: time.Minute, IdleTimeout: 5 * time.Minute, DrainTimeout: 30 * time.Second, LoadBalancingPriority: 3,
			Filters: shared, QueueMaxSize: 11, ControlHeaders: true, ContentType: "text/csv", Stream: true, MaxOutputSize: 50 << 10,
			MaxAttempts: 5, RetryDelay: time.Second, ResultTTL: 24 * time.Hour,
		},
	}})
	equal(t, "security", c.Security, Security{
		Groups: []*Group{{
			Name: "shop", Description: "Tills, and their keepers", Storage: "volatile", Encryption: EncryptAlways, LabelRequired: true,
			Users: []string{"alice", `CN=till #1,O=Example\, Inc.`}, Authenticators: []string{"CN=CA,O=Example", "users", "ldap", "engine"},
			CanPublish: []string{"orders.*", "Orders.*"}, CanSubscribe: []string{"prices"}, CanDeliver: []string{"till.*"},
			CanCall: []string{"web", "by-hand"}, CanServe: []string{"*"}, LogPublish: []string{"orders.new"}, LogAcknowledge: []string{"*"},
		}},
		Labels: map[string]Labels{"alice": 1 | 1<<4 | 1<<63, "CN=till 1,O=Example": 1 << 5},
		Login: Login{UsersFile: in("users"), CacheValidity: 51 * time.Second, MaxChecks: 52, LDAP: LDAP{
			URL: "ldap://directory.example.com", StartTLS: true, CAFile: in("directory.pem"), BaseDN: "dc=example,dc=com",
			Filter: "(&(cn={user})(ou=shop))", BindDN: "cn=mrb,dc=example,dc=com", BindPassword: "seek", Timeout: 53 * time.Second,
		}},
		TLS: TLS{
			Certificate: in("broker.pem"), Key: in("broker.key"), MinVersion: "1.3", HandshakeTimeout: 50 * time.Second, ClientCA: in("clients.pem"),
			ClientAuth: "required", CRL: in("revoked.pem"), CheckWholeChain: true, CA: in("brokers.pem"),
		},
		Audit: Audit{
			Enabled: true, File: in("trail.log"), Categories: []string{"connections", "messages"}, MaxSize: 54 << 20, MaxFiles: 55,
			Buffer: 56, WriteInterval: 57 * time.Second, Required: true,
		},
	})
	equal(t, "clients", c.ClientsMap, []ServerClients{{"alpha", []string{"desk1", "2001:db8::1", "10.1.0.0/16"}}})
	equal(t, "warnings", c.Warnings, []string(nil))
}

func TestLoadFindsTheFile(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	path := write(t, filepath.Join(dir, "mgrb.ini"), env+"BrokerPort = 7000", 0o600)
	for _, named := range []string{"", "mgrb.ini", path} {
		c, err := Load(named)
		if err != nil || c.BrokerPort != 7000 || c.Path != path || c.Dir != dir {
			t.Errorf("Load(%q) = %+v, %v", named, c, err)
		}
	}
}

func TestLoadRefuses(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	if err := os.Symlink("gone.ini", "mgrb.ini"); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"":          "no such file",
		"other.ini": "no such file",
		dir:         "is a directory",
		write(t, "big.ini", strings.Repeat("\n", maxFileSize+1), 0o600): "big.ini: is larger than 1M",
	} {
		_, err := Load(path)
		if _, ok := errors.AsType[*multierror.Error](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("Load(%q) = %v, want a multierror with %q", path, err, want)
		}
	}
	if _, err := Load("other.ini"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v does not wrap fs.ErrNotExist", err)
	}
}

func TestAllFaultsAtOnce(t *testing.T) {
	t.Parallel()
	text := env + "BrokerPort = 0\nRelod = Y\nnonsense\n" + httpApp + "Treads = 4\n[SMNP]\nx = 1\n"
	_, err := Parse([]byte(text), testPath)
	if all, ok := errors.AsType[*multierror.Error](err); !ok || len(all.Errors) != 5 {
		t.Fatalf("got %#v, want a multierror of five", err)
	}
	equal(t, "faults", faults(t, text), []string{
		`mgrb.ini: [MRB_ENV] line 4: write the line as "name = value", or start it with ; if it is a comment`,
		`mgrb.ini: [SMNP]: unknown section; did you mean [SNMP]?`,
		`mgrb.ini: [MRB_ENV] BrokerPort: "0" is not valid; write a whole number from 1 to 65534`,
		`mgrb.ini: [MRB_ENV] Relod: unknown key; did you mean Reload?`,
		`mgrb.ini: [APPLICATION a] Treads: unknown key; did you mean Threads?`,
	})
}

func TestApplicationByName(t *testing.T) {
	t.Parallel()
	c := parse(t, "[APPLICATION Cafe\u0301]\nThreads = 2\n"+local+"other = sh\nCAFÉ = sh {port}\n")
	a := c.Application("café")
	if a == nil || a != c.Applications[0] || a.Name != "Café" || a.Threads != 2 || len(a.Entries) != 1 {
		t.Errorf("got %+v", a)
	}
	if a := c.Application("cafe"); a != nil {
		t.Errorf("cafe found %+v", a)
	}
}

func TestKindAndThreads(t *testing.T) {
	t.Parallel()
	for text, want := range map[string][]any{
		nativeApp:                         {Native, 0},
		tuning:                            {Native, 0},
		remoteApp:                         {Native, 0},
		processApp:                        {Process, 0},
		httpApp:                           {HTTP, 16},
		addressApp:                        {HTTP, 16},
		nativeApp + "Kind = HTTP":         {HTTP, 16},
		remoteApp + "Addresses = gamma:1": {HTTP, 16},
		commandApp:                        {Command, runtime.NumCPU()},
	} {
		a := parse(t, text).Application("a")
		equal(t, text, []any{a.Kind, a.Threads, a.MaxThreads}, append(want, want[1]))
	}
}

func TestCheckReload(t *testing.T) {
	t.Parallel()
	old := parse(t, env+"PasswordSupervisor = one\nPasswordQuery = two\n")
	if err := parse(t, env+"PasswordSupervisor = new\nPasswordQuery = two\nReload = Y\n"+httpApp).CheckReload(old); err != nil {
		t.Errorf("a changed password and a new application: %v", err)
	}
	if err := old.CheckReload(parse(t, "")); err != nil {
		t.Errorf("added passwords: %v", err)
	}
	if err := parse(t, store+"Sync = N").CheckReload(parse(t, "")); err == nil || !strings.Contains(err.Error(), "[STORE] Sync: changing it from Y to N needs a restart") {
		t.Errorf("Sync: %v", err)
	}
	err := parse(t, env+"BrokerPort = 1\nBindAddress = ::1\nDataDir = x\n").CheckReload(old)
	for _, key := range []string{"BrokerPort", "BindAddress", "DataDir", "PasswordSupervisor", "PasswordQuery"} {
		if err == nil || !strings.Contains(err.Error(), "mgrb.ini: [MRB_ENV] "+key+": ") {
			t.Errorf("%v does not name %s", err, key)
		}
	}
}

func TestUndeclaredIsAnEmptySection(t *testing.T) {
	t.Parallel()
	const broker = env + "EnableFilters = Y\nFilters = web:40%\nQueueMaxSize = 7\n"
	c := parse(t, broker)
	equal(t, "application", c.Undeclared("a"), parse(t, broker+tuning).Application("a"))
	equal(t, "config", c, parse(t, broker))
}
