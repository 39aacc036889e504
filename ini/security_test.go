package ini

import (
	"path/filepath"
	"strings"
	"testing"
)

const (
	group      = "[CLIENT_GROUP g]\n"
	members    = group + "Users = alice\n"
	labels     = "[ACCESS_LABELS]\n"
	ldap       = "[LDAP]\n"
	bindsAs    = ldap + "UserDN = uid={user},dc=x\n"
	searches   = ldap + "URL = ldaps://d\nBaseDN = dc=x\n"
	serverCert = "[TLS]\nCertificate = c.pem\nKey = k.pem\n"
)

func TestSecurityFaults(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"[CLIENT_GROUP]":                        "write the header as [CLIENT_GROUP name]",
		group + "Users = CN=alice,O=Example":    "put a certificate's name in double quotes",
		group + `Users = "CN=alice, O=Example"`: "is not an RFC 2253 name",
		group + `Users = "CN = alice"`:          "is not an RFC 2253 name",
		group + `Users = "/O=Example/CN=alice"`: "is not an RFC 2253 name",
		group + `Users = "subject=CN=alice"`:    "is not an RFC 2253 name",
		group + `Users = "alice, bob"`:          "is not one user's name",
		group + "Users = alice | bob":           "is not one user's name",
		group + `Users = "CN=a" "CN=b"`:         "lacks a comma",
		group + `Users = "CN=a`:                 "stray quote",
		group + "Users = ,":                     "is not valid",
		group + `Users = ""`:                    "is not valid",
		group + "User = alice":                  "did you mean Users?",
		env + "Filter = a:10%":                  "did you mean Filters?",
		group + "Authenticators = file":         "write users, ldap, engine or a quoted issuer",
		members + "CanPublish = orders*":        "CanPublish: ",
		members + "CanCall = a/b":               "cannot hold /",
		labels + "alice = 64":                   "from 0 to 63",
		labels + "alice =":                      "from 0 to 63",
		labels + "alice = 1\nalice = 2":         "is set twice",

		bindsAs:                                      "UserDN: has no effect without a valid URL",
		bindsAs + "URL = http://d":                   "write ldap://host[:port]",
		bindsAs + "URL = ldap://d/dc=x":              "and nothing more",
		bindsAs + "URL = ldap://d\nStartTLS = N":     "in the clear",
		bindsAs + "URL = ldaps://d\nStartTLS = Y":    "encrypted from the start",
		ldap + "URL = ldaps://d":                     "set either UserDN or BaseDN",
		ldap + "URL = ldaps://d\nUserDN = uid=alice": "lacks {user}",
		searches + "Filter = uid={user}":             "write a filter such as",
		searches + "BindDN = cn=mrb":                 "BindPassword: is missing",

		"[TLS]\nCertificate = c.pem":         "Key: is missing",
		"[TLS]\nKey = k.pem":                 "without a valid Certificate",
		serverCert + "ClientAuth = required": "without a valid ClientCA",
		serverCert + "MinVersion = 1.1":      "write 1.2 or 1.3",
		"[AUDIT]\nCategories = login":        "write connections, logins",
		"[AUDIT]\nEnabled = N\nRequired = Y": "nothing is recorded",
		"[AUDIT]\nFile = BrokerActivity.log": "give it its own",
	} {
		if got := faults(t, text); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%q:\n got %q\nwant %q", text, got, want)
		}
	}
}

func TestSecurityWarnings(t *testing.T) {
	t.Parallel()
	const exposed = env + "BindAddress = 0.0.0.0\nPasswordSupervisor = x\n"
	for text, want := range map[string]string{
		group:                             "anyone may join",
		group + "Authenticators = users":  "until [LOGIN] has UsersFile",
		group + "Authenticators = ldap":   "until [LDAP] has URL",
		group + `Authenticators = "CN=a"`: "until [TLS] has ClientCA",
		members + "Encryption = Y":        "nobody can join",
		members + "LabelRequired = Y":     "nobody can join",
		exposed:                           "without TLS",
		exposed + members:                 "nobody on another host can join",
		members + "CanCall = reprots\n[APPLICATION reports]":     "open to all; did you mean reports?",
		members + "CanCall = sales*":                             "or * alone",
		members + "LogPublish = *\n[AUDIT]\nCategories = logins": "category messages",
	} {
		if got := strings.Join(parse(t, text).Warnings, "\n"); !strings.Contains(got, want) {
			t.Errorf("%q:\n got %q\nwant %q", text, got, want)
		}
	}
}

