package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/client"
)

func (c *cli) restartCommand() *cobra.Command {
	return c.adminAction(&cobra.Command{
		Use:   "restart APPLICATION",
		Short: "Replace an application's engines one by one",
		Long: `Replace an application's engines one by one, and wait until that is done.
It stops at the first new engine that does not become ready.`,
		Example: "  mrb restart reports",
		Args:    takes(1, 1),
	}, func(ctx context.Context, admin *client.Admin, args []string) error {
		a, err := admin.Restart(ctx, args[0])
		if err != nil {
			return err
		}
		return c.result(a, "Restarted %s: %s ready.", a.Name, plural(a.Ready, "engine"))
	})
}
