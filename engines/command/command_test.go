//go:build unix

package command_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/engines/command"
	"github.com/mrb-broker/mrb/internal/need"
)

func TestBodyPassesWhole(t *testing.T) {
	t.Parallel()
	streaming := shell(`cat "$1"`, "{input}")
	streaming.Stream = true
	for name, opts := range map[string]command.Options{
		"held":     shell("cat"),
		"streamed": streaming,
		"files":    {Command: []string{"cp", "{input}", "{output}"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, opts)
			for _, size := range []int{0, 5, 1 << 20, 3<<20 + 1} {
				body := bytes.Repeat([]byte("0123456"), size/7+1)[:size]
				reply := f.call(t, client.Request{Body: body})
				if reply.Status != 200 || !bytes.Equal(reply.Body, body) {
					t.Errorf("%d bytes came back as %d, with status %d", size, len(reply.Body), reply.Status)
				}
				if length := reply.Header.Get("Content-Length"); !opts.Stream && length != strconv.Itoa(size) {
					t.Errorf("%d bytes have Content-Length %q", size, length)
				}
			}
		})
	}
}

func TestVariables(t *testing.T) {
	t.Setenv(api.EnvToken, "secret")
	t.Setenv(api.EnvPassword, "secret")
	t.Setenv("HTTP_TIMEOUT", "the operator's")
	t.Setenv("QUERY_STRING", "stale")
	req := client.Request{Method: "PUT", Program: "a%20b/$(id)?x=%20&y", Body: []byte("abc")}
	for _, line := range []string{
		"Content-Type: text/csv", "Host: shop.example:8080", "X-Forwarded-For: 192.0.2.1, 192.0.2.2", "X-Forwarded-Prefix: /apps/test",
		"X-User: ann", "X_User: forged", "X.User: forged", "X_Role: forged", "Proxy: forged", "Timeout: forged",
		"Accept: a", "accept: b", "Cookie: a=1", "Cookie: b=2",
	} {
		req.Header = append(req.Header, line+"\r\n"...)
	}
	f := start(t, command.Options{Command: []string{"env"}})
	env := "\n" + string(f.call(t, req).Body)
	for _, want := range []string{
		"REQUEST_METHOD=PUT", "PATH_INFO=/a b/$(id)", "QUERY_STRING=x=%20&y", "CONTENT_TYPE=text/csv", "CONTENT_LENGTH=3",
		"REMOTE_ADDR=192.0.2.2", "SCRIPT_NAME=/apps/test", "SERVER_NAME=shop.example", "MRB_REQUEST_ID=1",
		"HTTP_X_USER=ann", "HTTP_ACCEPT=a, b", "HTTP_COOKIE=a=1; b=2", "HTTP_TIMEOUT=the operator's",
	} {
		if !strings.Contains(env, "\n"+want+"\n") {
			t.Errorf("%s is missing", want)
		}
	}
	for _, unwanted := range []string{"=secret", "forged", "=stale", "HTTP_CONTENT_TYPE"} {
		if strings.Contains(env, unwanted) {
			t.Errorf("the command saw %s", unwanted)
		}
	}
	for _, program := range []string{"a%00", "a%zz"} {
		if reply := f.call(t, client.Request{Program: program}); reply.Status != 400 {
			t.Errorf("%s has status %d", program, reply.Status)
		}
	}
}

func TestFailure(t *testing.T) {
	t.Parallel()
	for code, opts := range map[string]command.Options{
		"3":   shell("echo half; exit 3"),
		"137": shell("echo half; kill -9 $$"),
		"0":   shell("true", "{output}"),
	} {
		reply := start(t, opts).call(t, client.Request{})
		body := string(reply.Body)
		if reply.Status != 500 || reply.Header.Get(command.HeaderExitCode) != code || !strings.Contains(body, "exit code "+code) || strings.Contains(body, "half") {
			t.Errorf("exit code %s gives %d %q %q", code, reply.Status, reply.Header, body)
		}
	}
}

