package gateway

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/upstream"
)

// peersAnswerWithin fits in a load balancer's check. An answer is also believed for that long.
const peersAnswerWithin = time.Second

// ready says whether all is well. With ?exclude=store it answers a load balancer, for which that is
// the wrong question: if every replica left in an outage, the clients who were to wait it out would be
// cut off. So there it fails only if another replica can do better, which a store that is down cannot show.
func (g *Gateway) ready(w http.ResponseWriter, r *http.Request) {
	balancer := r.URL.Query().Get("exclude") == "store"
	own := core.Presence{Helps: g.pool.reachable(), Quorate: g.pool.quorate()}
	var trouble string
	switch {
	case !own.Helps:
		trouble = "no Proxmox node answers"
	case !own.Quorate:
		trouble = "no Proxmox node that answers has quorum"
	case g.Ledger.RefusesWrites() && !balancer:
		trouble = "the store takes no writes"
	}
	switch _, storeErr := g.Ledger.Health(); {
	case g.stopping.Load():
		http.Error(w, "stopping", http.StatusServiceUnavailable)
	case trouble != "" && (!balancer || (storeErr == nil && g.peers.doBetter(g.Ledger, own))):
		http.Error(w, trouble, http.StatusServiceUnavailable)
	case trouble != "":
		fmt.Fprintf(w, "ok, but %s, and no replica is known to do better\n", trouble)
	case storeErr != nil:
		fmt.Fprintln(w, "ok, but the store is down")
	default:
		fmt.Fprintln(w, "ok")
	}
}

func (u *upstreams) quorate() bool { return slices.ContainsFunc(u.Nodes(), upstream.Node.Ready) }

// peers remembers for a moment that another replica does better, so that many checks make one roll call.
type peers struct {
	mu    sync.Mutex
	asked time.Time
	// better says that one did better than a replica that was like than.
	better bool
	than   core.Presence
}

// doBetter believes only an answer to a roll call of its own. An older one may be from a replica that
// has died, or from before the same outage reached it, and two replicas would then each leave for the other.
func (p *peers) doBetter(ledger *store.Ledger, own core.Presence) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.asked) < peersAnswerWithin && p.than.Helps == own.Helps {
		return p.better
	}
	outdone := func(v core.View) bool {
		roll, _ := v.Roll()
		for replica, other := range roll {
			if replica != ledger.Replica() && other.Helps && (!own.Helps || other.Quorate) {
				return true
			}
		}
		return false
	}
	if !p.better && !store.Read(ledger, outdone) {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), peersAnswerWithin)
	defer cancel()
	p.better = ledger.Do(ctx, (*core.Tx).CallRoll) == nil && ledger.Await(ctx, core.RollKey, outdone) == nil
	p.asked, p.than = time.Now(), own
	return p.better
}
