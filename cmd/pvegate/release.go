package main

import (
	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/admin/client"
)

func newReleaseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "release VMID",
		Short: "Free a reserved or withheld ID",
		Long: `Free a reserved or withheld ID, lift any refusal to stop or destroy its guest, and
dismiss the findings about it. First make sure that no client still takes the ID
for its own: a late delete destroys whichever guest has it.`,
		Args: oneArgument("a VMID"),
	}
	return withClient(cmd, func(c *client.Client, args []string) error { return makeChange(cmd, c, "ids", args[0], "release") })
}
