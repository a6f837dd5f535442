// Package gateway wires the parts of one replica together, and starts and stops them in order.
package gateway

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/internal/certs"
	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/listener"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/observe/metrics"
	"github.com/pvegate/pvegate/internal/observe/notify"
	"github.com/pvegate/pvegate/internal/pve/access"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/upstream"
	"github.com/pvegate/pvegate/proxy"
	"github.com/pvegate/pvegate/rules"
)

// storeOpensWithin bounds start-up against a store that does not answer.
const storeOpensWithin = 15 * time.Second

// Options configures a replica.
type Options struct {
	Settings config.Settings
	Log      zerolog.Logger
	// Tune adjusts the policy beyond what the settings can, for simulations.
	Tune func(*core.Policy)
	// FindingsAfter shortens the time that a trouble must last to be a finding, for simulations.
	FindingsAfter time.Duration
	// OnEvent also hears of each decision.
	OnEvent func(core.Event)
}

// Gateway is a running replica.
type Gateway struct {
	Ledger   *store.Ledger
	Observer *observe.Observer
	Notifier *notify.Notifier

	log      zerolog.Logger
	pool     *upstream.Pool
	engine   *engine.Engine
	certs    *certs.Source
	server   *listener.Server
	admin    net.Listener
	operator admin.Login
	metrics  *metrics.Metrics
	stopping atomic.Bool
	failed   chan error
	// closers release what Start has opened, last first.
	closers []func()
}

// Start opens everything and begins to serve. An error is one line for the operator.
func Start(ctx context.Context, o Options) (_ *Gateway, err error) {
	s := o.Settings
	g := &Gateway{log: o.Log, failed: make(chan error, 2)}
	defer func() {
		if err != nil {
			g.Close()
		}
	}()
	if err := g.openUpstream(ctx, s); err != nil {
		return nil, err
	}
	if err := g.openLedger(ctx, o); err != nil {
		return nil, err
	}
	if err := g.guardCluster(s.UpstreamSameCluster); err != nil {
		return nil, err
	}
	source, err := certs.Open(ctx, s.TLS, g.Ledger.Shelf("certs"), o.Log)
	if err != nil {
		return nil, err
	}
	g.certs, g.closers = source, append(g.closers, source.Close)

	// Both ports are taken before any job runs, so that a failed start sends nothing.
	var handler http.Handler
	g.server, err = listener.Listen(listener.Options{
		Addr: s.Listen, TLS: source.TLSConfig(), TrustedProxies: s.TrustedProxies, Log: o.Log,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler.ServeHTTP(w, r) }),
	})
	if err != nil {
		return nil, err
	}
	g.closers = append(g.closers, func() { _ = g.server.Close() })
	if err := g.listenAdmin(s.AdminListen); err != nil {
		return nil, err
	}

	transport := addressed{next: g.pool, header: s.RealIPHeader}
	proxmox := access.New(upstream.ShareLists(transport), access.TrustFor)
	if g.Notifier, err = notify.Start(g.Ledger, s.Notify, o.Log); err != nil {
		return nil, err
	}
	g.closers = append(g.closers, g.Notifier.Close)
	g.startObserving(o, proxmox)
	g.engine = engine.Start(engine.Options{
		Rules: rules.Table, Ledger: g.Ledger, Access: proxmox, Transport: transport,
		Reachable: g.reachesProxmox, LacksQuorum: g.lacksQuorum, LocalNode: g.pool.LocalName, Log: o.Log,
	})
	g.closers = append(g.closers, g.engine.Halt)
	handler = g.serveAdmin(proxy.New(g.engine, g.Observer), proxmox)
	go g.serve(g.server.Serve)
	g.greet()
	return g, nil
}

func (g *Gateway) openUpstream(ctx context.Context, s config.Settings) (err error) {
	g.pool, err = upstream.New(s.ForPool(g.log))
	if err != nil {
		return err
	}
	g.closers = append(g.closers, g.pool.Close)
	return g.pool.Start(ctx)
}

func (g *Gateway) serve(serve func() error) {
	if err := serve(); err != nil && !errors.Is(err, http.ErrServerClosed) && !g.stopping.Load() {
		g.failed <- err
	}
}

// Addr is where clients connect.
func (g *Gateway) Addr() net.Addr { return g.server.Addr() }

// Failed delivers an error if a listener stops by itself.
func (g *Gateway) Failed() <-chan error { return g.failed }

// Stop fails no client: readiness drops, held requests get a task ID, and running
// jobs are handed over. Requests still open after grace are cut.
func (g *Gateway) Stop(grace time.Duration) error {
	defer g.Close()
	g.stopping.Store(true)
	g.engine.Leave()
	requests, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	if err := g.server.Shutdown(requests); err != nil {
		g.log.Warn().Err(err).Msg("some requests were still open, and were cut")
	}
	handOver, cancel := context.WithTimeout(context.Background(), 7*time.Second)
	defer cancel()
	defer g.Observer.CatchUp()
	return g.engine.Stop(handOver)
}

// Close ends the replica at once, as a crash would.
func (g *Gateway) Close() {
	g.stopping.Store(true)
	for _, release := range slices.Backward(g.closers) {
		release()
	}
	g.closers = nil
}
