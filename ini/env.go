package ini

import (
	"cmp"
	"net"
	"os"
	"strconv"
	"time"
)

const (
	defaultPort       = 5115
	highestBrokerPort = highestPort - 1 // the broker takes the next port too
)

func (c *Config) envKeys() []key {
	return []key{
		{name: "BrokerPort", initial: strconv.Itoa(defaultPort), field: number(&c.BrokerPort, 1, highestBrokerPort),
			meaning: "The port for requesters. The next port serves the API, engines and other brokers"},
		{name: "BindAddress", initial: "127.0.0.1", field: bindAddress(&c.BindAddress),
			meaning: "The address of both ports. Any address beyond loopback needs `PasswordSupervisor`"},
		{name: "BrokerName", derived: "host name and port", field: label(&c.BrokerName),
			meaning: "The name that other brokers, logs and traps show"},
		{name: "DataDir", initial: "mrb-data", field: c.folder(&c.DataDir),
			meaning: "The store, the spool and the broker's own files, for one broker at a time"},
		{name: "PasswordSupervisor", field: secret(&c.PasswordSupervisor, 1),
			meaning: "The password of `supervisor`, who may do everything. Without it, local callers may"},
		{name: "PasswordQuery", field: secret(&c.PasswordQuery, 1),
			meaning: "The password of `query`, who may read the API and the metrics"},
		{name: "TrustedProxies", field: list(&c.TrustedProxies, "an IP address or a prefix", noLimit, parsePrefix),
			meaning: "The proxies whose `X-Forwarded-For` names the client"},

		{name: "Reload", initial: "N", field: flag(&c.Reload),
			meaning: "Start an engine again when it ends without being asked to"},
		{name: "ServerTimeout", initial: "60", field: seconds(&c.ServerTimeout, 0),
			meaning: "The interval of I-AM-ALIVE. An engine that misses two is unresponsive. 0: none are sent"},
		{name: "CommTimeout", initial: "10", field: seconds(&c.CommTimeout, time.Second),
			meaning: "The longest that a connect, a send or a receive may stall"},
		{name: "ShutdownTimeout", initial: "1", field: seconds(&c.ShutdownTimeout, 0),
			meaning: "The time that engines get to end at shutdown"},
		{name: "TerminateEnginesDuringShutdown", initial: "N", field: flag(&c.TerminateEnginesDuringShutdown),
			meaning: "Kill the engines that are left after `ShutdownTimeout`, if that is above 0"},

		{name: "LoadBalancing", initial: "Y", field: choice(&c.LoadBalancing, ByAverage, ByThreads, ByOrder, Adaptive),
			meaning: "Which engine gets a request. `Y`: the lowest average time divided by `LoadBalancingPriority`. " +
				"`T`: the lowest share of busy threads. `N`: the first free one. `A`: adaptive, by recent time"},
		{name: "EnginesPriority", field: list(&c.EnginesPriority, "a host", 9, parseHost),
			meaning: "Up to nine hosts whose engines are chosen first, in this order"},
		{name: "EnableFilters", initial: "N", field: flag(&c.EnableFilters),
			meaning: "Put `Filters` and `AllowReserve` in force"},
		{name: "Filters", field: shares(&c.Filters),
			meaning: "Each filter's share of an engine's threads. What passes 100% is cut off"},
		{name: "AllowReserve", initial: "Y", field: flag(&c.AllowReserve),
			meaning: "Requests with an unlisted filter may use the threads that the shares leave"},
		{name: "FloatingLicense", initial: "N", field: flag(&c.FloatingLicense),
			meaning: "Pool the engines' threads, so that a busy engine can borrow an idle one's"},

		{name: "QueueMaxSize", initial: "1000", field: number(&c.QueueMaxSize, 0, noLimit),
			meaning: "How many requests may wait; one more gets error -198. 0: none may wait"},
		{name: "BrokerTimeout", initial: "10", field: seconds(&c.BrokerTimeout, 0),
			meaning: "The longest that a request waits for a thread. While an engine starts for it, `StartTimeout` applies instead. 0: no limit"},
		{name: "RequesterTimeout", initial: "0", field: seconds(&c.RequesterTimeout, 0),
			meaning: "The longest that a requester waits for the reply. 0: no limit"},
		{name: "MaxRequestSize", initial: "1G", field: size(&c.MaxRequestSize, 1),
			meaning: "The largest request body"},
		{name: "ReqHistorySize", initial: "20000", field: number(&c.ReqHistorySize, 5000, 100000),
			meaning: "How many finished requests the history keeps"},

		{name: "ContextTimeout", initial: "24h", field: seconds(&c.ContextTimeout, 0),
			meaning: "A context that is idle for this long closes. 0: never"},
		{name: "MaxContexts", initial: "200000", field: number(&c.MaxContexts, 1, noLimit),
			meaning: "How many contexts may be open"},
		{name: "ContextsUsage", initial: "N", field: flag(&c.ContextsUsage),
			meaning: "Record each context in `ContextsUsageLog` when it closes"},
		{name: "ContextsUsageLog", initial: "ContextsUsage_YYYY_MM_DD.Log", field: c.file(&c.ContextsUsageLog),
			meaning: "The file for `ContextsUsage`. `YYYY_MM_DD` stands for the day"},

		{name: "Log", field: c.logFile(&c.Log),
			meaning: "The broker's log file, its sync and its level; parentheses around them are optional. " +
				"Sync `Y` opens the file for each line, `N` keeps it open, `F` (the default) also flushes each line. " +
				"Level `B` is basic, `C` (the default) customer, `S` support, `R` everything"},
		{name: "ActivityLog", initial: "BrokerActivity.log", field: c.file(&c.ActivityLog),
			meaning: "The record of starts, stops and errors of the broker and its engines"},
		{name: "LogMaxSize", initial: "10M", field: size(&c.LogMaxSize, megabyte),
			meaning: "`Log` and `ActivityLog` are rotated at this size"},
		{name: "LogMaxFiles", initial: "5", field: number(&c.LogMaxFiles, 1, noLimit),
			meaning: "How many rotated files of each are kept"},
		{name: "Syslog", field: facility(&c.Syslog),
			meaning: "Send the log to syslog too, under this facility"},
		{name: "SyslogAddress", derived: "the local daemon", field: syslogAddress(&c.SyslogAddress),
			meaning: "The syslog server, over UDP. The port is 514 unless given"},
	}
}

