package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A keeper puts each family in a job object. Windows kills
// a job when we end, so there are no survivors to record.
type keeper struct {
	mu       sync.Mutex // keeps a job open while it is used
	families map[*family]bool
}

// A family is a main process and the job that holds it and its descendants.
type family struct {
	keeper *keeper
	cmd    *exec.Cmd
	job    windows.Handle
	exited chan struct{} // closed when the main process exits
}

func newKeeper(string) *keeper { return &keeper{families: map[*family]bool{}} }

func (k *keeper) open() (killed int, err error) { return 0, nil }
func (k *keeper) watch(<-chan struct{})         {}

func (k *keeper) start(cmd *exec.Cmd) (*family, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, fmt.Errorf("create a job object: %w", err)
	}
	if err := cmd.Start(); err != nil {
		_ = windows.CloseHandle(job)
		return nil, err
	}
	var joined error
	if err := errors.Join(cmd.Process.WithHandle(func(h uintptr) { joined = join(job, h) }), joined); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		_ = windows.CloseHandle(job)
		return nil, fmt.Errorf("put it in a job object: %w", err)
	}
	f := &family{keeper: k, cmd: cmd, job: job, exited: make(chan struct{})}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.families[f] = true
	// This wait cannot be interrupted, so it ends with the process and not with the Spawner.
	go func() {
		_ = cmd.Process.WithHandle(func(h uintptr) { _, _ = windows.WaitForSingleObject(windows.Handle(h), windows.INFINITE) })
		close(f.exited)
	}()
	return f, nil
}

// join puts a suspended process in the job and lets it run.
func join(job windows.Handle, process uintptr) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	pin := new(runtime.Pinner) // the call takes its address as a plain number
	pin.Pin(&limits)
	defer pin.Unpin()
	if _, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		return err
	}
	if err := windows.AssignProcessToJobObject(job, windows.Handle(process)); err != nil {
		return err
	}
	if status, _, _ := windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess").Call(process); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

func (k *keeper) census() map[*family]headcount {
	k.mu.Lock()
	defer k.mu.Unlock()
	census := make(map[*family]headcount, len(k.families))
	for f := range k.families {
		census[f] = headcount{pids: f.pids()}
	}
	return census
}

// pids lists the job's processes, up to the first thousand.
func (f *family) pids() (pids []int) {
	var list struct {
		assigned, listed uint32
		ids              [1000]uintptr
	}
	pin := new(runtime.Pinner)
	pin.Pin(&list)
	defer pin.Unpin()
	_ = windows.QueryInformationJobObject(f.job, windows.JobObjectBasicProcessIdList,
		uintptr(unsafe.Pointer(&list)), uint32(unsafe.Sizeof(list)), nil)
	for _, id := range list.ids[:list.listed] {
		pids = append(pids, int(id))
	}
	return pids
}

// unlessReleased runs do while the job and the main process's pid are still ours.
func (f *family) unlessReleased(do func()) {
	f.keeper.mu.Lock()
	defer f.keeper.mu.Unlock()
	if f.keeper.families[f] {
		do()
	}
}

// terminate sends Ctrl-Break, the nearest thing to SIGTERM. It can only go to a whole group.
func (f *family) terminate() {
	f.unlessReleased(func() { _ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(f.cmd.Process.Pid)) })
}

func (f *family) terminateMain() { f.terminate() }

func (f *family) kill() { f.unlessReleased(func() { _ = windows.TerminateJobObject(f.job, 1) }) }

func (f *family) hasDescendants() bool { return len(f.pids()) > 0 }

func (f *family) record() error { return nil }

func (f *family) release() (*os.ProcessState, error) {
	f.keeper.mu.Lock()
	defer f.keeper.mu.Unlock()
	delete(f.keeper.families, f)
	_ = windows.CloseHandle(f.job)
	return f.cmd.Process.Wait()
}
