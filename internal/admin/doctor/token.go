package doctor

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pve"
)

// needs lists what a token for provisioning must have somewhere, and what goes wrong without it.
var needs = []struct {
	privilege string
	lacking   verdict
	effect    string
}{
	{"VM.Allocate", failed, "it cannot make or destroy guests"},
	{"Datastore.AllocateSpace", failed, "it cannot allocate disks"},
	{"VM.Clone", warning, "it cannot clone"},
	{"VM.Audit", warning, "pvegate cannot see which storages its clones use, and queues them all in one lane"},
	{"VM.Config.Disk", warning, "it cannot add or resize disks"},
	{"VM.PowerMgmt", warning, "it cannot start guests"},
	{"SDN.Use", warning, "it cannot make a guest that has a network device"},
	{"VM.Migrate", warning, "it cannot clone from one node's own disks to another node"},
}

func (d *doctor) checkToken(ctx context.Context) {
	const topic = "token"
	if d.Token == "" {
		d.say(skipped, topic, "set PVEGATE_TOKEN to check its privileges, the ID ranges and that all upstreams are one cluster")
		return
	}
	if len(d.nodes) == 0 {
		d.say(skipped, topic, "it is sent only to a Proxmox that answers and is verified")
		return
	}
	proxmox := d.proxmox(d.nodes[0])
	name := proxmox.Credential.Name()
	paths, err := pve.Get[privileges](ctx, proxmox, nil, "access", "permissions")
	if pve.StatusOf(err) == http.StatusUnauthorized {
		d.say(failed, topic, "%s does not accept %s: check its secret, and that it has not expired", d.nodes[0].url, name)
		return
	} else if err != nil {
		d.say(failed, topic, "cannot read the privileges of %s: %v", name, err)
		return
	}
	d.accepted, d.privileges = &proxmox, paths
	if d.members, err = listMembers(ctx, proxmox); err != nil {
		d.say(skipped, templates, "cannot list the nodes: %v", err)
	}
	d.judgePrivileges(name, paths)
	d.checkRanges(ctx, proxmox, paths["/"].Has("Sys.Audit"))
	if d.Remote() {
		d.say(skipped, "cluster", "run this on pvegate's host to check its own ID ranges, and that all upstreams are one cluster")
		return
	}
	d.checkCluster(ctx)
}

func (d *doctor) judgePrivileges(name string, paths privileges) {
	const topic = "token"
	if len(paths) == 0 {
		d.say(failed, topic, "%s has no privilege: with privilege separation, grant the roles to the token as well as to its user", name)
		return
	}
	complete := true
	for _, need := range needs {
		if need.privilege == "VM.Migrate" && len(d.members) < 2 {
			continue
		}
		if !slices.ContainsFunc(slices.Collect(maps.Values(paths)), func(held pve.Params) bool { return held.Has(need.privilege) }) {
			complete = false
			d.say(need.lacking, topic, "%s has %s nowhere, so %s", name, need.privilege, need.effect)
		}
	}
	if complete {
		d.say(ok, topic, "%s may clone, start and destroy guests", name)
	}
}

func (d *doctor) checkRanges(ctx context.Context, proxmox pve.Client, auditor bool) {
	const topic = "IDs"
	var datacenter limits.Span
	var ids []int
	var err error
	if datacenter.From, datacenter.To, err = proxmox.IDRange(ctx); err == nil {
		ids, err = proxmox.VisibleIDs(ctx)
	}
	if err != nil {
		d.say(failed, topic, "cannot read the datacenter's range and its guests: %v", err)
		return
	}
	if !auditor {
		d.say(warning, topic, "without Sys.Audit on /, the token cannot read the datacenter's range: if one is set, repeat it in --id-range")
	}
	guests := map[int]bool{}
	for _, id := range ids {
		guests[id] = true
	}
	d.judgeRange("the range", d.Settings.IDs, datacenter, guests)
	policy, ofTeam := limits.Policy{IDs: d.Settings.IDs, Callers: d.Settings.Callers}, map[string]limits.Range{}
	for member, team := range policy.Callers {
		if team.IDs.Span != (limits.Span{}) || team.IDs.Exclude != nil {
			ofTeam[team.Name] = policy.RangeOf(member)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(ofTeam)) {
		d.judgeRange("the range of "+name, ofTeam[name], datacenter, guests)
	}
}

func (d *doctor) judgeRange(name string, r limits.Range, datacenter limits.Span, guests map[int]bool) {
	const topic = "IDs"
	bounds := r.Bounds(datacenter)
	if bounds.From > bounds.To {
		d.say(failed, topic, "%s, %s, lies outside the datacenter's, %s: change one of them", name, r.Span, datacenter)
		return
	}
	if r.Span != (limits.Span{}) && bounds != r.Span {
		d.say(warning, topic, "%s, %s, is cut short by the datacenter's, %s", name, r.Span, datacenter)
	}
	if !bounds.Countable() {
		d.say(ok, topic, "%s is %s", name, bounds)
		return
	}
	all, free := core.NewState().At(time.Time{}, new(limits.Default())).IDs().Offerable(r, bounds, guests)
	v := ok
	if free == 0 {
		v = failed
	} else if ids.NearlyUsedUp(all, free) {
		v = warning
	}
	d.say(v, topic, "%s, %s, has at most %d of %s free", name, bounds, free, status.Plural(all, "ID"))
}
