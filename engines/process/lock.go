package process

import (
	"errors"
	"fmt"
	"os"
	"sync"
)

// ErrLocked means that another holder has the lock.
var ErrLocked = errors.New("locked by another process")

// Lock takes an exclusive advisory lock on the file at path, which it creates if need be.
// It does not wait. Children do not inherit the lock, and the system releases it however
// the program ends. Keep unlock for as long as the lock is needed; calling it twice is safe.
func Lock(path string) (unlock func(), err error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("lock: %w", err)
	}
	if err := lockFile(file); err != nil {
		file.Close()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return sync.OnceFunc(func() {
		// Closing is not enough: a child between fork and exec shares the open file.
		unlockFile(file)
		file.Close()
	}), nil
}
