package pvesim

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"
)

var snapshotName = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_-]{1,39}$`)

// snapshot returns a snapshot, which is a config with a few more options.
func (g *guest) snapshot(name string) (conf, error) {
	if snap := g.snapshots[name]; snap != nil {
		return snap, nil
	}
	return nil, die("snapshot '%s' does not exist", name)
}

// withoutSnapshotOptions leaves what a clone or a rollback takes from a snapshot.
func (c conf) withoutSnapshotOptions() conf {
	return c.with("parent", "").with("snaptime", "").with("snapstate", "").with("vmstate", "")
}

func (k *kind) listSnapshots(r *request) (any, error) {
	g, err := r.load(k, r.VMID)
	if err != nil {
		return nil, err
	}
	var out []object
	add := func(entry object, c conf) {
		for _, key := range []string{"parent", "snapstate"} {
			if c[key] != "" {
				entry[key] = c[key]
			}
		}
		out = append(out, entry)
	}
	for _, name := range slices.Sorted(maps.Keys(g.snapshots)) {
		snap := g.snapshots[name]
		entry := object{"name": name, "snaptime": snap.number("snaptime", 0), "description": snap["description"]}
		if k == qemu {
			entry["vmstate"] = flag(snap["vmstate"] != "")
		}
		add(entry, snap)
	}
	add(object{"name": "current", "description": "You are here!", "digest": g.conf.digest(), "running": flag(g.running())}, g.conf)
	return out, nil
}

func (k *kind) readSnapshot(r *request) (any, error) {
	g, err := r.load(k, r.VMID)
	if err != nil {
		return nil, err
	}
	snap, err := g.snapshot(r.Params["snapname"])
	return k.typedConfig(snap), err
}

func (k *kind) describeSnapshot(r *request) (any, error) {
	if !r.has("description") {
		return nil, nil
	}
	return nil, r.editGuest(k, r.VMID, func(g *guest) error {
		snap, err := g.snapshot(r.Params["snapname"])
		if err := cmp.Or(g.checkLock(), err, r.write(g, g.conf)); err != nil {
			return err
		}
		g.snapshots[r.Params["snapname"]] = snap.with("description", r.Params["description"])
		return nil
	})
}

// stateStorage is where a VM's memory goes: a shared storage of its disks before a local one, and files before blocks.
func (p *proc) stateStorage(g *guest) string {
	var shared, local string
	for _, key := range g.conf.disks(false) {
		st, chosen := p.storage(storageOf(parseDrive(g.conf[key]).volid())), &local
		if st == nil {
			continue
		}
		if st.Shared {
			chosen = &shared
		}
		if *chosen == "" || st.files() {
			*chosen = st.ID
		}
	}
	return cmp.Or(g.conf["vmstatestorage"], shared, local, "local")
}

func (p *proc) allocateState(g *guest, storage, name string) (*Volume, error) {
	st, err := p.store(g.node, storage)
	if err != nil {
		return nil, err
	}
	size := (2*g.conf.number("memory", 512) + 500) << 20
	return p.allocate(st, disk{owner: g.id, content: "images", size: size, name: fmt.Sprintf("vm-%d-state-%s", g.id, name)})
}

func (p *proc) checkSnapshotFeature(c conf) error {
	for _, key := range c.disks(false) {
		d := parseDrive(c[key])
		st, v, err := p.volume(d.volid())
		if !d.cloudInit() && (err != nil || st.files() && v.Format != "qcow2" || st.Type == "lvm" && !st.VolumeChains) {
			return die("snapshot feature is not available")
		}
	}
	return nil
}

// snapshotDisks takes, deletes or restores each disk's snapshot. Only LVM's volume chains need the storage's lock.
func (p *proc) snapshotDisks(c conf, announce func(key, volid string)) error {
	for _, key := range c.disks(false) {
		d := parseDrive(c[key])
		st, _, err := p.volume(d.volid())
		if err != nil || d.cloudInit() {
			continue
		}
		if announce != nil {
			announce(key, d.volid())
		}
		if st.Type == "lvm" {
			if err := p.alter(st); err != nil {
				return err
			}
		}
	}
	return p.mainStep(p.timings.Load().Snapshot)
}

// createSnapshot holds the lock file only to begin and to commit. Between those, the config's lock keeps others out.
func (k *kind) createSnapshot(r *request) (any, error) {
	name := r.Params["snapname"]
	switch {
	case !snapshotName.MatchString(name):
		return nil, badParam("snapname", "invalid format - invalid configuration ID '%s'\n", name)
	case name == "current", k == qemu && name == "pending", k == lxc && name == "vzdump":
		return nil, die("unable to use snapshot name '%s' (reserved name)", name)
	}
	if _, err := r.load(k, r.VMID); err != nil && k == qemu {
		return nil, err
	}
	return r.fork(k.taskPrefix+"snapshot", strconv.Itoa(r.VMID), r.VMID, func(p *proc) error {
		if err := p.editGuest(k, r.VMID, func(g *guest) error { return r.prepareSnapshot(p, g, name) }); err != nil {
			return err
		}
		g := p.guests[r.VMID]
		if err := p.fillSnapshot(g, g.snapshots[name]); err != nil {
			p.logf("snapshot create failed: starting cleanup")
			if _, state, missing := p.volume(g.snapshots[name]["vmstate"]); missing == nil {
				p.cleanUp([]*Volume{state})
			}
			delete(g.snapshots, name)
			p.unlockConfig(g)
			return die("%v\n", err)
		}
		return p.lockGuest(k, g.id, func() error {
			if err := p.write(g, g.conf.with("lock", "").with("parent", name)); err != nil {
				return err
			}
			g.snapshots[name] = g.snapshots[name].with("snapstate", "")
			return nil
		})
	})
}

func (r *request) prepareSnapshot(p *proc, g *guest, name string) error {
	switch {
	case g.conf.template():
		return die("you can't take a snapshot if it's a template")
	case g.checkLock() != nil:
		return g.checkLock()
	case g.snapshots[name] != nil:
		return die("snapshot name '%s' already used", name)
	}
	if err := p.checkSnapshotFeature(g.conf); err != nil {
		return err
	}
	snap := g.conf.with("description", r.Params["description"]).with("snapstate", "prepare")
	snap["snaptime"] = strconv.FormatInt(time.Now().Unix(), 10)
	if r.on("vmstate") && g.running() {
		state, err := p.allocateState(g, p.stateStorage(g), name)
		if err != nil {
			return err
		}
		snap["vmstate"] = state.ID
	}
	if err := p.save(g, "lock", "snapshot"); err != nil {
		return err
	}
	if g.snapshots == nil {
		g.snapshots = map[string]conf{}
	}
	g.snapshots[name] = snap
	return nil
}

func (p *proc) fillSnapshot(g *guest, snap conf) error {
	if state := snap["vmstate"]; state != "" {
		p.logf("saving VM state and RAM using storage '%s'", storageOf(state))
		if err := p.fill(p.mustStore(g.node, storageOf(state))); err != nil {
			return err
		}
		p.logf("completed saving the VM state in 1s, saved %s", humanSize(g.conf.number("memory", 512)<<20))
	}
	return p.snapshotDisks(snap, func(key, volid string) {
		if g.kind == qemu {
			p.logf("snapshotting 'drive-%s' (%s)", key, volid)
		}
	})
}
