package main

import "syscall"

// childAttributes leaves Ctrl-C to this program, which ends its children itself,
// and ends them too if it is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
