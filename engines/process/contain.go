package process

import (
	"os/exec"
	"syscall"
)

// Contain prepares a short-lived command, before it starts, to run in a process group
// of its own. It needs no Spawner, keeps no record and reads no process table.
//
// kill kills the command and its children. Call it at any time after Start has returned;
// right after Wait, it clears what the command left running. A command from
// exec.CommandContext is killed in the same way when its context ends. A child that
// leaves the group is out of reach, until the Spawner that started this program ends it.
//
// On Linux the command is also killed when the thread that started it exits. That is when
// this program dies, provided that none of its goroutines ends while locked to a thread.
func Contain(cmd *exec.Cmd) (kill func()) {
	isolate(cmd, syscall.SIGKILL)
	if cmd.Cancel != nil {
		cmd.Cancel = func() error { return killContained(cmd.Process) }
	}
	return func() {
		if cmd.Process != nil {
			_ = killContained(cmd.Process) // it fails when nothing is left to kill
		}
	}
}
