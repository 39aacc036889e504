package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/internal/disk"
	"github.com/mrb-broker/mrb/messages/store/embedded"
)

// backupResult is the output of 'mrb backup --json'.
type backupResult struct {
	File  string `json:"file"`
	Bytes int64  `json:"bytes"`
}

func (c *cli) backupCommand() *cobra.Command {
	return c.adminAction(&cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the store of a running broker to a file",
		Long: `Copy the store of a running broker to a file that only its owner can read. The
file appears, or replaces an older one, only when it is whole, verified and synced.`,
		Example: "  mrb backup /var/backups/mrb.backup",
		Args:    takes(1, 1),
	}, func(ctx context.Context, admin *client.Admin, args []string) error {
		path := args[0]
		if info, err := os.Lstat(path); path == "-" || path == "" || err == nil && !info.Mode().IsRegular() {
			return usageError("%q is not a plain file; name one", path)
		}
		ctx, stop := untilSignal(ctx)
		defer stop()
		size, err := backUp(ctx, admin, path)
		if err != nil {
			return fmt.Errorf("no backup was made: %w", err)
		}
		return c.result(backupResult{path, size}, "Wrote and verified %s, of %s.", path, bytesText(size))
	})
}

func backUp(ctx context.Context, admin *client.Admin, path string) (size int64, err error) {
	file, err := os.CreateTemp(filepath.Dir(path), ".mrb-backup-*")
	if err != nil {
		return 0, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := admin.Backup(ctx, file); err != nil {
		return 0, err
	}
	if size, err = file.Seek(0, io.SeekCurrent); err != nil {
		return 0, err
	}
	if err := embedded.Verify(io.NewSectionReader(file, 0, size)); err != nil {
		return 0, err
	}
	return size, disk.Replace(path, file)
}
