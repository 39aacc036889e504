package main

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/mrb"
)

func (c *cli) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the broker",
		Long: `Run the broker in the foreground, with its log on stderr.
SIGHUP reloads the file. SIGTERM or SIGINT shuts the broker down in order.`,
		Example: `  mrb serve
  mrb serve --config /etc/mrb/mgrb.ini`,
		Args: takes(0, 0),
	}
	path := configFlag(cmd)
	return c.action(cmd, func(ctx context.Context, _ []string) error {
		if c.broker != "" {
			return usageError("--broker names a broker to talk to; this one's address is BindAddress and BrokerPort in its file")
		}
		shareCores()
		ctx, stop := untilSignal(ctx)
		var collector sync.WaitGroup
		defer collector.Wait()
		defer stop()
		collector.Go(func() { limitGarbage(ctx) })
		reload := make(chan os.Signal, 1)
		signal.Notify(reload, syscall.SIGHUP)
		return mrb.Serve(ctx, mrb.Options{ConfigPath: *path, Console: c.stderr, Reload: reload})
	})
}
