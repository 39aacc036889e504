package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/client"
)

func (c *cli) prioritizeCommand() *cobra.Command {
	return c.adminAction(&cobra.Command{
		Use:     "prioritize REQUEST_ID PRIORITY",
		Aliases: []string{"prioritise"},
		Short:   "Change the priority of a pending request: 0 to 9, 9 first",
		Example: "  mrb prioritize 1042 9",
		Args:    takes(2, 2),
	}, func(ctx context.Context, admin *client.Admin, args []string) error {
		return c.prioritize(ctx, admin, args[0], args[1])
	})
}

func (c *cli) prioritize(ctx context.Context, admin *client.Admin, request, level string) error {
	id, err := parseID("a request", request)
	if err != nil {
		return err
	}
	priority, err := parsePriority(level)
	if err != nil {
		return err
	}
	r, err := admin.Prioritize(ctx, id, priority)
	if err != nil {
		return err
	}
	return c.result(r, "Request %d of %s has priority %d.", r.ID, r.Application, r.Priority)
}
