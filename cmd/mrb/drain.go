package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/client"
)

func (c *cli) drainCommand() *cobra.Command {
	return c.adminAction(&cobra.Command{
		Use:     "drain ENGINE_ID",
		Short:   "Keep new work from an engine",
		Long:    "Keep new work from an engine. It finishes what it has, and waits for 'mrb resume' or 'mrb stop'.",
		Example: "  mrb drain 7",
		Args:    takes(1, 1),
	}, func(ctx context.Context, admin *client.Admin, args []string) error {
		id, err := parseID("an engine", args[0])
		if err != nil {
			return err
		}
		e, err := admin.DrainEngine(ctx, id)
		if err != nil {
			return err
		}
		return c.result(e, "Engine %d of %s is %s, with %s still running.", e.ID, e.Application, e.State, plural(e.Busy, "request"))
	})
}
