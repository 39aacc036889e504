package main

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/mrb-broker/mrb/messages/store/embedded"
)

// backUpFrom runs 'mrb backup' against a server that sends content.
func backUpFrom(t *testing.T, content []byte, path string) (code int, output string) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) }))
	defer server.Close()
	var out strings.Builder
	broker := fmt.Sprint("--broker=127.0.0.1:", server.Listener.Addr().(*net.TCPAddr).Port-1)
	return newCLI(nil, &out, &out).run(t.Context(), []string{broker, "backup", path}), out.String()
}

func TestOnlyAWholeBackupGetsItsName(t *testing.T) {
	t.Parallel()
	store, err := embedded.Open(filepath.Join(t.TempDir(), "store"), embedded.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var whole bytes.Buffer
	if err := errors.Join(store.Backup(&whole), store.Close()); err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "backup")
	if code, out := backUpFrom(t, whole.Bytes(), path); code != exitOK {
		t.Fatal(out)
	}
	if code, out := backUpFrom(t, whole.Bytes()[:whole.Len()-1], path); code != exitFailed || !strings.Contains(out, "no backup was made") {
		t.Errorf("one that is cut off exits with %d and says %q", code, out)
	}
	kept, err := os.ReadFile(path)
	if files, _ := os.ReadDir(dir); err != nil || !bytes.Equal(kept, whole.Bytes()) || len(files) != 1 {
		t.Fatalf("the folder has %v, and the backup %q, %v", files, kept, err)
	}
	if info, _ := os.Stat(path); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("its mode is %v", info.Mode())
	}
}
