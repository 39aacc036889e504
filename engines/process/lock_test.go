//go:build linux

package process

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/mrb-broker/mrb/internal/filelock"
)

func TestLockEndsWithItsHolderThoughAChildLives(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "lock")
	out, kill := cast(t, "lock", path)
	child := out.pids(t, 1)
	if _, err := filelock.Hold(path); !errors.Is(err, filelock.ErrLocked) {
		t.Errorf("got %v, want ErrLocked", err)
	}
	kill()
	unlock, err := filelock.Hold(path)
	if err != nil {
		t.Fatal(err)
	}
	unlock()
	wantAlive(t, true, child...)
}
