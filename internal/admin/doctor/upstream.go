package doctor

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/upstream"
)

// node is a verified way to Proxmox.
type node struct {
	url       string
	transport http.RoundTripper
}

func (d *doctor) proxmox(n node) pve.Client {
	return pve.Client{Transport: n.transport, Credential: pve.Credential{Token: d.Token}}
}

func (d *doctor) checkUpstreams(ctx context.Context) {
	const topic = "upstream"
	if d.Remote() && d.running != nil {
		for _, u := range d.running.Upstreams {
			if name := strings.TrimSpace(u.Node + " " + u.URL); u.Healthy {
				d.say(ok, topic, "pvegate reaches %s", name)
			} else {
				d.say(failed, topic, "pvegate cannot reach %s %s", name, u.Error)
			}
		}
	}
	for _, u := range d.Settings.Upstreams {
		d.checkUpstream(ctx, u)
	}
	if d.Settings.UpstreamInsecure {
		d.say(warning, topic, "--upstream-insecure lets anyone on the path read every credential: use --upstream-ca or --upstream-fingerprint")
	}
}

// checkUpstream gives each node a pool of its own, so that none can answer for another.
func (d *doctor) checkUpstream(ctx context.Context, u *url.URL) {
	const topic = "upstream"
	options := d.Settings.ForPool(zerolog.Nop())
	if options.URLs = []*url.URL{u}; options.FirstSeen != nil {
		options.FirstSeen.ReadOnly = true
	}
	pool, err := upstream.New(options)
	if err == nil {
		d.closers = append(d.closers, pool.Close)
		err = pool.Start(ctx)
	}
	if err != nil {
		d.say(failed, topic, "%v", err)
		return
	}
	switch n := pool.Nodes()[0]; {
	case !n.Healthy:
		d.say(failed, topic, "%s does not answer (%s): check the address, and that pveproxy runs", u, n.Error)
		return
	case n.Name == "":
		d.say(warning, topic, "%s answers, but not with Proxmox's web UI: check the address", u)
	default:
		d.say(ok, topic, "%s is node %s", u, n.Name)
	}
	if id := pool.Nodes()[0].Identity; id != "" {
		d.identities = append(d.identities, string(id))
	}
	d.nodes = append(d.nodes, node{u.String(), pool})
}

// listMembers returns the cluster's nodes by name. Proxmox shows them all to any token.
func listMembers(ctx context.Context, proxmox pve.Client) (map[string]pve.Params, error) {
	listed, err := pve.Get[[]pve.Params](ctx, proxmox, nil, "nodes")
	members := map[string]pve.Params{}
	for _, member := range listed {
		members[member["node"]] = member
	}
	return members, err
}

// checkCluster compares the members that each upstream lists. Two clusters may
// share names, but not certificates.
func (d *doctor) checkCluster(ctx context.Context) {
	const topic = "cluster"
	var first map[string]string
	for i, n := range d.nodes {
		listed, err := listMembers(ctx, d.proxmox(n))
		if err != nil {
			d.say(failed, topic, "%s does not answer for the token (%v): is it in the same cluster as %s?", n.url, err, d.nodes[0].url)
			return
		}
		members := map[string]string{}
		for name, member := range listed {
			members[name] = member["ssl_fingerprint"]
		}
		if i == 0 {
			first = members
		} else if !maps.Equal(first, members) {
			d.say(failed, topic, "%s and %s are not in one cluster: give each cluster its own pvegate", d.nodes[0].url, n.url)
			return
		}
	}
	d.say(ok, topic, "one cluster of %s: %s", status.Plural(len(first), "node"), strings.Join(slices.Sorted(maps.Keys(first)), ", "))
}
