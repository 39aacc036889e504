package process

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// adoptOrphans makes us, instead of init, the parent of every descendant that loses its own.
func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// collectOrphans brings k.orphans up to date and reaps those that have exited. These stay
// listed until the next call, as they may have left children that this call did not see.
// An orphan keeps its pid until we reap it, so each is examined only once.
func (k *keeper) collectOrphans() {
	orphans := map[int]orphan{}
	for _, pid := range currentView().children(os.Getpid()) {
		if k.families[pid] != nil {
			continue
		}
		o, ok := k.orphans[pid]
		if !ok || o.reaped {
			if o, ok = k.examine(pid); !ok {
				continue
			}
		}
		var used unix.Rusage
		if got, _ := unix.Wait4(pid, nil, unix.WNOHANG, &used); got != 0 {
			o.reaped = true
			if o.family != nil {
				o.family.orphanCPU += time.Duration(used.Utime.Nano() + used.Stime.Nano())
			}
		}
		orphans[pid] = o
	}
	k.orphans = orphans
}

// examine finds the family of a new child. It reports false if others
// will wait for that child: os/exec, or another Spawner of this program.
func (k *keeper) examine(pid int) (orphan, bool) {
	e, ok := inspect(pid)
	if !ok || e.group == unix.Getpgrp() {
		return orphan{}, false
	}
	mark := markOf(pid)
	f := k.familyOf(e, mark)
	return orphan{identity: e.identity, family: f}, f != nil || !markedHere(mark)
}
