// Package snmptest runs net-snmp's snmptrapd on loopback for a test.
package snmptest

import (
	"bufio"
	"embed"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/internal/need"
	"github.com/mrb-broker/mrb/monitor/snmp"
)

const patience = 30 * time.Second

//go:embed testdata
var baseMIBs embed.FS

// Trap is a trap or an inform as snmptrapd read it with the help of MRB-MIB.
type Trap struct {
	Name string // such as mrbEngineLost

	Broker, Application, Engine, Host, Message string
}

// Receiver is a running snmptrapd. It ends with the test.
type Receiver struct {
	Address string // for NMSAddress
	traps   chan Trap
}

// Start runs snmptrapd with these lines of snmptrapd.conf. With none, it accepts the community public.
func Start(t testing.TB, config ...string) *Receiver {
	t.Helper()
	if len(config) == 0 {
		config = []string{"authCommunity log public"}
	}
	path := filepath.Join(t.TempDir(), "snmptrapd.conf")
	check(t, os.WriteFile(path, []byte(strings.Join(config, "\n")+"\n"), 0o600))
	var said string
	for range 5 { // another test may take the port first
		r := &Receiver{Address: freeAddress(t), traps: make(chan Trap, 4096)}
		var listening bool
		if said, listening = r.start(t, path); listening {
			return r
		}
	}
	t.Fatalf("snmptrapd did not start:\n%s", said)
	return nil
}

func (r *Receiver) start(t testing.TB, config string) (said string, listening bool) {
	// -X keeps it from looking for an AgentX master. Tabs part the values, as no test's text holds one.
	cmd := Command(t, "snmptrapd", "-f", "-X", "-n", "-Lo", "-C", "-c", config, "-OsQ", "-F", `trap\t%v\n`, "udp:"+r.Address)
	out, err := cmd.StdoutPipe()
	check(t, err)
	cmd.Stderr = cmd.Stdout
	check(t, cmd.Start())
	done := make(chan struct{})
	t.Cleanup(func() {
		<-done
		_ = cmd.Wait() // it was killed when the test's context ended
	})
	lines := bufio.NewScanner(out)
	for !listening && lines.Scan() {
		said += lines.Text() + "\n"
		listening = strings.HasPrefix(lines.Text(), "NET-SNMP version")
	}
	go func() {
		defer close(done)
		for lines.Scan() {
			if values, ok := strings.CutPrefix(lines.Text(), "trap\t"); ok {
				select {
				case r.traps <- parse(values):
				case <-t.Context().Done():
				}
			}
		}
	}()
	return said, listening
}

func parse(line string) Trap {
	values := map[string]string{}
	for variable := range strings.SplitSeq(line, "\t") {
		name, value, _ := strings.Cut(variable, " = ")
		values[name] = value
	}
	return Trap{
		Name:   values["internet.6.3.1.1.4.1.0"], // snmpTrapOID.0
		Broker: values["mrbBroker.0"], Application: values["mrbApplication.0"], Engine: values["mrbEngine.0"],
		Host: values["mrbHost.0"], Message: values["mrbMessage.0"],
	}
}

// Next waits for the next trap.
func (r *Receiver) Next(t testing.TB) Trap {
	t.Helper()
	return r.Wait(t, "")
}

// Wait passes over traps until one has the given name.
func (r *Receiver) Wait(t testing.TB, name string) Trap {
	t.Helper()
	var others []string
	for timeout := time.After(patience); ; {
		select {
		case trap := <-r.traps:
			if name == "" || trap.Name == name {
				return trap
			}
			others = append(others, trap.Name)
		case <-timeout:
			t.Fatalf("no trap %s reached snmptrapd; others: %v", name, others)
		}
	}
}

// Command prepares a net-snmp program that loads MRB-MIB, uses none of the
// machine's settings or state, and ends with the test.
func Command(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	path, dir := need.Program(t, program), t.TempDir()
	base, err := fs.Sub(baseMIBs, "testdata")
	check(t, err)
	mibs := filepath.Join(dir, "mibs")
	check(t, os.CopyFS(mibs, base))
	check(t, os.WriteFile(filepath.Join(mibs, "MRB-MIB.txt"), []byte(snmp.MIB), 0o600))
	check(t, os.Mkdir(filepath.Join(dir, "cert_indexes"), 0o700)) // or net-snmp says that it made it
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Env = []string{"MIBS=MRB-MIB", "MIBDIRS=" + mibs, "SNMPCONFPATH=" + dir, "SNMP_PERSISTENT_DIR=" + dir}
	return cmd
}

func freeAddress(t testing.TB) string {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	check(t, err)
	defer conn.Close()
	return conn.LocalAddr().String()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
