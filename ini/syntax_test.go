package ini

import (
	"regexp"
	"strings"
	"testing"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/unicode/norm"
)

// A file as people and their editors save it gives the config of the clean one.
func TestFilesAsSaved(t *testing.T) {
	t.Parallel()
	clean := cleanFile(t)
	want := parse(t, clean)
	equal(t, "warnings of the clean file", want.Warnings, []string(nil))

	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	each := func(pattern, with string) string {
		return regexp.MustCompile("(?m)"+pattern).ReplaceAllString(clean, with)
	}
	utf16 := func(order encoding.Endianness) string {
		text, err := encoding.UTF16(order, encoding.UseBOM).NewEncoder().String(replace("\n", "\r\n"))
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	const setting = `^([^;=\n]+) = (.*)$`
	for name, text := range map[string]string{
		"CRLF":                   replace("\n", "\r\n"),
		"lone CR":                replace("\n", "\r"),
		"CRLF converted twice":   replace("\n", "\r\r\n"),
		"mixed line ends":        replace("Y\n", "Y\r", "]\n", "]\r\n"),
		"Unicode line ends":      replace("\n", "\u2028"),
		"no last line end":       strings.TrimSpace(clean),
		"DOS end of file":        clean + "\x1a",
		"byte-order mark":        "\ufeff" + clean,
		"files joined":           replace("[APPLICATIONS_LIST]", "\ufeff[APPLICATIONS_LIST]"),
		"UTF-16 LE":              utf16(encoding.LittleEndian),
		"UTF-16 BE":              utf16(encoding.BigEndian),
		"code page in a comment": "; Caf\xe9\n" + replace("Reload = Y", "# \x83\x5c\nReload = Y ; s\xed"),
		"title":                  "Log of changes, 2nd floor: see the wiki\n=== Production ===\n======\n\n" + clean,
		"indented":               each(`^(.+)$`, "\t $1 \t"),
		"tight":                  each(setting, "$1=$2"),
		"tabs":                   each(setting, "$1\t=\t$2"),
		"quoted values":          each(setting, `$1 = "$2"`),
		"single-quoted values":   each(setting, `$1 = '$2'`),
		"curly-quoted values":    each(setting, `$1 = “$2”`),
		"quoted with comments":   each(setting, `$1 = "$2" ; see "notes", part 2`),
		"quoted by a spreadsheet": regexp.MustCompile("(?m)"+setting).ReplaceAllStringFunc(clean, func(line string) string {
			key, value, _ := strings.Cut(line, " = ")
			return key + " = " + quote(value)
		}),
		"quoted keys":            each(setting, `"$1" = $2`),
		"quoted fields":          replace("alpha/5225,load;er#pw,Far Away,0,1", `"alpha/5225","load;er#pw","Far Away","0","1"`, ",.,,,0,2", `,".","","",0,2`),
		"quoted section name":    replace("[APPLICATION Résumé Web]", `[APPLICATION "Résumé Web"]`),
		"spaces around commas":   replace(",,,,1,4", " , , , , 1 , 4", ",load;er#pw,", " , load;er#pw , "),
		"spare commas":           replace(",1,4", ",1,4,,"),
		"no-break spaces":        strings.ReplaceAll(replace(" ", "\u00a0"), "exec\u00a0server\u00a0--tags\u00a0a,b\u00a0--port\u00a0", "exec server --tags a,b --port "),
		"zero-width marks":       replace("BrokerPort = 6115", "Broker\u200bPort = 6115\u200e", `= state`, "= \u202astate"),
		"decomposed accents":     norm.NFD.String(clean),
		"one name decomposed":    replace("[APPLICATION Résumé", "[APPLICATION "+norm.NFD.String("Résumé")),
		"names in another case":  replace("[APPLICATION Отчёты]", "[application ОТЧЁТЫ]", "[MRB_ENV]", "[Mrb_Env]", "Reload", "ReLoad", "Env.", "ENV."),
		"Yes and No":             replace("= Y\n", "= Yes\n", "= N\n", "= no\n"),
		"comments after numbers": each(`^((?:Broker[PT]|Queue|Max|Threads|Far|Résumé|帳票|alpha).*)$`, `$1 ; it's "big, really`),
		"hash comments":          each(`^((?:Reload|Log|Filters|DataDir|Kind|ReadyPath|ContentType|NMS).*)$`, "$1\t# note"),
		"spaces in headers":      each(`^\[(.*)\]$`, "[ $1 ]"),
		"comments after headers": each(`^(\[.*\])$`, "$1 ; see [SNMP]"),
		"the spaced list name":   replace("REMOTE_APPLICATIONS_LIST", "REMOTE APPLICATIONS LIST", "APPLICATION_CLIENTS_MAP", "APPLICATION CLIENTS MAP"),
		"repeated lines":         clean + env + "Reload = yes\nBrokerTimeout = 1500ms\n" + local + "帳票 = sleep  1000,.,nobody,,2,0\n" + clients + "ALPHA:desk1,192.0.2.7,2001:db8::/32",
		"sections split":         replace("Reload = Y\n", "[SNMP]\n[MRB_ENV]\nReload = Y\n", "Sticky", "[APPLICATION résumé web]\nSticky"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if text == clean {
				t.Fatal("the variant is the clean file")
			}
			got := parse(t, text)
			equal(t, "config", got, want)
			equal(t, "view", asJSON(t, got.Effective()), asJSON(t, want.Effective()))
		})
	}
}

func TestDottedSectionInheritsNothing(t *testing.T) {
	t.Parallel()
	c := parse(t, addressApp+"Threads = 2\n[APPLICATION a.b]\nAddresses = gamma:1\n")
	equal(t, "threads", c.Application("a.b").Threads, 16)
}

func FuzzParse(f *testing.F) {
	f.Add(cleanFile(f))
	f.Add(group + `Users = a, "CN=b\,c,O=d" ; e` + "\nCanCall = *\nCanPublish = a.*\n" + labels + "CN=b,O=d = 1, 2")
	for _, start := range []string{"", env, snmp, local, remote, clients, httpApp, commandApp, group, labels, searches} {
		f.Add(start + "Log = \"a b\" Y ; c\n")
		f.Add(start + "a = `b,\"c\"\"\",,,1+\r[ d ] ; e")
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Parse([]byte(text), testPath)
		var messages []string
		if err != nil {
			messages = strings.Split(err.Error(), "\n")
		} else {
			messages = c.Warnings
			if view := asJSON(t, c.Effective()); strings.ContainsRune(view, unicode.ReplacementChar) {
				t.Errorf("undecoded text was accepted:\n%s", view)
			}
		}
		for _, message := range messages {
			if strings.ContainsFunc(message, unicode.IsControl) || err != nil && !strings.HasPrefix(message, "mgrb.ini: ") {
				t.Errorf("%q is not one plain line", message)
			}
			if strings.HasSuffix(message, "cannot be read as an ini file") || strings.HasSuffix(message, ": "+errUnaccepted.Error()) {
				t.Errorf("%q names no cause", message)
			}
		}
	})
}
