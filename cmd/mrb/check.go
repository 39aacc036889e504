package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/mrb/certs"
)

func (c *cli) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check mgrb.ini, and print the settings that would apply",
		Long: `Check mgrb.ini, and print the settings that would apply, with secrets masked.
All faults are listed at once. It starts nothing, and needs no broker.`,
		Example: `  mrb check
  mrb check --config /etc/mrb/mgrb.ini --json`,
		Args: takes(0, 0),
	}
	path := configFlag(cmd)
	c.jsonFlag(cmd)
	return c.action(cmd, func(context.Context, []string) error {
		config, err := ini.Load(*path)
		if err != nil {
			return api.Refused(api.ConfigInvalid, "%v", err)
		}
		files, err := certs.Load(config.TLS)
		if err != nil {
			return api.Refused(api.ConfigInvalid, "%v", err)
		}
		if config.Path == "" {
			c.note("There is no mgrb.ini here, so the defaults apply. Name a file with --config.")
		}
		c.warn(append(config.Warnings, files.Warnings...))
		if c.json {
			return c.printJSON(config.Effective())
		}
		_, err = io.WriteString(c.stdout, printableLines(config.Effective().String()))
		return err
	})
}

func configFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("config", "", "the `FILE` to read (default mgrb.ini, or the defaults if there is none)")
}