func (c *Config) checkEnv(in place, given keySet) {
	if c.BrokerName == "" {
		host, _ := os.Hostname()
		c.BrokerName = net.JoinHostPort(cmp.Or(host, "localhost"), strconv.Itoa(c.BrokerPort))
	}
	if c.Log.Path == "" {
		c.Log = defaultLog()
	}

	if !c.BindAddress.IsLoopback() && !given["PasswordSupervisor"] {
		in.at("BindAddress").failf("%s lets other hosts in, and no password guards the broker; set PasswordSupervisor", c.BindAddress)
	}
	if c.Log.Path == c.ActivityLog && c.ActivityLog != os.DevNull {
		in.at("Log").failf("is the same file as ActivityLog; give each its own")
	}

	if c.PasswordQuery != "" && c.PasswordQuery == c.PasswordSupervisor {
		in.at("PasswordQuery").warnf("equals PasswordSupervisor, so whoever may read may do everything; choose another")
	}
	if len(c.Filters) > 0 && !c.EnableFilters {
		in.at("Filters").warnf(filtersOff)
	}
	if c.TerminateEnginesDuringShutdown && c.ShutdownTimeout == 0 {
		in.at("TerminateEnginesDuringShutdown").warnf("has no effect until ShutdownTimeout is above 0")
	}
	if c.SyslogAddress != "" && c.Syslog == "" {
		in.at("SyslogAddress").warnf("has no effect until Syslog names a facility")
	}
}

const filtersOff = "has no effect until [" + envSection + "] has EnableFilters = Y"
