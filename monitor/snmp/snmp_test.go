package snmp_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gosnmp/gosnmp"
	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/monitor/snmp"
	"github.com/mrb-broker/mrb/monitor/snmp/snmptest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// The engine ID of a broker named "north". Receivers are configured with it, so it must never change.
const northID = "0x80001f8805dc365e79d41cfae1"

type logLines chan string

func (l logLines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func (l logLines) wait(t *testing.T, want string) {
	t.Helper()
	for timeout := time.After(30 * time.Second); ; {
		select {
		case line := <-l:
			if strings.Contains(line, want) {
				return
			}
		case <-timeout:
			t.Fatalf("%q was not logged", want)
		}
	}
}

type running struct {
	*snmp.Sender
	log  logLines
	stop func()
}

func config(t *testing.T, s ini.SNMP, addresses ...string) *ini.Config {
	s.NMSAddress = addresses
	return &ini.Config{Env: ini.Env{BrokerName: "north", DataDir: filepath.Join(t.TempDir(), "data")}, SNMP: s}
}

func start(t *testing.T, cfg *ini.Config) running {
	t.Helper()
	log := make(logLines, 100)
	s, err := snmp.New(cfg, new(zerolog.New(log)))
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { s.Run(ctx) })
	stop := func() { cancel(); wg.Wait() }
	t.Cleanup(stop)
	return running{s, log, stop}
}

// silent is a receiver that never answers.
func silent(t *testing.T) net.PacketConn {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

var (
	public  = ini.SNMP{Version: "2c", Community: "public"}
	informs = ini.SNMP{Version: "2c", Community: "public", Inform: true}
	private = ini.SNMP{Version: "3", User: "mrb", AuthProtocol: "SHA256", AuthPassword: "auth-secret", PrivProtocol: "AES", PrivPassword: "priv-secret"}
)

func TestEveryVersionAndSecurityLevel(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ auth, priv, user, level string }{
		{level: "v2c"},
		{"", "", "", "noauth"},
		{"MD5", "", "MD5 auth-secret", "auth"},
		{"SHA224", "", "SHA-224 auth-secret", "auth"},
		{"SHA", "DES", "SHA auth-secret DES priv-secret", "priv"},
		{"SHA256", "AES", "SHA-256 auth-secret AES priv-secret", "priv"},
		{"SHA384", "AES192", "SHA-384 auth-secret AES-192 priv-secret", "priv"},
		{"SHA512", "AES256", "SHA-512 auth-secret AES-256 priv-secret", "priv"},
		{"SHA", "AES256", "SHA auth-secret AES-256 priv-secret", "priv"},
	} {
		for _, inform := range []bool{false, true} {
			t.Run(fmt.Sprint(c.level, c.auth, c.priv, " inform=", inform), func(t *testing.T) {
				t.Parallel()
				s, create := ini.SNMP{Version: "3", User: "mrb", AuthProtocol: c.auth, PrivProtocol: c.priv}, "createUser "
				if c.auth != "" {
					s.AuthPassword = "auth-secret"
				}
				if c.priv != "" {
					s.PrivPassword = "priv-secret"
				}
				if !inform {
					create += "-e " + northID
				}
				conf := []string{create + " mrb " + c.user, "authUser log mrb " + c.level}
				if c.level == "v2c" {
					s, conf = public, nil
				}
				s.Inform = inform
				r := snmptest.Start(t, conf...)
				sender := start(t, config(t, s, r.Address))

				sender.Send(snmp.Trap{Notification: snmp.EngineLost, Application: "reports", Engine: 1 << 40, Host: "east", Message: "It died."})
				want := snmptest.Trap{Name: "mrbEngineLost", Broker: "north", Application: "reports", Engine: "1099511627776", Host: "east", Message: "It died."}
				if got := r.Next(t); got != want {
					t.Errorf("got %+v, want %+v", got, want)
				}
				results, err := sender.Test(t.Context())
				if err != nil || len(results) != 1 || results[0].Error != "" || results[0].Acknowledged != inform {
					t.Errorf("Test gave %+v, %v", results, err)
				}
				r.Wait(t, "mrbTest")
			})
		}
	}
}

func TestMIBLoadsWithoutComplaint(t *testing.T) {
	t.Parallel()
	out, err := snmptest.Command(t, "snmptranslate", "-PWe", "-On", "MRB-MIB::mrbMIB").CombinedOutput()
	if err != nil || string(out) != ".1.3.6.1.4.1.8072.9999.9999.5115\n" {
		t.Errorf("snmptranslate: %v\n%s", err, out)
	}
}

