package gateway

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/access"
	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/upstream"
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

// serveAdmin serves the admin listener, and returns the main listener's handler:
// pvegate's own pages under /pvegate/, and proxy for the rest.
func (g *Gateway) serveAdmin(proxy http.Handler, proxmox *access.Access) http.Handler {
	api := admin.New(status.Source{Ledger: g.Ledger, Nodes: g.pool.Nodes})
	mux := http.NewServeMux()
	mux.Handle(admin.Root, api.Handler(g.operator))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", g.ready)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	g.closers = append(g.closers, func() { _ = server.Close() })
	go g.serve(func() error { return server.Serve(g.admin) })

	own := http.NewServeMux()
	own.Handle(admin.Root, api.Handler(admin.ProxmoxLogin(proxmox)))
	// A ServeMux would tidy paths that Proxmox must get as they came.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if rest, ok := strings.CutPrefix(r.URL.Path, "/pvegate"); ok && (rest == "" || rest[0] == '/') {
			own.ServeHTTP(w, r)
		} else {
			proxy.ServeHTTP(w, r)
		}
	})
}

// ready ignores the store: while it is down all replicas are alike, and each
// still passes calls through and answers task polls.
func (g *Gateway) ready(w http.ResponseWriter, _ *http.Request) {
	switch {
	case g.stopping.Load():
		http.Error(w, "stopping", http.StatusServiceUnavailable)
	case !slices.ContainsFunc(g.pool.Nodes(), func(n upstream.Node) bool { return n.Healthy }):
		http.Error(w, "no Proxmox node answers", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}
