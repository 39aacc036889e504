package command

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mrb-broker/mrb/internal/filelock"
)

const (
	inputPlaceholder  = "{input}"
	outputPlaceholder = "{output}"
	tmpPlaceholder    = "{tmp}"
)

func holds(command []string, placeholder string) bool {
	return slices.ContainsFunc(command, func(word string) bool { return strings.Contains(word, placeholder) })
}

const folderPrefix = "mrb-run-"

// folder holds a run's {tmp}, and a lock that tells other engines that the run lives.
// {tmp} is made under the lock, so one whose lock is free has been abandoned.
type folder struct {
	path   string
	unlock func()
}

func newFolder() (f folder, err error) {
	if f.path, err = os.MkdirTemp("", folderPrefix); err == nil {
		if err = f.lock(); err != nil {
			_ = os.RemoveAll(f.path)
		} else if err = os.Mkdir(f.tmp(), 0o700); err != nil {
			_ = f.remove()
		}
	}
	if err != nil {
		return f, fmt.Errorf("make the run's folder: %w", err)
	}
	return f, nil
}

// removeAbandoned removes the folders that this user's killed engines have left.
func removeAbandoned(log io.Writer) {
	entries, _ := os.ReadDir(os.TempDir()) // newFolder reports a TMPDIR that cannot be used
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), folderPrefix) || !isOurs(entry) {
			continue
		}
		f := folder{path: filepath.Join(os.TempDir(), entry.Name())}
		if _, err := os.Lstat(f.tmp()); err != nil || f.lock() != nil {
			continue
		}
		if err := f.remove(); err != nil {
			fmt.Fprintln(log, err)
		}
	}
}

func (f *folder) lock() (err error) {
	f.unlock, err = filelock.Hold(filepath.Join(f.path, "lock"))
	return err
}

func (f *folder) tmp() string    { return filepath.Join(f.path, "tmp") }
func (f *folder) input() string  { return filepath.Join(f.tmp(), "input") }
func (f *folder) output() string { return filepath.Join(f.tmp(), "output") }

func (f *folder) expand(command []string) []string {
	paths := strings.NewReplacer(inputPlaceholder, f.input(), outputPlaceholder, f.output(), tmpPlaceholder, f.tmp())
	expanded := make([]string, len(command))
	for i, word := range command {
		expanded[i] = paths.Replace(word)
	}
	return expanded
}

func (f *folder) writeInput(body io.Reader) error {
	file, err := os.Create(f.input())
	if err == nil {
		_, err = io.Copy(file, body)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("write {input}: %w", err)
	}
	return nil
}

// remove unlocks the folder before the last step, since Windows cannot remove an open file.
func (f *folder) remove() error {
	if os.RemoveAll(f.tmp()) != nil {
		// The command has left a folder without write permission, as unpacking an archive may.
		_ = filepath.WalkDir(f.tmp(), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = os.Chmod(path, 0o700) // RemoveAll reports what this could not help
			}
			return nil
		})
	}
	f.unlock()
	return os.RemoveAll(f.path)
}
