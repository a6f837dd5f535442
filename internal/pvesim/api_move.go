package pvesim

import (
	"cmp"
	"strconv"
)

// move serves move_disk and move_volume: to another storage, or to another guest.
func (k *kind) move(r *request) (any, error) {
	key := cmp.Or(r.Params["disk"], r.Params["volume"])
	problem := "both 'storage' and 'target-vmid' missing, either needs to be set"
	switch {
	case r.has("storage") && r.has("target-vmid") && k == lxc:
		return nil, die("either set storage or target-vmid, but not both")
	case r.has("storage") && r.has("target-vmid"):
		problem = "either set 'storage' or 'target-vmid', but not both"
	case r.has("target-vmid"):
		return k.reassign(r, key)
	case r.has("storage"):
		if err := r.require("/storage/"+r.Params["storage"], "Datastore.AllocateSpace"); err != nil {
			return nil, err
		}
		if k == lxc {
			return r.moveMount(key)
		}
		check := func(g *guest) error { return r.checkMove(g, key) }
		return r.forkLocked(k, k.moveTask(), check, func(p *proc, g *guest) error { return r.moveDisk(p, g, key) })
	}
	return nil, badParams(map[string]string{"storage": problem, "target-vmid": problem})
}

func (k *kind) moveTask() string {
	if k == lxc {
		return "move_volume"
	}
	return "qmmove"
}

var errModified = die("detected modified configuration - file changed by other user? Try again.")

func (r *request) checkUnmodified(g *guest) error {
	if digest := r.Params["digest"]; digest != "" && digest != g.conf.digest() {
		return errModified
	}
	return nil
}

func (r *request) checkMove(g *guest, key string) error {
	d, err := g.drive(key)
	if err := cmp.Or(g.checkLock(), r.checkUnmodified(g), err); err != nil {
		return err
	}
	if !d.hasDisk() {
		return die("you can't move a cdrom")
	}
	_, v, err := r.volume(d.volid())
	if err != nil {
		return err
	}
	if v.Storage == r.Params["storage"] && cmp.Or(r.Params["format"], v.Format) == v.Format {
		return die("you can't move to the same storage with same format")
	}
	st, err := r.store(r.host.name, r.Params["storage"])
	switch {
	case err != nil:
		return err
	case !st.holds("images"):
		return badParam("storage", "storage '%s' does not support vm images", st.ID)
	case r.on("delete") && g.inSnapshot(v.ID):
		return die("you can't move a disk with snapshots and delete the source")
	}
	return nil
}

// moveDisk ends OK even if it cannot free the source, which is then in no config.
func (r *request) moveDisk(p *proc, g *guest, key string) error {
	old := parseDrive(g.conf[key]).volid()
	p.logNew("copying volume '%s' from current storage '%s' to target storage '%s'", old, storageOf(old), r.Params["storage"])
	var made []*Volume
	if err := r.replaceDisk(p, g, key, &made); err != nil {
		p.cleanUp(made)
		return die("storage migration failed: %v", asSignal(err))
	}
	if r.on("delete") {
		p.logNew("removing source volume '%s' after successful copy", old)
		if err := p.free(old); err != nil {
			p.logf("%v", err)
		}
	}
	return nil
}

func (r *request) replaceDisk(p *proc, g *guest, key string, made *[]*Volume) error {
	d := parseDrive(g.conf[key])
	if g.inSnapshot(d.volid()) {
		p.logf("moving disk with snapshots, snapshots will not be moved!")
	}
	job := diskClone{key: key, from: d, owner: g.id, storage: r.Params["storage"], format: r.Params["format"], mirror: g.running() && isDrive(key)}
	v, err := p.cloneDisk(job, made)
	if err != nil {
		return err
	}
	if d.cloudInit() && !r.on("delete") { // a cloud-init volume is never kept as unused
		p.logf("found unused cloudinit disk '%s', removing it", d.volid())
		if err := p.free(d.volid()); err != nil {
			return err
		}
	}
	if st := p.mustStore(g.node, v.Storage); g.conf.template() && isDrive(key) && !d.cloudInit() && st.Type != "lvm" {
		if err := p.alter(st); err != nil {
			return err
		}
		st.makeBase(v)
	}
	value := d.at(v)
	if !isDrive(key) {
		value = v.ID
	}
	if err := p.save(g, key, value); err != nil {
		return err
	}
	if !r.on("delete") && !d.cloudInit() {
		p.logNew("adding source volume '%s' as '%s' to config", d.volid(), g.addUnused(d.volid()))
	}
	return nil
}

// moveMount locks the container's config in the call. Its task copies without the lock
// file, and is the first to look at the target storage.
func (r *request) moveMount(key string) (any, error) {
	err := r.editGuest(lxc, r.VMID, func(g *guest) error {
		d, missing := g.drive(key)
		switch {
		case g.checkLock() != nil:
			return g.checkLock()
		case g.running():
			return die("cannot move volumes of a running container")
		case family(key) == "unused#":
			return die("cannot move volume '%s', only configured volumes can be moved to another storage", key)
		case missing != nil:
			return missing
		case r.on("delete") && g.inSnapshot(d.volid()):
			return die("you can't move a volume with snapshots and delete the source")
		case r.checkUnmodified(g) != nil:
			return r.checkUnmodified(g)
		}
		return r.save(g, "lock", "disk")
	})
	if err != nil {
		return nil, err
	}
	g := r.guests[r.VMID]
	id, err := r.fork("move_volume", strconv.Itoa(g.id), g.id, func(p *proc) error {
		defer p.unlockConfig(g)
		return r.replaceMount(p, g, key)
	})
	if err != nil {
		r.unlockConfig(g)
	}
	return id, err
}

// replaceMount keeps the source as unused if it cannot free it, and ends OK.
func (r *request) replaceMount(p *proc, g *guest, key string) error {
	d := parseDrive(g.conf[key])
	_, source, err := p.volume(d.volid())
	if err != nil {
		return err
	}
	v, err := p.copyMount(source, g.id, r.Params["storage"])
	if err != nil {
		return err
	}
	if st := p.mustStore(g.node, v.Storage); g.conf.template() {
		if err = p.alter(st); err == nil {
			st.makeBase(v)
		}
	}
	if err == nil {
		err = p.save(g, key, d.at(v))
	}
	if err != nil {
		p.cleanUp([]*Volume{v})
		return err
	}
	if r.on("delete") {
		if err = p.free(d.volid()); err == nil {
			return nil
		}
		p.logf("%v", err)
	}
	g.addUnused(d.volid())
	return nil
}
