//go:build unix

package front

import (
	"math"
	"syscall"
)

// descriptorLimit is read each time, since prlimit can raise it under a running broker.
func descriptorLimit() int {
	limit := syscall.Rlimit{Cur: math.MaxInt32}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // if it fails, there is none to keep to
	return int(min(limit.Cur, math.MaxInt32))
}
