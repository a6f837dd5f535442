package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/admin/client"
)

func newUnparkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unpark [JOB...]",
		Short: "Let parked jobs start",
		Long: `Let parked jobs start: those named, or else all. After a restore, or a stop of over
five minutes, queued jobs are parked until their clients ask about them.`,
	}
	return withClient(cmd, func(c *client.Client, jobs []string) (err error) {
		if len(jobs) == 0 {
			return makeChange(cmd, c, "unpark")
		}
		for _, job := range jobs {
			err = errors.Join(err, makeChange(cmd, c, "jobs", job, "unpark"))
		}
		return err
	})
}
