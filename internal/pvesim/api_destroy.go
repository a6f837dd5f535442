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
	check := func(g *guest) error {
		if err := g.checkProtection(fmt.Sprintf("can't remove %s %d", k.noun, g.id)); err != nil {
			return err
		}
		switch {
		case k == qemu && g.running():
			return die("VM %d is running - destroy failed", g.id)
		case k == qemu:
			return nil
		case g.running() && !r.on("force"):
			return die("unable to destroy CT %d - container is running", g.id)
		}
		return g.checkLock()
	}
	return r.forkLocked(k, k.taskPrefix+"destroy", check, func(p *proc, g *guest) error {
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
		delete(p.access.acl, vmPath(g.id))
		delete(p.firewalls, g.id)
		if r.on("purge") {
			p.logf("purging %s %d from related configurations..", k.noun, g.id)
		}
		p.removeGuest(g)
		return nil
	})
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
