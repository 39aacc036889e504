//go:build unix

package embedded

import (
	"errors"

	"golang.org/x/sys/unix"
)

const errNoSpace = unix.ENOSPC

func isFull(err error) bool { return errors.Is(err, errNoSpace) || errors.Is(err, unix.EDQUOT) }
