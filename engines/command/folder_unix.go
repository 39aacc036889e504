//go:build unix

package command

import (
	"io/fs"
	"os"
	"syscall"
)

// isOurs reports whether this user owns an entry of TMPDIR, which others can write to.
func isOurs(entry fs.DirEntry) bool {
	info, err := entry.Info()
	return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}
