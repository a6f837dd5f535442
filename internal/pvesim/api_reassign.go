package pvesim

import (
	"cmp"
	"fmt"
)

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
