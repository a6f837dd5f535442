package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/admin/client"
	"github.com/pvegate/pvegate/internal/config"
)

func newReloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reload",
		Short: "Apply a changed config file, with no connection dropped",
		Long: `Make the pvegate on this host or in this container read its config file again, as SIGHUP
does, and print what has changed and what needs a restart. A bad file changes nothing,
and the exit code is 1. With several replicas, run it on each.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := config.Load(cmd.Flags(), environ(cmd))
			if err != nil {
				return fmt.Errorf("nothing was changed: %w", err)
			}
			c, err := client.Local(settings)
			if err != nil {
				return err
			}
			defer c.Close()
			return makeChange(cmd, c, "reload")
		},
	}
	config.AddFlags(cmd.Flags(), "admin-listen", "data-dir", "secret-key-file")
	return cmd
}
