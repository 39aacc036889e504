package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/internal/secure"
)

// cli is one run of the command line.
type cli struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	broker, user, password string
	json                   bool
	files                  secure.Files

	acting bool // the command line was understood, so an error is no longer one of usage
}

func newCLI(stdin io.Reader, stdout, stderr io.Writer) *cli {
	return &cli{stdin: stdin, stdout: stdout, stderr: stderr, password: os.Getenv(api.EnvPassword)}
}

// run returns the exit code.
func (c *cli) run(ctx context.Context, args []string) int {
	root := c.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	if !c.acting {
		err = exitError{exitUsage, err}
	}
	return c.report(err, cmd.CommandPath())
}

func (c *cli) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "mrb",
		Short: "A request broker that runs a fleet of engines and feeds them work",
		Long: `mrb runs a fleet of engines and feeds them work.

The password comes from $MRB_PASSWORD. Without --user it is taken for
PasswordSupervisor or, for reading, PasswordQuery.

` + exitCodesHelp,
		Example: `  mrb serve --config mgrb.ini
  mrb call echo --data hello
  mrb query engines --watch`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(c.stdout)
	root.SetErr(c.stderr)
	root.SetVersionTemplate("mrb {{.Version}}\n")
	root.PersistentFlags().StringVar(&c.broker, "broker", "", "the broker's `[tls://]HOST:PORT`, with its BrokerPort (default $MRB_BROKER or 127.0.0.1:5115)")
	root.PersistentFlags().StringVar(&c.user, "user", "", "the `NAME` that goes with $MRB_PASSWORD")
	root.PersistentFlags().StringVar(&c.files.CA, "ca", "", "use TLS, and verify the broker against this `FILE` (default $MRB_CA or the system's roots)")
	root.PersistentFlags().StringVar(&c.files.Cert, "cert", "", "use TLS, and show the certificate in this `FILE` (default $MRB_CERT)")
	root.PersistentFlags().StringVar(&c.files.Key, "key", "", "the `FILE` with the key of --cert (default $MRB_KEY or the certificate's file)")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
		}
		root.AddCommand(commands...)
	}
	group("Run", c.serveCommand(), c.checkCommand(), c.passwdCommand(), c.engineCommand(), c.backupCommand(), c.restoreCommand())
	group("Send requests", c.callCommand(), c.resultCommand(), c.benchCommand(), c.cmdlCommand())
	group("Messages", c.publishCommand(), c.receiveCommand(), c.queueCommand(), c.deadCommand(), c.transactionCommand())
	group("Look", c.queryCommand(), c.logsCommand())
	group("Control", c.startCommand(), c.restartCommand(), c.stopCommand(), c.pauseCommand(), c.resumeCommand(), c.drainCommand(),
		c.clearCommand(), c.prioritizeCommand(), c.reloadCommand(), c.shutdownCommand(), c.trapCommand())
	root.AddCommand(c.versionCommand())
	return root
}

// action makes do the work of cmd.
func (c *cli) action(cmd *cobra.Command, do func(ctx context.Context, args []string) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c.acting = true
		return do(cmd.Context(), args)
	}
	return cmd
}

// adminAction is action for a command that uses the HTTP API, and so has --json.
func (c *cli) adminAction(cmd *cobra.Command, do func(ctx context.Context, admin *client.Admin, args []string) error) *cobra.Command {
	c.jsonFlag(cmd)
	return c.action(cmd, func(ctx context.Context, args []string) error {
		return c.withAdmin(func(admin *client.Admin) error { return do(ctx, admin, args) })
	})
}

func (c *cli) jsonFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&c.json, "json", false, "print JSON")
}

// parent returns a command that only holds others.
func parent(cmd *cobra.Command, children ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(children...)
	cmd.RunE = func(_ *cobra.Command, _ []string) error {
		var names []string
		for _, child := range children {
			names = append(names, child.Name())
		}
		return fmt.Errorf("%s needs one of: %s", cmd.Name(), strings.Join(names, ", "))
	}
	return cmd
}

// address returns the broker, and its TLS or nil.
func (c *cli) address() (broker api.Broker, config *tls.Config, err error) {
	broker, err = api.ParseBroker(cmp.Or(c.broker, os.Getenv(api.EnvBroker)))
	if err == nil && (broker.TLS || c.files != secure.Files{}) {
		config, err = c.files.Config()
	}
	if err != nil {
		return broker, nil, exitError{exitUsage, err}
	}
	return broker, config, nil
}

func (c *cli) withAdmin(do func(*client.Admin) error) error {
	broker, config, err := c.address()
	if err != nil {
		return err
	}
	admin, err := client.NewAdmin(broker.String(), client.Options{User: c.user, Password: c.password, TLS: config})
	if err != nil {
		return err
	}
	defer admin.Close()
	return do(admin)
}

// dial opens a requester's link. The password goes only with a user: left in the
// environment for the controls, it must not lend its rights to every call.
func (c *cli) dial(ctx context.Context) (*client.Client, error) { return c.dialAs(ctx, c.user) }

func (c *cli) dialAs(ctx context.Context, user string) (*client.Client, error) {
	broker, config, err := c.address()
	if err != nil {
		return nil, err
	}
	opts := client.Options{TLS: config}
	if user != "" {
		opts.User, opts.Password = user, c.password
	}
	link, err := client.Dial(ctx, broker.String(), opts)
	if _, refused := errors.AsType[*api.Error](err); err != nil && !refused {
		return nil, fmt.Errorf("%w at %s: %w", client.ErrNoAnswer, broker, err)
	}
	return link, err
}
