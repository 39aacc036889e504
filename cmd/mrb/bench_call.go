package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/client"
)

func (c *cli) benchCallCommand() *cobra.Command {
	return c.benchAction(&cobra.Command{
		Use:   "call --target APPLICATION",
		Short: "Measure synchronous requests over one link",
		Long: `Measure synchronous requests over one link. A reply that is not 2xx counts as an
error, and any error makes the exit code 1.`,
		Example: `  mrb bench call --target echo
  mrb bench call --target 'echo/?sleep=5ms' --concurrency 256 --duration 30s --json`,
	}, applicationHelp, c.dial, callWorkload)
}

const applicationHelp = "the application's `NAME`, or NAME/PROGRAM"

func benchRequest(target string, body []byte) *client.Request {
	req := &client.Request{Body: body}
	req.Application, req.Program, _ = strings.Cut(target, "/")
	return req
}

func callWorkload(b *bench, link *client.Client, target string, body []byte) error {
	req := benchRequest(target, body)
	b.once = func() error {
		// Without a Done channel a call needs no select.
		reply, err := link.Call(context.Background(), req)
		if err != nil {
			return err
		}
		return checkStatus(reply)
	}
	return nil
}
