package magic_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mrb-broker/mrb/internal/magic"
)

func FuzzEachArgumentHasOneType(f *testing.F) {
	for _, seed := range []string{`-Aa\,b,-N+07,-D1e3,-Ltrue,-U,plain`, "-Bfile", `\\,,-`, "-N--1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, list string) {
		r, err := magic.Translate([]magic.Param{{Name: magic.Arguments, Value: list}})
		if err != nil {
			return
		}
		count, types := len(r.Params)-2, r.Params[len(r.Params)-1].Value
		if r.Params[0].Value != strconv.Itoa(count) || len(types) != count || strings.Trim(types, "ANDFLU") != "" {
			t.Errorf("got %q", r.Params)
		}
		if again, err := magic.ParseQuery([]byte(magic.Encode(r.Params))); err != nil || !slices.Equal(again, r.Params) {
			t.Errorf("%q reads back as %q, %v", r.Params, again, err)
		}
	})
}

func FuzzNoReservedNameReachesTheEngine(f *testing.F) {
	f.Add("appname=a&PASS=b&ARGUMENTS=-N1,x&c=%2")
	f.Add("Pa%73s=b&mgarg1=x&prgname=/../%0a")
	f.Fuzz(func(t *testing.T, query string) {
		r, err := translate(query)
		if err != nil {
			return
		}
		for _, p := range r.Params {
			if strings.EqualFold(p.Name, magic.Pass) || strings.EqualFold(p.Name, magic.User) || strings.EqualFold(p.Name, magic.Arguments) {
				t.Errorf("%q was passed on", p.Name)
			}
		}
		if strings.ContainsAny(r.Path(), " \r\n?#") {
			t.Errorf("the path is %q", r.Path())
		}
	})
}
