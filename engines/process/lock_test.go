//go:build linux

package process

import (
	"errors"
	"io/fs"
	"path/filepath"
	"testing"
)

func TestLock(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "lock")
	for range 2 {
		unlock, err := Lock(path)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := Lock(path); !errors.Is(err, ErrLocked) {
			t.Errorf("got %v, want ErrLocked", err)
		}
		unlock()
		unlock()
	}
	if _, err := Lock(filepath.Join(t.TempDir(), "absent", "lock")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want a missing folder", err)
	}
}

func TestLockEndsWithItsHolderThoughAChildLives(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "lock")
	out, kill := cast(t, "lock", path)
	child := out.pids(t, 1)
	if _, err := Lock(path); !errors.Is(err, ErrLocked) {
		t.Errorf("got %v, want ErrLocked", err)
	}
	kill()
	unlock, err := Lock(path)
	if err != nil {
		t.Fatal(err)
	}
	unlock()
	wantAlive(t, true, child...)
}
