package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/client"
)

func (c *cli) publishCommand() *cobra.Command {
	var m client.Message
	cmd := &cobra.Command{
		Use:   "publish (TOPIC | --queue QUEUE)",
		Short: "Publish a message to a topic, or deliver it to one queue",
		Long: `Publish a message to every queue that subscribes to a topic, or deliver it to one
queue. The command ends when the message is on disk.`,
		Example: `  mrb publish orders.new --data '{"total": 120}' --content-type application/json
  mrb publish --queue mail --data-file letter.eml --delay 5m --idempotency-key letter-17`,
		Args: func(cmd *cobra.Command, args []string) error {
			if (len(args) == 0) == (m.Queue == "") {
				return usageError("name a topic, or one queue with --queue")
			}
			return takes(0, 1)(cmd, args)
		},
	}
	var body bodyFlags
	var delay, ttl duration
	body.add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&m.Queue, "queue", "", "deliver to the queue `NAME` alone")
	flags.StringVar(&m.ContentType, "content-type", "", "the body's media `TYPE`")
	flags.Func("priority", "`N` from 0 to 9; 9 is delivered first (default 5)", func(text string) error {
		priority, err := parsePriority(text)
		m.Priority = &priority
		return err
	})
	flags.Var(&delay, "delay", "deliver no sooner than this")
	flags.StringVar(&m.Label, "label", "", "the access `LABELS` that a receiver needs, such as 0,5")
	flags.Var(&ttl, "ttl", "make it a dead letter if it waits this long (default the topic's TimeToLive)")
	flags.StringVar(&m.IdempotencyKey, "idempotency-key", "", "an idempotency `KEY`, with which publishing again adds nothing")
	return c.changeAction(cmd, func(ctx context.Context, link *client.Client, args []string) (err error) {
		if len(args) > 0 {
			m.Topic = args[0]
		}
		m.Delay, m.TTL = delay.value, ttl.value
		if m.Body, m.BodyReader, err = body.open(ctx, c); err != nil {
			return err
		}
		p, err := link.Publish(ctx, &m)
		switch {
		case err != nil:
			return err
		case p.Duplicate:
			return c.result(p, "The key is that of message %d, so nothing was added.", p.ID)
		case p.Queues == 0:
			return c.result(p, "Published message %d, but no subscription took it.", p.ID)
		}
		return c.result(p, "Published message %d to %s.", p.ID, plural(p.Queues, "queue"))
	})
}
