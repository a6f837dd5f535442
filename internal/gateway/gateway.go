// Package gateway wires the parts of one replica together, and starts and stops them in order.
package gateway

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/internal/certs"
	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/listener"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/observe/metrics"
	"github.com/pvegate/pvegate/internal/observe/notify"
	"github.com/pvegate/pvegate/internal/observe/trail"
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
	// Reread returns the settings as a new process would find them. Without it there is no reload.
	Reread func() (config.Settings, error)
	// Socket is one that the process has inherited, if any.
	Socket *net.TCPListener
	Log    zerolog.Logger
	// Tune adjusts the policy beyond what the settings can, for simulations.
	Tune func(*limits.Policy)
	// FindingsAfter shortens the time that a trouble must last to be a finding, for simulations.
	FindingsAfter time.Duration
	// QuietAfter shortens the pause after which a client's work counts as over, for simulations.
	QuietAfter time.Duration
	// OnEvent also hears of each decision.
	OnEvent func(event.Event)
}

// Gateway is a running replica.
type Gateway struct {
	Ledger   *store.Ledger
	Observer *observe.Observer
	Notifier *notify.Notifier

	// options has the settings of the start, and settings those of the last reload.
	options   Options
	settings  atomic.Pointer[config.Settings]
	reloading sync.Mutex

	log      zerolog.Logger
	records  store.Backend
	pool     upstreams
	activity activity
	peers    peers
	engine   *engine.Engine
	certs    *certs.Source
	server   *listener.Server
	admin    net.Listener
	operator admin.Login
	metrics  *metrics.Metrics
	trail    *trail.Trail
	stopping atomic.Bool
	stopsBy  atomic.Pointer[time.Time]
	failed   chan error
	// closers release what Start has opened, last first.
	closers []func()
}

// Start opens everything and begins to serve. An error is one line for the operator.
func Start(ctx context.Context, o Options) (_ *Gateway, err error) {
	s := o.Settings
	g := &Gateway{options: o, log: o.Log, failed: make(chan error, 2)}
	defer func() {
		if err != nil {
			g.Close()
		}
	}()
	if err := g.openUpstreams(ctx, s); err != nil {
		return nil, err
	}
	if err := g.openLedger(ctx, o); err != nil {
		return nil, err
	}
	g.apply(s)
	if err := g.guardCluster(g.pool.Load(), s.UpstreamSameCluster); err != nil {
		return nil, err
	}
	s.TLS.Published = config.Published()
	source, err := certs.Open(ctx, s.TLS, g.Ledger.Shelf("certs"), o.Log)
	if err != nil {
		return nil, err
	}
	g.certs, g.closers = source, append(g.closers, source.Close)

	// Both ports are taken before any job runs, so that a failed start sends nothing.
	var handler http.Handler
	if err := g.listen(s, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler.ServeHTTP(w, r) })); err != nil {
		return nil, err
	}
	if err := g.listenAdmin(s.AdminListen); err != nil {
		return nil, err
	}

	proxmox := access.New(upstream.ShareLists(&g.pool), access.TrustFor)
	proxmox.Log = o.Log
	if g.Notifier, err = notify.Start(g.Ledger, s.Notify, o.Log); err != nil {
		return nil, err
	}
	g.closers = append(g.closers, g.Notifier.Close)
	g.startObserving(o, proxmox)
	g.engine = engine.Start(engine.Options{
		Rules: rules.Table, Ledger: g.Ledger, Access: proxmox, Transport: &g.pool,
		Reachable: g.pool.reachable, Quorate: g.pool.quorate, LacksQuorum: g.pool.lacksQuorum, LocalNode: g.pool.LocalName, Log: o.Log,
	})
	g.closers = append(g.closers, g.engine.Halt)
	handler = g.serveAdmin(g.activity.count(proxy.New(g.engine, g.Observer)), proxmox)
	g.serve(g.server.Serve)
	g.greet()
	return g, nil
}

// serve accepts connections in the background. A port that has been closed makes accept return, and so ends the restarts.
func (g *Gateway) serve(accept func() error) {
	contain.Go(func() {
		var err error
		contain.Restart(context.Background(), func() { err = accept() })
		if err != nil && !errors.Is(err, http.ErrServerClosed) && !g.stopping.Load() {
			g.failed <- err
		}
	})
}

// Failed delivers an error if a listener stops by itself.
func (g *Gateway) Failed() <-chan error { return g.failed }
