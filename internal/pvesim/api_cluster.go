package pvesim

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	nodeCPUs     = 64
	nodeMemory   = 1 << 40
	storageBytes = 1 << 46
)

// idRange is the datacenter's next-id option. A zero bound is unset.
type idRange struct{ lower, upper int }

// SetNextIDRange sets the datacenter's next-id range. The upper bound is excluded.
func (s *Sim) SetNextIDRange(lower, upper int) {
	s.mu.Lock()
	defer s.unlock()
	s.nextID = idRange{lower, upper}
}

func nextID(r *request) (any, error) {
	guests := r.knownGuests()
	if r.VMID != 0 {
		if guests[r.VMID] != nil && !strings.HasSuffix(r.Params["vmid"], "\n") {
			return nil, badParam("vmid", "VM %d already exists", r.VMID)
		}
		return r.Params["vmid"], nil
	}
	lower, upper := cmp.Or(r.nextID.lower, 100), cmp.Or(r.nextID.upper, 1_000_000)
	for id := lower; id < upper; id++ {
		if guests[id] == nil {
			return strconv.Itoa(id), nil
		}
	}
	return nil, die("unable to get any free VMID in range [%d, %d]", lower, upper)
}

func readOptions(r *request) (any, error) {
	out := object{"allowed-tags": []string{}}
	if !r.may("/", "Sys.Audit") {
		return out, nil
	}
	out["description"], out["mac_prefix"] = "", "BC:24:11"
	bounds := object{}
	for key, id := range map[string]int{"lower": r.nextID.lower, "upper": r.nextID.upper} {
		if id != 0 {
			bounds[key], out["next-id"] = strconv.Itoa(id), bounds
		}
	}
	return out, nil
}

func writeOptions(r *request) (any, error) {
	if slices.Contains(splitList(r.Params["delete"]), "next-id") {
		r.nextID = idRange{}
	}
	if r.has("next-id") {
		p := props(strings.Split(r.Params["next-id"], ","))
		r.nextID = idRange{parseVMID(p.get("lower")), parseVMID(p.get("upper"))}
	}
	return nil, nil
}

// reportGuests is pvestatd, from which /cluster/resources has its names and states.
func (s *Sim) reportGuests() {
	p := &proc{Sim: s}
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		timings := s.timings.Load()
		if p.block(s.retimed.next(), cmp.Or(timings.ResourceLag, forever)) != nil {
			return
		}
		if s.timings.Load() == timings { // If not, UpdateTimings has just reported.
			s.reportNow()
		}
	}
}

func (s *Sim) reportNow() {
	clear(s.reported)
	for id, g := range s.guests {
		s.reported[id] = g.report()
	}
}

func (p *proc) resource(g *guest) object {
	last, known := p.reported[g.id]
	if p.timings.Load().ResourceLag == 0 {
		last, known = g.report(), true
	}
	out := object{"vmid": g.id, "status": "unknown"}
	if known && p.host.sees(p.node(g.node)) {
		out = g.usage(last, "maxcpu")
		out["template"], out["diskread"], out["diskwrite"] = flag(last.conf.template()), 0, 0
	}
	out["id"], out["type"], out["node"] = g.name+"/"+strconv.Itoa(g.id), g.name, g.node
	return g.label(out)
}

func listResources(r *request) (any, error) {
	wants := func(name string) bool { return !r.has("type") || r.Params["type"] == name }
	out := []object{}
	for _, pool := range slices.Sorted(maps.Keys(r.access.pools)) {
		if wants("pool") && r.may("/pool/"+pool, "Pool.Audit") {
			out = append(out, object{"id": "/pool/" + pool, "type": "pool", "pool": pool})
		}
	}
	if wants("vm") {
		for _, g := range r.sortedGuests() {
			if !r.may(vmPath(g.id), "VM.Audit") {
				continue
			}
			entry := r.resource(g)
			if g.pool != "" && r.may("/pool/"+g.pool, "Pool.Audit") {
				entry["pool"] = g.pool
			}
			if h := r.configured(g.kind, g.id); h != nil {
				entry["hastate"] = h.shownState()
			}
			out = append(out, entry)
		}
	}
	for _, n := range r.nodes {
		if wants("node") {
			out = append(out, r.nodeEntry(n))
		}
	}
	if wants("storage") {
		out = append(out, r.storageResources()...)
	}
	return out, nil
}

