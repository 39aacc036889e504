package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
)

func (c *cli) queueListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "The queues, and their messages by state", Args: takes(0, 0)}
	r := rangeFlags(cmd)
	return c.readAction(cmd, func(ctx context.Context, link *client.Client, _ []string) error {
		page, err := link.Queues(ctx, *r)
		if err != nil {
			return err
		}
		heading := row{"NAME", "STORAGE", "STATE", "CONSUMERS", "READY", "DELAYED", "LEASED", "DEAD", "OLDEST", "APPLICATION"}
		return printPage(c, page, heading, func(q api.Queue) row {
			return row{q.Name, q.Storage, queueState(q), q.Consumers, q.Ready, q.Delayed, q.Leased, q.Dead, oldestWait(q), q.Application}
		})
	})
}

func (c *cli) queueShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show (QUEUE | --application NAME)", Short: "One queue, or the counts of an application's asynchronous requests"}
	application := queueOrApplication(cmd, 0)
	return c.readAction(cmd, func(ctx context.Context, link *client.Client, args []string) (err error) {
		var q api.Queue
		if *application != "" {
			q, err = link.StoredRequests(ctx, *application)
		} else {
			q, err = link.Queue(args[0]).Show(ctx)
		}
		if err != nil {
			return err
		}
		fields := []row{{"Name", q.Name}}
		for _, s := range q.Subscriptions {
			if s.Filter != "" {
				s.Topic += " if " + s.Filter
			}
			fields = append(fields, row{"Topic", s.Topic})
		}
		return c.printRecord(q, append(fields, []row{
			{"Storage", q.Storage}, {"Order", q.Order}, {"Lease", optionalTime(q.Lease)},
			{"Max attempts", unlessZero(q.MaxAttempts)}, {"Retry delay", optionalTime(q.RetryDelay)}, {"Max messages", unlessZero(q.MaxMessages)},
			{"Application", q.Application}, {"Program", q.Program}, {"State", queueState(q)}, {"Consumers", q.Consumers},
			{"Ready", q.Ready}, {"Delayed", q.Delayed}, {"Leased", q.Leased}, {"Prepared", unlessZero(q.Prepared)}, {"Dead", q.Dead},
			{"Oldest wait", oldestWait(q)}, {"Acknowledged", q.Acknowledged},
			{"Discarded", unlessZero(q.Discarded)}, {"Filter errors", unlessZero(q.FilterErrors)},
		}...))
	})
}

// queueOrApplication lets --application stand for the first argument, a queue, which so many ids may follow.
func queueOrApplication(cmd *cobra.Command, ids int) (application *string) {
	application = cmd.Flags().String("application", "", "the asynchronous requests of the application `NAME`, in place of a queue")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if *application == "" && len(args) > 0 {
			return takes(0, ids)(cmd, args[1:])
		} else if *application == "" {
			return usageError("name a queue, or an application with --application")
		}
		return takes(0, ids)(cmd, args)
	}
	return application
}

func (c *cli) browseCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "browse QUEUE", Short: "A queue's messages, without taking them", Args: takes(1, 1)}
	r := rangeFlags(cmd)
	return c.readAction(cmd, func(ctx context.Context, link *client.Client, args []string) error {
		page, err := link.Queue(args[0]).Browse(ctx, *r)
		if err != nil {
			return err
		}
		heading := row{"ID", "STATE", "TOPIC", "PRIORITY", "ATTEMPTS", "AGE", "PUBLISHER", "SIZE", "BODY"}
		return printPage(c, page, heading, func(m api.Message) row {
			return row{m.ID, m.State, m.Topic, m.Priority, m.Attempt, age(m.Time), requester(m.Publisher, m.Address), m.Size, excerpt(m)}
		})
	})
}

func queueState(q api.Queue) string {
	if q.Paused {
		return "paused"
	}
	return "open"
}

func oldestWait(q api.Queue) string {
	if q.Ready == 0 {
		return ""
	}
	return milliseconds(q.OldestWaitMS)
}

func optionalTime(d api.Duration) string {
	if d == 0 {
		return ""
	}
	return time.Duration(d).String()
}
