package faults

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/gateway"
	"github.com/pvegate/pvegate/test/testenv"
)

// roleVariable makes the test binary a replica: a brisk one, or a broken one.
const (
	roleVariable = "TEST_REPLICA"
	briskRole    = "brisk"
	resenderRole = "resender"
)

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		fmt.Fprintln(os.Stderr, serveAs(role))
		os.Exit(1)
	}
	testenv.RunManyAtOnce()
	m.Run()
}

// serveAs is `pvegate serve` with short times, which no flag offers.
func serveAs(role string) error {
	flags := pflag.NewFlagSet(role, pflag.ContinueOnError)
	config.AddFlags(flags)
	settings, err := config.Load(flags, os.Environ())
	if err != nil {
		return err
	}
	log := config.Logger(os.Stderr, settings.LogLevel, settings.LogFormat)
	g, err := gateway.Start(context.Background(), gateway.Options{Settings: settings, Log: log, Tune: func(p *limits.Policy) {
		p.Lease, p.LostAfter, p.Backoff = 3*time.Second, time.Second, 100*time.Millisecond
	}})
	if err != nil {
		return err
	}
	if role == resenderRole {
		go func() {
			for range time.Tick(slowReply / 10) {
				g.Ledger.Later(resendBlindly)
			}
		}()
	}
	log.Info().Stringer("listen", g.Addr()).Stringer("admin", g.AdminAddr()).Msg("serving")
	return <-g.Failed()
}

// resendBlindly takes a request that is slow to be answered for one that was never sent.
func resendBlindly(tx *core.Tx) {
	for _, j := range slices.Collect(tx.Started()) {
		if j.State == job.Sending && j.Attempt.Epoch == 1 && tx.Now.Sub(j.Attempt.Sent) > slowReply/2 {
			tx.Conclude(j.Run(), core.Result{Outcome: job.NotSent})
		}
	}
	tx.Schedule(true)
}
