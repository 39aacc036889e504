package ini

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestLocalEntries(t *testing.T) {
	t.Parallel()
	dir := parse(t, "").Dir
	words := func(words ...string) []string { return words }
	for written, want := range map[string]Entry{
		`engine`: {Command: words("engine")},
		`Runtime.exe /Mode=B /Start = Projects\Sales Demo\Sales Demo.ecf,,,,0,1`: {
			Command: words("Runtime.exe", "/Mode=B", "/Start", "=", `Projects\Sales`, `Demo\Sales`, "Demo.ecf"), Max: 1},
		`"C:\Program Files (x86)\a.exe" /X="a b",C:\work\,bob,pw,2,3`: {
			Command: words(`C:\Program Files (x86)\a.exe`, "/X=a b"), WorkDir: "C:/work", User: "bob", Start: 2, Max: 3},
		`a,"my, dir\",,,1`:             {Command: words("a"), WorkDir: "my, dir", Start: 1},
		`a,work\`:                      {Command: words("a"), WorkDir: "work"},
		`a,,bob,p;w#,1 # one, only`:    {Command: words("a"), User: "bob", Start: 1},
		`a ; b #1 & O'Neil \x,,,,1`:    {Command: words("a", ";", "b", "#1", "&", "O'Neil", `\x`), Start: 1},
		"a\t b\u00a0c \"\" d,,,,1":     {Command: words("a", "b", "c", "", "d"), Start: 1},
		`sh -c "echo ""a, b""",,,,1`:   {Command: words("sh", "-c", `echo "a, b"`), Start: 1},
		`echo "“a”",,,,1`:              {Command: words("echo", "“a”"), Start: 1},
		`g++,,,,1`:                     {Command: words("g++"), Start: 1},
		`"my engine"`:                  {Command: words("my engine")},
		`"my engine" "1,2,3,4,5"`:      {Command: words("my engine", "1,2,3,4,5")},
		`"a,b",,,,1`:                   {Command: words("a,b"), Start: 1},
		`"a b,,,,1,2"`:                 {Command: words("a", "b"), Start: 1, Max: 2},
		`""my engine" x,,,,1,"`:        {Command: words("my engine", "x"), Start: 1},
		`"""my engine"" x,,,,1"`:       {Command: words("my engine", "x"), Start: 1},
		`"a /X="b c",,,,1" ; comment`:  {Command: words("a", "/X=b c"), Start: 1},
		`'sh -c "echo 'a'",,,,1'`:      {Command: words("sh", "-c", "echo 'a'"), Start: 1},
		`"""a b,,,,1"""`:               {Command: words("a", "b"), Start: 1},
		"a `date` %(x)s 100%,,,,010,0": {Command: words("a", "`date`", "%(x)s", "100%"), Start: 10},
	} {
		want.WorkDir = filepath.Join(dir, want.WorkDir)
		c := parse(t, local+"a = "+written+"\nnext = sh\n")
		equal(t, written, c.Application("a").Entries, []Entry{want})
		if c.Application("next") == nil {
			t.Errorf("%q swallowed the next line", written)
		}
	}
}

func TestRemoteEntries(t *testing.T) {
	t.Parallel()
	for written, want := range map[string]Entry{
		"North.Example.Com,,Sales Demo,0,1": {Loader: "North.Example.Com:5115", Password: "own", RemoteName: "Sales Demo", Max: 1},
		"north/5225,theirs,b,2,":            {Loader: "north:5225", Password: "theirs", RemoteName: "b", Start: 2},
		`north:5225,"a,""b;",b,1`:           {Loader: "north:5225", Password: `a,"b;`, RemoteName: "b", Start: 1},
		"north,,b ; started by hand":        {Loader: "north:5115", Password: "own", RemoteName: "b"},
		"north":                             {Loader: "north:5115", Password: "own", RemoteName: "a"},
		"2001:db8::1":                       {Loader: "[2001:db8::1]:5115", Password: "own", RemoteName: "a"},
		"2001:db8::1/5225":                  {Loader: "[2001:db8::1]:5225", Password: "own", RemoteName: "a"},
		"[2001:db8::1]:5225":                {Loader: "[2001:db8::1]:5225", Password: "own", RemoteName: "a"},
	} {
		c := parse(t, remote+"a = "+written+"\n"+env+"PasswordSupervisor = own")
		equal(t, written, c.Application("a").Entries, []Entry{want})
	}
}

func TestExecutable(t *testing.T) {
	work, onPath, own := t.TempDir(), t.TempDir(), t.TempDir()
	t.Setenv("PATH", onPath)
	program := func(dir, name string) string { return write(t, filepath.Join(dir, name), "#!/bin/sh\n", 0o755) }
	program(onPath, "both")
	program(onPath, "sub/only")
	program(work, "folder/x")
	write(t, filepath.Join(work, "data"), "", 0o644)
	write(t, filepath.Join(work, "script"), "", 0o644)
	for _, c := range []struct {
		program string
		env     []string
		want    string // a path, or part of the error
	}{
		{"both", nil, program(work, "both")},
		{"far", nil, program(onPath, "far")},
		{"data", nil, program(onPath, "data")},
		{"folder", nil, program(onPath, "folder")},
		{"bin/near", nil, program(work, "bin/near")},
		{program(own, "whole"), nil, filepath.Join(own, "whole")},
		{"far", []string{"PATH=" + onPath, "A=b", "PATH=" + own}, program(own, "far")},
		{"near", []string{"PATH=bin"}, filepath.Join(work, "bin/near")},
		{"far", []string{"PATH="}, "is not found in the work dir or in PATH"},
		{"sub/only", nil, "is not found;"},
		{"./far", nil, "is not found;"},
		{"script", nil, "may not be run"},
	} {
		got, err := Entry{Command: []string{c.program}, WorkDir: work}.Executable(c.env)
		if got != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s with %q = %q, %v; want %q", c.program, c.env, got, err, c.want)
		}
	}
}

// Any entry that is accepted is printed so that it reads back the same.
func FuzzEntry(f *testing.F) {
	for _, seed := range []string{`sh -c "a ""b"", c" d,"e f",g,h,1,2 ; i`, `"a "b",,,,1"`, `'a',“b”,,,"1"`, "a\u00a0\"\u00a0\""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, written string) {
		c, err := Parse([]byte(local+"a = "+written), testPath)
		if err != nil || lineEnd().MatchString(written) {
			return
		}
		printed := c.Effective().Applications[0].Entries[0].String()
		equal(t, printed, parse(t, local+"a = "+printed).Applications[0].Entries, c.Applications[0].Entries)
	})
}
