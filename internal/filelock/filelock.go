// Package filelock takes exclusive advisory locks on files. It never waits. Children
// do not inherit a lock, and the system releases it however the program ends.
package filelock

import (
	"errors"
	"fmt"
	"os"
	"sync"
)

// ErrLocked means that another holder has the lock.
var ErrLocked = errors.New("locked by another process")

// Lock locks an open file until Release.
func Lock(file *os.File) error {
	if err := lock(file); err != nil {
		return fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	return nil
}

// Release unlocks a file and closes it. Closing alone would leave the
// lock with a mapping, or with a child between fork and exec.
func Release(file *os.File) error {
	unlock(file)
	return file.Close()
}

// Hold locks the file at path, which it creates if need be. Keep release
// for as long as the lock is needed; calling it twice is safe.
func Hold(path string) (release func(), err error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := Lock(file); err != nil {
		file.Close()
		return nil, err
	}
	return sync.OnceFunc(func() { _ = Release(file) }), nil // nothing was written
}
