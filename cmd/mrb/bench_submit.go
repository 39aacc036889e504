package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/client"
)

func (c *cli) benchSubmitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "submit --target APPLICATION",
		Short: "Measure asynchronous requests over one link",
		Long: `Measure asynchronous requests over one link: until each is on disk or, with --wait,
until its result is back. The results stay in the store for ResultTTL.`,
		Example: `  mrb bench submit --target echo
  mrb bench submit --target echo --wait --concurrency 256 --json`,
	}
	wait := cmd.Flags().Bool("wait", false, "each caller also waits for its result")
	return c.benchAction(cmd, applicationHelp, c.dial, func(b *bench, link *client.Client, target string, body []byte) error {
		req := benchRequest(target, body)
		b.once = func() error {
			accepted, err := link.Submit(context.Background(), req, client.SubmitOptions{})
			if err != nil || !*wait {
				return err
			}
			reply, err := link.Result(context.Background(), accepted.Location, client.Forever)
			if err != nil {
				return err
			}
			return checkStatus(reply)
		}
		return nil
	})
}
