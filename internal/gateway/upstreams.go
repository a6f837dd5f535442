package gateway

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/upstream"
)

// upstreams is the way to Proxmox, through whichever pool the last reload has left.
type upstreams struct{ atomic.Pointer[upstream.Pool] }

func (u *upstreams) RoundTrip(r *http.Request) (*http.Response, error) { return u.Load().RoundTrip(r) }

func (u *upstreams) Nodes() []upstream.Node { return u.Load().Nodes() }

func (u *upstreams) LocalName() string { return u.Load().LocalName() }

func (u *upstreams) reachable() bool { return slices.ContainsFunc(u.Nodes(), healthy) }

func (u *upstreams) lacksQuorum(node string) bool {
	return slices.ContainsFunc(u.Nodes(), func(n upstream.Node) bool { return n.Name == node && n.NoQuorum })
}

func healthy(n upstream.Node) bool { return n.Healthy }

func (g *Gateway) openUpstreams(ctx context.Context, s config.Settings) error {
	pool, err := upstream.New(s.ForPool(g.log))
	if err != nil {
		return err
	}
	g.pool.Store(pool)
	g.closers = append(g.closers, func() { g.pool.Load().Close() })
	return pool.Start(ctx)
}

// changeUpstreams puts a new pool in the place of the old, if it is different and passes the checks of a start.
// It returns the names of the changed settings, among which it counts a CA file with new contents.
func (g *Gateway) changeUpstreams(ctx context.Context, s config.Settings, changed []string) ([]string, error) {
	next, err := upstream.New(s.ForPool(g.log))
	if err != nil {
		return nil, err
	}
	if !next.SameAuthorities(g.pool.Load()) && !slices.Contains(changed, "upstream-ca") {
		changed = append(changed, "upstream-ca")
	}
	if !slices.ContainsFunc(changed, func(name string) bool { return strings.HasPrefix(name, "upstream") || name == "real-ip-header" }) {
		next.Close()
		return changed, nil
	}
	if err = next.Start(ctx); err == nil {
		err = g.guardCluster(next, s.UpstreamSameCluster)
	}
	if nodes := next.Nodes(); err == nil && g.pool.reachable() && !slices.ContainsFunc(nodes, healthy) {
		err = fmt.Errorf("no new upstream answers (%s: %s), and a present one does: check upstream", nodes[0].URL, nodes[0].Error)
	}
	if err != nil {
		next.Close()
		return nil, err
	}
	g.pool.Swap(next).GiveWayTo(next)
	return changed, nil
}