func TestLinesOfStderrAreMarked(t *testing.T) {
	t.Parallel()
	f := start(t, shell(`printf 'one\r\ntwo' >&2`))
	f.call(t, client.Request{})
	f.call(t, client.Request{})
	if got := f.logged(); got != "request 1: one\nrequest 1: two\nrequest 2: one\nrequest 2: two\n" {
		t.Errorf("the log is %q", got)
	}
}

func TestContentType(t *testing.T) {
	t.Parallel()
	f := start(t, shell("cat"))
	for body, want := range map[string]string{
		"%PDF-1.7":                    "application/pdf",
		"<html><script>":              "text/plain; charset=utf-8",
		`<?xml version="1.0"?><svg/>`: "text/plain; charset=utf-8",
	} {
		h := f.call(t, client.Request{Body: []byte(body)}).Header
		if h.Get("Content-Type") != want || h.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%s has the headers %q", body, h)
		}
	}
	opts := shell("echo")
	opts.ContentType = "text/html"
	if h := start(t, opts).call(t, client.Request{}).Header; h.Get("Content-Type") != "text/html" {
		t.Errorf("the headers are %q", h)
	}
}

func TestFolderIsPrivateAndRemoved(t *testing.T) {
	t.Parallel()
	for _, end := range []string{"exit 0", "exit 1"} {
		f := start(t, shell(`cd "$1"; echo "$1" $(ls -ld .) >&2; mkdir a; touch a/b; chmod 500 a; `+end, "{tmp}"))
		f.call(t, client.Request{})
		fields := strings.Fields(f.logged())
		if _, err := os.Stat(fields[2]); !errors.Is(err, fs.ErrNotExist) || !strings.HasPrefix(fields[3], "drwx------") {
			t.Errorf("after %s: %v, %s", end, err, f.logged())
		}
	}
}

func TestOnlyAbandonedFoldersAreRemoved(t *testing.T) {
	tmp, gate := t.TempDir(), fifo(t)
	t.Setenv("TMPDIR", tmp)
	opts := shell(`echo kept >"$1/file"; echo begun; cat "$2" "$1/file"`, "{tmp}", gate)
	opts.Stream = true
	_, body, err := start(t, opts).Open(t.Context(), &client.Request{})
	if err != nil {
		t.Fatal(err)
	}
	defer body.Close()
	stays := map[string]bool{"mrb-run-killed/tmp/a": false, "mrb-run-being-made": true, "another/tmp": true}
	for path := range stays {
		if err := os.MkdirAll(filepath.Join(tmp, path), 0o700); err != nil {
			t.Fatal(err)
		}
	}

	start(t, opts)
	for path, want := range stays {
		top, _, _ := strings.Cut(path, "/")
		if _, err := os.Stat(filepath.Join(tmp, top)); (err == nil) != want {
			t.Errorf("%s: got %v, want it to stay: %v", path, err, want)
		}
	}
	if err := os.WriteFile(gate, nil, 0); err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(body); string(got) != "begun\nkept\n" || err != nil {
		t.Errorf("the living run gave %q, %v", got, err)
	}
}

func TestMaxOutputSize(t *testing.T) {
	t.Parallel()
	for _, limit := range []int{5, 1 << 20, 2 << 20} {
		opts := shell(`if [ "$QUERY_STRING" ]; then yes; else cat; fi`)
		opts.MaxOutputSize = int64(limit)
		f := start(t, opts)
		if reply := f.call(t, client.Request{Body: make([]byte, limit)}); len(reply.Body) != limit {
			t.Errorf("%d bytes came back as %d", limit, len(reply.Body))
		}
		for _, req := range []client.Request{{Body: make([]byte, limit+1)}, {Program: "?endless"}} {
			if _, err := f.Call(t.Context(), &req); !errors.Is(err, api.EngineFailed) || !strings.Contains(err.Error(), "MaxOutputSize") {
				t.Errorf("past %d bytes: %v", limit, err)
			}
		}
	}
}

