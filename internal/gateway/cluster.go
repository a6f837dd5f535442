package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/upstream"
)

const (
	// markKey is where the shelf lists the identities of the store's cluster, with spaces between.
	markKey = "identities"
	// markWithin bounds the wait for the store when a node shows a new identity.
	markWithin = 5 * time.Second
)

var errOtherCluster = errors.New("is not known to be of the Proxmox cluster that this store belongs to")

// clusterGuard ties a store to one Proxmox cluster. Replicas take over each other's jobs,
// so one that served another cluster would send it their callers' credentials.
type clusterGuard struct {
	shelf store.Shelf
	nodes func() []upstream.Node
	// accepted are the identities that the operator says are the cluster's.
	accepted []string
	log      zerolog.Logger
	// admitted spares requests a look at the store, and reported keeps a refusal to one log line.
	admitted, reported sync.Map
}

// guardCluster checks the nodes that have answered, and has the pool check the others when they do.
func (g *Gateway) guardCluster(pool *upstream.Pool, accepted []string) error {
	guard := &clusterGuard{shelf: g.Ledger.Shelf("cluster"), nodes: pool.Nodes, accepted: accepted, log: g.log}
	for _, n := range pool.Nodes() {
		if n.Identity != "" {
			if err := guard.check(n.URL, n.Identity); err != nil {
				return err
			}
		}
	}
	pool.Restrict(guard.admit)
	return nil
}

func (c *clusterGuard) admit(url string, id upstream.Identity) error {
	err := c.check(url, id)
	if errors.Is(err, errOtherCluster) {
		if _, again := c.reported.LoadOrStore(id, true); !again {
			c.log.Error().Err(err).Msg("nothing is sent to this Proxmox node")
		}
	}
	return err
}

// check returns nil once the store's mark has id, and adds it if it belongs there.
func (c *clusterGuard) check(url string, id upstream.Identity) error {
	if _, ok := c.admitted.Load(id); ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), markWithin)
	defer cancel()
	for marked := false; !marked; {
		old, err := c.shelf.Get(ctx, markKey)
		mark := strings.Fields(string(old))
		if marked = slices.Contains(mark, string(id)); err == nil && !marked {
			if !c.belongs(url, id, mark) {
				return fmt.Errorf("upstream %s %w: give each cluster its own --redis-prefix or --data-dir, "+
					"or if it is the same cluster, pass --upstream-same-cluster %s", url, errOtherCluster, id)
			}
			marked, err = c.shelf.Swap(ctx, markKey, old, []byte(strings.Join(append(mark, string(id)), " ")))
		}
		if err != nil {
			return fmt.Errorf("cannot check that upstream %s is of this store's cluster: %w", url, err)
		}
	}
	c.admitted.Store(id, true)
	return nil
}

// belongs decides on an identity that the mark lacks. The first one claims the store.
func (c *clusterGuard) belongs(url string, id upstream.Identity, mark []string) bool {
	if len(mark) == 0 || slices.Contains(c.accepted, string(id)) {
		return true
	}
	if id.WholeCluster() && slices.ContainsFunc(mark, func(known string) bool { return upstream.Identity(known).WholeCluster() }) {
		return false
	}
	// Nothing proves it foreign, and the operator has listed it beside a node that is known.
	return slices.ContainsFunc(c.nodes(), func(n upstream.Node) bool {
		return n.URL != url && slices.Contains(mark, string(n.Identity))
	})
}
