package upstream

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/pve"
)

// A node without quorum keeps answering from its last view of the cluster, in which VMIDs that
// have since been taken are free. Nothing shows this without a credential, so the pool borrows
// one for a single check from a request that Proxmox has just accepted.

// needsCredential matches calls whose success proves the credential. The login calls accept any.
var needsCredential = regexp.MustCompile(`^/api2/(json|extjs)/(cluster|nodes|pools|storage|version|access/permissions)`)

// quorumCheck is the latest check of one node.
type quorumCheck struct {
	began time.Time
	// overdue says that the check before it is too old to go by, so reads wait for done.
	overdue bool
	done    chan struct{}
}

// checkQuorums starts the checks that are due after n answered r: of n, and of the nodes
// without quorum, which get no requests of their own that could show that it is back.
func (p *Pool) checkQuorums(r *request, n *node, resp *http.Response) {
	if resp.StatusCode != http.StatusOK && !strings.HasPrefix(resp.Status, "500 cluster not ready") {
		return
	}
	for _, other := range p.nodes {
		if other != n && !other.status.Load().NoQuorum || other.standalone.Load() {
			continue
		}
		last := other.quorumCheck.Load()
		age := time.Since(last.began)
		if age < p.limits.quorumEvery {
			continue
		}
		credential := pve.CredentialOf(r.Header)
		if credential.Empty() || !needsCredential.MatchString(r.target) {
			return
		}
		next := &quorumCheck{began: time.Now(), overdue: age > 2*p.limits.quorumEvery, done: make(chan struct{})}
		if other.quorumCheck.CompareAndSwap(last, next) {
			caller := http.Header{}
			credential.Apply(caller)
			if address := r.Header.Get(p.options.RealIPHeader); address != "" {
				caller.Set(p.options.RealIPHeader, address)
			}
			contain.Go(func() {
				defer close(next.done)
				p.checkQuorum(other, caller)
			})
		}
	}
}

// outdated reports whether n's answer to a read should give way to that of a node with quorum.
func (p *Pool) outdated(r *request, n *node) bool {
	if !r.read || r.addresses(n) || !slices.ContainsFunc(p.nodes, func(other *node) bool { return other != n && other.ready() }) {
		return false
	}
	if check := n.quorumCheck.Load(); check.overdue {
		select {
		case <-check.done:
		case <-r.Context().Done():
		}
	}
	return n.status.Load().NoQuorum
}

// checkQuorum asks for the list of nodes, which any credential may read and which needs none of
// pvedaemon's workers. A node that sees most of the cluster online has quorum.
func (p *Pool) checkQuorum(n *node, caller http.Header) {
	ctx, cancel := context.WithTimeout(p.life, p.limits.quorumCheck)
	defer cancel()
	members, err := p.list(ctx, n, "/api2/json/nodes", caller)
	if err != nil || len(members) == 0 {
		return
	}
	count := map[string]int{}
	for _, member := range members {
		count[member["status"]]++
	}
	if len(members) == 1 || 2*count["online"] > len(members) {
		p.setQuorum(n, true)
		n.standalone.Store(len(members) == 1 && !slices.ContainsFunc(p.Nodes(), func(other Node) bool {
			return other.Name != "" && other.Name != members[0]["node"]
		}))
		return
	}
	// Extra votes, as of a QDevice, can make a quorum of half the nodes or fewer. Only
	// the cluster's status tells, and it needs Sys.Audit. Without that, a minority has none.
	entries, err := p.list(ctx, n, "/api2/json/cluster/status", caller)
	if i := slices.IndexFunc(entries, func(entry pve.Params) bool { return entry["type"] == "cluster" }); err == nil && i >= 0 {
		p.setQuorum(n, entries[i]["quorate"] == "1")
	} else if 2*count["offline"] > len(members) {
		p.setQuorum(n, false)
	}
}

func (p *Pool) list(ctx context.Context, n *node, path string, caller http.Header) ([]pve.Params, error) {
	reply, err := p.get(ctx, n, path, caller)
	if err != nil {
		return nil, err
	}
	envelope, err := pve.Decode[[]pve.Params](reply)
	return envelope.Data, err
}

// setQuorum records the outcome of a check, and logs a change.
func (p *Pool) setQuorum(n *node, quorate bool) {
	before := n.update(func(s *Node) { s.NoQuorum, n.quorumSeen = !quorate, time.Now() })
	switch {
	case !quorate && !before.NoQuorum:
		p.options.Log.Warn().Str("upstream", n.url).Str("node", before.Name).Msg("Proxmox node has no quorum")
	case quorate && before.NoQuorum:
		p.options.Log.Info().Str("upstream", n.url).Str("node", before.Name).Msg("Proxmox node has quorum again")
	}
}

// forgetOldQuorum drops a lack of quorum that no check has confirmed of late. Checks need requests,
// and a load balancer sends none to a pvegate that is not ready, which would so stay unready for good.
func (n *node) forgetOldQuorum() {
	n.update(func(s *Node) { s.NoQuorum = s.NoQuorum && time.Since(n.quorumSeen) < n.limits.quorumMemory })
}
