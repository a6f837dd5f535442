package pvesim

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"
)

// deleteSnapshot does not clean up: a failure on the storage leaves the config locked.
func (k *kind) deleteSnapshot(r *request) (any, error) {
	return r.fork(k.taskPrefix+"delsnapshot", strconv.Itoa(r.VMID), r.VMID, func(p *proc) error {
		remove := func() error { return p.removeSnapshot(k, r.VMID, r.Params["snapname"], r.on("force")) }
		if r.on("force") {
			return remove()
		}
		err := p.lockMigration(r.VMID, remove)
		if err != nil && err.Error() == lockTimeout(migrationLock(r.VMID)).Error() {
			return die("Failed to obtain guest migration lock - replication running?")
		}
		return err
	})
}

func (p *proc) removeSnapshot(k *kind, id int, name string, force bool) error {
	var snap conf
	err := p.editGuest(k, id, func(g *guest) (err error) {
		snap, err = g.snapshot(name)
		if err := cmp.Or(err, g.checkLock()); err != nil {
			return err
		}
		if err = p.save(g, "lock", "snapshot-delete"); err == nil {
			g.snapshots[name] = snap.with("snapstate", "delete")
		}
		return err
	})
	if err != nil {
		return err
	}
	if state := snap["vmstate"]; state != "" {
		err = p.free(state)
	}
	if err == nil {
		err = p.snapshotDisks(snap, nil)
	}
	if err != nil {
		if !force || errors.Is(err, errInterrupted) {
			return err
		}
		p.logf("%v", err)
	}
	return p.editGuest(k, id, func(g *guest) error {
		reparent := func(c conf) conf {
			if c["parent"] == name {
				return c.with("parent", snap["parent"])
			}
			return c
		}
		if err := p.write(g, reparent(g.conf).with("lock", "")); err != nil {
			return err
		}
		delete(g.snapshots, name)
		for other, c := range g.snapshots {
			g.snapshots[other] = reparent(c)
		}
		return nil
	})
}

// rollback stops the guest. It runs again afterwards if the snapshot holds its memory.
func (k *kind) rollback(r *request) (any, error) {
	name := r.Params["snapname"]
	return r.fork(k.taskPrefix+"rollback", strconv.Itoa(r.VMID), r.VMID, func(p *proc) error {
		return p.lockMigration(r.VMID, func() error {
			var snap conf
			err := p.editGuest(k, r.VMID, func(g *guest) (err error) {
				if snap, err = g.snapshot(name); snap["snapstate"] != "" {
					return die("unable to rollback to incomplete snapshot (snapstate = %s)", snap["snapstate"])
				}
				if err := cmp.Or(err, g.checkLock()); err != nil {
					return err
				}
				g.started, g.paused = time.Time{}, false
				return p.save(g, "lock", "rollback")
			})
			if err == nil {
				err = p.snapshotDisks(snap, nil)
			}
			if err != nil {
				return err
			}
			return p.editGuest(k, r.VMID, func(g *guest) error { return p.applySnapshot(g, name, snap, r.on("start")) })
		})
	})
}

func (p *proc) applySnapshot(g *guest, name string, snap conf, start bool) error {
	before := g.conf
	next := snap.withoutSnapshotOptions().with("description", before["description"]).with("parent", name)
	maps.DeleteFunc(next, func(key, _ string) bool { return family(key) == "unused#" })
	if err := p.write(g, next); err != nil {
		return err
	}
	for _, volid := range before.volids() {
		if !slices.Contains(next.volids(), volid) {
			g.addUnused(volid)
		}
	}
	switch {
	case snap["vmstate"] != "":
		g.started = time.Now()
	case start:
		return p.startLater(g)
	}
	return nil
}
