//go:build unix

package front

import (
	"math"
	"syscall"

	"golang.org/x/sys/unix"
)

// descriptorLimit is read each time, since prlimit can raise it under a running broker.
func descriptorLimit() int {
	limit := syscall.Rlimit{Cur: math.MaxInt32}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // if it fails, there is none to keep to
	return int(min(limit.Cur, math.MaxInt32))
}

// growDescriptorTable makes room for a burst of connections before it comes. Linux
// stops a threaded process for some milliseconds each time that its table doubles.
func growDescriptorTable() {
	const room = 4096
	if fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, min(room, descriptorLimit())-1); err == nil {
		unix.Close(fd)
	}
}
