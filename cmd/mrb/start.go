package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/client"
)

func (c *cli) startCommand() *cobra.Command {
	return c.adminAction(&cobra.Command{
		Use:   "start APPLICATION [-- ARGUMENT...]",
		Short: "Start one more engine, and wait until it is ready",
		Long:  "Start one more engine, and wait until it is ready. The arguments are added to its command.",
		Example: `  mrb start reports
  mrb start reports -- --verbose`,
		Args: takes(1, unlimited),
	}, func(ctx context.Context, admin *client.Admin, args []string) error {
		return c.start(ctx, admin, args[0], args[1:])
	})
}

func (c *cli) start(ctx context.Context, admin *client.Admin, application string, arguments []string) error {
	e, err := admin.Start(ctx, application, arguments...)
	if err != nil {
		return err
	}
	return c.result(e, "Started engine %d of %s (pid %d).", e.ID, e.Application, e.PID)
}
