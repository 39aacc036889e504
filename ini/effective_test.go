package ini

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
)

func TestEffectiveJSON(t *testing.T) {
	t.Parallel()
	text, err := json.Marshal(parse(t, cleanFile(t)).Effective())
	if err != nil {
		t.Fatal(err)
	}
	rest := string(text)
	for _, part := range []string{
		`{"sections":{"MRB_ENV":{"BrokerPort":6115,"BindAddress":"0.0.0.0",`,
		`"DataDir":"state","PasswordSupervisor":"********",`,
		`"Reload":true,"ServerTimeout":"1m",`,
		`"SNMP":{`, `"NMSAddress":["127.0.0.1:162","[::1]:1162"],"Version":"2c","Inform":false,"Community":"********"}`,
		`{"name":"Résumé Web","entries":[{"command":["sh","-c","exec server --tags a,b --port {port}"],"work_dir":".","start":1,"max":4}]`,
		`"Env.Api_Token":"********"}`,
		`"settings":{"Kind":"process","DrainTimeout":"30s","MaxMemory":"0"}`,
		`{"loader":"alpha:5225","password":"********","remote_name":"Far Away","start":0,"max":1}`,
		`"clients_map":[{"server":"alpha","clients":["desk1","192.0.2.7","2001:db8::/32"]}],"warnings":[]}`,
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("%s is missing or out of order in\n%s", part, text)
		}
	}
}

func TestEffectiveIgnoresWhereTheFileIs(t *testing.T) {
	t.Parallel()
	view := func(name string) string {
		c, err := Load(write(t, filepath.Join(t.TempDir(), name), cleanFile(t)+local+"lost = x,gone\n", 0o600))
		if err != nil || len(c.Warnings) == 0 {
			t.Fatalf("got %v, want warnings", err)
		}
		return asJSON(t, c.Effective())
	}
	equal(t, "view", view("one.ini"), view("Two.INI"))
}

func TestPrintedConfigReadsBack(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"testdata/clean.ini", "testdata/every-key.ini"} {
		c, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		printed := c.Effective().String()
		for _, fault := range faults(t, printed) {
			if !strings.Contains(fault, "is the mask") && !strings.Contains(fault, "without a valid") {
				t.Errorf("%s: %s", path, fault)
			}
		}
		filled := strings.ReplaceAll(strings.Replace(printed, mask, "one secret", 1), mask, "another secret")
		equal(t, path, parse(t, filled).Effective().String(), printed)
	}
}