func TestStreamedReplyComesAtOnceAndBreaksOff(t *testing.T) {
	t.Parallel()
	gate := fifo(t)
	opts := shell(`echo first; cat "$1"; exit 4`, gate)
	opts.Stream = true
	reply, body, err := start(t, opts).Open(t.Context(), &client.Request{})
	if err != nil {
		t.Fatal(err)
	}
	defer body.Close()
	lines := bufio.NewReader(body)
	if line, err := lines.ReadString('\n'); reply.Status != 200 || line != "first\n" {
		t.Fatal(reply.Status, line, err)
	}
	if err := os.WriteFile(gate, []byte("second"), 0); err != nil {
		t.Fatal(err)
	}
	if rest, err := io.ReadAll(lines); string(rest) != "second" || !errors.Is(err, api.EngineFailed) || !strings.Contains(err.Error(), "exit code 4") {
		t.Errorf("the rest is %q, %v", rest, err)
	}
}

func TestStreamThatFailsBeforeItsFirstByteIs500(t *testing.T) {
	t.Parallel()
	opts := shell("exit 2")
	opts.Stream = true
	if reply := start(t, opts).call(t, client.Request{}); reply.Status != 500 {
		t.Errorf("the status is %d", reply.Status)
	}
}

// fifo returns a named pipe. Opening it waits for the other end, and reading it for every writer's exit.
func fifo(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestCancelKillsTheChildren(t *testing.T) {
	t.Parallel()
	alive := fifo(t)
	f := start(t, shell(`sleep 600 >"$1" & wait`, alive))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	failed := make(chan error)
	go func() {
		_, err := f.Call(ctx, &client.Request{})
		failed <- err
	}()
	child, err := os.Open(alive)
	if err != nil {
		t.Fatal(err)
	}
	defer child.Close()
	cancel()
	if err := <-failed; !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	<-f.handled
	if _, err := io.ReadAll(child); err != nil {
		t.Error(err)
	}
}

func TestMaxRunTime(t *testing.T) {
	t.Parallel()
	opts := shell("sleep 600 & wait")
	opts.MaxRunTime = 50 * time.Millisecond
	_, err := start(t, opts).Call(t.Context(), &client.Request{})
	if !errors.Is(err, api.RunTimeLimit) || !strings.Contains(err.Error(), "MaxRunTime (50ms)") {
		t.Error(err)
	}
}

func TestChildThatIsLeftBehindIsKilled(t *testing.T) {
	t.Parallel()
	alive := fifo(t)
	gone := make(chan error)
	go func() {
		_, err := os.ReadFile(alive)
		gone <- err
	}()
	reply := start(t, shell(`exec 3>"$1"; sleep 600 & echo done`, alive)).call(t, client.Request{Body: make([]byte, 1<<20)})
	if err := <-gone; err != nil || string(reply.Body) != "done\n" {
		t.Errorf("%q, %v", reply.Body, err)
	}
}

func TestChildOutsideTheGroupHoldsNoThread(t *testing.T) {
	t.Parallel()
	setsid, left, hold := need.Program(t, "setsid"), fifo(t), fifo(t)
	// The child keeps all three pipes, and reads none, until the test lets it go.
	script := fmt.Sprintf(`exec 3<&0; %s sh -c 'echo >"$0"; read x <"$1"' "$1" "$2" <&3 & read x <"$1"; head -c 60000 /dev/zero`, setsid)
	reply := start(t, shell(script, left, hold)).call(t, client.Request{Body: make([]byte, 1<<20)})
	if err := os.WriteFile(hold, nil, 0); err != nil || reply.Status != 200 || len(reply.Body) != 60000 {
		t.Error(err, reply.Status, len(reply.Body))
	}
}

func TestBadOptions(t *testing.T) {
	t.Parallel()
	for want, opts := range map[string]command.Options{
		"no command":         {},
		"no-such-program":    {Command: []string{"no-such-program"}},
		"{input}":            {Command: []string{"{input}"}},
		"cannot be streamed": {Command: []string{"touch", "{output}"}, Stream: true},
	} {
		if _, err := command.Handler(opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %s", err, want)
		}
	}
}
