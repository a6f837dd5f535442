package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"github.com/xhit/go-str2duration/v2"

	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/internal/admin/client"
	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/core/job"
)

func newHistoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history [VMID | NAME | CALLER | JOB]...",
		Short: "Show who made, changed or destroyed what, and what was refused",
		Example: "  pvegate history 142\n  pvegate history --caller ci@pve --outcome failed,refused --since 2d\n" +
			"  pvegate history --json --limit 0 > history.jsonl",
	}
	flags := cmd.Flags()
	flags.String("vmid", "", "only this `VMID`")
	flags.String("name", "", "only guests whose name has or had this `TEXT` in it")
	flags.String("caller", "", "only this `USER` with its tokens, or this token")
	flags.String("outcome", "", "only these `OUTCOMES`: "+job.StandingNames())
	cancelled := flags.Bool("cancelled", false, "only the failed jobs that were cancelled; --cancelled=false leaves them out")
	flags.String("since", "", "only from this `TIME` on: 2026-03-01, \"2026-03-01 14:00\", or 2d for two days ago")
	flags.String("until", "", "only before this `TIME`")
	limit := flags.Uint("limit", 50, "show the newest `N` entries, or all with 0")
	asJSON := flags.Bool("json", false, "print one JSON object on each line")
	return withClient(cmd, func(c *client.Client, words []string) error {
		params := url.Values{"q": {strings.Join(words, " ")}}
		for _, name := range []string{"vmid", "name", "caller", "outcome"} {
			params.Set(name, cmd.Flag(name).Value.String())
		}
		if flags.Changed("cancelled") {
			params.Set("cancelled", fmt.Sprint(*cancelled))
		}
		for _, name := range []string{"since", "until"} {
			if text := cmd.Flag(name).Value.String(); text != "" {
				t, err := parseTime(text, time.Now())
				if err != nil {
					return fmt.Errorf("--%s: %w", name, err)
				}
				params.Set(name, t.Format(time.RFC3339Nano))
			}
		}
		if *asJSON {
			return readHistory(cmd, c, params, *limit, printLines)
		}
		return readHistory(cmd, c, params, *limit, printTable)
	})
}

// readHistory prints page after page.
func readHistory(cmd *cobra.Command, c *client.Client, params url.Values, limit uint, show func(io.Writer, []status.Job) error) error {
	for shown := uint(0); ; {
		params.Set("limit", fmt.Sprint(min(cmp.Or(limit, shown+admin.MaxPage)-shown, admin.MaxPage)))
		page, err := c.History(cmd.Context(), params)
		if err != nil {
			return err
		}
		if err := show(cmd.OutOrStdout(), page.Jobs); err != nil {
			return err
		}
		switch shown += uint(len(page.Jobs)); {
		case page.Complete:
			return nil
		case page.Next == "":
			return errors.New("the store could not be read to the end, so entries may be missing: see `pvegate status`")
		case shown == limit:
			fmt.Fprintln(cmd.ErrOrStderr(), "There are older entries: raise --limit, or set it to 0.")
			return nil
		}
		params.Set("cursor", page.Next)
	}
}

func printLines(out io.Writer, jobs []status.Job) error {
	for _, j := range jobs {
		if err := json.NewEncoder(out).Encode(j); err != nil {
			return err
		}
	}
	return nil
}

func printTable(out io.Writer, jobs []status.Job) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TIME\tCALL\tVMID\tNAME\tCALLER\tADDRESS\tCLIENT\tJOB\tOUTCOME")
	for _, j := range jobs {
		fmt.Fprintln(table, historyRow(j))
	}
	return table.Flush()
}

func historyRow(j status.Job) string {
	outcome, vmid := j.Outcome, ""
	if j.Undone {
		outcome += " and undone"
	}
	if j.Settings != "" {
		outcome += " (" + j.Settings + ")"
	}
	if detail := cmp.Or(j.Activity, j.Exit); detail != "" && detail != "OK" {
		outcome += ": " + detail
	}
	if j.VMID != 0 {
		vmid = strconv.Itoa(j.VMID)
	}
	if j.Call == "other" || j.Call == "agent-command" {
		j.Call = j.Method + " " + j.Path
	}
	cells := []string{j.Created.Local().Format(time.DateTime), j.Call, vmid, j.Name, j.Caller, j.Address, j.Client, j.ID, outcome + j.StepsText()}
	for i, cell := range cells {
		cells[i] = cmp.Or(config.Printable(cell), "-")
	}
	return strings.Join(cells, "\t")
}

// parseTime reads a date, in this machine's time zone unless it names one, or a time ago.
func parseTime(text string, now time.Time) (time.Time, error) {
	if ago, err := str2duration.ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	for _, layout := range []string{time.DateOnly, "2006-01-02 15:04", time.DateTime, time.RFC3339} {
		if t, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time: write 2026-03-01, \"2026-03-01 14:00\", or 2d for two days ago", text)
}
