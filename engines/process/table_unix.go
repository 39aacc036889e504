//go:build linux || darwin

package process

import (
	"os"
	"syscall"
	"time"
)

// An identity names one process for the whole of a boot, though its pid be reused.
type identity struct {
	pid   int
	start uint64 // in the system's own unit; only ever compared
}

// An entry is a row of the process table.
type entry struct {
	identity
	parent, group int
	dead          bool          // only its exit status is left
	stopped       bool          // frozen by a signal
	childCPU      time.Duration // used by the children that it has reaped
}

// signal signals this very process, or returns os.ErrProcessDone. The identity is
// checked after taking a handle (a pidfd on Linux), so the pid cannot change hands between.
func (id identity) signal(sig syscall.Signal) error {
	p, err := os.FindProcess(id.pid)
	if err != nil {
		return err
	}
	defer p.Release() //nolint:errcheck // it cannot fail
	if now, ok := inspect(id.pid); !ok || now.identity != id {
		return os.ErrProcessDone
	}
	return p.Signal(sig)
}

// A view reads the process table, either live or from a snapshot.
type view interface {
	inspect(pid int) (entry, bool)
	children(pid int) []int
}

// A snapshot is the result of one pass over the process table.
type snapshot struct {
	entries map[int]entry
	parents map[int][]int
}

func takeSnapshot() snapshot {
	s := snapshot{entries: map[int]entry{}, parents: map[int][]int{}}
	for _, e := range scan() {
		s.entries[e.pid] = e
		s.parents[e.parent] = append(s.parents[e.parent], e.pid)
	}
	return s
}

func (s snapshot) inspect(pid int) (entry, bool) { e, ok := s.entries[pid]; return e, ok }
func (s snapshot) children(pid int) []int        { return s.parents[pid] }

// walk returns the roots that still exist and their descendants, parents first.
// It leaves out this program, which an engine of an earlier broker may have started.
func walk(v view, roots []identity) (found []entry) {
	seen := map[int]bool{os.Getpid(): true}
	add := func(e entry) {
		if !seen[e.pid] {
			seen[e.pid] = true
			found = append(found, e)
		}
	}
	for _, root := range roots {
		if e, ok := v.inspect(root.pid); ok && e.identity == root {
			add(e)
		}
	}
	for i := 0; i < len(found); i++ { //nolint:intrange // found grows as we go
		for _, pid := range v.children(found[i].pid) {
			if e, ok := v.inspect(pid); ok && e.parent == found[i].pid {
				add(e)
			}
		}
	}
	return found
}
