package mrb

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/mrb-broker/mrb/internal/disk"
	"github.com/mrb-broker/mrb/internal/filelock"
)

const (
	stateFile   = "broker.json"
	stateFormat = 1
	lockWait    = 3 * time.Second

	// idBlock request ids are set aside ahead of their use, so that ids rise
	// across a crash without a write for each. It lasts for minutes at any real rate.
	idBlock = 100_000_000
)

// state is the content of stateFile.
type state struct {
	Format int    `json:"format"`
	LastID uint64 `json:"last_request_id"` // no higher one has been used
	Salt   string `json:"salt"`            // of the digests that name owners
}

// dataDir is DataDir, held by this broker.
type dataDir struct {
	dir    string
	unlock func()
	lastID uint64 // of the last broker here
	salt   string
}

func (d *dataDir) path(name string) string { return filepath.Join(d.dir, name) }

func openDataDir(dir string) (d *dataDir, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	d = &dataDir{dir: dir, salt: rand.Text()}
	if d.unlock, err = lock(d.path("lock")); errors.Is(err, filelock.ErrLocked) {
		return nil, errors.New("another broker is using it; give each its own DataDir")
	} else if err != nil {
		return nil, err
	}
	if err = d.read(); err == nil {
		err = d.write(d.lastID + idBlock)
	}
	if err != nil {
		d.unlock()
		return nil, err
	}
	return d, nil
}

// lock waits a little, because a broker that has closed its ports may still be writing its last files.
func lock(path string) (unlock func(), err error) {
	for deadline := time.Now().Add(lockWait); ; time.Sleep(lockWait / 100) {
		if unlock, err = filelock.Hold(path); !errors.Is(err, filelock.ErrLocked) || time.Now().After(deadline) {
			return unlock, err
		}
	}
}

func (d *dataDir) read() error {
	text, err := os.ReadFile(d.path(stateFile))
	if errors.Is(err, fs.ErrNotExist) {
		// The broker empties these two, so they must be its own.
		for _, name := range []string{"spool", "engines"} {
			if entries, _ := os.ReadDir(d.path(name)); len(entries) > 0 {
				return fmt.Errorf("it has a folder %q but no %s, so it is not a broker's; name a folder of its own", name, stateFile)
			}
		}
		return nil
	} else if err != nil {
		return err
	}
	var s state
	if err := json.Unmarshal(text, &s); err != nil || s.Format != stateFormat {
		return fmt.Errorf("%s is damaged, or from a newer mrb (this one reads format %d); it is left as it is", stateFile, stateFormat)
	}
	d.lastID, d.salt = s.LastID, s.Salt
	return nil
}

func overwrite(path string, text []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.Write(text)
	return errors.Join(err, f.Sync(), f.Close())
}

// write replaces the state file, whole or not at all. On a full disk it overwrites
// it, which is as safe: the text has one length, and lies within one sector.
func (d *dataDir) write(lastID uint64) error {
	text, _ := json.Marshal(state{stateFormat, lastID, d.salt}) // it is plain data
	text = fmt.Appendf(nil, "%-127s\n", text)
	err := disk.WriteFile(d.path(stateFile), text)
	if errors.Is(err, syscall.ENOSPC) && overwrite(d.path(stateFile), text) == nil {
		return nil
	}
	return err
}

// keepIDs stays ahead of the ids in use until ctx ends, and then records the last one.
func (d *dataDir) keepIDs(ctx context.Context, lastID func() uint64, log *zerolog.Logger) {
	reserved := d.lastID + idBlock
	record := func(id uint64) {
		if err := d.write(id); err != nil {
			log.Warn().Err(err).Msg("Cannot record the request ids in DataDir")
		} else {
			reserved = id
		}
	}
	for every := time.Tick(10 * time.Second); ; {
		select {
		case <-ctx.Done():
			record(lastID())
			return
		case <-every:
			if id := lastID(); id+idBlock/2 > reserved {
				record(id + idBlock)
			}
		}
	}
}
