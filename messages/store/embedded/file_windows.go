package embedded

import (
	"errors"

	"golang.org/x/sys/windows"
)

const errNoSpace = windows.ERROR_DISK_FULL

func isFull(err error) bool {
	return errors.Is(err, errNoSpace) || errors.Is(err, windows.ERROR_HANDLE_DISK_FULL)
}
