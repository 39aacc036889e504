package login

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

func TestUsersFile(t *testing.T) {
	t.Parallel()
	h, long := hash(t, "right")[4:], strings.Repeat("x", longestPassword)
	d := open(t, config(t, "\ufeffann:$2y$"+h+"\r\n\r\n # staff\r\nBob : $2b$"+h+" \r\nZoë:$2a$"+h+":a comment\nlong:"+hash(t, long)), nil)
	for typed, user := range map[string]string{"ann": "ann", "bob": "Bob", "ZOE\u0308": "Zoë"} {
		if got := expect(t, d, home, typed, "right", nil); got != (Account{user, ByUsers}) || !d.Claims(typed) {
			t.Errorf("%s is %v", typed, got)
		}
	}
	expect(t, d, home, "long", long, nil)
	for n, pair := range [][2]string{{"ann", "wrong"}, {"ann", ""}, {"", "right"}, {"an", "nright"}, {"long", long + "y"}, {"ann", "right\x00right"}} {
		expect(t, d, host(10+n), pair[0], pair[1], ErrWrong)
	}
	if d.Claims("nobody") || d.Claims("") || !d.Claims("query") || !d.Claims("supervisor") {
		t.Error("the wrong names are claimed")
	}
}

func TestUnknownNameIsHashedToo(t *testing.T) {
	t.Parallel()
	d := open(t, config(t, "ann:"+hash(t, "right")), nil)
	if expect(t, d, home, "nobody", "right", ErrWrong); d.budget.paid.IsZero() {
		t.Error("no work was done")
	}
}

func TestFaultsOfTheUsersFile(t *testing.T) {
	t.Parallel()
	h := hash(t, "right")
	faults := [][2]string{
		{"ANN:" + h, "line 1 has the same name"},
		{"Query:" + h, "broker's own"},
		{"supervisor:" + h, "broker's own"},
		{":" + h, "a name is"},
		{"b\x1bb:" + h, "a name is"},
		{"bob:$apr1$secret$secret", "htpasswd -B"},
		{"bob:secret", "bcrypt"},
		{"secret", "bcrypt"},
		{"bob:" + h[:59], "bcrypt"},
		{"bob:$2x" + h[3:], "bcrypt"},
		{"bob:$2y$31" + h[6:], "cost"},
	}
	text := "ann:" + h
	for _, fault := range faults {
		text += "\n" + fault[0]
	}
	cfg := config(t, text)
	_, err := New(cfg, nil)
	said := fmt.Sprint(err)
	for i, fault := range faults {
		if !regexp.MustCompile(fmt.Sprintf("users: line %d: .*%s", i+2, fault[1])).MatchString(said) {
			t.Errorf("nothing on %q in:\n%s", fault[0], said)
		}
	}
	if strings.Contains(said, "secret") || strings.Contains(said, h[7:20]) {
		t.Errorf("a hash is shown:\n%s", said)
	}
	cfg.Login.UsersFile += ".missing"
	if _, err := New(cfg, nil); !strings.Contains(fmt.Sprint(err), "mrb passwd") {
		t.Error(err)
	}
}

func TestSetUserKeepsTheRest(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"":                              "ann:HASH\n",
		"#ann:x\nbob:y":                 "#ann:x\nbob:y\nann:HASH\n",
		"\ufeffAnn:x:note\r\nbob:y\r\n": "\ufeffAnn:HASH:note\r\nbob:y\r\n",
		"ann\nbob:y\nann:z\n":           "ann:HASH\nbob:y\n",
	} {
		got, _, err := SetUser(text, "ann", "right")
		if got = regexp.MustCompile(`\$2y\$10\$.{53}`).ReplaceAllString(got, "HASH"); err != nil || got != want {
			t.Errorf("%q becomes %q, %v", text, got, err)
		}
	}
}
