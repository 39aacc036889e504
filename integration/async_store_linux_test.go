package integration

import (
	"fmt"
	"net/http"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines/engine"
)

func TestStoreFailsInMidAttempt(t *testing.T) {
	t.Parallel()
	b, s := start(t, "[STORE]\nReopenDelay = 100ms"), newTurnstile(t)
	b.joinEngine(engine.Options{Threads: 2}, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/streaming" {
			_ = http.NewResponseController(w).Flush()
		}
		s.serve(w, r)
	})
	var stored []api.Accepted
	var held []visit
	for _, program := range []string{"/silent", "/streaming"} {
		stored = append(stored, b.async("app"+program, ""))
		held = append(held, s.next(program))
	}
	stored = append(stored, b.async("app/free", ""))

	var limit unix.Rlimit
	check(t, unix.Prlimit(b.cmd.Process.Pid, unix.RLIMIT_FSIZE, nil, &limit))
	check(t, unix.Prlimit(b.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Max: limit.Max}, nil)) // no file can be written
	b.postAsync("app/free", "").fails(t, api.StoreUnavailable, api.Unknown)
	for _, v := range held {
		receive(t, "the cancel of "+v.URL.Path, v.Context().Done())
	}
	check(t, unix.Prlimit(b.cmd.Process.Pid, unix.RLIMIT_FSIZE, &limit, nil))
	b.logged("The store is open again")
	for _, v := range held {
		v.release()
	}
	for range held {
		receive(t, "the next attempt", s.visits).release()
	}
	for i, want := range []string{"/silent 2", "/streaming 2", "/free 1"} {
		r := b.result(stored[i])
		equal(t, "result and attempt", fmt.Sprint(r.body, " ", r.attempt()), want)
	}
	b.queued("app", 0, 0)
}
