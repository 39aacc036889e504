package monitor

import (
	"github.com/rs/zerolog"

	"github.com/mrb-broker/mrb/monitor/snmp"
)

// Event is something rare enough for the activity log.
type Event struct {
	Kind        EventKind
	Application string
	Engine      uint64
	Host        string
	Message     string // a whole sentence, which names the application and the engine itself
}

// EventKind says what happened.
type EventKind int

// The kinds of event.
const (
	BrokerStarted EventKind = iota
	BrokerStopped
	Reloaded
	ReloadFailed
	Instruction   // an operator's start, stop, drain, pause and the like
	EngineSpawned // told to start
	EngineStarted // ready
	EngineStopped // as asked
	EngineLost
	EngineUnresponsive
	EngineResponsive
	CrashLoop
	CrashLoopEnded
	QueueFull
	QueueRecovered
	RequestTimedOut
	WaitTimeHigh
	WaitTimeRecovered
	ProcessTimeHigh
	ProcessTimeRecovered
	StoreFailed
	StoreReopened
	StoreHigh
	StoreFull
	StoreRecovered
	RecordDamaged
	TransactionDecided // by the broker, since it timed out
	Fault              // any other error, such as a reset link or a failed roll
)

var kinds = [...]struct {
	name  string
	level zerolog.Level
	trap  snmp.Notification // 0 is none
}{
	BrokerStarted:        {"broker_started", zerolog.InfoLevel, snmp.BrokerStarted},
	BrokerStopped:        {"broker_stopped", zerolog.InfoLevel, snmp.BrokerStopped},
	Reloaded:             {"reloaded", zerolog.InfoLevel, 0},
	ReloadFailed:         {"reload_failed", zerolog.ErrorLevel, 0},
	Instruction:          {"instruction", zerolog.InfoLevel, 0},
	EngineSpawned:        {"engine_spawned", zerolog.InfoLevel, 0},
	EngineStarted:        {"engine_started", zerolog.InfoLevel, snmp.EngineStarted},
	EngineStopped:        {"engine_stopped", zerolog.InfoLevel, snmp.EngineStopped},
	EngineLost:           {"engine_lost", zerolog.ErrorLevel, snmp.EngineLost},
	EngineUnresponsive:   {"engine_unresponsive", zerolog.WarnLevel, 0},
	EngineResponsive:     {"engine_responsive", zerolog.InfoLevel, 0},
	CrashLoop:            {"crash_loop", zerolog.ErrorLevel, snmp.CrashLoop},
	CrashLoopEnded:       {"crash_loop_ended", zerolog.InfoLevel, snmp.CrashLoopEnded},
	QueueFull:            {"queue_full", zerolog.WarnLevel, snmp.QueueFull},
	QueueRecovered:       {"queue_recovered", zerolog.InfoLevel, snmp.QueueRecovered},
	RequestTimedOut:      {"request_timed_out", zerolog.WarnLevel, snmp.RequestTimedOut},
	WaitTimeHigh:         {"wait_time_high", zerolog.WarnLevel, snmp.WaitTimeHigh},
	WaitTimeRecovered:    {"wait_time_recovered", zerolog.InfoLevel, snmp.WaitTimeRecovered},
	ProcessTimeHigh:      {"process_time_high", zerolog.WarnLevel, snmp.ProcessTimeHigh},
	ProcessTimeRecovered: {"process_time_recovered", zerolog.InfoLevel, snmp.ProcessTimeRecovered},
	StoreFailed:          {"store_failed", zerolog.ErrorLevel, snmp.StoreFailed},
	StoreReopened:        {"store_reopened", zerolog.InfoLevel, snmp.StoreReopened},
	StoreHigh:            {"store_high", zerolog.WarnLevel, snmp.StoreHigh},
	StoreFull:            {"store_full", zerolog.ErrorLevel, snmp.StoreFull},
	StoreRecovered:       {"store_recovered", zerolog.InfoLevel, snmp.StoreRecovered},
	RecordDamaged:        {"record_damaged", zerolog.ErrorLevel, snmp.RecordDamaged},
	TransactionDecided:   {"transaction_decided", zerolog.WarnLevel, snmp.TransactionDecided},
	Fault:                {"fault", zerolog.ErrorLevel, 0},
}

// String gives the name that the Log file shows, such as engine_lost.
func (k EventKind) String() string { return kinds[k].name }
