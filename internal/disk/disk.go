// Package disk changes files so that a crash leaves the old content or the new, whole.
package disk

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
)

// WriteFile gives path this content in one step. Only its owner can read the file.
func WriteFile(path string, content []byte) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err := file.Write(content); err != nil {
		return errors.Join(err, file.Close())
	}
	return Replace(path, file)
}

// Replace syncs and closes file, and moves it to path, in the same folder. After
// an error, path is as it was.
func Replace(path string, file *os.File) error {
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	_ = SyncFolder(filepath.Dir(path)) // it is replaced, and not every folder can be read or synced
	return nil
}

// SyncFolder makes the names in a folder durable.
func SyncFolder(dir string) error {
	if runtime.GOOS == "windows" { // which has no such call
		return nil
	}
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
