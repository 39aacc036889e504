package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
)

const (
	watchInterval = time.Second
	clearScreen   = "\x1b[H\x1b[2J"
)

// view fetches something and prints it.
type view func(c *cli, ctx context.Context, admin *client.Admin, q client.Query) error

func (c *cli) queryCommand() *cobra.Command {
	var q client.Query
	list := func(name, short string, limit int, show view) *cobra.Command {
		cmd := c.viewCommand(name, short, &q, show)
		cmd.Flags().IntVarP(&q.Limit, "limit", "n", 0, fmt.Sprintf("show at most `N`, up to 10000 (default %d)", limit))
		cmd.Flags().StringVar(&q.Cursor, "cursor", "", "go on from the `CURSOR` that an earlier page ended with")
		return cmd
	}
	log := list("log", "The history of requests, newest first", 100, (*cli).showLog)
	log.Flags().Uint64Var(&q.From, "from", 0, "only requests from this `ID` up")
	log.Flags().Uint64Var(&q.To, "to", 0, "only requests up to this `ID`")
	log.Flags().StringVar((*string)(&q.Status), "status", "", "only requests with this `STATUS`, such as completed, failed or cleared")
	contexts := list("contexts", "The open contexts", 1000, (*cli).showContexts)
	contexts.Flags().Uint64Var(&q.Engine, "engine", 0, "only those of the engine with this `ID`")

	return parent(&cobra.Command{
		Use:   "query",
		Short: "Show engines, applications, the queue, the history, load, contexts or the store",
		Example: `  mrb query engines
  mrb query queue --application reports --watch
  mrb query log --status failed --json
  mrb query request 1042`,
	},
		list("engines", "The engines and their threads", 1000, (*cli).showEngines),
		list("applications", "The applications, their backlog and their last crash", 1000, (*cli).showApplications),
		list("queue", "Pending requests in starting order, then executing ones", 1000, (*cli).showQueue),
		log,
		c.viewCommand("load", "Counts and average times since the broker started", &q, (*cli).showLoad),
		contexts,
		c.requestCommand(),
		c.storeCommand(),
	)
}

func (c *cli) viewCommand(name, short string, q *client.Query, show view) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: takes(0, 0)}
	cmd.Flags().StringVar(&q.Application, "application", "", "only for the application `NAME`")
	watch := watchFlag(cmd)
	return c.adminAction(cmd, func(ctx context.Context, admin *client.Admin, _ []string) error {
		return c.repeat(ctx, *watch, func() error { return show(c, ctx, admin, *q) })
	})
}

func (c *cli) requestCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "request ID", Short: "One request, and its place in the queue", Args: takes(1, 1)}
	watch := watchFlag(cmd)
	return c.adminAction(cmd, func(ctx context.Context, admin *client.Admin, args []string) error {
		return c.repeat(ctx, *watch, func() error { return c.showRequest(ctx, admin, args[0]) })
	})
}

func (c *cli) storeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "store", Short: "The store's state, budgets and contents", Args: takes(0, 0)}
	watch := watchFlag(cmd)
	return c.adminAction(cmd, func(ctx context.Context, admin *client.Admin, _ []string) error {
		return c.repeat(ctx, *watch, func() error { return c.showStore(ctx, admin) })
	})
}

func watchFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().BoolP("watch", "w", false, "show it again every second")
}

// repeat shows once or, with watch, until the user interrupts.
func (c *cli) repeat(ctx context.Context, watch bool, show func() error) error {
	if !watch {
		return show()
	}
	for {
		if isTerminal(c.stdout) {
			_, _ = io.WriteString(c.stdout, clearScreen) // show reports a broken stdout
		}
		if !c.json {
			fmt.Fprintf(c.stdout, "# %s\n", time.Now().Format(time.DateTime))
		}
		if err := show(); err != nil {
			return err
		}
		if err := sleep(ctx, watchInterval); err != nil {
			return err
		}
	}
}

func printPage[T any](c *cli, page api.Page[T], heading row, cells func(T) row) error {
	if c.json {
		return c.printJSON(page)
	}
	rows := []row{heading}
	for _, item := range page.Items {
		rows = append(rows, cells(item))
	}
	err := c.printTable(rows)
	if page.Next != "" {
		c.note("There is more: see it with a higher --limit, or with --cursor %s.", page.Next)
	}
	return err
}
