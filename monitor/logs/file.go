package logs

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/mrb-broker/mrb/ini"
)

// file appends whole lines to a path and rotates it. The rotation libraries
// cannot serve here: they assume that nobody else deletes or writes the file.
type file struct {
	path     string
	header   string // begins every new file
	keepOpen bool
	maxSize  int64 // 0 is no rotation
	maxFiles int   // rotated files that are kept
	private  bool  // created for its owner alone
	durable  bool  // Write syncs

	handle *os.File
	torn   bool // a failed write left half a line
}

func openLog(cfg *ini.Config) (io.WriteCloser, error) {
	f := &file{path: cfg.Log.Path, keepOpen: cfg.Log.Sync != "Y", maxSize: cfg.LogMaxSize, maxFiles: cfg.LogMaxFiles}
	return f, f.check()
}

func openActivityLog(cfg *ini.Config) (io.WriteCloser, error) {
	f := &file{path: cfg.ActivityLog, maxSize: cfg.LogMaxSize, maxFiles: cfg.LogMaxFiles}
	return f, f.check()
}

// check creates the file, so that a bad path fails the start or the reload.
func (f *file) check() error {
	defer f.release()
	if err := f.open(); err != nil {
		return fmt.Errorf("cannot write to %s: %w", f.path, err)
	}
	return nil
}

func (f *file) open() (err error) {
	if f.handle != nil {
		return nil
	}
	mode := fs.FileMode(0o750)
	if f.private {
		mode = 0o700
	}
	if err := os.MkdirAll(filepath.Dir(f.path), mode); err != nil {
		return err
	}
	// Without O_NONBLOCK, opening a named pipe waits for its reader.
	f.handle, err = os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, mode&^0o111)
	return err
}

func (f *file) release() {
	if !f.keepOpen {
		f.Close()
	}
}

func (f *file) Close() error {
	handle := f.handle
	if handle == nil {
		return nil
	}
	f.handle = nil
	return handle.Close()
}

func (f *file) Write(lines []byte) (written int, err error) {
	defer f.release()
	for written < len(lines) && err == nil {
		var n int
		n, err = f.writeSome(lines[written:])
		written += n
	}
	return written, err
}

// writeSome writes the lines that fit, or rotates if none does.
func (f *file) writeSome(lines []byte) (int, error) {
	if err := f.open(); err != nil {
		return 0, err
	}
	info, err := f.handle.Stat()
	if err != nil {
		return 0, err
	}
	if free := max(f.maxSize-info.Size(), 0); f.maxSize > 0 && int64(len(lines)) > free && f.rotatable() {
		end := bytes.LastIndexByte(lines[:free], '\n')
		if end < 0 && info.Size() > 0 {
			return 0, f.rotate(info)
		}
		lines = lines[:max(end, bytes.IndexByte(lines, '\n'))+1]
	}
	opening := ""
	if info.Size() == 0 {
		opening = f.header
	} else if f.torn {
		opening = "\n"
	}
	if opening != "" {
		if _, err := f.handle.WriteString(opening); err != nil {
			return 0, err
		}
	}
	n, err := f.handle.Write(lines)
	f.torn = n > 0 && lines[n-1] != '\n'
	if err == nil && f.durable {
		err = f.sync(info.Size() == 0)
	}
	return n, err
}

// rotatable is false for a device, a pipe or a symbolic link such as /dev/stdout.
func (f *file) rotatable() bool {
	info, err := os.Lstat(f.path)
	return err != nil || info.Mode().IsRegular()
}

// rotate renames the full file to path.1, path.1 to path.2, and so on.
func (f *file) rotate(full fs.FileInfo) error {
	if err := f.Close(); err != nil {
		return err
	}
	if info, _ := os.Lstat(f.path); !os.SameFile(info, full) {
		return nil // someone else has moved it
	}
	return f.shift(f.path, 1)
}

// shift makes from the nth rotated file. The last one that is kept is overwritten.
func (f *file) shift(from string, n int) error {
	to := fmt.Sprintf("%s.%d", f.path, n)
	if _, err := os.Lstat(to); err == nil && n < f.maxFiles {
		if err := f.shift(to, n+1); err != nil {
			return err
		}
	}
	return os.Rename(from, to)
}
