// Package upstream is the pool of connections to Proxmox nodes.
//
// It speaks HTTP/1.1 itself. Proxmox marks many replies both "close" and
// "Keep-Alive" and keeps the connection, which http.Transport would drop. And
// a caller must know for sure whether a failed write was sent.
package upstream

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/certfile"
	"github.com/pvegate/pvegate/internal/contain"
)

// maxNodes lets a set of nodes fit in a uint64.
const maxNodes = 64

var errUnchecked = errors.New("it could not be checked")

// Options says which nodes there are and how to trust them.
type Options struct {
	// URLs are https://host:port, in order of preference.
	URLs []*url.URL
	// CAFile has the authorities to trust. With neither it nor Fingerprints, the system's are.
	CAFile string
	// Fingerprints are SHA-256 sums of certificates that are trusted whatever their issuer and names.
	Fingerprints [][32]byte
	// Insecure trusts any certificate.
	Insecure bool
	// FirstSeen, if set, serves where neither CAFile nor Fingerprints is given.
	FirstSeen *FirstSeen
	// RealIPHeader carries a caller's address, which goes wherever its credential does.
	RealIPHeader string
	Log          zerolog.Logger
}

// limits are the pool's times. Only tests change them.
type limits struct {
	// dial covers TCP and TLS.
	dial time.Duration
	// Proxmox closes a connection after 5 s of silence. A read that meets this is
	// repeated, but a write's outcome would be unknown, so writes keep well clear.
	readIdle, writeIdle time.Duration
	// check bounds a health check. One follows another after healthyEvery or unhealthyEvery.
	check, healthyEvery, unhealthyEvery time.Duration
	// A request without a reply looks at its node's health every replyPoll. It waits for
	// unhealthyReply on an unhealthy node, just past Proxmox's own 30 s, and else for reply.
	replyPoll, unhealthyReply, reply time.Duration
	// stall bounds a pause in a body, in either direction.
	stall time.Duration
	// No new attempt at a read begins after retryWindow, which allows one after a 596.
	retryWindow, retryPause time.Duration
	// waitPause lies between the rounds of a request that waits for Proxmox to come back.
	waitPause time.Duration
	// While requests pass, a node's quorum is checked every quorumEvery, for at most
	// quorumCheck. A lack of it is believed for quorumMemory after the last check.
	quorumEvery, quorumCheck, quorumMemory time.Duration
}

var defaultLimits = limits{
	dial:     5 * time.Second,
	readIdle: 4500 * time.Millisecond, writeIdle: 2 * time.Second,
	check: 5 * time.Second, healthyEvery: 4 * time.Second, unhealthyEvery: time.Second,
	replyPoll: time.Second, unhealthyReply: 35 * time.Second, reply: 10 * time.Minute,
	stall:       2 * time.Minute,
	retryWindow: 40 * time.Second, retryPause: 50 * time.Millisecond,
	waitPause:   200 * time.Millisecond,
	quorumEvery: 3 * time.Second, quorumCheck: 2 * time.Second, quorumMemory: 10 * time.Second,
}

// Pool is an http.RoundTripper that picks the node for each request.
type Pool struct {
	nodes   []*node
	limits  limits
	options Options
	// roots has the authorities in the CA file. It is nil for the system's.
	roots *x509.CertPool
	// successor takes the requests that come too late for this pool.
	successor atomic.Pointer[Pool]
	admit     atomic.Pointer[func(url string, id Identity) error]

	// life ends with Close.
	life     context.Context
	end      context.CancelFunc
	watchers contain.Group
}

// Node is what is known of one upstream.
type Node struct {
	URL string
	// Name is the node's name in Proxmox, or "" until it has told it.
	Name    string
	Healthy bool
	// Error says why the node is not healthy.
	Error string
	// NoQuorum says that the node was lately seen without quorum. It may be healthy all the same.
	// Where no caller has Sys.Audit on /, this is inferred from its seeing most nodes offline.
	NoQuorum bool
	// Identity is of the certificate last trusted, or "" if there has been none.
	Identity Identity
}

// Ready reports whether the node can answer for the whole cluster.
func (n Node) Ready() bool { return n.Healthy && !n.NoQuorum }

// New checks the options. It makes no connection.
func New(o Options) (*Pool, error) {
	if len(o.URLs) == 0 || len(o.URLs) > maxNodes {
		return nil, fmt.Errorf("give between 1 and %d nodes with --upstream", maxNodes)
	}
	roots, err := certfile.Roots("--upstream-ca", o.CAFile, "copy /etc/pve/pve-root-ca.pem from a node")
	if err != nil {
		return nil, err
	}
	p := &Pool{limits: defaultLimits, options: o, roots: roots}
	for _, u := range o.URLs {
		if u == nil || u.Scheme != "https" || u.Hostname() == "" {
			return nil, errors.New("--upstream must have the form https://host:8006")
		}
		p.nodes = append(p.nodes, p.newNode(u))
	}
	p.life, p.end = context.WithCancel(context.Background())
	return p, nil
}

// Start checks every node once, within ctx, and then keeps checking until Close.
// A node that cannot be trusted is an error. One that cannot be reached is not.
func (p *Pool) Start(ctx context.Context) error {
	results := make([]error, len(p.nodes))
	var checks contain.Group
	for i, n := range p.nodes {
		results[i] = errUnchecked // This stands if the check panics.
		checks.Go(func() { results[i] = p.check(ctx, n) })
	}
	checks.Wait()
	if err := ctx.Err(); err != nil {
		return err
	}
	var untrusted []string
	for i, err := range results {
		if cause, ok := errors.AsType[trustError](err); ok {
			untrusted = append(untrusted, fmt.Sprintf("upstream %s: %s", p.nodes[i].url, cause))
		}
	}
	if len(untrusted) > 0 {
		return errors.New(strings.Join(untrusted, "; "))
	}
	for i, n := range p.nodes {
		p.setHealth(n, results[i])
		p.watchers.Keep(p.life, func() { p.watch(n) })
	}
	return nil
}

// Nodes describes the upstreams in their configured order.
func (p *Pool) Nodes() []Node {
	nodes := make([]Node, len(p.nodes))
	for i, n := range p.nodes {
		nodes[i] = *n.status.Load()
	}
	return nodes
}

// LocalName returns the name of the node that /nodes/localhost now reaches, or "" if it is unknown.
func (p *Pool) LocalName() string {
	return p.nodes[p.pick("", 0)].status.Load().Name
}

// SameAuthorities reports whether two pools found the same certificates in their CA files.
func (p *Pool) SameAuthorities(other *Pool) bool { return p.roots.Equal(other.roots) }

// GiveWayTo closes the pool in favour of another. Requests under way
// finish, and those that are waiting for a node to answer go on in the other.
func (p *Pool) GiveWayTo(successor *Pool) {
	p.successor.Store(successor)
	p.Close()
}

// Close ends the health checks and closes idle connections. Requests under way finish.
func (p *Pool) Close() {
	p.end()
	p.watchers.Wait()
	for _, n := range p.nodes {
		n.close()
	}
}
