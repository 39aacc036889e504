package disk_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/mrb-broker/mrb/internal/disk"
)

func TestWriteFileReplacesAllOrNothing(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "state")
	for _, content := range []string{"a long one", "short"} {
		if err := disk.WriteFile(path, []byte(content)); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Mkdir(path+".new", 0o700); err != nil { // fails if a write has left its file behind
		t.Fatal(err)
	}
	if disk.WriteFile(path, []byte("refused")) == nil {
		t.Error("a write that cannot be made has succeeded")
	}
	if got, err := os.ReadFile(path); string(got) != "short" {
		t.Errorf("the file holds %q (%v)", got, err)
	}
}
