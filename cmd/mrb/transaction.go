package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
)

func (c *cli) transactionCommand() *cobra.Command {
	decide := func(name, short, done string, do func(*client.Client, context.Context, string) (api.Prepared, error)) *cobra.Command {
		cmd := &cobra.Command{Use: name + " NAME", Short: short, Args: takes(1, 1)}
		return c.changeAction(cmd, func(ctx context.Context, link *client.Client, args []string) error {
			t, err := do(link, ctx, args[0])
			if err != nil {
				return err
			}
			return c.result(t, "%s the transaction %s.", done, t.Name)
		})
	}
	return parent(&cobra.Command{
		Use:   "transaction",
		Short: "Send a transaction, or list and decide prepared ones",
		Example: `  mrb transaction send transfer.json
  mrb transaction list
  mrb transaction commit transfer-17`,
	},
		c.transactionSendCommand(), c.transactionListCommand(),
		decide("commit", "Perform a prepared transaction", "Committed", (*client.Client).Commit),
		decide("rollback", "Undo a prepared transaction", "Rolled back", (*client.Client).Rollback),
		decide("forget", "Take a transaction that its timeout has decided off the list", "Forgot", (*client.Client).Forget),
	)
}

func (c *cli) transactionSendCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "send FILE",
		Short: "Perform publishes and acknowledgements, all or none",
		Long: `Perform the publishes and acknowledgements of a JSON file, all or none; - is standard
input. With "prepare": "NAME", the transaction stays open until it is decided.`,
		Example: `  echo '{"publish": [{"topic": "debit", "body": "10"}, {"queue": "credits", "body": "10"}],
         "ack": [{"queue": "transfers", "receipt": "1x4"}]}' | mrb transaction send -`,
		Args: takes(1, 1),
	}
	key := cmd.Flags().String("idempotency-key", "", "an idempotency `KEY`, with which sending again does nothing")
	return c.changeAction(cmd, func(ctx context.Context, link *client.Client, args []string) error {
		var t api.Transaction
		if err := c.readJSON(args[0], &t); err != nil {
			return err
		}
		done, err := link.Transact(ctx, t, *key)
		content := plural(len(t.Publish), "message") + " and " + plural(len(t.Ack), "acknowledgement")
		switch {
		case err != nil:
			return err
		case done.Duplicate:
			return c.result(done, "The key is that of an earlier transaction, so nothing was done.")
		case t.Prepare != "":
			return c.result(done, "Prepared the transaction %s, with %s.", t.Prepare, content)
		}
		return c.result(done, "Committed %s.", content)
	})
}

func (c *cli) transactionListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "The prepared transactions: open, or decided by their timeout", Args: takes(0, 0)}
	r := rangeFlags(cmd)
	return c.readAction(cmd, func(ctx context.Context, link *client.Client, _ []string) error {
		page, err := link.Transactions(ctx, *r)
		if err != nil {
			return err
		}
		return printPage(c, page, row{"NAME", "PREPARED", "DEADLINE", "ON_TIMEOUT", "PUBLISHES", "ACKS", "OUTCOME"}, func(t api.Prepared) row {
			return row{t.Name, clock(t.Prepared), clock(t.Deadline), t.OnTimeout, t.Publishes, t.Acks, t.Outcome}
		})
	})
}
