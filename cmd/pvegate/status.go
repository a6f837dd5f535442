package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/admin/client"
	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/pause"
)

const (
	watchEvery  = time.Second
	clearScreen = "\x1b[H\x1b[2J"
)

type statusOptions struct {
	json, watch bool
	limit       int
	query       string
}

func newStatusCommand() *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{
		Use:     "status [VMID | NAME]",
		Short:   "Show what is running, what is waiting and why, or one guest's history",
		Example: "  pvegate status --watch\n  pvegate status 142\n  docker compose exec pvegate pvegate status",
		Args:    cobra.MaximumNArgs(1),
	}
	cmd.Flags().BoolVar(&o.json, "json", false, "print the status API's JSON, on one line each time with --watch")
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "refresh every second")
	cmd.Flags().IntVar(&o.limit, "limit", 20, "list at most `N` queued jobs for each lane, and as many IDs and finished jobs")
	return withClient(cmd, func(c *client.Client, args []string) error {
		if len(args) > 0 {
			o.query = args[0]
		}
		if o.watch {
			return o.keepPrinting(cmd, c)
		}
		return o.print(cmd.Context(), cmd.OutOrStdout(), c)
	})
}

func (o statusOptions) print(ctx context.Context, out io.Writer, c *client.Client) (err error) {
	var answer interface{ Text() string }
	if o.query != "" {
		answer, err = c.History(ctx, url.Values{"q": {o.query}, "limit": {strconv.Itoa(o.limit)}})
	} else {
		answer, err = c.Status(ctx, o.limit)
	}
	if err != nil {
		return err
	}
	if !o.json {
		_, err := io.WriteString(out, answer.Text())
		return err
	}
	encoder := json.NewEncoder(out)
	if !o.watch {
		encoder.SetIndent("", "  ")
	}
	return encoder.Encode(answer)
}

// keepPrinting rides out a restart of pvegate, once it has had an answer.
func (o statusOptions) keepPrinting(cmd *cobra.Command, c *client.Client) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	redraw := config.IsTerminal(out) && !o.json
	for first := true; ; first = false {
		var frame bytes.Buffer
		if redraw {
			frame.WriteString(clearScreen)
		} else if !first && !o.json {
			frame.WriteString("\n")
		}
		switch err := o.print(ctx, &frame, c); {
		case ctx.Err() != nil:
			return nil
		case err != nil && (first || client.Lasting(err)):
			return err
		case err != nil:
			fmt.Fprintln(cmd.ErrOrStderr(), "pvegate:", config.Printable(err.Error()))
		default:
			if _, err := frame.WriteTo(out); err != nil {
				return err
			}
		}
		if !pause.Sleep(ctx, watchEvery) {
			return nil
		}
	}
}
