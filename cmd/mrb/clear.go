package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/client"
)

func (c *cli) clearCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "clear REQUEST_ID",
		Short: "Remove a pending request, cancel an executing one, or close a context",
		Example: `  mrb clear 1042
  MRB_PASSWORD=her-own mrb clear 1042 --user ann
  mrb clear --context 3`,
		Args: takes(1, 1),
	}
	isContext := cmd.Flags().Bool("context", false, "the number is that of a context")
	return c.adminAction(cmd, func(ctx context.Context, admin *client.Admin, args []string) error {
		if *isContext {
			return c.closeContext(ctx, admin, args[0])
		}
		return c.clear(ctx, admin, args[0])
	})
}

func (c *cli) clear(ctx context.Context, admin *client.Admin, request string) error {
	id, err := parseID("a request", request)
	if err != nil {
		return err
	}
	r, err := admin.Clear(ctx, id)
	if err != nil {
		return err
	}
	return c.result(r, "Cleared request %d of %s.", r.ID, r.Application)
}

func (c *cli) closeContext(ctx context.Context, admin *client.Admin, text string) error {
	number, err := parseID("a context", text)
	if err != nil {
		return err
	}
	closed, err := admin.CloseContext(ctx, number)
	if err != nil {
		return err
	}
	return c.result(closed, "Closed context %d of %s.", closed.Number, closed.Application)
}
