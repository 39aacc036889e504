//go:build linux

package process

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// brood starts descendants that detach in every way, each running script and printing its pid.
func brood(script string) string {
	return strings.ReplaceAll(`
		CHILD &
		setsid CHILD &
		(CHILD &)
		(setsid CHILD &)
		(env -i setsid CHILD </dev/null 2>/dev/null &)
	`, "CHILD", `sh -c '`+script+`'`)
}

const broodSize = 5

func TestNoDescendantIsLeft(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		end    func(engine)
		reason string
	}{
		"crash":          {func(e engine) { _ = syscall.Kill(e.PID(), syscall.SIGKILL) }, "signal: killed"},
		"exit":           {func(e engine) { _ = syscall.Kill(e.PID(), syscall.SIGUSR1) }, "exit code 0"},
		"kill":           {engine.Kill, "signal: killed"},
		"terminate":      {engine.Terminate, "signal: terminated"},
		"terminate main": {engine.TerminateMain, "signal: terminated"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := openSpawner(t)
			script := `trap "exit 0" USR1` + brood(stubborn) + "wait"
			older := start(t, s, shell(script))
			e := start(t, s, shell(script))
			younger := start(t, s, shell(script))
			others := append(older.pids(t, broodSize), younger.pids(t, broodSize)...)
			descendants := e.pids(t, broodSize)

			c.end(e)
			if exit := e.wait(t); exit.Reason != c.reason {
				t.Errorf("got %q, want %q", exit.Reason, c.reason)
			}
			for _, id := range descendants {
				if left, ok := inspect(id.pid); ok && left.identity == id {
					t.Errorf("a descendant is left: %+v", left)
				}
			}
			e.Terminate()
			e.TerminateMain()
			e.Kill()
			wantAlive(t, true, others...)
		})
	}
}

func TestDescendantsForkedDuringTheKillAreFound(t *testing.T) {
	t.Parallel()
	e := start(t, openSpawner(t), shell(`setsid sh -c 'for i in $(seq 200); do (setsid sleep 300 &); [ $i = 10 ] && echo $$; done; sleep 300' & wait`))
	e.pids(t, 1)
	e.crash(t)
	for _, left := range scan() {
		if left.group != syscall.Getpgrp() && markOf(left.pid) == e.family.mark {
			t.Errorf("a descendant is left: %+v", left)
		}
	}
}

func TestTerminateLetsDescendantsFinish(t *testing.T) {
	t.Parallel()
	polite := `trap "echo finished; exit" TERM; echo $$; sleep 300 & wait`
	e := start(t, openSpawner(t), shell(brood(polite)+"wait"))
	for _, id := range e.pids(t, broodSize) {
		_ = id.signal(syscall.SIGSTOP)
	}
	_ = syscall.Kill(e.PID(), syscall.SIGSTOP)
	e.Terminate()
	finished := slices.DeleteFunc(e.wait(t).Output, func(line string) bool { return line != "finished" })
	if len(finished) != broodSize {
		t.Errorf("%d descendants finished, want %d", len(finished), broodSize)
	}
}

func TestTerminateMainSparesDescendants(t *testing.T) {
	t.Parallel()
	e := start(t, openSpawner(t), shell(`trap "echo asked" TERM; sh -c '`+sleeper+`' & wait; wait $!; echo $?`))
	child := e.pids(t, 1)[0]
	e.TerminateMain()
	if got := e.next(t); got != "asked" {
		t.Fatalf("got %q, want asked", got)
	}
	_ = child.signal(syscall.SIGKILL)
	if got := e.wait(t).Output; !slices.Contains(got, "137") {
		t.Errorf("got %q, want the child to live until SIGKILL (137)", got)
	}
}

func TestOrphansOfARunningProcessAreReaped(t *testing.T) {
	t.Parallel()
	e := start(t, openSpawner(t), shell(`(setsid sh -c '`+sleeper+`' &); exec sleep 300`))
	orphan := e.pids(t, 1)[0]
	awaitAdoption(t, orphan)
	_ = orphan.signal(syscall.SIGKILL)
	eventually(t, "the zombie is reaped", func() bool { left, _ := inspect(orphan.pid); return left.identity != orphan })
}

// The tests of unmarked orphans are not parallel: any Spawner of the program may claim a stray.

func TestSampledDescendantNeedsNoMark(t *testing.T) {
	s := openSpawner(t)
	start(t, s, shell(sleeper))
	e := start(t, s, shell(unmarked(t, sleeper)+" & wait"))
	child := e.pids(t, 1)
	s.Sample()
	e.crash(t)
	wantAlive(t, false, child...)
}

func TestStrayEndsWithTheLastProcessThatCouldOwnIt(t *testing.T) {
	s := openSpawner(t)
	older := start(t, s, shell(sleeper))
	owner := start(t, s, shell("("+unmarked(t, sleeper)+" &); exec sleep 300"))
	stray := owner.pids(t, 1)[0]
	awaitAdoption(t, stray)
	var younger identity
	eventually(t, "a process starts in a later tick", func() bool {
		e := start(t, s, shell(sleeper))
		if younger = e.family.main; younger.start <= stray.start {
			e.crash(t) // by the clock's ticks it too could own the stray
		}
		return younger.start > stray.start
	})

	older.crash(t)
	wantAlive(t, true, stray)
	owner.crash(t)
	wantAlive(t, false, stray)
	wantAlive(t, true, younger)
}

func TestSnapshotAndLiveViewsAgree(t *testing.T) {
	t.Parallel()
	// The name in /proc/PID/stat is the process's own to choose.
	e := start(t, openSpawner(t), shell(`printf "a) Z 1 (b" >/proc/self/comm; sh -c '`+sleeper+`' & setsid sh -c '`+sleeper+`' & wait`))
	want := append(e.pids(t, 2), e.family.main)
	for _, v := range []view{takeSnapshot(), currentView()} {
		found := walk(v, []identity{e.family.main})
		if len(found) != len(want) || found[0].parent != os.Getpid() {
			t.Fatalf("%T found %+v, want %+v", v, found, want)
		}
		for _, member := range found {
			if !slices.Contains(want, member.identity) {
				t.Errorf("%T found %+v, want one of %+v", v, member, want)
			}
		}
	}
}
