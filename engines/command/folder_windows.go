package command

import "io/fs"

// isOurs is always true, since each user has a temporary folder of their own.
func isOurs(fs.DirEntry) bool { return true }
