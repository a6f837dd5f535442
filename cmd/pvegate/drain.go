package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/admin/client"
	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/pause"
)

const drainPollEvery = 500 * time.Millisecond

func newDrainCommand() *cobra.Command {
	var noWait bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "drain",
		Short: "Pass new requests straight through, and wait until pvegate can be removed",
		Long: `Make every replica pass new requests straight through, and wait until all jobs have
ended and their clients have read the results. It exits 0 once it is safe to point
clients back at Proxmox. The drain lasts, across restarts, until "pvegate resume".`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "begin the drain and exit")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "exit 1 if it is not yet safe after this `DURATION`")
	return withClient(cmd, func(c *client.Client, _ []string) error {
		if err := makeChange(cmd, c, "drain"); err != nil || noWait {
			return err
		}
		ctx := cmd.Context()
		if timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		return awaitDrain(ctx, cmd.OutOrStdout(), c)
	})
}

// awaitDrain prints each change in what is outstanding. It rides out a restart of pvegate.
func awaitDrain(ctx context.Context, out io.Writer, c *client.Client) error {
	for said := ""; ; {
		present, err := c.Status(ctx, 0)
		news := said
		switch {
		case client.Lasting(err):
			return err
		case err == nil && present.Drain == nil:
			return errors.New("the drain has been called off, so it is not safe to remove pvegate")
		case err == nil:
			news = config.Printable(present.Drain.Text())
		case ctx.Err() == nil:
			news = "Still waiting: " + config.Printable(err.Error())
		}
		if news != said {
			said = news
			fmt.Fprintln(out, news)
		}
		if err == nil && present.Drain.Safe {
			return nil
		}
		if !pause.Sleep(ctx, drainPollEvery) {
			return errors.New("stopped waiting before it was safe to remove pvegate: the drain goes on until `pvegate resume`")
		}
	}
}
