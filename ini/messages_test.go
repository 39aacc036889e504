package ini

import (
	"strings"
	"testing"
)

// Each file has exactly one fault, which holds the second text.
func TestFaults(t *testing.T) {
	t.Parallel()
	v3 := snmp + "Version = 3\nUser = u\n"
	for _, c := range [][2]string{
		// The file and its lines.
		{"[\x00M\x00R\x00", "save it as UTF-8"},
		{`{"BrokerPort": 6000}`, "has text but no section"},
		{"BrokerPort = 6000\n" + env, "line 1: BrokerPort is above the first section; put it under [MRB_ENV]"},
		{"Title\nNMSAddress: nms\n" + env, "line 2: NMSAddress is above the first section; put it under [SNMP]"},
		{"a = sh,,,,1\n" + local, "line 1: this setting is above the first section"},
		{"[MRB_ENV\nReload = Y", "line 1: a section header is [NAME]"},
		{"[MRB_ENV] Reload = Y", "line 1: a section header is [NAME]"},
		{"[ ]", "line 1: a section header is [NAME]"},
		{"[MRB_ENVS]\nReload = Y", "[MRB_ENVS]: unknown section; did you mean [MRB_ENV]?"},
		{"[APPLICATION_LIST]\na = sh", "did you mean [APPLICATIONS_LIST]?"},
		{"[DEFAULT]\nReload = Y", "[DEFAULT]: unknown section; write [APPLICATIONS_LIST], "},
		{"[MRB_EXECUTABLES_LIST]\nApp=/path/engine , , , 2", `older name of [APPLICATIONS_LIST]; rename it`},
		{"[mrb_executable_list]", `older name of [APPLICATIONS_LIST]`},
		{"\r\n\r[MRB_ENV]\r\nReload: Y", `[MRB_ENV] Reload, line 4: write the line as "name = value"`},
		{env + "= Y", "line 2: write the line as"},
		{env + "- = Y", "line 2: write the line as"},
		{env + `"Reload = Y`, "line 2: write the line as"},
		{env + "`Reload = Y", "line 2: write the line as"},
		{env + ";Filters = a:10% | +\nb:20%", "line 3: a + at the end of the line before does not continue it"},
		{env + "PasswordQuery = ab\\\ncd", `line 3: a \ at the end of the line before does not continue it`},
		{env + "Filters = a:10% | +", "Filters: a + at the end does not continue the line"},
		{env + "PasswordSupervisr = x", "PasswordSupervisr: unknown key; did you mean PasswordSupervisor?"},
		{env + "Broker Port = 1", "did you mean BrokerPort?"},
		{env + "Colour = red", "Colour: unknown key; remove it"},
		{env + "Threads = 4", "Threads: is a key of [APPLICATION name]"},
		{env + "Env.X = 4", "Env.X: is a key of [APPLICATION name]"},
		{snmp + "Reload = Y", "Reload: is a key of [MRB_ENV]"},
		{env + "Reload = Y\nRELOAD = N", "Reload: is set twice"},
		{env + "Reload = N\n" + snmp + env + "Reload =", "Reload: is set twice"},
		{env + "BrokerName = Caf\xe9", "BrokerName: holds bytes that are not UTF-8; save the file as UTF-8"},
		{"\ufeff" + env + "PasswordQuery = Caf\xe9", "PasswordQuery: holds bytes that are not UTF-8"},
		{env + "R\xe9load = Y", "holds bytes that are not UTF-8"},
		{env + "BrokerName = a\x1b[2Jb", "BrokerName: holds a control character"},

		{env + "MaxMemory = 1G", "MaxMemory: is a key of [STORE] or [APPLICATION name]"},
		{store + "TimeToLive = 1", "TimeToLive: is a key of [TOPIC pattern]"},
		{"[TOPIC]\nTimeToLive = 1", "with a pattern such as orders.*"},
		{"[TOPIC orders*]", "a * stands alone"},
		{"[TOPIC a/b]", "cannot be the name of a topic"},

		// Values.
		{store + "RefusePercent = 70", "WarnPercent: is 80, above RefusePercent (70)"},
		{nativeApp + "MaxAttempts = 65536", "from 1 to 65535"},
		{env + "BrokerPort = 65535", "from 1 to 65534"},
		{env + "BrokerPort = 0x50", "from 1 to 65534"},
		{env + "BrokerPort = `5115`", "from 1 to 65534"},
		{env + "ReqHistorySize = 4999", "from 5000 to 100000"},
		{env + "ReqHistorySize = 100001", "from 5000 to 100000"},
		{env + "ReqHistorySize = 20,000", "write digits only"},
		{env + "QueueMaxSize = -1", "0 or more"},
		{env + "Reload = maybe", `"maybe" is not valid; write Y or N`},
		{env + "LoadBalancing = R", "write Y, T, N or A"},
		{env + "CommTimeout = 999ms", "at least 1s"},
		{env + "BrokerTimeout = -1", "is not a time"},
		{env + "BrokerTimeout = 1,5", "is not a time"},
		{env + "BrokerTimeout = 1 000", "is not a time"},
		{env + "BrokerTimeout = 1m30", "is not a time"},
		{env + "BrokerTimeout = 0.0001", "less than 1ms"},
		{env + "BrokerTimeout = 99999999999999999999", "more than ten years"},
		{env + "MaxRequestSize = 0", "write a size"},
		{env + "MaxRequestSize = 1.5", "write a size"},
		{env + "MaxRequestSize = 99999999999G", "write a size"},
		{env + "LogMaxSize = 1023K", "at least 1M"},
		{env + "BindAddress = example.com", "write an IP address"},
		{env + "BindAddress = 0.0.0.0", "set PasswordSupervisor"},
		{env + "BindAddress = ::\nPasswordQuery = x\nPasswordSupervisor = \"\"", "set PasswordSupervisor"},
		{env + "EnginesPriority = a,b,c,d,e,f,g,h,i,j", "list 9 at most"},
		{env + "EnginesPriority = a;b", "with commas between"},
		{env + "EnginesPriority = a, A", "listed twice"},
		{env + "TrustedProxies = proxy", "an IP address or a prefix"},
		{env + "Filters = web", "whole percentage"},
		{env + "Log = broker.log X C", "write file [Y|N|F] [B|C|S|R]"},
		{env + "Log = broker.log C Y", "write file [Y|N|F] [B|C|S|R]"},
		{env + "Log = logs/..", "names a folder"},
		{env + `DataDir = /srv/"my data"/`, "stray quote"},
		{env + "Log = N", "is a switch"},
		{env + `Log = logs\`, "names a folder"},
		{env + "Log = BrokerActivity.log", "same file as ActivityLog"},
		{env + `DataDir = "state`, "stray quote"},
		{env + "DataDir = `state`", "stray quote or backtick"},
		{env + "Syslog = Y", "write daemon, user"},
		{env + `PasswordQuery = "a"b"`, "quotes may or may not belong to it"},
		{env + "PasswordQuery = ********", "is the mask"},

		// SNMP.
		{snmp + "Version = 1", "write 2c or 3"},
		{snmp + "NMSAddress = nms:0", "host[:port]"},
		{snmp + "User = u", "User: applies only to SNMP version 3"},
		{snmp + "Version = 3", "User: is missing"},
		{v3 + "Community = c", "Community: applies only to SNMP version 2c"},
		{v3 + "AuthPassword = 1234567", "8 characters or more"},
		{v3 + "AuthProtocol = SHA", "without a valid AuthPassword"},
		{v3 + "PrivPassword = 12345678", "without a valid AuthPassword"},
		{v3 + "AuthPassword = 12345678\nPrivProtocol = DES", "without a valid PrivPassword"},
		{v3 + "EngineID = 8000", "5 to 32 bytes"},

		// Entries.
		{local + "a =", "the command is missing"},
		{local + `a = "" x,,,,1`, "the command is missing"},
		{local + `a = sh -c "echo,,,,1`, "a double quote is not closed"},
		{local + "a = sh -c “echo a, b”,,,,1,1", "curly quotes"},
		{local + "a = `sh,,,,1`", "backticks and triple quotes"},
		{local + `a = """sh -c "a b",,,,1"""`, "backticks and triple quotes"},
		{local + "a = sh --list x,y,,,,1,2", "has 7 fields, not 6"},
		{local + "a = sh,,,,one", "field 5 (start) is not a whole number"},
		{local + "a = sh,,,,1,-1", "field 6 (maximum) is not a whole number"},
		{local + "App=/path/engine , , , 2", "looks like a count, as in the older four-field form"},
		{local + "a = sh,,,2 ; two", "looks like a count"},
		{local + "a = sh,,bob,2", "looks like a count"},
		{local + "a = sh,,,1,2", "looks like a count"},
		{local + "a = engine /Mode=B +", "a + at the end does not continue the line"},
		{local + "a = caf\xe9,,,,1", "[APPLICATIONS_LIST] a: holds bytes that are not UTF-8"},
		{local + "caf\xe9 = sh,,,,1", "holds bytes that are not UTF-8"},
		{local + "a/b = sh,,,,1", "cannot hold /"},
		{local + "a\tb = sh,,,,1", "control character"},
		{"[APPLICATION ..]", "part of its URL"},
		{local + "a]; = sh,,,,0,1", "its section could not be written"},
		{local + `"#a" = sh,,,,0,1`, "its section could not be written"},
		{"[APPLICATION]", "name is missing"},
		{local + "a = sh,,,,0,1\nA = sh,,,,0,2", "has two different entries"},
		{local + "Reload = Y", "Reload: is a key of [MRB_ENV]"},
		{local + "a = cat {input},,,,0,1", "{input} is filled in only for Kind command, and this application is native; remove it, or set Kind = command in [APPLICATION a]"},
		{httpApp + "Kind = process", "{port} is filled in only for Kind http"},
		{remote + "a = ,,a,0,1", "the first field is not a host"},
		{remote + "a = host/65535,,a,0,1", "a port from 1 to 65534"},
		{remote + "a = host,a,0,1", "third field is the loader's application"},
		{remote + "a = host,,x/y,0,1", "third field: an application's name"},
		{remote + "a = host,,a,0,1,2", "has 6 fields, not 5"},
		{remote + "a = host,,a,0,1\nA = HOST/5115,,b,0,2", "names the loader HOST:5115 twice"},

		// Keys that would have no effect.
		{nativeApp + "Kind = grpc\nThreads = 2", "write native, http, command or process"},
		{nativeApp + "Threads = 2", "Threads: applies only to Kind http or command, and this application is native"},
		{commandApp + "ReadyPath = /", "ReadyPath: applies only to Kind http"},
		{commandApp + "Addresses = h:1", "Addresses: applies only to Kind http"},
		{httpApp + "Stream = N", "Stream: applies only to Kind command"},
		{processApp + "QueueMaxSize = 1", "applies only to Kind native, http or command"},
		{addressApp + "MaxMemory = 1G", "MaxMemory: applies only to engines that the broker starts"},
		{addressApp + "IdleTimeout = 1", "IdleTimeout: applies only to engines that the broker starts"},
		{addressApp + "Env.X = 1", "Env.X: applies only to engines that the broker starts"},
		{remoteApp + "Kind = http", "Kind: the application has only remote entries"},
		{remoteApp + "Threads = 1", "set this in the loader's file"},
		{remoteApp + "MaxMemory = 1G", "set this in the loader's file"},
		{remoteApp + "Env.X = 1", "set this in the loader's file"},
		{tuning + "Kind = http", "add an entry to [APPLICATIONS_LIST], or set Addresses"},
		{local + "reports = sh,,,,0,1\n[APPLICATION reprots]\nKind = command", "did you mean reports?"},

		// Tuning.
		{tuning + "Addresses = gamma\nThreads = 2", "write host:port"},
		{tuning + "Addresses = ,", "write host:port"},
		{tuning + "Addresses = http://gamma:80", "write host:port"},
		{httpApp + "Threads = 0", "from 1 to"},
		{httpApp + "MaxThreads = 15", "is below Threads, which is 16"},
		{httpApp + "ReadyPath = healthz", "a path such as /healthz"},
		{httpApp + "IdleTimeout = 0", "at least 1ms"},
		{httpApp + "StartTimeout = 0", "at least 1ms"},
		{httpApp + "LoadBalancingPriority = 6", "from 1 to 5"},
		{httpApp + "Sticky = Y", "write cookie or none"},
		{commandApp + "ContentType = pdf", "a media type"},
		{local + "a = cp {input} {output},,,,0,1\n" + tuning + "Kind = command\nStream = Y", "the command writes to {output}"},
		{httpApp + "Env.X = 1\nEnv.X = 2", "Env.X: is set twice"},
		{httpApp + "Env. = 1", "is not a variable's name"},
		{httpApp + "Env.PORT = 80", "the broker sets this variable"},
		{nativeApp + "Env.MRB_TOKEN = x", "the broker sets this variable"},
		{commandApp + "Env.HOME = {tmp}", "{tmp} is filled in only in the command"},
		{nativeApp + "Env.LISTEN = :{port}", "Env.LISTEN: {port} is filled in only for Kind http"},

		// The clients map.
		{clients + "alpha = desk1", `line 2: write the line as "server: client, client"`},
		{clients + "alpha = ::1", "does not start with a server's name"},
		{clients + "alpha:", "has no clients"},
		{clients + "alpha: 10.0.0.256", "a name, an IP address or a prefix"},
		{clients + "alpha: 10.0.0.0/33", "a name, an IP address or a prefix"},
		{clients + "alpha: desk1 desk2", "with commas between"},
		{clients + "alpha: desk1\nALPHA: desk2", "listed twice, with different clients"},
	} {
		if got := faults(t, c[0]); len(got) != 1 || !strings.HasPrefix(got[0], "mgrb.ini: ") || !strings.Contains(got[0], c[1]) {
			t.Errorf("%q:\n got %q\nwant %q", c[0], got, c[1])
		}
	}
}

// Each file has exactly one warning, which holds the second text, or none for "".
func TestWarnings(t *testing.T) {
	t.Parallel()
	for _, c := range [][2]string{
		{env + "Filters = a:10%\n" + nativeApp, "[MRB_ENV] Filters: has no effect until [MRB_ENV] has EnableFilters = Y"},
		{nativeApp + "Filters = a:10%", "[APPLICATION a] Filters: has no effect"},
		{env + "EnableFilters = Y\nFilters = a:60% | b:60%", "cut to a:60% | b:40%"},
		{env + "TerminateEnginesDuringShutdown = Y\nShutdownTimeout = 0", "until ShutdownTimeout is above 0"},
		{"[APPLICATION_CLIENTS_MAP]\nalpha: 127.0.0.2, 192.0.2.0/24", "a client at 192.0.2.0/24 cannot reach this broker"},
		{env + "SyslogAddress = logs", "until Syslog names a facility"},
		{env + "PasswordQuery = x\nPasswordSupervisor = x", "equals PasswordSupervisor"},
		{env + "PasswordQuery = x ; for the team", "PasswordQuery: the ; or # and all that follows are part of the value"},
		{env + "PasswordQuery = ; none", "part of the value"},
		{env + "PasswordQuery = a\u00a0b", "holds a no-break space"},
		{env + "PasswordQuery = \u200bab", "or an invisible character"},
		{env + `DataDir = C:\mrb\`, "a Windows drive or share means nothing here"},
		{env + "DataDir = ~/mrb", "not expanded"},
		{env + ";Filters = a:10% +\nReload = Y", "Reload: is in force"},
		{local + "a = sh,,,,1\nb = sh,,,,2", "[MRB_ENV] Reload: is N"},
		{local + "a = sh", "never starts by itself"},
		{local + "a = sh,,,,0,1\n" + tuning + "Kind = process", "a process takes no requests"},
		{env + "Reload = Y\n" + local + "a = sh,,,,3,2", "starts 3 engines, which is more than its maximum of 2"},
		{local + "a = no-such-program,,,,0,1", `the program "no-such-program" is not found in the work dir or in PATH`},
		{local + `a = "sh worker.sh",,,,0,1`, "take them out of the quotes"},
		{local + "a = ./clean.ini,,,,0,1", "make it executable"},
		{nativeApp + "Env.PATH = /nowhere", `"sh" is not found`},
		{local + "a = sh --list x,y,,,0,1", `the work dir "y" is not a folder`},
		{local + "a = sh,,bob,1234,0,1", "the OS password is not used"},
		{local + "a = sh -c 'echo hi',,,,0,1", "single quotes do not group words"},
		{local + `a = sh -c "echo \"hi\"",,,,0,1`, "a backslash does not escape a quote"},
		{local + "a = sh x > out.log,,,,0,1", "no shell reads the command"},
		{local + "a = sh --port $PORT,,,,0,1", "no shell reads the command"},
		{local + "a = sh –x,,,,0,1", "long dash"},
		{local + "a = sh -c \"echo\u00a0hi\",,,,0,1", "holds a no-break space"},
		{local + "a = sh {PORT},,,,0,1", "did you mean {port}?"},
		{remote + "a = localhost,,a,0,1", "is this broker itself"},
		{store + "Sync = N", "can lose acknowledged work"},
		{store + "MaxSize = 1G", "a body of MaxRequestSize (1G) never fits"},
		{"[TOPIC a.*]\n[TOPIC a.*.c]", "[TOPIC a.*.c]: has no effect, since [TOPIC a.*] matches"},
		{"[TOPIC *.b]\n[TOPIC a.b]", "has no effect"},
		{"[TOPIC *.b]\n[TOPIC a.*]\n[TOPIC a]\n[TOPIC *]", ""},
		{tuning, "only engines started by hand serve it"},
		{local + "reports = sh,,,,0,1\n[APPLICATION report]", "did you mean reports?"},
		{httpApp + "MaxThreads = 20", "until [MRB_ENV] has FloatingLicense = Y"},
		{httpApp + "MaxMemory = 512", "is only 512 bytes"},
		{httpApp + "Env.HOME = $HOME/a", "variables are not expanded"},

		{"; built with C++\n" + env + "; +-----+\nReload = Y", ""},
		{env + `PasswordQuery = "x ; y"`, ""},
		{local + `a = sh -c "awk '{print}' ${PORT} > x; y" O'Neil {},,,,0,1`, ""},
		{local + "a = ./gpu{slot}/run,,,,0,1", ""},
		{"Community broker\n" + local + "Log = sh,,,,0,1\nCommunity = sh,,,,0,1\nPassword Reset = sh,,,,0,1\n" + clients + "log: desk1", ""},
		{httpApp + "Env.LISTEN = :{port}", ""},
		{processApp + "MaxMemory = 1G\nDrainTimeout = 1\nEnv.X = {slot}", ""},
		{addressApp + "Threads = 1\nReadyPath = /\nKeepAlive = 0\nSticky = cookie", ""},
		{env + "EnableFilters = Y\n" + remoteApp + "Sticky = cookie\nControlHeaders = N\nFilters = a:5%\nQueueMaxSize = 1\nLoadBalancingPriority = 1\n" +
			"StartTimeout = 1\nIdleTimeout = 1\nDrainTimeout = 1\nMaxRunTime = 1\nMaxRequests = 1", ""},
	} {
		got := parse(t, c[0]).Warnings
		if len(got) != min(1, len(c[1])) || !strings.Contains(strings.Join(got, ""), c[1]) {
			t.Errorf("%q:\n got %q\nwant %q", c[0], got, c[1])
		}
	}
}

// However its line is mistyped or misplaced, a secret is in no fault, warning or view.
func TestSecretsStayOut(t *testing.T) {
	t.Parallel()
	const secret = "Xq7z"
	for _, line := range []string{
		"PasswordSupervisor = Xq7z", "PasswordSupervisor = Xq7z\nPasswordSupervisor = Xq7z2", `"PasswordQuery" = Xq7z,1`, "PasswordSupervisr = Xq7z,,,,x",
		"PasswordSupervisor: Xq7z", "PasswordSupervisor: Xq7z==", "PasswordSupervisor Xq7z==", "PasswordSupervisor = a:Xq7z",
		"PasswordSupervisor =\nXq7z", `"PasswordSupervisor = Xq7z`, `PasswordQuery = """Xq7z`, "PasswordQuery = Xq7z\xe9",
		"PasswordQuery = Xq7z ; x", `PasswordQuery = "Xq7z"x"`, "[MRB_ENV PasswordQuery = Xq7z", "[PasswordQuery = Xq7z]", "[TOPIC PasswordQuery = Xq7z]",
		"BrokerPort = 1 PasswordQuery = Xq7z", "Filters = a:1% PasswordQuery = Xq7z", "; a = b +\nPasswordQuery: Xq7z=",
		"BindPassword = Xq7z", "URL = ldap://u:Xq7z@host", "CanCall = a PasswordQuery = Xq7z", "[CLIENT_GROUP PasswordQuery = Xq7z]",
		"Community = Xq7z", "AuthPassword = Xq7z", "PrivPassword = Xq7z-long", "Env.KEY = Xq7z", "Env.KEY = Xq7z {tmp} $KEY", "Env.KEY Xq7z=",
		"b = sh,,bob,Xq7z,1,1", "b = sh x,y,,bob,Xq7z,1,1", "b = sh,,bob,a,Xq7z,1", `b = "sh,,bob,Xq7z,1,1`, `b = """sh,,bob,Xq7z,1,1"""`,
		"b sh,,bob,Xq7z=,1,1", "b = host,Xq7z,b,0,1", "b = host,a,Xq7z,b,0,x", "b = u:Xq7z@host/x,,b,0,x",
	} {
		for _, header := range []string{"", env, snmp, local, remote, clients, nativeApp, group, labels, ldap} {
			var shown string
			if c, err := Parse([]byte(header+line), testPath); err != nil {
				shown = err.Error()
			} else {
				shown = asJSON(t, c.Effective()) + c.Effective().String()
			}
			if strings.Contains(shown, secret) {
				t.Errorf("%q shows its secret:\n%s", header+line, shown)
			}
		}
	}
}