func TestStartTLSIsTheDefaultBeyondLoopback(t *testing.T) {
	t.Parallel()
	for url, want := range map[string]bool{"ldap://d": true, "ldap://localhost:389/": false, "ldap://[::1]:389": false, "LDAPS://d": false} {
		equal(t, url, parse(t, bindsAs+"URL = "+url).Login.LDAP.StartTLS, want)
	}
}

func TestPlainWordsStillNameApplicationsAndStartTitles(t *testing.T) {
	t.Parallel()
	if parse(t, "Description: the shop\n"+local+"users = sh").Application("users") == nil {
		t.Error("the application is missing")
	}
}

func TestTurningTLSOnOrOffNeedsARestart(t *testing.T) {
	t.Parallel()
	off, on := parse(t, ""), parse(t, serverCert)
	if off.CheckReload(on) == nil || on.CheckReload(off) == nil {
		t.Error("the reload was accepted")
	}
	if err := parse(t, strings.ReplaceAll(serverCert, ".pem", ".new")).CheckReload(on); err != nil {
		t.Error(err)
	}
}

func TestReloadCannotRemoveTheLastGroup(t *testing.T) {
	t.Parallel()
	old := parse(t, members)
	if err := parse(t, "").CheckReload(old); err == nil || !strings.Contains(err.Error(), "removing the last group") {
		t.Errorf("got %v", err)
	}
	if err := parse(t, "[CLIENT_GROUP other]").CheckReload(old); err != nil {
		t.Error(err)
	}
}

func TestSecretsFromFilesAndVariables(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "one"), "\ufeffXq7z file \r\n", 0o600)
	write(t, filepath.Join(dir, "lines"), "Xq7z\nmore\n\n", 0o600)
	write(t, filepath.Join(dir, "empty"), "\n", 0o600)
	t.Setenv("MRB_TEST_SECRET", "Xq7z variable")
	t.Setenv("MRB_TEST_EMPTY", "")
	load := func(text string) (*Config, error) { return Parse([]byte(text), filepath.Join(dir, "mgrb.ini")) }

	c, err := load(env + "PasswordSupervisor = ${file:one}\nPasswordQuery = \"${env:MRB_TEST_SECRET}\" ; comment\n" +
		snmp + "Community = ${env:MRB_TEST_SECRET}\n" + searches + "BindDN = cn=mrb\nBindPassword = ${file:one}\n" +
		remote + "a = tls://far,${env:MRB_TEST_SECRET},,0,1\n" + nativeApp + "Env.KEY = ${file:lines}")
	if err != nil {
		t.Fatal(err)
	}
	a := c.Application("a")
	equal(t, "secrets", []string{c.PasswordSupervisor, c.Login.LDAP.BindPassword, c.PasswordQuery, c.SNMP.Community, a.Entries[1].Password, a.Env[0]},
		[]string{"Xq7z file ", "Xq7z file ", "Xq7z variable", "Xq7z variable", "Xq7z variable", "KEY=Xq7z\nmore\n"})
	equal(t, "variables", c.SecretVariables, []string{"MRB_TEST_SECRET"})
	if shown := asJSON(t, c.Effective()) + c.Effective().String(); strings.Contains(shown, "Xq7z") {
		t.Errorf("a secret is shown:\n%s", shown)
	}

	for value, want := range map[string]string{
		"${file:gone}":          "cannot read the secret",
		"${file:empty}":         "is empty",
		"${file:.}":             "is not a plain file",
		"${file:lines}":         "is not one line",
		"${env:MRB_TEST_EMPTY}": "is empty or not set",
		"${env:}":               "looks like a reference",
		"${MRB_TEST_SECRET}":    "looks like a reference",
		"${flie:one}":           "looks like a reference",
		"${file:one":            "looks like a reference",
		"$(file:one)":           "looks like a reference",
		"${file:one} ; comment": "looks like a reference",
	} {
		for _, text := range []string{env + "PasswordSupervisor = " + value, remote + "a = far," + value + ",,0,1"} {
			if _, err := load(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "Xq7z") {
				t.Errorf("%q: got %v, want %q", text, err, want)
			}
		}
	}
}
