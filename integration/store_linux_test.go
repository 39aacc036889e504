package integration

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/need"
)

// syncedBeforeReply traces the broker during a call, and reports whether a sync
// began after the write of marker and ended before the reply began.
func (b *broker) syncedBeforeReply(call func(marker string) reply) bool {
	b.t.Helper()
	const marker = "the-marker"
	var attaching buffer
	trace := exec.Command(need.Program(b.t, "strace"), "-f", "-s", "4096", "-o", b.path("trace"), "-p", strconv.Itoa(b.cmd.Process.Pid),
		"-e", "trace=pwrite64,fsync,fdatasync,write,writev,sendto,sendmsg", "-e", "inject=fsync,fdatasync:delay_enter=50ms")
	trace.Stderr = &attaching
	check(b.t, trace.Start())
	defer trace.Wait()                         //nolint:errcheck // it is interrupted
	defer trace.Process.Signal(syscall.SIGINT) //nolint:errcheck // it may have ended
	eventually(b.t, "strace has begun", func() bool { return strings.Contains(attaching.String(), "attach") })
	if !strings.Contains(attaching.String(), "attached") {
		need.Missing(b.t, "the right to trace a process")
	}
	status := "HTTP/1.1 " + strconv.Itoa(call(marker).ok(b.t).status)
	eventually(b.t, "the trace has the reply", func() bool { return strings.Contains(b.read("trace"), status) })
	before, _, _ := strings.Cut(b.read("trace"), status)
	written := regexp.MustCompile(`(?s)pwrite64\((\d+), [^\n]*` + marker + `(.*)`).FindStringSubmatch(before)
	if written == nil {
		b.t.Fatalf("the reply came before the write:\n%s", before)
	}
	return regexp.MustCompile(`(?s)sync\(` + written[1] + `(\)| <unfinished.*sync resumed>\)) += 0`).MatchString(written[2])
}

func TestSyncPrecedesTheReplyUnlessItIsTurnedOff(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]bool{"": true, "Sync = N": false} {
		b := start(t, "[APPLICATIONS_LIST]\napp = testengine\n[STORE]\n"+setting)
		b.declareQueue("q", "")
		equal(t, "a publish is synced with "+setting, b.syncedBeforeReply(func(marker string) reply { return b.messages("POST", "queues/q", marker) }), want)
		if want {
			equal(t, "a request is synced", b.syncedBeforeReply(func(marker string) reply { return b.post("app", marker, "Prefer", "respond-async") }), true)
		}
		b.killOutright()
		b.start()
		b.queueHolds("q", 1, 0, 0)
	}
}

func TestFullDiskRefusesOnlyNewDurableWork(t *testing.T) {
	t.Parallel()
	need.Root(t)
	disk := t.TempDir()
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=32m"); err != nil {
		need.Missing(t, "the right to mount a tmpfs: "+err.Error())
	}
	t.Cleanup(func() { check(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	fill := func() {
		filler, err := os.OpenFile(disk+"/filler", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		check(t, err)
		defer filler.Close()
		_, err = filler.Write(make([]byte, 32<<20))
		isError(t, err, syscall.ENOSPC)
	}
	b, body := start(t, "DataDir = "+disk+"/data\n[APPLICATIONS_LIST]\napp = testengine,,,,1\n[STORE]\nReopenDelay = 50ms"), noise(4000)
	b.declareQueue("q", "")
	b.publishMany(500, func(int) string { return body })
	fill()
	n, refusal := b.publishUntilRefused(body)
	equal(t, "refused: "+refusal.body, refusal.status == 503 || refusal.status == 507, true)
	degraded := func() {
		t.Helper()
		b.healthIs("degraded")
		equal(t, "a synchronous call", b.post("app", "hello").ok(t).body, "hello")
		eventually(t, "work is refused for want of room", func() bool { return b.post("app", "", "Prefer", "respond-async").status == 507 })
	}
	degraded()

	b.killOutright()
	fill()
	b.start()
	degraded()
	ready := b.showQueue("q").Ready
	equal(t, "all that was acknowledged is there", ready == 500+n || ready == 500+n+1, true)
	equal(t, "drained", b.consumeMany("q", ready)[body], ready)

	check(t, os.Remove(disk+"/filler"))
	b.healthIs("ok")
	equal(t, "publishing resumes", b.publishTo("queues/q", body), api.Published{ID: b.take("q", 1)[0].ID, Queues: 1})
}
