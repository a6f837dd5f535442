package pvesim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

func (r *request) pool() (string, error) {
	name := r.Params["poolid"]
	if _, exists := r.access.pools[name]; !exists {
		return "", die("pool '%s' does not exist", name)
	}
	return name, nil
}

func (s *Sim) poolEntry(name string) object {
	out := object{"poolid": name}
	if comment := s.access.pools[name]; comment != "" {
		out["comment"] = comment
	}
	return out
}

func listPools(r *request) (any, error) {
	if r.has("poolid") {
		pool, err := readPool(r)
		return []any{pool}, err
	}
	out := []object{}
	for _, name := range slices.Sorted(maps.Keys(r.access.pools)) {
		if r.may("/pool/"+name, "Pool.Audit") {
			out = append(out, r.poolEntry(name))
		}
	}
	return out, nil
}

func readPool(r *request) (any, error) {
	name, err := r.pool()
	if err != nil {
		return nil, err
	}
	out, members := r.poolEntry(name), []object{}
	for _, g := range r.sortedGuests() {
		if g.pool == name && cmp.Or(r.Params["type"], g.name) == g.name {
			members = append(members, r.resource(g))
		}
	}
	out["members"] = members
	return out, nil
}

// withUserConfig runs a handler under the lock of the file that holds pools and ACLs. It waits in one of pvedaemon's workers.
func withUserConfig(failure string, run handler) handler {
	return func(r *request) (any, error) {
		return nil, failedTo(failure, r.lockCluster(userConfigLock, func() error {
			_, err := run(r)
			return err
		}))
	}
}

func (p *proc) addToPool(g *guest, pool string) error {
	if pool == "" {
		return nil
	}
	return failedTo(fmt.Sprintf("can't add VM %d to pool '%s'", g.id, pool), p.lockCluster(userConfigLock, func() error {
		g.pool = pool
		return nil
	}))
}

// removeAccess takes a guest out of its pool and drops its ACL. It takes the lock even if there is neither.
func (p *proc) removeAccess(g *guest) error {
	return failedTo(fmt.Sprintf("access permissions cleanup for VM %d failed", g.id), p.lockCluster(userConfigLock, func() error {
		delete(p.access.acl, vmPath(g.id))
		g.pool = ""
		return nil
	}))
}

func createPool(r *request) (any, error) {
	if name, err := r.pool(); err == nil {
		return nil, die("pool '%s' already exists", name)
	}
	r.access.pools[r.Params["poolid"]] = r.Params["comment"]
	return nil, nil
}

func updatePool(r *request) (any, error) {
	name, err := r.pool()
	if err != nil {
		return nil, err
	}
	var members []*guest
	for _, id := range splitList(r.Params["vms"]) {
		g := r.guests[parseVMID(id)]
		switch err := r.require("/vms/"+id, "Permissions.Modify", "VM.Allocate"); {
		case err != nil:
			return nil, err
		case g == nil, r.on("delete") && g.pool != name:
			return nil, die("VM %s is not a pool member", id)
		case r.on("delete"):
		case g.pool == name:
			return nil, die("VM %s is already a pool member", id)
		case g.pool != "" && !r.on("allow-move"):
			return nil, die("VM %s belongs already to pool '%s' and 'allow-move' is not set", id, g.pool)
		}
		members = append(members, g)
	}
	for _, g := range members {
		if g.pool = name; r.on("delete") {
			g.pool = ""
		}
	}
	if r.has("comment") {
		r.access.pools[name] = r.Params["comment"]
	}
	return nil, nil
}

func deletePool(r *request) (any, error) {
	name, err := r.pool()
	if err != nil {
		return nil, err
	}
	for _, g := range r.sortedGuests() {
		if g.pool == name {
			return nil, die("pool '%s' is not empty (contains VM %d)", name, g.id)
		}
	}
	delete(r.access.pools, name)
	delete(r.access.acl, "/pool/"+name)
	return nil, nil
}