// storageResources needs Datastore.Audit, while the other lists of storages accept Datastore.AllocateSpace too.
func (r *request) storageResources() (out []object) {
	for _, cfg := range r.storages {
		for _, n := range r.nodes {
			if !cfg.on(n.name) || !r.may("/storage/"+cfg.ID, "Datastore.Audit") {
				continue
			}
			entry := object{
				"id": "storage/" + n.name + "/" + cfg.ID, "type": "storage", "storage": cfg.ID, "node": n.name, "status": "unknown",
				"plugintype": cfg.Type, "content": cfg.Content, "shared": flag(cfg.Shared),
			}
			if st := r.mustStore(n.name, cfg.ID); r.host.sees(n) {
				entry["status"], entry["disk"], entry["maxdisk"] = "available", st.capacity()-st.available(), st.capacity()
			}
			out = append(out, entry)
		}
	}
	return out
}

func (r *request) nodeEntry(n *Node) object {
	out := object{"id": "node/" + n.name, "type": "node", "node": n.name, "status": "offline"}
	if !r.host.sees(n) {
		return out
	}
	out["status"], out["level"] = "online", ""
	if r.may("/nodes/"+n.name, "Sys.Audit") {
		maps.Copy(out, object{
			"cpu": 0, "maxcpu": nodeCPUs, "mem": 0, "maxmem": int64(nodeMemory), "disk": 0, "maxdisk": int64(storageBytes),
			"uptime": int(time.Since(n.booted).Seconds()),
		})
	}
	return out
}

func listNodes(r *request) (any, error) {
	var out []object
	for _, n := range r.nodes {
		entry := r.nodeEntry(n)
		entry["ssl_fingerprint"] = n.fingerprint
		out = append(out, entry)
	}
	return out, nil
}

func clusterStatus(r *request) (any, error) {
	var out []object
	clustered := flag(len(r.nodes) > 1)
	if clustered == 1 {
		out = append(out, object{
			"id": "cluster", "type": "cluster", "name": "simulated", "nodes": len(r.nodes), "quorate": flag(r.host.quorate()), "version": 1,
		})
	}
	for i, n := range r.nodes {
		out = append(out, object{
			"id": "node/" + n.name, "type": "node", "name": n.name, "nodeid": i + clustered, "ip": n.ip(), "level": "",
			"online": flag(r.host.sees(n)), "local": flag(n == r.host),
		})
	}
	return out, nil
}

func (s *Sim) version() (release, version string) {
	if s.old {
		return "8.3", "8.3.0"
	}
	return "9.2", "9.2.11"
}

func readVersion(r *request) (any, error) {
	release, version := r.version()
	return object{"release": release, "version": version, "repoid": "00000000"}, nil
}

func nodeStatus(r *request) (any, error) {
	_, version := r.version()
	space := func(total int64) object { return object{"total": total, "used": 0, "free": total} }
	return object{
		"uptime": int(time.Since(r.host.booted).Seconds()), "cpu": 0, "wait": 0, "idle": 0, "loadavg": []string{"0.00", "0.00", "0.00"},
		"memory": space(nodeMemory), "swap": space(0), "rootfs": space(storageBytes), "ksm": object{"shared": 0},
		"pveversion": "pve-manager/" + version + "/00000000", "kversion": "Linux",
		"cpuinfo": object{"cpus": nodeCPUs, "cores": nodeCPUs, "sockets": 1, "model": "Simulated", "mhz": "3000.000", "user_hz": 100, "hvm": "1", "flags": ""},
	}, nil
}
