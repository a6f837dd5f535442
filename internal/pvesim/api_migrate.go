package pvesim

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// migrate checks in the order of migrate_vm in Proxmox's API2/Qemu.pm and API2/LXC.pm.
// A container's lock and storages are checked only in its task.
func (k *kind) migrate(r *request) (any, error) {
	target := r.node(r.Params["target"])
	if err := r.checkMigrationTarget(target); err != nil {
		return nil, err
	}
	for _, key := range []string{"force", "migration_type", "migration_network"} {
		if value := r.Params[key]; value != "" && value != "0" && r.user != rootUser {
			return nil, badParam(key, "Only root may use this option.")
		}
	}
	g, err := r.loadToMigrate(k)
	if err != nil {
		return nil, err
	}
	m := r.newMigration(k)
	m.target = target
	if m.storages, err = r.checkStorageMap(k, target); err != nil {
		return nil, err
	}
	if k == qemu && len(m.storages.targets()) == 0 {
		if err := r.checkStoragesOn(target, g.conf); err != nil {
			return nil, err
		}
	}
	if r.underHA(k) {
		return r.haMigrate(k, r.VMID, target)
	}
	return m.start(r.proc, m.move)
}

func (r *request) checkMigrationTarget(target *Node) error {
	switch {
	case target == r.host:
		return badParam("target", "target is local node.")
	case !r.host.quorate():
		return errNoQuorum
	case target == nil:
		return die("no such cluster node '%s'", r.Params["target"])
	}
	return nil
}

func (r *request) loadToMigrate(k *kind) (*guest, error) {
	g, err := r.load(k, r.VMID)
	switch {
	case err != nil:
		return nil, err
	case k == qemu && g.checkLock() != nil:
		return nil, g.checkLock()
	case g.running() && k == qemu && !r.on("online"):
		return nil, die("can't migrate running VM without --online")
	case g.running() && k == lxc && !r.on("online") && !r.on("restart"):
		return nil, die("can't migrate running container without --online or --restart")
	}
	return g, nil
}

func (r *request) newMigration(k *kind) *migration {
	return &migration{
		kind: k, vmid: r.VMID, online: r.on("online") && r.runs(k, r.VMID), restart: r.on("restart"),
		withLocalDisks: r.on("with-local-disks"), force: r.on("force"),
	}
}

// start forks the migration's task.
func (m *migration) start(p *proc, move func() error) (string, error) {
	return p.fork(strings.TrimSuffix(m.kind.taskPrefix, "m")+"migrate", strconv.Itoa(m.vmid), m.vmid, func(p *proc) error {
		m.proc = p
		return p.lockMigration(m.vmid, func() error { return m.run(move) })
	})
}

// checkStorageMap checks every storage that the map names, even one that no disk will go to.
func (r *request) checkStorageMap(k *kind, target *Node) (storageMap, error) {
	key, content := "targetstorage", "vm images"
	if k == lxc {
		key, content = "target-storage", "CT rootdirs"
	}
	m, err := parseStorageMap(r.Params[key])
	if err != nil {
		return m, badParam(key, "failed to parse storage map: %v\n", err)
	}
	if len(m.targets()) == 0 {
		return m, nil
	}
	if err := r.require(vmPath(r.VMID), "VM.Config.Disk"); err != nil {
		return m, err
	}
	for _, id := range m.targets() {
		st, err := r.store(target.name, id)
		if err := cmp.Or(err, r.require("/storage/"+id, "Datastore.AllocateSpace")); err != nil {
			return m, err
		}
		if !st.holds(k.content) {
			return m, die("storage '%s' does not support %s", id, content)
		}
	}
	return m, nil
}

// checkStoragesOn refuses a VM that has a drive on a storage that the node lacks.
func (p *proc) checkStoragesOn(target *Node, c conf) error {
	for _, volid := range c.driveVolumes() {
		if _, err := p.store(p.host.name, storageOf(volid)); err != nil {
			return err
		}
		if err := p.checkTakes(target, storageOf(volid), volid, contentOf(qemu, volid)); err != nil {
			return err
		}
	}
	return nil
}

func (p *proc) checkTakes(target *Node, storage, volid, content string) error {
	st, err := p.store(target.name, storage)
	if err == nil && !st.holds(content) {
		return die("%s: content type '%s' is not available on storage '%s'", volid, content, storage)
	}
	return err
}

// migrationPreconditions ignores its target parameter, as Proxmox does. It judges a node only by
// whether it has the VM's storages, so a linked clone or a local ISO still shows it as allowed.
func migrationPreconditions(r *request) (any, error) {
	g, err := r.loadUnlocked(qemu, r.VMID)
	if err != nil {
		return nil, err
	}
	disks, allowed, notAllowed := []object{}, []string{}, object{}
	for _, use := range r.localUses(g) {
		disks = append(disks, use.entry())
	}
	for _, n := range r.nodes {
		switch missing := r.storagesMissingOn(n, g.conf); {
		case n == r.host:
		case len(missing) > 0:
			notAllowed[n.name] = object{"unavailable_storages": missing}
		default:
			allowed, notAllowed[n.name] = append(allowed, n.name), object{}
		}
	}
	out := object{
		"running": flag(g.running()), "local_disks": disks, "allowed_nodes": allowed, "not_allowed_nodes": notAllowed,
		"local_resources": g.conf.localDevices(), "mapped-resources": []string{}, "mapped-resource-info": object{}, "has-dbus-vmstate": 1,
	}
	if r.underHA(qemu) {
		out["dependent-ha-resources"] = []string{}
	}
	return out, nil
}

func (s *Sim) localUses(g *guest) []*volumeUse {
	return slices.DeleteFunc(g.volumeUses(), func(use *volumeUse) bool {
		st := s.storage(storageOf(use.volid))
		return use.shared || st != nil && st.Shared
	})
}

func (s *Sim) storagesMissingOn(n *Node, c conf) (ids []string) {
	for _, volid := range c.driveVolumes() {
		if st := s.storage(storageOf(volid)); st != nil && !st.on(n.name) {
			ids = append(ids, st.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
