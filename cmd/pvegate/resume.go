package main

import (
	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/admin/client"
)

func newResumeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "resume", Short: "Undo a drain", Args: cobra.NoArgs}
	return withClient(cmd, func(c *client.Client, _ []string) error { return makeChange(cmd, c, "resume") })
}
