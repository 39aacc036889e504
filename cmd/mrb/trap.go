package main

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
)

func (c *cli) trapCommand() *cobra.Command {
	return c.adminAction(&cobra.Command{
		Use:   "trap",
		Short: "Send a test SNMP trap to each NMSAddress",
		Long: `Make the broker send a test SNMP trap to each NMSAddress. Only an inform is
acknowledged; look in the receiver's log for a plain trap.`,
		Example: "  mrb trap",
		Args:    takes(0, 0),
	}, func(ctx context.Context, admin *client.Admin, _ []string) error {
		page, err := admin.Trap(ctx)
		if err != nil {
			return err
		}
		if err := printPage(c, page, row{"RECEIVER", "RESULT"}, trapRow); err != nil {
			return err
		}
		if slices.ContainsFunc(page.Items, func(r api.TrapResult) bool { return r.Error != "" }) {
			return errors.New("the trap did not reach every receiver")
		}
		return nil
	})
}

func trapRow(r api.TrapResult) row {
	switch {
	case r.Error != "":
		return row{r.Address, "failed: " + r.Error}
	case r.Acknowledged:
		return row{r.Address, "acknowledged"}
	}
	return row{r.Address, "sent"}
}
