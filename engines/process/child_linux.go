package process

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func setDeathSignal(attr *syscall.SysProcAttr, sig syscall.Signal) { attr.Pdeathsig = sig }

// hasExited reports whether our child has exited, and leaves it unreaped.
func hasExited(pid int) bool {
	var info unix.Siginfo
	err := unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	return err != nil || info.Signo != 0
}

// outlastReader trades a pipe's writing end for one that also counts as a reader. Once
// we are gone, an engine can then log that it is ending without dying of SIGPIPE.
func outlastReader(w *os.File) *os.File {
	// os.OpenFile would make it non-blocking, which programs do not expect of their output.
	fd, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", w.Fd()), unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return w
	}
	w.Close()
	return os.NewFile(uintptr(fd), w.Name())
}
