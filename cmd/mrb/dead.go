package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
)

func (c *cli) deadCommand() *cobra.Command {
	return parent(&cobra.Command{
		Use:   "dead",
		Short: "List, replay or purge dead letters",
		Long: `List, replay or purge the dead letters of a queue, or those among an application's
asynchronous requests. The queue ` + api.Unmatched + ` has the messages that no subscription took.`,
		Example: `  mrb dead list orders
  mrb dead replay orders 1042 1043
  mrb dead purge --application reports`,
	},
		c.deadListCommand(),
		c.deadChangeCommand("replay", "Make dead letters ready again: these, or all", "Replayed", client.DeadLetters.Replay),
		c.deadChangeCommand("purge", "Remove dead letters: these, or all", "Purged", client.DeadLetters.Purge),
	)
}

// deadLetters returns those that a command names, and its other arguments.
func deadLetters(link *client.Client, application string, args []string) (client.DeadLetters, []string) {
	if application != "" {
		return link.DeadRequests(application), args
	}
	return link.Queue(args[0]).Dead(), args[1:]
}

func (c *cli) deadListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list (QUEUE | --application NAME)", Short: "The dead letters, and their reasons"}
	application, r := queueOrApplication(cmd, 0), rangeFlags(cmd)
	return c.readAction(cmd, func(ctx context.Context, link *client.Client, args []string) error {
		dead, _ := deadLetters(link, *application, args)
		page, err := dead.List(ctx, *r)
		if err != nil {
			return err
		}
		return printPage(c, page, row{"ID", "REASON", "FOR", "TOPIC", "ATTEMPTS", "SIZE", "DETAIL", "BODY"}, func(m api.Message) row {
			since := ""
			if m.Due != nil {
				since = age(*m.Due)
			}
			return row{m.ID, m.Reason, since, m.Topic, m.Attempt, m.Size, m.Detail, excerpt(m)}
		})
	})
}

func (c *cli) deadChangeCommand(name, short, done string, do func(client.DeadLetters, context.Context, client.Selection) (api.Count, error)) *cobra.Command {
	cmd := &cobra.Command{Use: name + " (QUEUE | --application NAME) [ID...]", Short: short}
	application := queueOrApplication(cmd, unlimited)
	return c.changeAction(cmd, func(ctx context.Context, link *client.Client, args []string) error {
		dead, ids := deadLetters(link, *application, args)
		selection, err := parseSelection(ids)
		if err != nil {
			return err
		}
		changed, err := do(dead, ctx, selection)
		if err != nil {
			return err
		}
		return c.result(changed, "%s %s.", done, plural(changed.Count, "dead letter"))
	})
}
