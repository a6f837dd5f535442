package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/gateway"
	"github.com/pvegate/pvegate/internal/listener"
)

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "serve",
		Short:   "Run the proxy",
		Example: "  pvegate serve --upstream https://pve1:8006 --upstream-ca pve-root-ca.pem",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return serve(cmd) },
	}
	config.AddFlags(cmd.Flags())
	return cmd
}

func serve(cmd *cobra.Command) error {
	// A SIGHUP during the start would end the process. This keeps it for afterwards.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer close(hangUps)
	defer signal.Stop(hangUps)

	g, log, err := start(cmd)
	if err != nil {
		return err
	}
	log.Info().Stringer("listen", g.Addr()).Stringer("admin", g.AdminAddr()).Str("replica", g.Ledger.Replica()).Msg("serving")
	contain.Go(func() {
		for range hangUps {
			contain.Each(func() { _, _ = g.Reload(context.Background()) }) // It logs its outcome.
		}
	})
	select {
	case err = <-g.Failed():
	case <-cmd.Context().Done():
	}
	log.Info().Msg("stopping")
	// The systemd unit tells a restart from a stop by sending SIGINT for it.
	if handOver := g.Stop(errors.Is(context.Cause(cmd.Context()), errInterrupted)); handOver != nil {
		log.Warn().Err(handOver).Msg("jobs were not handed over; they are taken over when the lease lapses")
	}
	return err
}

func start(cmd *cobra.Command) (_ *gateway.Gateway, _ zerolog.Logger, err error) {
	o := gateway.Options{Reread: func() (config.Settings, error) {
		settings, err := config.Load(cmd.Flags(), os.Environ())
		if err != nil {
			return settings, err
		}
		return settings, settings.RequireUpstream()
	}}
	if o.Settings, err = o.Reread(); err != nil {
		return nil, o.Log, err
	}
	if o.Socket, err = listener.Inherit(); err != nil {
		return nil, o.Log, err
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(112 << 20) // The collector works harder near this, as under a flood. It is no cap.
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(45) // Go lets the heap double, which costs a long queue a quarter more memory.
	}
	// A logger's own level is fixed, and a reload can change the global one.
	zerolog.SetGlobalLevel(o.Settings.LogLevel)
	o.Log = config.Logger(cmd.ErrOrStderr(), zerolog.DebugLevel, o.Settings.LogFormat)
	contain.LogTo(o.Log)
	g, err := gateway.Start(cmd.Context(), o)
	return g, o.Log, err
}
