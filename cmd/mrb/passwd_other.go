//go:build !unix

package main

import (
	"io/fs"
	"os"
)

func lockFolder(*os.File) {}

// keepOwner leaves the file with the rights that its folder gives.
func keepOwner(*os.File, fs.FileInfo) error { return nil }
