package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mrb-broker/mrb/api"
)

func TestThreeLettersNameAFlag(t *testing.T) {
	t.Parallel()
	got, err := parseCmdl([]string{"-app=a", "-PrgName=p", "-ARG=-N1,x=y", "-file=out", "-filter=batch"})
	want := cmdlFlags{flagAppName: "a", flagPrgName: "p", flagArguments: "-N1,x=y", flagFileName: "out", flagFilter: "batch"}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
	got, err = parseCmdl([]string{"-ter=rts", "timeout=5", "-wai"})
	if diff := cmp.Diff(cmdlFlags{flagTerminate: "rts", flagTimeout: "5", flagWait: ""}, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestCmdlQuery(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]cmdlQuery{
		"rt":                   {list: queryEngines},
		"RT(My App)":           {list: queryEngines, subject: "My App"},
		"ctx(host/1500)":       {list: queryContexts, subject: "host/1500"},
		"que":                  {list: queryQueue},
		"LOAD(a(1))":           {list: queryLoad, subject: "a(1)"},
		"LOG(a)=100-90":        {queryLog, "a", 90, 100},
		"log=7":                {queryLog, "", 7, 7},
		"PENDING=123456789012": {queryPending, "", 123456789012, 123456789012},
	} {
		if got, err := parseCmdlQuery(text); err != nil || got != want {
			t.Errorf("%s gives %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "LO", "RT(a", "RT=1", "PENDING", "PENDING=1-2", "LOG=x", "LOG=1-"} {
		if _, err := parseCmdlQuery(text); exitCode(err) != exitUsage {
			t.Errorf("%s gives %v", text, err)
		}
	}
}

func TestCmdlRequest(t *testing.T) {
	t.Parallel()
	blob := filepath.Join(t.TempDir(), "blob")
	if err := os.WriteFile(blob, []byte("\x00,"), 0o600); err != nil {
		t.Fatal(err)
	}
	flags := cmdlFlags{flagAppName: "shop", flagPrgName: "Add item?", flagArguments: "-N007,-B" + blob, flagVariables: "user=-Aann", flagPriority: "0"}
	req, err := cmdlRequest(flags, requesterSettings{filter: "batch", priority: "9"})
	if err != nil {
		t.Fatal(err)
	}
	got := strings.Join([]string{req.Method, req.Application, req.Program, req.Filter, req.Header.Get("Content-Type"), string(req.Body)}, " ")
	const want = "POST shop /Add%20item%3F batch application/x-www-form-urlencoded MGARG0=2&MGARG1=007&MGARG2=%00%2C&MGARGTYPES=NB&user=ann"
	if got != want || *req.Priority != 0 {
		t.Errorf("got %s, with priority %d", got, *req.Priority)
	}
}

func TestRequesterSettings(t *testing.T) {
	t.Setenv(api.EnvBroker, "")
	path := filepath.Join(t.TempDir(), "mgreq.ini")
	text := "\ufeffMy requester\r\n[Requester_Env]\r\nLog = C:\\logs\\\r\nmessagingserver = far/6000 ; main\r\nUsername = ann\r\nPassword = a;b#c\r\nFilter=batch\r\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	settings, err := readRequesterSettings(path)
	if want := (requesterSettings{server: "far/6000", filter: "batch", user: "ann", password: "a;b#c"}); err != nil || settings != want {
		t.Fatalf("%+v, %v", settings, err)
	}
	for args, want := range map[string]string{
		"-APP=a":                         "far:6000 ann a;b#c",
		"-APP=a -PORT=7000 -USER=bob":    "far:7000 bob a;b#c",
		"-REQID=1 -HOST=::1":             "[::1]:6000 ann a;b#c",
		"-REQID=1 -PAS=boss":             "far:6000  boss",
		"-QUERY=RT -HOST=near/5000":      "near:5000  a;b#c",
		"-TER=ALL -USER=ann -PASS=super": "far:6000  super",
	} {
		flags, _ := parseCmdl(strings.Fields(args))
		operation, _ := flags.operation()
		var c cli
		err := settings.apply(&c, flags, operation)
		if got := strings.Join([]string{c.broker, c.user, c.password}, " "); err != nil || got != want {
			t.Errorf("%s gives %q, %v; want %q", args, got, err, want)
		}
	}
}

func TestNamesOfAnEngine(t *testing.T) {
	t.Parallel()
	native, server := api.Engine{ID: 7, Host: "Box"}, api.Engine{ID: 8, Host: "Box", Address: "127.0.0.1:9000"}
	for text, want := range map[string][2]bool{
		"7": {true, false}, "box/7": {true, false}, "other/7": {}, "box": {}, "": {},
		"8": {false, true}, "box/9000": {false, true}, "127.0.0.1/9000": {false, true}, "9000": {}, "box/8": {},
	} {
		if got := [2]bool{namesEngine(text, native), namesEngine(text, server)}; got != want {
			t.Errorf("%q names %v", text, got)
		}
	}
}
