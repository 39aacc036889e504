//go:build linux || darwin

package process

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"
)

// A family is a main process and its descendants. The main process is reaped last of all,
// so its pid, which is also the id of its group, is safe to signal until release.
type family struct {
	keeper *keeper
	cmd    *exec.Cmd
	main   identity
	mark   uint64
	exited chan struct{} // closed when the main process exits

	// Guarded by keeper.mu.
	running   bool
	released  bool
	seen      map[identity]bool // the members when we last looked
	orphanCPU time.Duration     // used by the orphans that we have reaped
}

func (f *family) terminate() { f.signal(syscall.SIGTERM, syscall.SIGCONT) }
func (f *family) kill()      { f.signal(syscall.SIGKILL) }

func (f *family) terminateMain() {
	_ = f.cmd.Process.Signal(syscall.SIGTERM)
	_ = f.cmd.Process.Signal(syscall.SIGCONT)
}

// signal sends each signal once to every member, passing over those that are gone.
func (f *family) signal(signals ...syscall.Signal) {
	f.keeper.mu.Lock()
	defer f.keeper.mu.Unlock()
	if f.released {
		return
	}
	members := f.members(currentView(), f.orphans())
	for _, sig := range signals {
		_ = syscall.Kill(-f.main.pid, sig) // also reaches a child that is being forked
		for _, member := range members {
			if member.group != f.main.pid {
				_ = member.signal(sig)
			}
		}
	}
}

// hasDescendants reports whether the exited main process has left any that we may
// kill. By now each is an orphan, or below one.
func (f *family) hasDescendants() bool {
	f.keeper.mu.Lock()
	defer f.keeper.mu.Unlock()
	return slices.ContainsFunc(f.orphans(), func(id identity) bool {
		return !errors.Is(id.signal(0), syscall.EPERM)
	})
}

// orphans returns the family's orphans. Once its main process has exited, they
// include the strays that may be its own and cannot be those of a running process.
func (f *family) orphans() (orphans []identity) {
	k := f.keeper
	k.collectOrphans()
	for _, o := range k.orphans {
		stray := o.family == nil && !f.running && f.main.start <= o.start
		if o.family == f || stray && !k.anyRunningSince(o.start) {
			orphans = append(orphans, o.identity)
		}
	}
	return orphans
}

// members returns the main process, the orphans and all below them. It remembers
// them, so as to know one that later turns up as an orphan without the mark.
func (f *family) members(v view, orphans []identity) []entry {
	members := walk(v, append(orphans, f.main))
	f.seen = make(map[identity]bool, len(members))
	for _, member := range members {
		f.seen[member.identity] = true
	}
	return members
}

func (f *family) record() error { return f.keeper.records.add(record{f.main, f.mark}) }

// release reaps the exited main process and forgets the family.
func (f *family) release() (*os.ProcessState, error) {
	k := f.keeper
	k.records.remove(record{f.main, f.mark})
	k.mu.Lock()
	defer k.mu.Unlock()
	f.released = true
	delete(k.families, f.main.pid)
	return f.cmd.Process.Wait()
}
