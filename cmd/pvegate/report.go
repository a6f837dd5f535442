package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/admin/client"
)

func newReportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Show what went wrong in watch mode that pvegate would have prevented",
		Long: `Count the calls that failed on an ID given out twice, timed out on a storage's lock, failed on a
busy guest, left a disk behind or could not clone to another node, while pvegate only watched.
It counts only what it saw.`,
		Example: "  pvegate report\n  pvegate report --since 7d --json",
		Args:    cobra.NoArgs,
	}
	since := cmd.Flags().String("since", "", "only from this `TIME` on: 2026-03-01, \"2026-03-01 14:00\", or 2d for two days ago")
	limit := cmd.Flags().Uint("limit", 10, "list at most `N` calls for each trouble")
	asJSON := cmd.Flags().Bool("json", false, "print the status API's JSON")
	return withClient(cmd, func(c *client.Client, _ []string) error {
		params := url.Values{"limit": {fmt.Sprint(*limit)}}
		if *since != "" {
			t, err := parseTime(*since, time.Now())
			if err != nil {
				return fmt.Errorf("--since: %w", err)
			}
			params.Set("since", t.Format(time.RFC3339Nano))
		}
		report, err := c.Report(cmd.Context(), params)
		if err != nil {
			return err
		}
		if *asJSON {
			return json.NewEncoder(cmd.OutOrStdout()).Encode(report)
		}
		_, err = io.WriteString(cmd.OutOrStdout(), report.Text())
		return err
	})
}
