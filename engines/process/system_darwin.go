package process

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// macOS has no parent-death signal, no subreaper and no limit to carry a mark. So a
// descendant that leaves its process group is known only if a sample has seen it.

func setDeathSignal(*syscall.SysProcAttr, syscall.Signal) {}
func adoptOrphans() error                                 { return nil }
func startMarked(cmd *exec.Cmd) (uint64, error)           { return 0, cmd.Start() }
func markOf(int) uint64                                   { return 0 }
func outlastReader(w *os.File) *os.File                   { return w }

func bootID() (string, error) { return unix.Sysctl("kern.bootsessionuuid") }

func currentView() view { return takeSnapshot() }

func scan() (entries []entry) {
	rows, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range rows {
		entries = append(entries, entryOf(&rows[i]))
	}
	return entries
}

func inspect(pid int) (entry, bool) {
	row, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return entry{}, false
	}
	return entryOf(row), true
}

func entryOf(row *unix.KinfoProc) entry {
	const stopped, zombie = 4, 5 // SSTOP and SZOMB
	return entry{
		identity: identity{pid: int(row.Proc.P_pid), start: uint64(row.Proc.P_starttime.Nano())},
		parent:   int(row.Eproc.Ppid),
		group:    int(row.Eproc.Pgid),
		dead:     row.Proc.P_stat == zombie,
		stopped:  row.Proc.P_stat == stopped,
	}
}

// hasExited reports whether our child has exited, and leaves it unreaped. SIGCHLD
// comes just before a child turns into a zombie, so one that is exiting counts.
func hasExited(pid int) bool {
	const exiting = 0x2000 // P_WEXIT
	row, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	return err != nil || row.Proc.P_flag&exiting != 0 || entryOf(row).dead
}

// collectOrphans finds our orphans among the children of launchd, which reaps them.
func (k *keeper) collectOrphans() {
	k.orphans = map[int]orphan{}
	for _, e := range scan() {
		if e.parent != 1 || e.dead {
			continue
		}
		if f := k.familyOf(e, 0); f != nil {
			k.orphans[e.pid] = orphan{identity: e.identity, family: f}
		}
	}
}
