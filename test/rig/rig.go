// Package rig starts a simulated cluster with replicas of pvegate in front of
// it, for tests that use them as clients do.
package rig

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/certs"
	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/gateway"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/test/testenv"
)

const (
	// Template is on pve1's local-lvm in every rig.
	Template = 9000
	// Secret is every replica's secret key.
	Secret = "a secret key for tests, 32 or more characters"
	// patience bounds any wait, so that a hang fails the one test.
	patience = 2 * time.Minute
)

// Options describes a rig. The zero value is one node and one replica on the embedded store.
type Options struct {
	Sim pvesim.Config
	// Replicas, if set, puts that many on a real Redis.
	Replicas int
	// RedisURL names a Redis that the test has started itself.
	RedisURL string
	// OneUpstream gives pvegate the address of the first node only.
	OneUpstream bool
	// YAML is the config file.
	YAML string
	// Tune adjusts the policy, whose backoff is already shortened.
	Tune func(*limits.Policy)
	// Quiet keeps no logs and no events, for benchmarks.
	Quiet bool
	// Patience replaces the usual bound on waits, for a long test.
	Patience time.Duration
}

// Rig is a running cluster and its replicas. All of it ends with the test.
type Rig struct {
	Sim   *pvesim.Sim
	Redis *testenv.RedisServer
	Gates []*gateway.Gateway
	// Ctx ends with the test, or when it has plainly hung.
	Ctx     context.Context
	DataDir string
	// CAPEM verifies both the replicas and the nodes.
	CAPEM []byte

	t       testing.TB
	options Options
	journal journal
	// onRace is the variable that makes a data race in a replica's process fail the test.
	onRace string
}

// Start brings a rig up.
func Start(t testing.TB, o Options) *Rig {
	t.Helper()
	r := &Rig{t: t, options: o, DataDir: t.TempDir(), onRace: testenv.FailOnRace(t)}
	if o.Replicas > 0 && o.RedisURL == "" {
		r.Redis = testenv.Redis(t)
		r.options.RedisURL = r.Redis.URL
	}
	var err error
	r.Sim, err = pvesim.Start(o.Sim)
	require.NoError(t, err)
	t.Cleanup(r.Sim.Close)
	r.Sim.AddTemplate(r.Sim.Nodes()[0].Name(), Template, r.templateStorage())
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("pvegate's last log lines:\n" + r.journal.tail(60))
		}
	})
	for range max(o.Replicas, 1) {
		r.Gates = append(r.Gates, r.NewGate())
	}
	exported, err := certs.ReadExported(r.Settings().TLS.ExportDir)
	require.NoError(t, err)
	r.CAPEM = append(append(exported.PEM, '\n'), r.Sim.CAPEM()...)
	var cancel context.CancelFunc
	r.Ctx, cancel = context.WithTimeout(t.Context(), cmp.Or(o.Patience, patience))
	t.Cleanup(cancel)
	return r
}

func (r *Rig) templateStorage() string {
	for _, storage := range r.Sim.Storages() {
		if storage.ID == "local-lvm" {
			return storage.ID
		}
	}
	return r.Sim.Storages()[0].ID
}

// Environ returns the variables that configure a replica of this rig. Each call gives new
// addresses, which no other test can get even after the replica has stopped.
func (r *Rig) Environ() []string {
	ca, file := filepath.Join(r.DataDir, "proxmox-ca.pem"), filepath.Join(r.DataDir, "pvegate.yaml")
	require.NoError(r.t, os.WriteFile(ca, r.Sim.CAPEM(), 0o600))
	require.NoError(r.t, os.WriteFile(file, []byte(cmp.Or(r.options.YAML, "{}")), 0o600))
	upstreams := r.Sim.URLs()
	if r.options.OneUpstream {
		upstreams = upstreams[:1]
	}
	return []string{
		"PVEGATE_UPSTREAM=" + strings.Join(upstreams, ","), "PVEGATE_UPSTREAM_CA=" + ca, "PVEGATE_CONFIG=" + file,
		"PVEGATE_LISTEN=" + testenv.FreeAddr(r.t), "PVEGATE_ADMIN_LISTEN=" + testenv.FreeAddr(r.t), "PVEGATE_DATA_DIR=" + r.DataDir,
		"PVEGATE_REDIS_URL=" + r.options.RedisURL, "PVEGATE_SECRET_KEY=" + Secret, "PVEGATE_STOP_WAIT=0", r.onRace,
	}
}

// Settings returns those variables as a replica reads them.
func (r *Rig) Settings() config.Settings {
	flags := pflag.NewFlagSet("rig", pflag.ContinueOnError)
	config.AddFlags(flags)
	settings, err := config.Load(flags, r.Environ())
	require.NoError(r.t, err)
	return settings
}

// NewGate starts one more replica, or a successor to one that has been closed.
func (r *Rig) NewGate() *gateway.Gateway {
	o := gateway.Options{Settings: r.Settings(), Log: zerolog.Nop(), Tune: func(p *limits.Policy) {
		p.Backoff = 50 * time.Millisecond
		if r.options.Tune != nil {
			r.options.Tune(p)
		}
	}}
	if !r.options.Quiet {
		o.Log, o.OnEvent = zerolog.New(&r.journal).With().Timestamp().Logger(), r.journal.record
	}
	g, err := gateway.Start(r.t.Context(), o)
	require.NoError(r.t, err)
	r.t.Cleanup(g.Close)
	r.journal.change(func() { r.journal.readers = append(r.journal.readers, g.Observer) })
	return g
}

// URL is a replica's address. Any number will do, so that callers can spread over them.
func (r *Rig) URL(replica int) string {
	return "https://" + r.Gates[replica%len(r.Gates)].Addr().String()
}

// TLS returns a client configuration that trusts the replicas and the nodes.
func (r *Rig) TLS() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(r.CAPEM)
	return &tls.Config{RootCAs: roots}
}

// Await waits until something is true of the first replica's records.
func (r *Rig) Await(what string, done func(core.View) bool) {
	r.t.Helper()
	require.NoError(r.t, r.Gates[0].Ledger.Await(r.Ctx, store.AnyKey, done), "waiting until %s", what)
}

// AwaitIdle waits until no job is unfinished and no task is running.
func (r *Rig) AwaitIdle() {
	r.t.Helper()
	require.NoError(r.t, r.Gates[0].Ledger.Fresh(r.Ctx))
	r.Await("every job has ended", func(v core.View) bool { return v.Unfinished() == 0 })
	require.NoError(r.t, r.Sim.WaitIdle(r.Ctx))
}

// AwaitSim waits until something is true of the cluster.
func (r *Rig) AwaitSim(what string, done func() bool) {
	r.t.Helper()
	require.NoError(r.t, r.Sim.WaitFor(r.Ctx, done), "waiting until %s", what)
}

// OnBothStores runs a test on the embedded store, and on three replicas that share a Redis.
func OnBothStores(t *testing.T, o Options, test func(*testing.T, *Rig)) {
	for name, replicas := range map[string]int{"embedded": 0, "redis": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := o
			o.Replicas = replicas
			test(t, Start(t, o))
		})
	}
}
