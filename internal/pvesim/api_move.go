package pvesim

import (
	"cmp"
	"fmt"
	"strconv"
)

// move serves move_disk and move_volume: to another storage, or to another guest.
func (k *kind) move(r *request) (any, error) {
	key := cmp.Or(r.Params["disk"], r.Params["volume"])
	problem := "both 'storage' and 'target-vmid' missing, either needs to be set"
	switch {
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

// moveMount locks the container's config in the call. Its task copies without the lock file.
func (r *request) moveMount(key string) (any, error) {
	err := r.editGuest(lxc, r.VMID, func(g *guest) error {
		if err := r.checkMove(g, key); err != nil {
			return err
		}
		return r.save(g, "lock", "disk")
	})
	if err != nil {
		return nil, err
	}
	g := r.guests[r.VMID]
	id, err := r.fork("move_volume", strconv.Itoa(g.id), g.id, func(p *proc) error {
		defer p.unlockConfig(g)
		return r.moveDisk(p, g, key)
	})
	if err != nil {
		r.unlockConfig(g)
	}
	return id, err
}

func (k *kind) moveTask() string {
	if k == lxc {
		return "move_volume"
	}
	return "qmmove"
}

func (r *request) checkMove(g *guest, key string) error {
	d, err := g.drive(key)
	if err := cmp.Or(r.checkWritable(g), err); err != nil {
		return err
	}
	if !d.hasDisk() {
		return die("you can't move a cdrom")
	}
	_, v, err := r.volume(d.volid())
	if err != nil {
		return err
	}
	st, err := r.store(r.host.name, r.Params["storage"])
	switch {
	case err != nil:
		return err
	case g.kind == lxc && g.running():
		return die("cannot move volumes of a running container")
	case g.kind == qemu && v.Storage == st.ID && cmp.Or(r.Params["format"], v.Format) == v.Format:
		return die("you can't move to the same storage with same format")
	case !st.holds(g.content):
		return badParam("storage", "storage '%s' does not support vm images", st.ID)
	}
	return nil
}

func (r *request) moveDisk(p *proc, g *guest, key string) error {
	d, storage := parseDrive(g.conf[key]), r.Params["storage"]
	_, v, err := p.volume(d.volid())
	if err != nil {
		return err
	}
	if g.kind == lxc {
		v, err = p.copyMount(v, g.id, storage)
	} else {
		p.logNew("copying volume '%s' from current storage '%s' to target storage '%s'", v.ID, v.Storage, storage)
		var made []*Volume
		job := diskClone{key: key, from: d, owner: g.id, storage: storage, format: r.Params["format"], mirror: g.running()}
		if v, err = p.cloneDisk(job, &made); err != nil {
			p.cleanUp(made)
			err = die("storage migration failed: %v", err)
		}
	}
	if err != nil {
		return err
	}
	if err := p.save(g, key, d.at(v)); err != nil {
		p.cleanUp([]*Volume{v})
		return err
	}
	if !r.on("delete") {
		g.addUnused(d.volid())
	} else {
		if g.kind == qemu {
			p.logNew("removing source volume '%s' after successful copy", d.volid())
		}
		if err := p.free(d.volid()); err != nil {
			p.logf("%v", err) // the task still ends OK
		}
	}
	if g.conf.template() {
		return p.convertDisks(g, key)
	}
	return nil
}

// reassign renames a disk for another guest on the node, under the storage's lock.
func (k *kind) reassign(r *request, key string) (any, error) {
	otherID := parseVMID(r.Params["target-vmid"])
	otherKey := cmp.Or(r.Params["target-disk"], r.Params["target-volume"], key)
	if err := r.require(vmPath(otherID), "VM.Config.Disk"); err != nil {
		return nil, err
	}
	if otherID == r.VMID {
		return nil, badParam("target-vmid", "must be different than source VMID to reassign disk")
	}
	var from, to *guest
	check := func() (err error) {
		if from, err = r.loadUnlocked(k, r.VMID); err != nil {
			return err
		}
		if to, err = r.loadUnlocked(k, otherID); err != nil {
			return err
		}
		if to.conf[otherKey] != "" {
			return die("Target disk key '%s' is already in use for VM '%d'", otherKey, otherID)
		}
		_, err = from.drive(key)
		return err
	}
	if err := check(); err != nil {
		return nil, err
	}
	id := fmt.Sprintf("%d-%s>%d-%s", r.VMID, key, otherID, otherKey)
	return r.fork(k.moveTask(), id, r.VMID, func(p *proc) error {
		return p.lockGuest(k, r.VMID, func() error {
			return p.lockGuest(k, otherID, func() error {
				if err := check(); err != nil {
					return err
				}
				return p.handOver(from, key, to, otherKey)
			})
		})
	})
}

func (p *proc) handOver(from *guest, key string, to *guest, toKey string) error {
	d := parseDrive(from.conf[key])
	st, old, err := p.volume(d.volid())
	if err != nil {
		return err
	}
	if err := p.alter(st); err != nil {
		return err
	}
	v, err := st.put(disk{owner: to.id, content: old.Content, size: old.Size, format: old.Format, base: old.base})
	if err != nil {
		return err
	}
	delete(st.volumes, volumeKey(old.ID))
	return cmp.Or(p.save(from, key, ""), p.save(to, toKey, d.at(v)))
}
