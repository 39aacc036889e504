package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/client"
)

func (c *cli) stopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stop APPLICATION|ENGINE_ID",
		Short: "End one engine, or all of an application's",
		Long: `End one engine, or all of an application's, and wait until they are gone.
A request may start one again on demand; 'mrb pause' prevents that.`,
		Example: `  mrb stop reports
  mrb stop 7 --timeout 0`,
		Args: takes(0, 1),
	}
	var s subject
	var timeout duration
	s.flag(cmd)
	cmd.Flags().Var(&timeout, "timeout", "how long running requests may take; 0 ends them at once (default DrainTimeout)")
	return c.adminAction(cmd, func(ctx context.Context, admin *client.Admin, args []string) error {
		if err := s.read(args); err != nil {
			return err
		}
		return c.stop(ctx, admin, s, timeout.optional())
	})
}

func (c *cli) stop(ctx context.Context, admin *client.Admin, s subject, timeout *time.Duration) error {
	if s.application != "" {
		a, err := admin.Stop(ctx, s.application, timeout)
		if err != nil {
			return err
		}
		return c.result(a, "Stopped the engines of %s.", a.Name)
	}
	e, err := admin.StopEngine(ctx, s.engine, timeout)
	if err != nil {
		return err
	}
	return c.result(e, "Stopped engine %d of %s.", e.ID, e.Application)
}
