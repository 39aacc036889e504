package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
)

// linkAction is the work of a command under /messages.
type linkAction func(ctx context.Context, link *client.Client, args []string) error

// dialControl is dial with the password of the controls: without a user, it is that of role.
func (c *cli) dialControl(ctx context.Context, role string) (*client.Client, error) {
	if c.password != "" {
		return c.dialAs(ctx, cmp.Or(c.user, role))
	}
	return c.dial(ctx)
}

// changeAction is action for a command that changes messages or queues, and has --json.
func (c *cli) changeAction(cmd *cobra.Command, do linkAction) *cobra.Command {
	c.jsonFlag(cmd)
	return c.action(cmd, func(ctx context.Context, args []string) error { return c.actAs(ctx, api.UserSupervisor, do, args) })
}

// readAction is changeAction for a command that only reads, and so also takes PasswordQuery.
func (c *cli) readAction(cmd *cobra.Command, do linkAction) *cobra.Command {
	c.jsonFlag(cmd)
	return c.action(cmd, func(ctx context.Context, args []string) error {
		err := c.actAs(ctx, api.UserSupervisor, do, args)
		if exitCode(err) == exitDenied && c.user == "" && c.password != "" {
			return c.actAs(ctx, api.UserQuery, do, args)
		}
		return err
	})
}

func (c *cli) actAs(ctx context.Context, role string, do linkAction, args []string) error {
	link, err := c.dialControl(ctx, role)
	if err != nil {
		return err
	}
	defer link.Close()
	return do(ctx, link, args)
}

func rangeFlags(cmd *cobra.Command) *client.Range {
	var r client.Range
	cmd.Flags().IntVarP(&r.Limit, "limit", "n", 0, "show at most `N`")
	cmd.Flags().StringVar(&r.Cursor, "cursor", "", "go on from the `CURSOR` that an earlier page ended with")
	return &r
}

// parseSelection reads the ids of messages. None means all.
func parseSelection(args []string) (client.Selection, error) {
	s := client.Selection{All: len(args) == 0}
	for _, arg := range args {
		id, err := strconv.ParseUint(arg, 10, 64)
		if err != nil {
			return s, usageError("%q is not the id of a message; 'mrb queue browse' and 'mrb dead list' show the ids", arg)
		}
		s.IDs = append(s.IDs, id)
	}
	return s, nil
}

// excerpt is the start of a body, for a table.
func excerpt(m api.Message) string {
	const longest = 60
	if m.Body == nil {
		return ""
	}
	text := fmt.Sprintf("%.*s", longest, *m.Body)
	if len(text) < len(*m.Body) {
		text += "..."
	}
	return text
}

var errNoMessage = exitError{exitNotYet, errors.New("no message is ready")}
