package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
)

const followWindow = 64

// receiver is one run of 'mrb receive'.
type receiver struct {
	*cli
	most          int
	wait          duration
	follow, noAck bool
}

func (c *cli) receiveCommand() *cobra.Command {
	r := receiver{cli: c}
	cmd := &cobra.Command{
		Use:   "receive QUEUE",
		Short: "Take messages from a queue, and print them",
		Long: `Take messages from a queue, print them, and then acknowledge them. One message is
printed byte for byte; with --max above 1 or --follow, each ends in a newline. If
none is ready, the exit code is 9.`,
		Example: `  mrb receive mail --wait 30s > letter.eml
  mrb receive orders --follow --json`,
		Args: takes(1, 1),
	}
	flags := cmd.Flags()
	flags.Func("max", "take at most `N` messages (default 1; with --follow, no limit)", func(text string) error {
		return parseCount(text, &r.most)
	})
	flags.Var(&r.wait, "wait", "wait this long for the first")
	flags.BoolVarP(&r.follow, "follow", "f", false, "go on as messages come, until interrupted")
	flags.BoolVar(&r.noAck, "no-ack", false, "do not acknowledge: the messages come back when their leases end")
	cmd.MarkFlagsMutuallyExclusive("follow", "wait")
	cmd.MarkFlagsMutuallyExclusive("follow", "no-ack")
	return c.changeAction(cmd, func(ctx context.Context, link *client.Client, args []string) error {
		ctx, stop := untilSignal(ctx)
		defer stop()
		context.AfterFunc(ctx, stop) // so that a second signal ends a write that is stuck
		if r.follow {
			return r.consume(ctx, link.Queue(args[0]))
		}
		return r.receive(ctx, link.Queue(args[0]))
	})
}

func (r *receiver) receive(ctx context.Context, q client.Queue) error {
	r.most = max(r.most, 1)
	messages, err := q.Receive(ctx, r.most, r.wait.value)
	if len(messages) == 0 && (err == nil || ctx.Err() != nil) {
		return errNoMessage
	} else if err != nil {
		return err
	}
	batch, receipts := make([]*api.Message, len(messages)), make([]string, len(messages))
	for i := range messages {
		batch[i], receipts[i] = &messages[i], messages[i].Receipt
	}
	ctx = context.WithoutCancel(ctx)
	written, err := r.write(batch)
	if !r.noAck {
		err = errors.Join(err, q.Ack(ctx, receipts[:written]...))
	}
	return errors.Join(err, q.Return(ctx, receipts[written:]...))
}

func (r *receiver) consume(ctx context.Context, q client.Queue) (err error) {
	left := r.most
	if left == 0 {
		left = unlimited
	}
	consumer, err := q.Consume(ctx, client.ConsumeOptions{Window: min(left, followWindow)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, consumer.Close()) }()
	for settling := context.WithoutCancel(ctx); left > 0; {
		batch, err := consumer.NextBatch(ctx, left)
		if err != nil && ctx.Err() != nil {
			break
		} else if err != nil {
			return err
		}
		written, err := r.write(batch)
		unacknowledged := consumer.Ack(settling, batch[:written]...)
		if errors.Is(unacknowledged, api.StaleReceipt) { // as after a suspension
			r.note("Some leases ran out, so their messages may come again.")
			unacknowledged = nil
		}
		if err := errors.Join(err, unacknowledged, consumer.Return(settling, batch[written:]...)); err != nil {
			return err
		}
		left -= written
	}
	return nil
}

// write returns how many of the messages are out: if stdout is a file, on its disk.
func (r *receiver) write(batch []*api.Message) (written int, err error) {
	for _, m := range batch {
		if m.Missed > 0 {
			r.note("The queue was full, and has discarded %s.", plural(int(m.Missed), "message"))
		}
		if err = r.print(*m); err != nil {
			err = fmt.Errorf("write message %d: %w", m.ID, err)
			break
		}
		written++
	}
	if file, ok := r.stdout.(*os.File); ok && isRegular(file) {
		if err := file.Sync(); err != nil {
			return 0, err
		}
	}
	return written, err
}

func (r *receiver) print(m api.Message) error {
	body := m.Bytes()
	if r.json {
		m.Content = api.ContentOf(body)
		return r.printJSON(m)
	}
	if (r.follow || r.most > 1) && !bytes.HasSuffix(body, []byte("\n")) {
		body = append(body, '\n')
	}
	return r.printBody(bytes.NewReader(body), isTerminal(r.stdout))
}
