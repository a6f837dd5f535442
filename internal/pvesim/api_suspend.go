package pvesim

import (
	"cmp"
	"strconv"
	"time"
)

// suspend pauses or hibernates a VM. It checkpoints a container, which stops it.
func (k *kind) suspend(r *request) (any, error) {
	if err := r.checkRunning(k, r.VMID, k.noun); err != nil {
		return nil, err
	}
	switch {
	case k == lxc:
		return r.fork("vzsuspend", strconv.Itoa(r.VMID), r.VMID, func(p *proc) error { return r.turnOff(p, k, 0) })
	case r.on("todisk") && r.underHA(k):
		return nil, die("Cannot suspend HA managed VM to disk")
	case r.on("todisk"):
		return hibernate(r)
	}
	return r.forkPower(k, "pause", func(p *proc, g *guest) error {
		if err := cmp.Or(r.checkLockBut(g, "backup"), p.checkRunning(k, g.id, "VM")); err != nil {
			return err
		}
		err := p.mainStep(p.timings.Load().Power)
		g.paused = err == nil
		return err
	})
}

// hibernate lets go of the lock file while it saves the memory, under the config's lock.
func hibernate(r *request) (any, error) {
	g := r.guests[r.VMID]
	storage := cmp.Or(r.Params["statestorage"], r.stateStorage(g))
	err := cmp.Or(r.checkRootOptions(), r.require(vmPath(g.id), "VM.Config.Disk"), r.require("/storage/"+storage, "Datastore.AllocateSpace"))
	if err != nil {
		return nil, err
	}
	return r.fork("qmsuspend", strconv.Itoa(g.id), g.id, func(p *proc) error {
		var state *Volume
		err := p.editGuest(qemu, g.id, func(g *guest) (err error) {
			if g.conf["lock"] == "backup" {
				return die("cannot suspend to disk during backup")
			}
			if err := cmp.Or(r.checkLockBut(g), p.checkRunning(qemu, g.id, "VM")); err != nil {
				return err
			}
			if state, err = p.allocateState(g, storage, "suspend-"+time.Now().Format(time.DateOnly)); err != nil {
				return err
			}
			return p.write(g, g.conf.with("lock", "suspending").with("vmstate", state.ID))
		})
		if err != nil {
			return err
		}
		if err := p.fill(p.mustStore(g.node, storage)); err != nil {
			p.cleanUp([]*Volume{state})
			return cmp.Or(p.save(g, "vmstate", ""), err) // the config's lock stays
		}
		p.logf("State saved, quitting")
		return p.editGuest(qemu, g.id, func(g *guest) error {
			if err := p.switchPower(g, false, 0); err != nil {
				return err
			}
			return p.save(g, "lock", "suspended")
		})
	})
}

// resumeVM waits for the lock file in the call too, and goes on even if that wait times out.
func resumeVM(r *request) (any, error) {
	var hibernated bool
	_ = r.editGuest(qemu, r.VMID, func(g *guest) error {
		hibernated = g.conf["lock"] == "suspended"
		return nil
	})
	if err := r.checkRunning(qemu, r.VMID, "VM"); err != nil && !hibernated {
		return nil, err
	}
	return r.forkPower(qemu, "resume", func(p *proc, g *guest) error {
		if hibernated {
			return p.startGuest(g, r.on("skiplock"))
		}
		if !g.paused {
			return p.checkRunning(qemu, g.id, "VM")
		}
		if err := r.checkLockBut(g, "backup"); err != nil {
			return err
		}
		err := p.mainStep(p.timings.Load().Power)
		g.paused = err != nil
		return err
	})
}

// resumeCT takes no lock at all.
func resumeCT(r *request) (any, error) {
	if r.runs(lxc, r.VMID) {
		return nil, die("CT %d already running", r.VMID)
	}
	return r.fork("vzresume", strconv.Itoa(r.VMID), r.VMID, func(p *proc) error {
		g, err := p.load(lxc, r.VMID)
		if err := cmp.Or(p.injectedFailure(), err); err != nil {
			return err
		}
		return p.switchPower(g, true, 0)
	})
}
