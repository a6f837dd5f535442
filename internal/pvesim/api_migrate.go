package pvesim

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

type migration struct {
	*request
	target *Node
}

func (k *kind) migrate(r *request) (any, error) {
	m := migration{r, r.node(r.Params["target"])}
	switch m.target {
	case nil:
		return nil, die("no such cluster node '%s'", r.Params["target"])
	case r.host:
		return nil, badParam("target", "target is local node.")
	}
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
	for _, key := range m.localDisks(g) {
		from := storageOf(parseDrive(g.conf[key]).volid())
		to := m.storageFor(from)
		if _, err := r.store(m.target.name, to); err != nil {
			return nil, err
		}
		if err := r.require("/storage/"+to, "Datastore.AllocateSpace"); err != nil && to != from {
			return nil, err
		}
	}
	return r.fork(strings.TrimSuffix(k.taskPrefix, "m")+"migrate", strconv.Itoa(g.id), g.id, func(p *proc) error {
		return p.lockMigration(r.VMID, func() error { return m.lockAndRun(p, k) })
	})
}

// lockAndRun holds the lock file throughout. Only the log says that the guest was busy.
func (m migration) lockAndRun(p *proc, k *kind) error {
	var outcome error
	err := p.editGuest(k, m.VMID, func(g *guest) error {
		if err := g.checkLock(); err != nil {
			return err
		}
		if err := p.save(g, "lock", "migrate"); err != nil {
			return err
		}
		defer p.unlockConfig(g)
		outcome = m.run(p, g)
		return nil
	})
	if err != nil {
		p.logf("%s ERROR: migration aborted (duration 00:00:00): %v", time.Now().Format(time.DateTime), err)
		return die("migration aborted")
	}
	return outcome
}

// storageFor reads a map such as "a:b,c", where c takes the rest. "1" keeps every storage.
func (m migration) storageFor(id string) string {
	fallback := id
	for _, entry := range splitList(cmp.Or(m.Params["targetstorage"], m.Params["target-storage"])) {
		from, to, paired := strings.Cut(entry, ":")
		if paired && from == id {
			return to
		}
		if !paired && entry != "1" {
			fallback = entry
		}
	}
	return fallback
}

func (p *proc) localDisks(g *guest) (keys []string) {
	for _, key := range g.conf.disks(true) {
		if st := p.storage(storageOf(parseDrive(g.conf[key]).volid())); st != nil && !st.Shared {
			keys = append(keys, key)
		}
	}
	return keys
}

// run names a failure's cause in the log only. The exit status never does.
func (m migration) run(p *proc, g *guest) error {
	note := func(format string, args ...any) { p.logf(time.Now().Format(time.DateTime)+" "+format, args...) }
	note("starting migration of %s %d to node '%s'", g.noun, g.id, m.target.name)
	remote := &proc{Sim: p.Sim, host: m.target, user: p.user, task: p.task}
	next := g.conf
	var made []*Volume
	var old []string
	for _, key := range p.localDisks(g) {
		d := parseDrive(g.conf[key])
		v, err := m.send(remote, g, d, &made)
		if err != nil {
			note("ERROR: storage migration for '%s' to storage '%s' failed - %v", d.volid(), m.storageFor(storageOf(d.volid())), err)
			note("aborting phase 1 - cleanup resources")
			remote.cleanUp(made)
			return die("migration aborted")
		}
		note("volume '%s' is '%s' on the target", d.volid(), v.ID)
		next, old = next.with(key, d.at(v)), append(old, d.volid())
	}
	g.conf, g.node = next, m.target.name
	var problem error
	for _, volid := range old {
		if err := p.free(volid); err != nil {
			note("ERROR: removing local copy of '%s' failed - %v", volid, err)
			problem = die("migration problems")
		}
	}
	if problem == nil {
		note("migration finished successfully")
	}
	return problem
}

// send copies one disk. The target's lock is taken for a running VM, and on LVM:
// the other types receive a stopped guest's disk without it.
func (m migration) send(remote *proc, g *guest, d drive, made *[]*Volume) (*Volume, error) {
	_, source, err := m.volume(d.volid())
	if err != nil {
		return nil, err
	}
	live := g.running() && g.kind == qemu
	switch {
	case m.target.listener == nil:
		return nil, die("Can't connect to destination address using public key")
	case live && !m.on("with-local-disks") && !d.cloudInit():
		return nil, die("can't live migrate attached local disks without with-local-disks option")
	case source.base != nil && !live:
		return nil, die("can't migrate '%s' as it's a clone of '%s'", source.ID, volumeKey(source.base.ID))
	}
	st, err := m.store(m.target.name, m.storageFor(source.Storage))
	if err != nil {
		return nil, err
	}
	want := disk{owner: g.id, content: source.Content, size: source.Size, format: source.Format}
	if d.cloudInit() {
		want.name = cloudInitName(g.id)
	}
	var v *Volume
	if live || strings.HasPrefix(st.Type, "lvm") {
		v, err = remote.allocate(st, want)
	} else {
		v, err = st.put(want)
	}
	if err != nil {
		return nil, err
	}
	if source.isBase() {
		st.makeBase(v)
	}
	if *made = append(*made, v); d.cloudInit() {
		return v, nil
	}
	return v, remote.fill(st)
}

func migrationPreconditions(r *request) (any, error) {
	g, err := r.load(qemu, r.VMID)
	if err != nil {
		return nil, err
	}
	disks, nodes := []object{}, []string{}
	for _, key := range r.localDisks(g) {
		disks = append(disks, object{"drivename": key, "volid": parseDrive(g.conf[key]).volid()})
	}
	for _, n := range r.nodes {
		if n != r.host {
			nodes = append(nodes, n.name)
		}
	}
	return object{
		"running": flag(g.running()), "local_disks": disks, "allowed_nodes": nodes,
		"not_allowed_nodes": object{}, "local_resources": []string{}, "mapped-resources": []string{},
	}, nil
}
