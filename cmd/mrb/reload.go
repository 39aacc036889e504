package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/client"
)

func (c *cli) reloadCommand() *cobra.Command {
	return c.adminAction(&cobra.Command{
		Use:   "reload",
		Short: "Make the broker read its file again",
		Long: `Make the broker read its file again, and wait until the applications that changed
have rolled. If the file has a fault, nothing changes.`,
		Example: "  mrb check && mrb reload",
		Args:    takes(0, 0),
	}, func(ctx context.Context, admin *client.Admin, _ []string) error {
		r, err := admin.Reload(ctx)
		if err != nil {
			return err
		}
		c.warn(r.Warnings)
		list := func(names []string) string { return cmp.Or(strings.Join(names, ", "), "none") }
		return c.result(r, "Reloaded. Added: %s. Removed: %s. Rolled: %s.", list(r.Added), list(r.Removed), list(r.Rolled))
	})
}

func (c *cli) warn(warnings []string) {
	for _, warning := range warnings {
		c.note("warning: %s", warning)
	}
}
