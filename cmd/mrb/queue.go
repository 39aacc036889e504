package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
)

func (c *cli) queueCommand() *cobra.Command {
	change := func(name, short, done string, do func(client.Queue, context.Context) (api.Queue, error)) *cobra.Command {
		cmd := &cobra.Command{Use: name + " QUEUE", Short: short, Args: takes(1, 1)}
		return c.changeAction(cmd, func(ctx context.Context, link *client.Client, args []string) error {
			q, err := do(link.Queue(args[0]), ctx)
			if err != nil {
				return err
			}
			return c.result(q, "%s the queue %s.", done, q.Name)
		})
	}
	return parent(&cobra.Command{
		Use:   "queue",
		Short: "Declare, show and control queues of messages",
		Example: `  mrb queue declare orders --topic 'orders.*'
  mrb queue list
  mrb queue browse orders`,
	},
		c.declareCommand(), c.queueListCommand(), c.queueShowCommand(), c.browseCommand(),
		change("pause", "Stop deliveries; the queue still takes messages", "Paused", client.Queue.Pause),
		change("resume", "Let deliveries go on", "Resumed", client.Queue.Resume),
		c.queuePurgeCommand(),
		change("delete", "Remove a queue, with its messages and dead letters", "Deleted", client.Queue.Delete),
	)
}

func (c *cli) declareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "declare QUEUE",
		Short: "Create a queue, or replace its declaration",
		Long: `Create a queue, or replace its whole declaration and keep its messages. In a topic's
pattern, the word * is any one word or, at the end, one or more.`,
		Example: `  mrb queue declare large --topic 'orders.*' --filter 'body.total > 100' --topic refunds
  mrb queue declare invoices --topic orders.paid --application billing --program invoice`,
		Args: takes(1, 1),
	}
	var spec api.QueueSpec
	var lease, retryDelay duration
	flags := cmd.Flags()
	flags.Func("topic", "subscribe to the topics that match `PATTERN`; may be repeated", func(pattern string) error {
		spec.Subscriptions = append(spec.Subscriptions, api.Subscription{Topic: pattern})
		return nil
	})
	flags.Func("filter", "of the --topic before it, take only the messages for which `EXPRESSION` holds", func(filter string) error {
		last := len(spec.Subscriptions) - 1
		if last < 0 || spec.Subscriptions[last].Filter != "" {
			return errors.New("put each --filter after a --topic of its own")
		}
		spec.Subscriptions[last].Filter = filter
		return nil
	})
	flags.StringVar(&spec.Storage, "storage", "", "`KIND`: guaranteed, on disk, or volatile, in memory while it has a consumer (default guaranteed)")
	flags.StringVar(&spec.Order, "order", "", "`KIND`: none, or publisher to keep each publisher's order (default none)")
	flags.Var(&lease, "lease", "how long a consumer has to settle a message (default 30s)")
	flags.IntVar(&spec.MaxAttempts, "max-attempts", 0, "a message is a dead letter after `N` failed attempts (default 5)")
	flags.Var(&retryDelay, "retry-delay", "the wait after the first failed attempt, which then doubles (default 1s)")
	flags.IntVar(&spec.MaxMessages, "max-messages", 0, "a volatile queue keeps the newest `N` messages (default 10000)")
	flags.StringVar(&spec.Application, "application", "", "run each message as a request to the application `NAME`")
	flags.StringVar(&spec.Program, "program", "", "the `PROGRAM` of those requests")
	return c.changeAction(cmd, func(ctx context.Context, link *client.Client, args []string) error {
		spec.Lease, spec.RetryDelay = api.Duration(lease.value), api.Duration(retryDelay.value)
		q, err := link.Queue(args[0]).Declare(ctx, spec)
		if err != nil {
			return err
		}
		return c.result(q, "Declared the %s queue %s, with %s.", q.Storage, q.Name, plural(len(q.Subscriptions), "subscription"))
	})
}

func (c *cli) queuePurgeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "purge QUEUE [ID...]", Short: "Remove a queue's waiting messages: these, or all", Args: takes(1, unlimited)}
	return c.changeAction(cmd, func(ctx context.Context, link *client.Client, args []string) error {
		selection, err := parseSelection(args[1:])
		if err != nil {
			return err
		}
		purged, err := link.Queue(args[0]).Purge(ctx, selection)
		if err != nil {
			return err
		}
		return c.result(purged, "Purged %s.", plural(purged.Count, "message"))
	})
}
