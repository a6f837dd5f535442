package main

import (
	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/admin/client"
)

func newCancelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel JOB",
		Short: "Cancel a queued job",
		Long:  "Cancel a queued job, named by its ID or its task ID. Its client sees it fail.",
		Args:  oneArgument("a job's ID"),
	}
	return withClient(cmd, func(c *client.Client, args []string) error { return makeChange(cmd, c, "jobs", args[0], "cancel") })
}
