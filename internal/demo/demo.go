// Package demo runs the same parallel calls against two simulated clusters, one
// directly and one through pvegate, and reports what really came of them.
package demo

import (
	"context"
	"crypto/rand"
	"io"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/pvesim"
)

const (
	tools    = 10
	node     = "pve1"
	template = 9000
	visitor  = "demo@pve"
	// pace shortens every wait of Proxmox's, so that the demo fits in half a minute.
	pace = 0.3
)

// A round is one way of provisioning in parallel.
type round struct {
	title string
	// allocate is how long the storage takes for one disk, before pace.
	allocate time.Duration
	// firstID is 0 where each tool asks nextid.
	firstID int
	// hasty tools configure and start their VM as soon as its clone is accepted.
	hasty bool
	// spread tools share their VMs out among the nodes.
	spread bool
}

// nodes are each cluster's. The template is on the first one's own disk.
var nodes = []string{node, "pve2", "pve3"}

var rounds = []round{
	{title: "Ten tools each ask for the next VMID, then clone", allocate: 300 * time.Millisecond},
	{title: "Ten clones with VMIDs of their own, onto slow storage", allocate: 3 * time.Second, firstID: 500},
	{title: "Ten tools each clone, then configure and start the VM while it is still busy", allocate: 300 * time.Millisecond, firstID: 600, hasty: true},
	{title: "Ten clones for three nodes, from one template on the first node's own disk", allocate: 300 * time.Millisecond, firstID: 700, spread: true},
}

// Options places the proxy and the simulator behind it.
type Options struct {
	Listen, SimulatorListen string
	// Live redraws progress in place, for a terminal.
	Live bool
}

// Demo is the two clusters and the proxy.
type Demo struct {
	direct, proxied *side
	live            bool
}

// Start brings everything up.
func Start(ctx context.Context, o Options) (*Demo, error) {
	direct, err := startDirect("127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	proxied, err := startProxied(ctx, o)
	if err != nil {
		direct.close()
		return nil, err
	}
	return &Demo{direct: direct, proxied: proxied, live: o.Live}, nil
}

// Close stops everything and removes its files.
func (d *Demo) Close() {
	d.direct.close()
	d.proxied.close()
}

// Run plays every round on both sides at once, and prints the outcomes.
func (d *Demo) Run(ctx context.Context, w io.Writer) error {
	out := printer{w, d.live}
	out.introduce()
	for i, r := range rounds {
		out.heading(i+1, r)
		var direct, proxied tally
		var wg contain.Group
		wg.Go(func() { d.direct.play(ctx, r, &direct) })
		wg.Go(func() { d.proxied.play(ctx, r, &proxied) })
		done := make(chan struct{})
		contain.Go(func() { wg.Wait(); close(done) })
		out.progress(done, &direct, &proxied)
		if err := ctx.Err(); err != nil {
			return err
		}
		out.compare(r, &direct, &proxied)
	}
	return nil
}

// Invite prints how to use the proxy and its cluster. That goes on at a healthy storage's
// speed, with copies that last long enough to be watched on the dashboard.
func (d *Demo) Invite(w io.Writer) {
	sim, password := d.proxied.sim, strings.ToLower(rand.Text()[:12])
	sim.UpdateTimings(func(t *pvesim.Timings) { t.Allocate, t.Copy = pvesim.Real().Allocate, 20*time.Second })
	sim.AddUser(visitor, password)
	sim.Grant(visitor, "/", "Administrator", true)
	printer{w, d.live}.invite(d.proxied, password)
}
