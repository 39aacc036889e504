package logs

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/mrb-broker/mrb/internal/disk"
)

// OpenPrivate returns a rotating file of whole lines that only its owner can read. It is open
// only during a Write, which is for one goroutine at a time. If durable, Write syncs.
func OpenPrivate(path string, maxSize int64, maxFiles int, durable bool) (io.Writer, error) {
	f := &file{path: path, maxSize: maxSize, maxFiles: maxFiles, private: true, durable: durable}
	if err := f.check(); err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.Mode().IsRegular():
		f.torn = endsMidLine(path, info.Size())
	case durable:
		return nil, fmt.Errorf("%s cannot be synced to disk; name a plain file", path)
	}
	return f, nil
}

// endsMidLine is true of a file that a crash cut short.
func endsMidLine(path string, size int64) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	var last [1]byte
	_, err = f.ReadAt(last[:], size-1)
	return err == nil && last[0] != '\n'
}

// sync makes the file's content durable and, if the file is fresh, its name and the rotation before it.
func (f *file) sync(fresh bool) error {
	if err := f.handle.Sync(); err != nil || !fresh {
		return err
	}
	return disk.SyncFolder(filepath.Dir(f.path))
}
