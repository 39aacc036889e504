package embedded

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/mrb-broker/mrb/internal/disk"
	"github.com/mrb-broker/mrb/internal/filelock"
)

const (
	dataName    = "data"
	newName     = "data.new"
	oldName     = "data.old"
	reserveName = "reserve"
)

// folder is a store's folder, locked, with its journals open.
type folder struct {
	dir      string
	journals [2]journal
	hasData  bool
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

// claim locks the folder. It creates files only where there is no store.
func (f *folder) claim() error {
	if info, err := os.Stat(f.dir); err == nil && !info.IsDir() {
		return refused("%s is a file, not the folder of an mrb store", f.dir)
	}
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return err
	}
	flag := os.O_RDWR
	if !f.exists(dataName) {
		flag |= os.O_CREATE
	}
	for i := range f.journals {
		file, err := os.OpenFile(f.path("journal-"+strconv.Itoa(i)), flag, 0o600)
		if errors.Is(err, fs.ErrNotExist) {
			return f.explainMissingJournal(i)
		} else if err != nil {
			return err
		}
		f.journals[i].file = file
		if err := filelock.Lock(file); errors.Is(err, filelock.ErrLocked) {
			return refused("%s is in use by another process, such as a second broker", f.dir)
		} else if err != nil {
			return err
		}
	}
	f.hasData = f.exists(dataName)
	for i := range f.journals {
		if info, err := f.journals[i].file.Stat(); err != nil {
			return err
		} else if info.Size() > 0 && !f.hasData {
			return damaged("%s is missing", f.path(dataName))
		}
	}
	return nil
}

// exists errs on the side of yes, so that nothing is created over a file that cannot be seen.
func (f *folder) exists(name string) bool {
	_, err := os.Lstat(f.path(name))
	return !errors.Is(err, fs.ErrNotExist)
}

// explainMissingJournal tells a foreign or newer store from a damaged one.
func (f *folder) explainMissingJournal(i int) error {
	d, err := openData(f.path(dataName))
	if err != nil {
		return err
	}
	return errors.Join(damaged("journal-%d is missing from %s", i, f.dir), d.close())
}

func (f *folder) release() (err error) {
	for i := range f.journals {
		if file := f.journals[i].file; file != nil {
			err = errors.Join(err, filelock.Release(file))
		}
	}
	return err
}

// create makes the data file, with what fill writes. It appears complete or not at all.
func (f *folder) create(fill func(*dataFile) error) error {
	defer os.Remove(f.path(newName))
	if err := os.Chmod(f.dir, 0o700); err != nil {
		return err
	}
	var salt [8]byte
	_, _ = rand.Read(salt[:])
	d, err := createData(f.path(newName), le.Uint64(salt[:]))
	if err != nil {
		return err
	}
	if err = fill(d); err == nil {
		err = d.finish(0)
	}
	if err := errors.Join(err, d.close(), disk.SyncFolder(f.dir)); err != nil {
		return err
	}
	if err := os.Rename(f.path(newName), f.path(dataName)); err != nil {
		return err
	}
	if err := disk.SyncFolder(filepath.Join(f.dir, "..")); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return disk.SyncFolder(f.dir)
}

// sizeOf adds up the sizes of those files that exist.
func (f *folder) sizeOf(names ...string) (size int64) {
	for _, name := range names {
		if info, err := os.Stat(f.path(name)); err == nil {
			size += info.Size()
		}
	}
	return size
}
