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
)

const (
	inputPlaceholder  = "{input}"
	outputPlaceholder = "{output}"
	tmpPlaceholder    = "{tmp}"
)

func holds(command []string, placeholder string) bool {
	return slices.ContainsFunc(command, func(word string) bool { return strings.Contains(word, placeholder) })
}

// folder is a run's {tmp}, which also holds its {input} and {output}.
type folder string

func newFolder() (folder, error) {
	path, err := os.MkdirTemp("", "mrb-run-")
	if err != nil {
		return "", fmt.Errorf("make the run's folder: %w", err)
	}
	return folder(path), nil
}

func (f folder) input() string  { return filepath.Join(string(f), "input") }
func (f folder) output() string { return filepath.Join(string(f), "output") }

func (f folder) expand(command []string) []string {
	paths := strings.NewReplacer(inputPlaceholder, f.input(), outputPlaceholder, f.output(), tmpPlaceholder, string(f))
	expanded := make([]string, len(command))
	for i, word := range command {
		expanded[i] = paths.Replace(word)
	}
	return expanded
}

func (f folder) writeInput(body io.Reader) error {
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

func (f folder) remove(log requestLog) {
	if os.RemoveAll(string(f)) == nil {
		return
	}
	// The command has left a folder without write permission, as unpacking an archive may.
	_ = filepath.WalkDir(string(f), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // RemoveAll reports what this could not help
		}
		return nil
	})
	if err := os.RemoveAll(string(f)); err != nil {
		log.line([]byte(err.Error()))
	}
}
