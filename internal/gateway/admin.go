package gateway

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/internal/admin/dashboard"
	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/observe/findings"
	"github.com/pvegate/pvegate/internal/observe/metrics"
	"github.com/pvegate/pvegate/internal/observe/trail"
	"github.com/pvegate/pvegate/internal/pve/access"
)

func (g *Gateway) listenAdmin(addr string) (err error) {
	if g.admin, err = net.Listen("tcp", addr); err != nil {
		return fmt.Errorf("cannot open the admin port (%w): stop what uses it, or set another --admin-listen", err)
	}
	g.closers = append(g.closers, func() { _ = g.admin.Close() })
	return nil
}

// AdminAddr is where health checks and metrics are served.
func (g *Gateway) AdminAddr() net.Addr { return g.admin.Addr() }

func (g *Gateway) source() status.Source {
	return status.Source{Ledger: g.Ledger, Nodes: g.pool.Nodes, StopsBy: &g.stopsBy}
}

func (g *Gateway) startObserving(o Options, proxmox *access.Access) {
	g.metrics = metrics.New(g.source())
	watcher := findings.Start(findings.Options{Ledger: g.Ledger, Access: proxmox, Log: o.Log, After: o.FindingsAfter})
	g.trail = trail.Start(trail.Options{Ledger: g.Ledger, Log: o.Log})
	onEvent := []func(event.Event){g.metrics.Hear, func(e event.Event) { observe.LogEvent(o.Log, e) }}
	if o.OnEvent != nil {
		onEvent = append(onEvent, o.OnEvent)
	}
	g.Observer = observe.Start(observe.Options{
		Ledger: g.Ledger, OnAnswer: []func(observe.Answer){g.metrics.Saw, watcher.Saw, g.trail.Saw, g.activity.saw},
		OnEvent: onEvent, OnAnyEvent: []func(event.Event){watcher.Hear}, OnDiscard: g.Notifier.Keep,
	})
	g.closers = append(g.closers, watcher.Close, g.trail.Close, g.Observer.Close)
}

// serveAdmin serves the admin listener, and returns the main listener's handler:
// pvegate's own pages under /pvegate/, and next for the rest.
func (g *Gateway) serveAdmin(next http.Handler, proxmox *access.Access) http.Handler {
	api := admin.New(g.source())
	api.CatchUp = g.trail.CatchUp
	mux := http.NewServeMux()
	mux.Handle(admin.Root, api.OperatorHandler(g.operator, admin.Host{Reload: g.Reload, Backup: g.backup, Variables: g.options.Settings.Variables()}))
	mux.Handle("GET /metrics", g.metrics.Handler())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", g.ready)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	g.closers = append(g.closers, func() { _ = server.Close() })
	g.serve(func() error { return server.Serve(g.admin) })

	own := http.NewServeMux()
	own.HandleFunc(dashboard.Root, dashboard.Serve)
	own.HandleFunc("GET "+caPath, g.certs.ServeAuthority)
	own.Handle(admin.Root, api.Handler(admin.ProxmoxLogin(proxmox)))
	// A ServeMux would tidy paths that Proxmox must get as they came.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if rest, ok := strings.CutPrefix(r.URL.Path, "/pvegate"); ok && (rest == "" || rest[0] == '/') {
			own.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}
