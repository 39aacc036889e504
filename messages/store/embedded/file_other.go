//go:build !linux

package embedded

import "os"

func syncData(file *os.File) error { return file.Sync() }

func allocate(file *os.File, from, to int64) error { return writeZeros(file, from, to) }
