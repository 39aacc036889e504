package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/client"
)

func (c *cli) resumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume APPLICATION|ENGINE_ID",
		Short: "Undo pause for an application, or drain for an engine",
		Example: `  mrb resume reports
  mrb resume 7`,
		Args: takes(0, 1),
	}
	var s subject
	s.flag(cmd)
	return c.adminAction(cmd, func(ctx context.Context, admin *client.Admin, args []string) error {
		if err := s.read(args); err != nil {
			return err
		}
		if s.application != "" {
			a, err := admin.Resume(ctx, s.application)
			if err != nil {
				return err
			}
			return c.result(a, "Resumed %s.", a.Name)
		}
		e, err := admin.ResumeEngine(ctx, s.engine)
		if err != nil {
			return err
		}
		return c.result(e, "Engine %d of %s is %s.", e.ID, e.Application, e.State)
	})
}
