package ini

import (
	"strings"
	"testing"
)

// Each line, under its header, is shown by mrb check as the second.
func TestValues(t *testing.T) {
	t.Parallel()
	for _, c := range [][3]string{
		{env, "BrokerPort = 010", "BrokerPort = 10"},
		{env, "BrokerPort = 65534;last", "BrokerPort = 65534"},
		{env, `BrokerPort = "6000"; quoted`, "BrokerPort = 6000"},
		{env, "BrokerPort = ６０００", "BrokerPort = 6000"},
		{env, "BrokerPort =", "BrokerPort = 5115"},
		{env, "BrokerPort = ; later", "BrokerPort = 5115"},
		{env, "BindAddress = LocalHost", "BindAddress = 127.0.0.1"},
		{env, "BindAddress = [::1]", "BindAddress = ::1"},
		{env, "BrokerName = rack#4 # comment", "BrokerName = rack#4"},
		{env, `BrokerName = "rack #4" # comment`, `BrokerName = "rack #4"`},
		{env, "BrokerName = %(BrokerPort)s", "BrokerName = %(BrokerPort)s"},
		{env, "BrokerTimeout = 0", "BrokerTimeout = 0"},
		{env, "BrokerTimeout = 0.25", "BrokerTimeout = 250ms"},
		{env, "BrokerTimeout = 250 MS", "BrokerTimeout = 250ms"},
		{env, "BrokerTimeout = 1h 30m", "BrokerTimeout = 90m"},
		{env, "ContextTimeout = 7d", "ContextTimeout = 168h"},
		{snmp, "AverageWaitTime = 4 seconds", "AverageWaitTime = 4s"},
		{snmp, "DelayThresholdTraps = 2", "DelayThresholdTraps = 2m"},
		{snmp, "DelayThresholdTraps = 250ms", "DelayThresholdTraps = 250ms"},
		{env, "MaxRequestSize = 1000", "MaxRequestSize = 1000"},
		{env, "MaxRequestSize = 1.5 gb", "MaxRequestSize = 1536M"},
		{env, "MaxRequestSize = 4KiB", "MaxRequestSize = 4K"},
		{env, "QueueMaxSize = 0", "QueueMaxSize = 0"},
		{env, "ReqHistorySize = 100000", "ReqHistorySize = 100000"},
		{env, "LoadBalancing = no", "LoadBalancing = N"},
		{env, "LoadBalancing = t", "LoadBalancing = T"},
		{env, `EnginesPriority = "a", b,`, "EnginesPriority = a, b"},
		{env, "EnginesPriority = a,b,c,d,e,f,g,h,i", "EnginesPriority = a, b, c, d, e, f, g, h, i"},
		{env, "TrustedProxies = ::ffff:192.0.2.1", "TrustedProxies = 192.0.2.1/32"},
		{env, "Filters = a:60% | b:60% | c:5%", "Filters = a:60% | b:40%"},
		{env, "LOG=Broker.log Y C", "Log = Broker.log Y C"},
		{env, "Log = (Broker.log n b)", "Log = Broker.log N B"},
		{env, "Log = Broker.log", "Log = Broker.log F C"},
		{env, "Log = broker S", "Log = broker F S"},
		{env, "Log = Broker.log Yes ; why", "Log = Broker.log Y C"},
		{env, `Log = "my logs\b.log"`, `Log = "my logs/b.log" F C`},
		{env, `Log = "my log" Y`, `Log = "my log" Y C`},
		{env, "Log = ()", "Log ="},
		{env, `ActivityLog=logs\broker.log`, "ActivityLog = logs/broker.log"},
		{env, "Syslog = LOCAL7", "Syslog = local7"},
		{env, "Syslog = off", "Syslog ="},
		{snmp, "NMSAddress = ::1, nms/1162", "NMSAddress = [::1]:162, nms:1162"},
		{snmp + "Version = 3\nUser = u\nAuthPassword = 12345678\n", "AuthProtocol = sha-224", "AuthProtocol = SHA224"},
		{commandApp, "ContentType = text/plain ; charset=utf-8", `ContentType = "text/plain ; charset=utf-8"`},
		{commandApp, "ContentType = text/plain; charset=utf-8 ; not html", "ContentType = text/plain; charset=utf-8"},
		{commandApp, "ContentType = image/svg+xml ; vector", "ContentType = image/svg+xml"},
		{httpApp, "ReadyPath = /up?deep=1;x ; probe", "ReadyPath = /up?deep=1;x"},
		{env + "Filters = a:5%\nEnableFilters = Y\n" + httpApp, "Filters = none", "Filters = none"},
	} {
		if got := parse(t, c[0]+c[1]).Effective().String(); !strings.Contains(got, "\n"+c[2]+"\n") {
			t.Errorf("%q is not shown as %q:\n%s", c[1], c[2], got)
		}
	}
}

func TestExactValues(t *testing.T) {
	t.Parallel()
	for written, want := range map[string]string{
		`ab;c#d`:             `ab;c#d`,
		`;ab`:                `;ab`,
		`ab ; cd`:            `ab ; cd`,
		`a=b==`:              `a=b==`,
		`ab+`:                `ab+`,
		`ab\`:                `ab\`,
		`%(Reload)s`:         `%(Reload)s`,
		"`ab":                "`ab",
		"`ab`cd":             "`ab`cd",
		"`ab`":               "`ab`",
		`"ab`:                `"ab`,
		`"""ab`:              `"""ab`,
		`"ab"#cd`:            `"ab"#cd`,
		`it's`:               `it's`,
		`" ab "`:             ` ab `,
		`"ab ; cd" ; why`:    `ab ; cd`,
		`'ab'`:               `ab`,
		`“ab”`:               `ab`,
		`"""ab"""`:           `"ab"`,
		`"a""b"`:             `a"b`,
		`{"a": "b"}`:         `{"a": "b"}`,
		"a\u00a0b":           "a\u00a0b",
		"\u00a0cafe\u0301 ０": "cafe\u0301 ０",
	} {
		// The line after each shows that no value swallows it.
		c := parse(t, env+"PasswordSupervisor = "+written+"\nReload = Y\n"+nativeApp+"Env.X = "+written+"\nMaxRequests = 3\n")
		a := c.Application("a")
		equal(t, written, []any{c.PasswordSupervisor, c.Reload, a.Env, a.MaxRequests}, []any{want, true, []string{"X=" + want}, 3})
	}
}
