package integration

import (
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"github.com/mrb-broker/mrb/internal/need"
)

func TestBrokerWithoutDescriptorsKeepsItsEngines(t *testing.T) {
	t.Parallel()
	prlimit := need.Program(t, "prlimit")
	b := start(t, `
		Reload = Y
		ServerTimeout = 1
		[APPLICATIONS_LIST]
		web    = testengine -port {port},,,,1
		frozen = testengine,,,,1`)
	limit := func(descriptors string) {
		check(t, exec.Command(prlimit, "--pid", strconv.Itoa(b.cmd.Process.Pid), "--nofile="+descriptors+":").Run())
	}
	web, frozen := b.ready("web", 1)[0], b.ready("frozen", 1)[0]

	// By the time that the frozen engine is given up, the server has gone as long without a probe.
	limit("3")
	check(t, syscall.Kill(frozen.PID, syscall.SIGSTOP))
	b.logged(`"frozen" is in a crash loop`)
	limit("1000")

	b.get("web").ok(t)
	equal(t, "the server's engine", b.ready("web", 1)[0].ID, web.ID)
	b.ready("frozen", 1)
}

func TestIdleConnectionsLeaveDescriptorsForTheBroker(t *testing.T) {
	t.Parallel()
	b := prepare(t, "Reload = Y\n[APPLICATIONS_LIST]\napp = testengine,,,,1")
	b.within = []string{need.Program(t, "prlimit"), "--nofile=128"}
	b.start()
	var idle []*rawConn
	for range 140 {
		idle = append(idle, b.raw(linkHead("requester")))
	}
	b.logged("all the connections that a limit of 128 descriptors allows")

	b.mrb("restart", "app")
	b.mrb("reload")
	b.api("PUT", "/messages/queues/q", "").ok(t)
	lacks(t, b.console.String(), "too many open files")

	waiting := b.raw(requestHead("GET /apps/app"))
	for _, c := range idle {
		c.Close()
	}
	waiting.reply().ok(t)
}
