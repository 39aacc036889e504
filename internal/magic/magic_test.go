package magic_test

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mrb-broker/mrb/internal/magic"
)

func translate(query string) (magic.Request, error) {
	params, err := magic.ParseQuery([]byte(query))
	if err != nil {
		return magic.Request{}, err
	}
	return magic.Translate(params)
}

func TestReservedNamesAreTakenOut(t *testing.T) {
	t.Parallel()
	got, err := translate("z=1&AppName=Shop&prgname=Add+item%3F&PRIORITY=9&user=ann&Pass=p%26w&ctx=abc&trmctx=y&a=2&z=3&APPNAME=Shop")
	want := magic.Request{
		Application: "Shop", Program: "Add item?", Priority: "9", User: "ann", Password: "p&w", Context: "abc", EndContext: true,
		Params: []magic.Param{{"z", "1"}, {"a", "2"}, {"z", "3"}},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
	if path := got.Path(); path != "/Add%20item%3F" {
		t.Errorf("the path is %s", path)
	}
	if got, _ := translate("trmctx=true"); got.EndContext {
		t.Error("only Y ends a context")
	}
}

func TestArguments(t *testing.T) {
	t.Parallel()
	for list, want := range map[string]string{
		"":                         "MGARG0=0&MGARGTYPES=",
		"-A":                       "MGARG0=1&MGARG1=&MGARGTYPES=A",
		"-N000000000000042%2C-N-7": "MGARG0=2&MGARG1=000000000000042&MGARG2=-7&MGARGTYPES=NN",
		"-Ltrue,-D1.5e3,-F-2,-U":   "MGARG0=4&MGARG1=TRUE&MGARG2=1.5e3&MGARG3=-2&MGARG4=&MGARGTYPES=LDFU",
		`a\,b,C:\dir,`:             "MGARG0=3&MGARG1=a%2Cb&MGARG2=C%3A%5Cdir&MGARG3=&MGARGTYPES=AAA",
		"-5,-A-Nx,-":               "MGARG0=3&MGARG1=-5&MGARG2=-Nx&MGARG3=-&MGARGTYPES=AAA",
	} {
		r, err := translate("arguments=" + list)
		if got := magic.Encode(r.Params); err != nil || got != want {
			t.Errorf("%s gives %s, %v; want %s", list, got, err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	for query, want := range map[string]string{
		"arguments=-N1,-N1.5":                    "value 2 of ARGUMENTS: -N must be followed by an integer",
		"arguments=-N":                           "an integer",
		"arguments=-N--1":                        "an integer",
		"arguments=-DNaN":                        "a number",
		"arguments=-F1e":                         "a number",
		"arguments=-Lyes":                        "TRUE or FALSE",
		"arguments=-Usecret":                     "nothing",
		"arguments=-Bmagic.go":                   "only the command line",
		"arguments=" + strings.Repeat(",", 1000): "more than 1000",
		"mgarg1=x":                               "made from ARGUMENTS",
		"MGARGTYPES=N":                           "made from ARGUMENTS",
		"pass=secret&PASS=secret2":               "PASS is given twice",
		"a=1&pass=secret%zz":                     "parameter 2 has a %",
	} {
		if _, err := translate(query); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.40s gives %v; want %q", query, err, want)
		}
	}
}

func TestFilesOnTheCommandLine(t *testing.T) {
	t.Parallel()
	read := func(path string) ([]byte, error) {
		if path != "photo" {
			return nil, fs.ErrNotExist
		}
		return []byte("\xff,\x00"), nil
	}
	variables, err := magic.Variables(`first name=A\,B=C,n=-N3,image=-Bphoto`, read)
	if err != nil {
		t.Fatal(err)
	}
	r, err := magic.TranslateLocal(append(variables, magic.Param{Name: magic.Arguments, Value: "-Bphoto"}), read)
	const want = "first+name=A%2CB%3DC&n=3&image=%FF%2C%00&MGARG0=1&MGARG1=%FF%2C%00&MGARGTYPES=B"
	if got := magic.Encode(r.Params); err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
	for _, list := range []string{"a=1,b", "=1", "a=-Bmissing", "a=-Nx"} {
		if _, err := magic.Variables(list, read); err == nil {
			t.Errorf("%s was accepted", list)
		}
	}
}

func TestEncodeIsTheReverseOfParseQuery(t *testing.T) {
	t.Parallel()
	want := []magic.Param{{"b", "x y+z"}, {"a&=", "%;\r\n\xff"}, {"", ""}, {"b", "é"}}
	got, err := magic.ParseQuery([]byte(magic.Encode(want)))
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
}
