package main

import (
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/gateway"
)

// stopGrace leaves time for the hand-over within the 30 s that supervisors allow.
const stopGrace = 20 * time.Second

// memoryGoal makes the collector work harder under a flood, where it would let the heap double. It is no cap.
const memoryGoal = 112 << 20

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "serve",
		Short:   "Run the proxy",
		Example: "  pvegate serve --upstream https://pve1:8006 --upstream-ca pve-root-ca.pem",
		Args:    cobra.NoArgs,
		RunE: withSettings(func(cmd *cobra.Command, settings config.Settings) error {
			if err := settings.RequireUpstream(); err != nil {
				return err
			}
			if os.Getenv("GOMEMLIMIT") == "" {
				debug.SetMemoryLimit(memoryGoal)
			}
			log := config.Logger(cmd.ErrOrStderr(), settings.LogLevel, settings.LogFormat)
			g, err := gateway.Start(cmd.Context(), gateway.Options{Settings: settings, Log: log})
			if err != nil {
				return err
			}
			log.Info().Stringer("listen", g.Addr()).Stringer("admin", g.AdminAddr()).Str("replica", g.Ledger.Replica()).Msg("serving")
			select {
			case err = <-g.Failed():
			case <-cmd.Context().Done():
			}
			log.Info().Msg("stopping")
			if handOver := g.Stop(stopGrace); handOver != nil {
				log.Warn().Err(handOver).Msg("jobs were not handed over; they are taken over when the lease lapses")
			}
			return err
		}),
	}
	config.AddFlags(cmd.Flags())
	return cmd
}
