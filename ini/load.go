package ini

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	defaultFile = "mgrb.ini"
	maxFileSize = 1 << 20
)

// Load reads the file at path, which must exist. For "" it reads mgrb.ini in the
// working folder, or gives the defaults if there is none. Errors are as Parse's.
func Load(path string) (*Config, error) {
	if path == "" {
		// Lstat, so that a dangling link is an error and not a broker without passwords.
		if _, err := os.Lstat(defaultFile); errors.Is(err, fs.ErrNotExist) {
			return Parse(nil, "")
		}
		path = defaultFile
	}
	text, err := readFile(path)
	if err != nil {
		return nil, newReport(path).abort(err)
	}
	return Parse(text, path)
}

// readFile stops one byte past the limit, which is enough for Parse to refuse the file.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxFileSize+1))
}

// Parse reads text as the content of the file at path. The error is a
// *multierror.Error with one line for each fault. Neither it nor a warning holds
// a password or the value of a variable.
func Parse(text []byte, path string) (*Config, error) {
	r := newReport(path)
	c, err := locate(path)
	if err != nil {
		return nil, r.abort(err)
	}
	sections, err := split(text, r)
	if err != nil {
		return nil, r.abort(err)
	}
	c.read(sections, r)
	if err := r.err(); err != nil {
		return nil, err
	}
	c.Warnings = r.warnings
	return c, nil
}

func locate(path string) (*Config, error) {
	abs, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("find the working folder: %w", err)
	}
	if path == "" {
		return &Config{Dir: abs}, nil
	}
	return &Config{Path: abs, Dir: filepath.Dir(abs)}, nil
}

// read takes the tables first, since applications inherit from them.
func (c *Config) read(sections []section, r *report) {
	r.config = c
	for _, t := range c.tables() {
		at := r.in(t.section)
		t.check(at, readKeys(t.keys, linesOf(sections, t.section), at))
	}
	c.readApplications(sections, r)
	c.readLabels(linesOf(sections, labelsSection), r.in(labelsSection))
	c.readGroups(sections, r)
	c.readTopics(sections, r)
	c.readClientsMap(linesOf(sections, clientsSection), r.in(clientsSection))
}
