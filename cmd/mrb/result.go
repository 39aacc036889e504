package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/client"
)

func (c *cli) resultCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "result LOCATION",
		Short: "Print the reply to an asynchronous request, or cancel it",
		Long: `Print the reply to an asynchronous request. LOCATION is what 'mrb call --async'
printed. While the request has not ended, the exit code is 9.`,
		Example: `  mrb result "$location" --wait --output report.pdf
  mrb result "$location" --timeout 30s
  mrb result "$location" --cancel`,
		Args: takes(1, 1),
	}
	var out replyFlags
	var timeout duration
	out.add(cmd)
	wait := cmd.Flags().Bool("wait", false, "wait until the request has ended")
	cmd.Flags().Var(&timeout, "timeout", "wait, but for no longer than this; the request goes on")
	cancel := cmd.Flags().Bool("cancel", false, "cancel the request, or remove its result")
	for _, other := range []string{"wait", "timeout", "output", "include"} {
		cmd.MarkFlagsMutuallyExclusive("cancel", other)
	}
	c.jsonFlag(cmd)
	return c.action(cmd, func(ctx context.Context, args []string) error {
		if *cancel {
			return c.cancel(ctx, args[0])
		}
		if *wait && !timeout.given {
			timeout.value = client.Forever
		}
		return c.fetch(ctx, out.output, c.replyPrinter(false, out.include), func(link *client.Client) (*client.Reply, io.ReadCloser, error) {
			return link.OpenResult(ctx, args[0], timeout.value)
		})
	})
}

func (c *cli) cancel(ctx context.Context, location string) error {
	link, err := c.dial(ctx)
	if err != nil {
		return err
	}
	defer link.Close()
	if err := link.Cancel(ctx, location); err != nil {
		return err
	}
	return c.result(map[string]string{"location": location}, "The request is cancelled, or its result removed.")
}
