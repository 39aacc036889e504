package embedded

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func syncData(file *os.File) error {
	for {
		if err := unix.Fdatasync(int(file.Fd())); !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("fdatasync", err)
		}
	}
}

// allocate takes disk space for a range of the file.
func allocate(file *os.File, from, to int64) error {
	err := unix.Fallocate(int(file.Fd()), 0, from, to-from)
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EINTR) {
		return writeZeros(file, from, to)
	}
	return err
}
