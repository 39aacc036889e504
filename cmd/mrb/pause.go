package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/client"
)

func (c *cli) pauseCommand() *cobra.Command {
	return c.adminAction(&cobra.Command{
		Use:   "pause APPLICATION",
		Short: "Hold an application's requests in the queue",
		Long: `Hold an application's requests in the queue until 'mrb resume'. Running requests
finish, and waiting ones still time out.`,
		Example: "  mrb pause reports",
		Args:    takes(1, 1),
	}, func(ctx context.Context, admin *client.Admin, args []string) error {
		a, err := admin.Pause(ctx, args[0])
		if err != nil {
			return err
		}
		return c.result(a, "Paused %s, with %s still running.", a.Name, plural(a.Busy, "request"))
	})
}
