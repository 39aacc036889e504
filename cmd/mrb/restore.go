package main

import (
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/messages/store/embedded"
)

func (c *cli) restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a store from a backup, while the broker is stopped",
		Long: `Make the folder 'store' of DataDir from a backup; - is standard input. Stop the
broker, move any old store away, and run this as the broker's user. A backup that
is cut off or damaged leaves no store behind.`,
		Example: "  mrb restore /var/backups/mrb.backup --config /etc/mrb/mgrb.ini",
		Args:    takes(1, 1),
	}
	path := configFlag(cmd)
	return c.action(cmd, func(_ context.Context, args []string) error {
		config, err := ini.Load(*path)
		if err != nil {
			return api.Refused(api.ConfigInvalid, "%v", err)
		}
		backup, err := c.openInput(args[0])
		if err != nil {
			return err
		}
		defer backup.Close()
		dir := filepath.Join(config.DataDir, "store")
		if err := embedded.Restore(dir, backup); err != nil {
			return err
		}
		return c.printLine("Restored the store in %s.", dir)
	})
}