func TestMIBNamesEveryNotification(t *testing.T) {
	t.Parallel()
	names := map[snmp.Notification]string{
		snmp.BrokerStarted: "mrbBrokerStarted", snmp.BrokerStopped: "mrbBrokerStopped",
		snmp.EngineStarted: "mrbEngineStarted", snmp.EngineStopped: "mrbEngineStopped", snmp.EngineLost: "mrbEngineLost",
		snmp.CrashLoop: "mrbCrashLoop", snmp.CrashLoopEnded: "mrbCrashLoopEnded",
		snmp.QueueFull: "mrbQueueFull", snmp.QueueRecovered: "mrbQueueRecovered", snmp.RequestTimedOut: "mrbRequestTimedOut",
		snmp.WaitTimeHigh: "mrbWaitTimeHigh", snmp.WaitTimeRecovered: "mrbWaitTimeRecovered",
		snmp.ProcessTimeHigh: "mrbProcessTimeHigh", snmp.ProcessTimeRecovered: "mrbProcessTimeRecovered", snmp.Test: "mrbTest",
		snmp.StoreFailed: "mrbStoreFailed", snmp.StoreReopened: "mrbStoreReopened",
		snmp.StoreHigh: "mrbStoreHigh", snmp.StoreFull: "mrbStoreFull", snmp.StoreRecovered: "mrbStoreRecovered",
		snmp.RecordDamaged: "mrbRecordDamaged", snmp.TransactionDecided: "mrbTransactionDecided",
	}
	if n := len(regexp.MustCompile(`(?m)^\w+ NOTIFICATION-TYPE`).FindAllString(snmp.MIB, -1)); n != len(names) {
		t.Errorf("the MIB has %d notifications, the code %d", n, len(names))
	}
	manual, err := os.ReadFile("../../docs/snmp.md")
	if err != nil {
		t.Fatal(err)
	}
	r := snmptest.Start(t)
	sender := start(t, config(t, public, r.Address))
	for n, name := range names {
		sender.Send(snmp.Trap{Notification: n})
		if got := r.Next(t); got != (snmptest.Trap{Name: name, Broker: "north"}) {
			t.Errorf("notification %d arrived as %+v, want %s", n, got, name)
		}
		if row := fmt.Sprintf("| %d | `%s` |", n, name); !strings.Contains(string(manual), row) {
			t.Errorf("the manual lacks the row %s", row)
		}
	}
}

func TestTextStaysOneShortLine(t *testing.T) {
	t.Parallel()
	r := snmptest.Start(t)
	start(t, config(t, public, r.Address)).Send(snmp.Trap{Notification: snmp.Test, Application: "a\nb\x1b[2J", Message: strings.Repeat("é", 5000)})
	if got := r.Next(t); got.Application != `a\nb\u001b[2J` || got.Message != strings.Repeat("é", 254)+"..." {
		t.Errorf("got %+v", got)
	}
}

func TestRestartedBrokerIsAccepted(t *testing.T) {
	t.Parallel()
	r := snmptest.Start(t, "createUser -e 0x8000000001020304 mrb SHA-256 auth-secret AES priv-secret", "authUser log mrb priv")
	cfg := config(t, private, r.Address)
	cfg.SNMP.EngineID = "8000000001020304"
	// Far above the clock's floor, so that only the stored count can make the next start rise.
	const stored = 900_000_000
	path := filepath.Join(cfg.DataDir, "snmp-boots")
	write(t, path, strconv.Itoa(stored))
	for boot := 1; boot <= 3; boot++ {
		sender := start(t, cfg)
		sender.log.wait(t, "0x8000000001020304")
		reload(t, sender, cfg)
		sender.Send(snmp.Trap{Notification: snmp.BrokerStarted})
		r.Wait(t, "mrbBrokerStarted")
		sender.stop()
		if got, _ := os.ReadFile(path); string(got) != fmt.Sprintln(stored+boot) {
			t.Fatalf("start %d stored %q", boot, got)
		}
	}
}

func TestBootsRiseWithoutTheirFile(t *testing.T) {
	t.Parallel()
	conn := silent(t)
	before := uint32(time.Now().Unix() / 60)
	sender := start(t, config(t, ini.SNMP{Version: "3", User: "mrb"}, conn.LocalAddr().String()))
	sender.log.wait(t, northID)
	sender.Send(snmp.Trap{Notification: snmp.BrokerStarted})
	datagram := make([]byte, 4096)
	n, _, err := conn.ReadFrom(datagram)
	if err != nil {
		t.Fatal(err)
	}
	decoder := &gosnmp.GoSNMP{Version: gosnmp.Version3, SecurityModel: gosnmp.UserSecurityModel, SecurityParameters: &gosnmp.UsmSecurityParameters{UserName: "mrb"}}
	packet, err := decoder.SnmpDecodePacket(datagram[:n])
	if err != nil {
		t.Fatal(err)
	}
	if boots := packet.SecurityParameters.(*gosnmp.UsmSecurityParameters).AuthoritativeEngineBoots; boots < before {
		t.Errorf("boots is %d, want at least %d", boots, before)
	}
}

