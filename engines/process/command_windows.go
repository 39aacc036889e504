package process

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/windows"
)

// isolate gives cmd a process group of its own. It inherits our job, if we
// have one, and so ends with us.
func isolate(cmd *exec.Cmd, _ syscall.Signal) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.CreationFlags |= windows.CREATE_NEW_PROCESS_GROUP
}

// killContained kills leader and the tree below it. The handle keeps its pid from being reused.
func killContained(leader *os.Process) (err error) {
	if leader.WithHandle(func(uintptr) {
		err = exec.Command("taskkill", "/F", "/T", "/PID", strconv.Itoa(leader.Pid)).Run()
	}) != nil {
		return os.ErrProcessDone
	}
	return err
}

// configure prepares cmd to be the main process of a family. It
// starts suspended, so that it can have no child before it is in its job.
func configure(cmd *exec.Cmd, name string) error {
	if name != "" {
		return fmt.Errorf("running as user %q is not supported on Windows; run the broker as that user instead", name)
	}
	isolate(cmd, syscall.SIGTERM)
	cmd.SysProcAttr.CreationFlags |= windows.CREATE_SUSPENDED
	return nil
}

func childEnd(w *os.File, _ *exec.Cmd) *os.File { return w }
