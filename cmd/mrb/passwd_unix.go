//go:build unix

package main

import (
	"io/fs"
	"os"
	"syscall"
)

// lockFolder makes edits take turns until dir is closed, where the file system can.
func lockFolder(dir *os.File) { _ = syscall.Flock(int(dir.Fd()), syscall.LOCK_EX) }

func keepOwner(file *os.File, old fs.FileInfo) error {
	owner := old.Sys().(*syscall.Stat_t)
	return file.Chown(int(owner.Uid), int(owner.Gid))
}
