package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/client"
)

const shutdownPoll = 20 * time.Millisecond

func (c *cli) shutdownCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "shutdown",
		Short: "End the broker and its engines, and wait until it is gone",
		Example: `  mrb shutdown
  mrb shutdown --timeout 5m`,
		Args: takes(0, 0),
	}
	var timeout duration
	cmd.Flags().Var(&timeout, "timeout", "how long running requests may take (default ShutdownTimeout)")
	return c.adminAction(cmd, func(ctx context.Context, admin *client.Admin, _ []string) error {
		return c.shutdown(ctx, admin, timeout.optional())
	})
}

func (c *cli) shutdown(ctx context.Context, admin *client.Admin, timeout *time.Duration) error {
	if err := admin.Shutdown(ctx, timeout); err != nil {
		return err
	}
	for {
		// A broker that is slow to answer is still there.
		if err := admin.Healthy(ctx); errors.Is(err, client.ErrNoAnswer) && !errors.Is(err, context.DeadlineExceeded) {
			return c.result(struct{}{}, "The broker has shut down.")
		}
		if err := sleep(ctx, shutdownPoll); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
