package pvesim

import (
	"cmp"
	"strconv"
)

// cloneCT, unlike a VM's clone, takes the new ID before it replies. It also marks
// the source as locked, so a second clone of one container fails at once.
func cloneCT(r *request) (any, error) {
	c := newCloning(r)
	if err := c.checkDestination(lxc); err != nil {
		return nil, err
	}
	source, err := r.setLock(lxc, r.VMID, "disk")
	if err != nil {
		return nil, err
	}
	from, missing := c.origin(source)
	g, _, err := r.claim(lxc, r.NewID, false)
	if err == nil {
		r.cloneFirewall(r.VMID, r.NewID)
		err = cmp.Or(missing, c.checkCT(source, from))
		if err != nil {
			delete(r.firewalls, g.id)
			r.removeGuest(g)
		}
	}
	if err != nil {
		source.set("lock", "")
		return nil, err
	}
	g.conf = c.inherit(lxc, from).with("lock", "create")
	running := source.running()
	g.madeBy, err = r.fork("vzclone", strconv.Itoa(r.VMID), r.NewID, func(p *proc) error {
		p.logNew("creating a clone of container %d with ID %d", r.VMID, r.NewID)
		if source.running() != running {
			return die("unexpected state change") // both configs stay locked
		}
		var made []*Volume
		err := c.cloneMounts(p, from, g, &made)
		if err == nil {
			err = p.addToPool(g, c.Params["pool"])
		}
		p.unlockConfig(source)
		if err != nil {
			return p.abandonClone(g, made, err)
		}
		c.complete(g)
		return nil
	})
	return g.madeBy, err
}

// setLock writes a lock into a guest's config, unless it has one.
func (p *proc) setLock(k *kind, id int, lock string) (g *guest, err error) {
	err = p.lockGuest(k, id, func() error {
		if g, err = p.loadUnlocked(k, id); err == nil {
			err = p.save(g, "lock", lock)
		}
		return err
	})
	return g, err
}

// checkCT judges a clone to another node by the storages that it goes to, and not by those that it comes from.
func (c cloning) checkCT(source *guest, from conf) error {
	if err := c.checkLinkedParams(from); err != nil {
		return err
	}
	full, shared := c.full(from), true
	for _, key := range from.disks(false) {
		volid := parseDrive(from[key]).volid()
		st, err := c.store(c.host.name, cmp.Or(c.Params["storage"], storageOf(volid)))
		if err != nil {
			return err
		}
		shared = shared && st.Shared
		switch err := c.require("/storage/"+st.ID, "Datastore.AllocateSpace"); {
		case err != nil:
			return err
		case full && source.running() && !c.has("snapname"):
			return die("Full clone of a running container is only possible from a snapshot")
		case !full && !c.canLink(lxc, volid):
			return die("Linked clone feature for '%s' is not available", volid)
		}
	}
	if err := c.checkBridges(from); err != nil {
		return err
	}
	if c.target != "" && !shared {
		return die("can't clone CT to node '%s' (CT uses local storage)", c.target)
	}
	return nil
}

func (c cloning) cloneMounts(p *proc, from conf, g *guest, made *[]*Volume) error {
	for _, key := range from.disks(false) {
		d := parseDrive(from[key])
		st, source, err := p.volume(d.volid())
		if err != nil {
			return err
		}
		var v *Volume
		if c.full(from) {
			p.logf("create full clone of mountpoint %s (%s)", key, d.volid())
			v, err = p.copyMount(source, g.id, cmp.Or(c.Params["storage"], st.ID))
		} else {
			p.logf("create linked clone of mount point %s (%s)", key, d.volid())
			v, err = p.allocate(st, disk{owner: g.id, content: "rootdir", size: source.Size, base: source})
		}
		if err != nil {
			return err
		}
		*made = append(*made, v)
		if err := p.save(g, key, d.at(v)); err != nil {
			return err
		}
	}
	return nil
}

// copyMount copies a container's volume with rsync, which logs nothing until it ends.
func (p *proc) copyMount(source *Volume, owner int, storage string) (*Volume, error) {
	st, err := p.store(p.host.name, storage)
	if err != nil {
		return nil, err
	}
	if !st.holds("rootdir") && st.Type != "zfspool" {
		return nil, die("content type 'rootdir' is not available or configured on storage '%s'", storage)
	}
	v, err := p.allocate(st, disk{owner: owner, content: "rootdir", size: source.Size})
	if err != nil {
		return nil, err
	}
	if err := p.fill(st); err != nil {
		p.cleanUp([]*Volume{v})
		return nil, err
	}
	p.logRsync(v)
	return v, nil
}
