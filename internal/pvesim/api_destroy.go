package pvesim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// destroy does not look at the config's lock until its task holds the lock file,
// so it is accepted during a clone, waits, and then destroys the new VM.
func (k *kind) destroy(r *request) (any, error) {
	if err := r.checkRootOptions(); err != nil {
		return nil, err
	}
	return r.forkLocked(k, k.taskPrefix+"destroy", r.checkDestroy, func(p *proc, g *guest) error {
		if err := r.checkLockBut(g, "suspended"); err != nil {
			return err
		}
		if err := p.mainStep(0); err != nil {
			return err
		}
		if err := p.freeDisks(g); err != nil {
			return err
		}
		if r.on("destroy-unreferenced-disks") {
			p.freeUnreferenced(g)
		}
		if err := p.write(g, conf{"lock": "destroyed"}); err != nil {
			return err
		}
		if err := p.removeAccess(g); err != nil {
			return err // the config stays, locked and without its disks
		}
		delete(p.firewalls, g.id)
		if r.on("purge") {
			if err := p.purge(g); err != nil {
				return err
			}
		}
		p.removeGuest(g)
		return nil
	})
}

// checkDestroy asks for purge even if HA is told to ignore the guest.
func (r *request) checkDestroy(g *guest) error {
	if err := g.checkProtection(fmt.Sprintf("can't remove %s %d", g.noun, g.id)); err != nil {
		return err
	}
	switch replicated := r.checkNotReplicated(g.id); {
	case g.kind == lxc && g.checkLock() != nil:
		return g.checkLock()
	case !r.on("purge") && r.configured(g.kind, g.id) != nil:
		return die("unable to remove %s %d - used in HA resources and purge parameter not set.", g.noun, g.id)
	case !r.on("purge") && replicated != nil:
		return replicated
	case g.kind == qemu && g.running():
		return die("VM %d is running - destroy failed", g.id)
	case g.running() && !r.on("force"):
		return die("unable to destroy CT %d - container is running", g.id)
	}
	return nil
}

func (p *proc) purge(g *guest) error {
	p.logf("purging %s %d from related configurations..", g.noun, g.id)
	maps.DeleteFunc(p.replications, func(_ string, vmid int) bool { return vmid == g.id })
	if h := p.configured(g.kind, g.id); h != nil {
		if err := p.deleteResource(h); err != nil {
			return err
		}
		p.logf("NOTE: removed %s %d from HA resource configuration.", g.noun, g.id)
	}
	return nil
}

// freeDisks only warns about a VM's disk that it cannot free, and leaves it behind.
// For a container that is an error.
func (p *proc) freeDisks(g *guest) error {
	var volids []string
	for _, volid := range g.volids() {
		if st, v, err := p.volume(volid); err == nil && v.VMID == g.id {
			if st.inUseAsBase(v) {
				return die("base volume '%s' is still in use by linked cloned", v.ID)
			}
			volids = append(volids, v.ID)
		}
	}
	for _, key := range []string{"efidisk0", "tpmstate0"} { // Proxmox comes to these after the other drives.
		if at := slices.Index(volids, parseDrive(g.conf[key]).volid()); at >= 0 {
			volids = slices.Concat(volids[:at], volids[at+1:], volids[at:at+1])
		}
	}
	for _, volid := range volids {
		if err := p.free(volid); err != nil {
			if g.kind == lxc || errors.Is(err, errInterrupted) {
				return err
			}
			p.warnf("Could not remove disk '%s', check manually: %v", volid, err)
		}
	}
	return nil
}

func (p *proc) freeUnreferenced(g *guest) {
	for _, cfg := range p.storages {
		st, err := p.store(p.host.name, cfg.ID)
		if err != nil {
			continue
		}
		for _, v := range slices.Collect(maps.Values(st.volumes)) {
			if v.VMID == g.id && v.Content == g.content {
				if err := p.free(v.ID); err != nil {
					p.warnf("%v", err)
				}
			}
		}
	}
}
