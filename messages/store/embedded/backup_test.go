package embedded

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"path/filepath"
	"testing"

	"github.com/mrb-broker/mrb/messages/store"
	"github.com/mrb-broker/mrb/messages/store/storetest"
)

func TestBackupUnderLoad(t *testing.T) {
	t.Parallel()
	s, now := open(t, t.TempDir(), Options{limit: 256 << 10, tick: restless.tick}), storetest.Model{}
	commit(t, s, now, puts(0, 3000, 1000))
	commit(t, s, now, deletes(0, 100, 2))
	want := maps.Clone(now)
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(s.Backup(w)) }()
	var backup bytes.Buffer
	_, err := io.CopyN(&backup, r, 100)
	must(t, err)

	// The reader stalls, while the store is rewritten and grows.
	for id := 0; id < 12000; id += 50 {
		commit(t, s, now, puts(id, id+50, 999))
	}
	commit(t, s, now, deletes(0, 11900, 1))
	_, err = io.Copy(&backup, r)
	must(t, err)
	now.Check(t, s)

	must(t, Verify(bytes.NewReader(backup.Bytes())))
	dir := filepath.Join(t.TempDir(), "restored")
	must(t, Restore(dir, bytes.NewReader(backup.Bytes())))
	if err := Restore(dir, &backup); !errors.Is(err, store.ErrRefused) {
		t.Errorf("Restore over a store = %v", err)
	}
	want.Check(t, open(t, dir, still))
}

func TestBadBackupIsRefused(t *testing.T) {
	t.Parallel()
	s, want := open(t, t.TempDir(), still), storetest.Model{}
	commit(t, s, want, puts(0, 3, 10))
	var backup bytes.Buffer
	must(t, s.Backup(&backup))
	good, dir := backup.Bytes(), t.TempDir()
	bad := [][]byte{append(bytes.Clone(good), 0)}
	for at := range good {
		bad = append(bad, good[:at], image{"": good}.flip("", at, at%8)[""])
	}
	for _, data := range bad {
		if Verify(bytes.NewReader(data)) == nil || Restore(dir, bytes.NewReader(data)) == nil {
			t.Errorf("accepted %q", data)
		}
	}
	must(t, Restore(dir, &backup))
	want.Check(t, open(t, dir, still))
}
