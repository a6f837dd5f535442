package pvesim

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// createReplication records a job, which never runs. HoldMigrationLock stands in for a run.
func createReplication(r *request) (any, error) {
	id := r.Params["id"]
	number, _, paired := strings.Cut(id, "-")
	vmid := parseVMID(number)
	if !paired || vmid == 0 {
		return nil, badParam("id", "invalid format - invalid replication job id '%s'\n", id)
	}
	g, target := r.guests[vmid], r.Params["target"]
	switch err := r.require(vmPath(vmid), "VM.Replicate"); {
	case err != nil:
		return nil, err
	case g == nil:
		return nil, die("Guest '%d' does not exist.", vmid)
	case r.node(target) == nil:
		return nil, die("Target '%s' does not exist.", target)
	case cmp.Or(r.Params["source"], g.node) != g.node:
		return nil, die("Source '%s' does not match current node of guest '%d' (%s)", r.Params["source"], vmid, g.node)
	case target == g.node:
		return nil, die("Source and target must not be identical")
	}
	if err := r.checkReplicable(g); err != nil {
		return nil, err
	}
	if r.replications[id] != 0 {
		return nil, die("replication job '%s' already exists", id)
	}
	r.replications[id] = vmid
	return nil, nil
}

func (s *Sim) checkReplicable(g *guest) error {
	found := false
	for _, key := range g.conf.disks(true) {
		d := parseDrive(g.conf[key])
		switch st := s.storage(storageOf(d.volid())); {
		case st == nil || st.Shared || d.cloudInit() || d.get("replicate") == "0":
		case st.Type != "zfspool":
			return die("missing replicate feature on volume '%s'", d.volid())
		default:
			found = true
		}
	}
	if !found {
		return die("No replicatable volumes found")
	}
	return nil
}

func (s *Sim) checkNotReplicated(vmid int) error {
	for _, id := range slices.Sorted(maps.Keys(s.replications)) {
		if s.replications[id] == vmid {
			return die("There is a replication job '%s' for guest '%d' - Please remove that first.", id, vmid)
		}
	}
	return nil
}
