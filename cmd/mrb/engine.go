package main

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines/command"
	"github.com/mrb-broker/mrb/engines/engine"
)

const maxEnginePriority = 5

func (c *cli) engineCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "engine [flags] (--echo | -- COMMAND...)",
		Short: "Run an engine that echoes, or that runs a command for each request",
		Long: `Run an engine that echoes, or that runs a command for each request.

The command gets the body on stdin, or in the file {input}, with CGI variables and
a private folder {tmp}. Its reply is stdout, or the file {output}. Exit code 0 is
status 200, and any other is 500.

Started by hand, an engine logs in as --user (default supervisor) with
$MRB_PASSWORD, and reconnects.
On SIGTERM or SIGINT it finishes its requests and ends.`,
		Example: `  mrb engine --application echo --echo
  mrb engine --application upper --threads 4 -- tr a-z A-Z
  mrb engine --application pdf --content-type text/plain -- pdftotext {input} {output}`,
	}
	var opts engine.Options
	var run command.Options
	var maxRunTime duration
	flags := cmd.Flags()
	flags.SetInterspersed(false) // the command's flags are its own
	flags.StringVar(&opts.Application, "application", "", "serve the application `NAME` (default $MRB_APPLICATION)")
	flags.IntVar(&opts.Threads, "threads", 0, "run `N` requests at once (default the CPU count)")
	flags.IntVar(&opts.MaxThreads, "max-threads", 0, "with FloatingLicense, borrow up to `N` threads in all (default --threads)")
	flags.IntVar(&opts.Priority, "priority", 0, "LoadBalancingPriority, `N` from 1 to 5 (default the application's)")
	flags.StringVar(&opts.Host, "host", "", "the `NAME` that EnginesPriority and the clients map know (default the host name)")
	isEcho := flags.Bool("echo", false, "reply with the request's body, after ?sleep=DURATION if given")
	flags.StringVar(&run.ContentType, "content-type", "", "the `TYPE` of the command's reply (default a guess, never HTML)")
	flags.BoolVar(&run.Stream, "stream", false, "send the command's output as it comes")
	flags.Int64Var(&run.MaxOutputSize, "max-output-size", 1<<30, "kill a run whose held stdout passes this many `BYTES`; 0 is no limit")
	flags.Var(&maxRunTime, "max-run-time", "kill a run of the command after this long (default none)")

	return c.action(cmd, func(ctx context.Context, args []string) (err error) {
		opts.Broker, opts.User, opts.Logf = c.broker, c.user, c.note
		run.Command, run.MaxRunTime, run.Stderr = args, maxRunTime.value, c.stderr
		if err := c.checkEngine(opts, run, *isEcho); err != nil {
			return err
		}
		if _, opts.TLS, err = c.address(); err != nil {
			return err
		}
		handler := engine.Handler(echo)
		if !*isEcho {
			if handler, err = command.Handler(run); err != nil {
				return err
			}
		}
		shareCores()
		ctx, stop := untilSignal(ctx)
		defer stop()
		return engine.Serve(ctx, handler, opts)
	})
}

func (c *cli) checkEngine(opts engine.Options, run command.Options, isEcho bool) error {
	switch {
	case isEcho == (len(run.Command) > 0):
		return usageError("give either --echo, or a command after --")
	case isEcho && (run.ContentType != "" || run.Stream || run.MaxRunTime > 0):
		return usageError("--content-type, --stream and --max-run-time are for a command, not for --echo")
	case cmp.Or(opts.Application, os.Getenv(api.EnvApplication)) == "":
		return usageError("--application is missing")
	case opts.Threads < 0 || opts.MaxThreads != 0 && opts.MaxThreads < opts.Threads:
		return usageError("--threads must be positive, and no more than --max-threads")
	case opts.Priority < 0 || opts.Priority > maxEnginePriority:
		return usageError("--priority must be from 1 to %d", maxEnginePriority)
	}
	return nil
}
