//go:build linux || darwin

package process

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
)

// A keeper knows which family each of our descendants belongs to.
type keeper struct {
	records records

	// mu guards the families too. It is held from a fork until the child is listed, so that
	// no child is mistaken for an orphan, and while signalling, so that none is reaped meanwhile.
	mu       sync.Mutex
	families map[int]*family // by the pid of the main process
	orphans  map[int]orphan  // by pid
}

// An orphan is a descendant whose parent has ended.
type orphan struct {
	identity
	family *family // nil for a stray, whose family we cannot tell
	reaped bool
}

func newKeeper(dir string) *keeper {
	return &keeper{records: records{dir: dir}, families: map[int]*family{}}
}

func (k *keeper) open() (killed int, err error) {
	if err := adoptOrphans(); err != nil {
		return 0, fmt.Errorf("become the reaper of orphaned processes: %w", err)
	}
	return k.records.open()
}

// watch notices every exit until closed. One signal serves all
// children, where a wait for each would hold a thread for each.
func (k *keeper) watch(closed <-chan struct{}) {
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	defer signal.Stop(exits)
	for {
		k.noticeExits()
		select {
		case <-exits:
		case <-closed:
			return
		}
	}
}

func (k *keeper) noticeExits() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for pid, f := range k.families {
		if f.running && hasExited(pid) {
			f.running = false
			close(f.exited)
		}
	}
	k.collectOrphans()
}

func (k *keeper) start(cmd *exec.Cmd) (*family, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	mark, err := startMarked(cmd)
	if err != nil {
		return nil, err
	}
	pid := cmd.Process.Pid
	main, _ := inspect(pid) // if /proc hides it, it is still our child to signal and reap
	f := &family{
		keeper: k, cmd: cmd, main: identity{pid, main.start}, mark: mark,
		running: true, exited: make(chan struct{}),
	}
	k.families[pid] = f
	return f, nil
}

// familyOf returns the family of an orphan, or nil.
func (k *keeper) familyOf(e entry, mark uint64) *family {
	if f := k.families[e.group]; f != nil {
		return f
	}
	for _, f := range k.families {
		if mark != 0 && mark == f.mark || f.seen[e.identity] {
			return f
		}
	}
	return nil
}

// anyRunningSince reports whether a main process that is old enough
// to be the ancestor of a process with this start is still running.
func (k *keeper) anyRunningSince(start uint64) bool {
	for _, f := range k.families {
		if f.running && f.main.start <= start {
			return true
		}
	}
	return false
}

// census counts the members of every family.
func (k *keeper) census() map[*family]headcount {
	k.mu.Lock()
	idle := len(k.families) == 0
	k.mu.Unlock()
	if idle {
		return nil
	}
	table := takeSnapshot() // slow on a busy host, so not under the lock

	k.mu.Lock()
	defer k.mu.Unlock()
	k.collectOrphans()
	orphans := map[*family][]identity{}
	for _, o := range k.orphans {
		if !o.reaped {
			orphans[o.family] = append(orphans[o.family], o.identity)
		}
	}
	census := make(map[*family]headcount, len(k.families))
	for _, f := range k.families {
		count := headcount{endedCPU: f.orphanCPU}
		for _, member := range f.members(table, orphans[f]) {
			count.pids = append(count.pids, member.pid)
			count.endedCPU += member.childCPU
			count.stopped = count.stopped || member.identity == f.main && member.stopped
		}
		census[f] = count
	}
	return census
}
