package main

import (
	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/admin/client"
	"github.com/pvegate/pvegate/internal/admin/status"
)

func newCancelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel [JOB...]",
		Short: "Cancel queued jobs",
		Long: `Cancel queued jobs, named by their IDs or task IDs, or chosen by caller, by range or
by both. Their clients see them fail. It exits 1 if any is left, as one that has
started is.`,
		Example: "  pvegate cancel --caller ci@pve --range 1000-1999 --dry-run",
	}
	var s status.Selection
	addSelection(cmd, &s, "jobs' IDs")
	cmd.Flags().BoolVar(&s.Parked, "parked", false, "take all that are parked after a restore or a long stop")
	return withClient(cmd, func(c *client.Client, args []string) error {
		if len(args) == 1 && !s.DryRun {
			return makeChange(cmd, c, "jobs", args[0], "cancel")
		}
		s.Jobs = args
		return changeMany(cmd, c, "jobs/cancel", s)
	})
}
