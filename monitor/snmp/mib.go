package snmp

import (
	_ "embed" // for the MIB
	"fmt"
	"strconv"
	"time"

	"github.com/gosnmp/gosnmp"

	"github.com/mrb-broker/mrb/monitor/internal/text"
)

// MIB is the text of MRB-MIB, which describes the traps to a receiver.
//
//go:embed MRB-MIB.txt
var MIB string

const (
	// The project owns no enterprise number, so this lies in net-snmp's arc for experiments.
	rootOID = ".1.3.6.1.4.1.8072.9999.9999.5115"

	sysUpTimeOID = ".1.3.6.1.2.1.1.3.0"
	trapOID      = ".1.3.6.1.6.3.1.1.4.1.0"

	maxText = 512 // the size of MrbText
)

// Notification is a kind of trap: its number under mrbNotifications.
type Notification int

// The notifications of the MIB. Receivers depend on these numbers, so add only at the end.
const (
	BrokerStarted Notification = iota + 1
	BrokerStopped
	EngineStarted
	EngineStopped
	EngineLost
	CrashLoop
	CrashLoopEnded
	QueueFull
	QueueRecovered
	RequestTimedOut
	WaitTimeHigh
	WaitTimeRecovered
	ProcessTimeHigh
	ProcessTimeRecovered
	Test
	StoreFailed
	StoreReopened
	StoreHigh
	StoreFull
	StoreRecovered
	RecordDamaged
	TransactionDecided
)

// Trap is something to tell the receivers.
type Trap struct {
	Notification Notification
	Application  string
	Engine       uint64
	Host         string
	Message      string
}

// variables gives the two that SNMP requires, then the objects of the MIB in their order.
func (t Trap) variables(broker string, uptime time.Duration) []gosnmp.SnmpPDU {
	variables := []gosnmp.SnmpPDU{
		{Name: sysUpTimeOID, Type: gosnmp.TimeTicks, Value: uint32(uptime.Milliseconds() / 10)},
		{Name: trapOID, Type: gosnmp.ObjectIdentifier, Value: fmt.Sprintf("%s.0.%d", rootOID, t.Notification)},
	}
	engine := ""
	if t.Engine != 0 {
		engine = strconv.FormatUint(t.Engine, 10)
	}
	for i, value := range []string{broker, t.Application, engine, t.Host, t.Message} {
		variables = append(variables, gosnmp.SnmpPDU{
			Name:  fmt.Sprintf("%s.1.%d.0", rootOID, i+1),
			Type:  gosnmp.OctetString,
			Value: text.Cut(text.Escape(value), maxText),
		})
	}
	return variables
}