func TestDamagedBootsFileIsNamed(t *testing.T) {
	t.Parallel()
	cfg := config(t, private, silent(t).LocalAddr().String())
	path := filepath.Join(cfg.DataDir, "snmp-boots")
	write(t, path, "many")
	if _, err := snmp.New(cfg, new(zerolog.Nop())); err == nil || !strings.Contains(err.Error(), path+": the file is damaged; delete it") {
		t.Errorf("got %v", err)
	}
}

func TestDeadReceiverHoldsUpNobody(t *testing.T) {
	t.Parallel()
	dead, r := silent(t).LocalAddr().String(), snmptest.Start(t)
	sender := start(t, config(t, informs, dead, r.Address))
	const sent = 50 // minutes of attempts at the dead one
	for i := range sent {
		sender.Send(snmp.Trap{Notification: snmp.EngineLost, Engine: uint64(i + 1)})
	}
	for r.Next(t).Engine != strconv.Itoa(sent) {
		continue
	}
	sender.log.wait(t, "Traps do not reach "+dead+": no acknowledgement came")
	sender.stop()
	sender.log.wait(t, dead+" missed 50 traps")
	if got := sender.Dropped(); got != sent {
		t.Errorf("%d dropped, want %d", got, sent)
	}
}

func TestFullQueueKeepsTheNewest(t *testing.T) {
	t.Parallel()
	r := snmptest.Start(t)
	log := make(logLines, 100)
	s, err := snmp.New(config(t, informs, r.Address), new(zerolog.New(log)))
	if err != nil {
		t.Fatal(err)
	}
	for i := range 1024 + 6 {
		s.Send(snmp.Trap{Notification: snmp.EngineLost, Engine: uint64(i + 1)})
	}
	if got := s.Dropped(); got != 6 {
		t.Errorf("%d dropped, want 6", got)
	}
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() { s.Run(t.Context()) })
	if got := r.Next(t).Engine; got != "7" {
		t.Errorf("the first to arrive was %s, want 7", got)
	}
	log.wait(t, "missed 6 traps")
}

func TestTestReportsEachReceiver(t *testing.T) {
	t.Parallel()
	good := snmptest.Start(t, "createUser mrb SHA-256 auth-secret AES priv-secret", "authUser log mrb priv")
	otherPassword := snmptest.Start(t, "createUser mrb SHA-256 another-one AES priv-secret", "authUser log mrb priv")
	otherUser := snmptest.Start(t, "createUser someone SHA-256 auth-secret AES priv-secret", "authUser log someone priv")
	cfg := config(t, private, good.Address, otherPassword.Address, otherUser.Address, silent(t).LocalAddr().String())
	cfg.SNMP.Inform = true
	results, err := start(t, cfg).Test(t.Context())
	if err != nil || len(results) != 4 {
		t.Fatalf("got %+v, %v", results, err)
	}
	for i, result := range results {
		t.Log(result)
		if result.Address != cfg.SNMP.NMSAddress[i] || result.Acknowledged != (i == 0) || (result.Error == "") != (i == 0) || strings.Contains(result.Error, "secret") {
			t.Errorf("result %d is %+v", i, result)
		}
	}
}

func TestReloadChangesReceivers(t *testing.T) {
	t.Parallel()
	first, second := snmptest.Start(t), snmptest.Start(t, "authCommunity log other")
	sender := start(t, config(t, public))
	if _, err := sender.Test(t.Context()); err == nil || !strings.Contains(err.Error(), "NMSAddress") {
		t.Errorf("Test without a receiver gave %v", err)
	}
	send := func(message string) { sender.Send(snmp.Trap{Notification: snmp.Test, Message: message}) }
	expect := func(r *snmptest.Receiver, message string) {
		t.Helper()
		if got := r.Next(t).Message; got != message {
			t.Errorf("got %q, want %q", got, message)
		}
	}
	reload(t, sender, config(t, public, first.Address))
	send("one")
	reload(t, sender, config(t, ini.SNMP{Version: "2c", Community: "other"}, second.Address))
	send("two")
	reload(t, sender, config(t, public, first.Address))
	expect(first, "one")
	expect(second, "two")
	send("three")
	expect(first, "three")
}

func reload(t *testing.T, sender running, cfg *ini.Config) {
	t.Helper()
	commit, err := sender.Prepare(cfg)
	if err != nil {
		t.Fatal(err)
	}
	commit()
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}
