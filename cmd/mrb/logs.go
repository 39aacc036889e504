package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
)

const (
	followWait  = 30 * time.Second
	followBatch = 1000
)

func (c *cli) logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logs [APPLICATION]",
		Short: "Show the broker's messages and its engines' output",
		Long: `Show the last lines of the broker's messages and its engines' output.
With --json each line is an object. For the history of requests, see 'mrb query log'.`,
		Example: `  mrb logs
  mrb logs reports --follow
  mrb logs --engine 7 --limit 20`,
		Args: takes(0, 1),
	}
	var q client.Query
	cmd.Flags().StringVar(&q.Application, "application", "", "only the lines of the application `NAME`")
	cmd.Flags().Uint64Var(&q.Engine, "engine", 0, "only the lines of the engine with this `ID`")
	cmd.Flags().IntVarP(&q.Limit, "limit", "n", 100, "begin with the last `N` lines")
	follow := cmd.Flags().BoolP("follow", "f", false, "go on printing lines as they come")
	return c.adminAction(cmd, func(ctx context.Context, admin *client.Admin, args []string) error {
		if len(args) > 0 {
			q.Application = args[0]
		}
		for {
			page, err := admin.Logs(ctx, q)
			if err != nil {
				return err
			}
			for _, line := range page.Items {
				if err := c.result(line, "%s %-6s %s%s", clock(line.Time), cmp.Or(line.Stream, line.Level), sourceOf(line), line.Message); err != nil {
					return err
				}
			}
			if !*follow {
				return nil
			}
			q.Cursor, q.Limit, q.Wait = page.Next, followBatch, followWait
		}
	})
}

func sourceOf(line api.Line) string {
	switch {
	case line.Engine != 0:
		return fmt.Sprintf("%s[%d]: ", line.Application, line.Engine)
	case line.Application != "":
		return line.Application + ": "
	}
	return ""
}
