package pvesim

import (
	"cmp"
	"strconv"
	"strings"
)

// convertDisks renames a template's disks to base images, one lock at a time.
func (p *proc) convertDisks(g *guest, only string) error {
	for _, key := range g.conf.disks(false) {
		d := parseDrive(g.conf[key])
		st, v, err := p.volume(d.volid())
		if err != nil {
			return err
		}
		if d.cloudInit() || v.isBase() || st.Type == "lvm" || cmp.Or(only, key) != key {
			continue
		}
		if err := p.alter(st); err != nil {
			return err
		}
		st.makeBase(v)
		if err := p.save(g, key, d.at(v)); err != nil {
			return err
		}
	}
	return nil
}

// alter takes a storage's lock for a rename or a resize. Injected timeouts count it as an allocation.
func (p *proc) alter(st *store) error {
	if p.faults.takeLockFault(st.ID, false) != nil {
		return p.timeOutNow(st)
	}
	return p.lockStore(st, func() error { return p.occupy(st, p.timings.Load().Free) })
}

// template marks a VM before it converts the disks, so a failure leaves it half
// converted. A container is marked last, and its call returns no task ID.
func (k *kind) template(r *request) (any, error) {
	check := func(g *guest) error {
		switch {
		case g.checkLock() != nil:
			return g.checkLock()
		case g.conf.template() && !r.has("disk"):
			return die("you can't convert a template to a template")
		case g.running() && k == lxc:
			return die("you can't convert a CT to template if the CT is running")
		case g.running():
			return die("you can't convert a VM to template if VM is running")
		}
		return nil
	}
	id, err := r.forkLocked(k, k.taskPrefix+"template", check, func(p *proc, g *guest) error {
		if k == qemu {
			if err := p.save(g, "template", "1"); err != nil {
				return err
			}
		}
		if err := p.convertDisks(g, r.Params["disk"]); err != nil {
			return err
		}
		return p.save(g, "template", "1")
	})
	if k == lxc {
		return nil, err
	}
	return id, err
}

// resize takes the storage's lock on LVM only. All its checks are in the task.
func (k *kind) resize(r *request) (any, error) {
	text, grow := strings.CutPrefix(r.Params["size"], "+")
	size, ok := parseSize(text, 1)
	if !ok {
		return nil, badParam("size", "value does not match the regex pattern")
	}
	if err := r.checkSkipLock(); err != nil {
		return nil, err
	}
	return r.fork("resize", strconv.Itoa(r.VMID), r.VMID, func(p *proc) error {
		return p.lockGuest(k, r.VMID, func() error {
			g, err := p.load(k, r.VMID)
			if err != nil {
				return err
			}
			if err := r.checkWritable(g); err != nil {
				return err
			}
			return p.resizeDisk(g, r.Params["disk"], size, grow)
		})
	}), nil
}

func (g *guest) drive(key string) (drive, error) {
	if g.conf[key] == "" {
		return drive{}, die("disk '%s' does not exist", key)
	}
	return parseDrive(g.conf[key]), nil
}

func (p *proc) resizeDisk(g *guest, key string, size int64, grow bool) error {
	d, err := g.drive(key)
	if err != nil {
		return err
	}
	if d.get("media") == "cdrom" {
		return die("you can't resize a cdrom")
	}
	st, v, err := p.volume(d.volid())
	if err := cmp.Or(p.require("/storage/"+storageOf(d.volid()), "Datastore.AllocateSpace"), err); err != nil {
		return err
	}
	if grow {
		size += v.Size
	}
	if size < v.Size {
		return die("shrinking disks is not supported")
	}
	if size > v.Size && strings.HasPrefix(st.Type, "lvm") {
		if err := p.alter(st); err != nil {
			return err
		}
	}
	v.Size = size
	return p.save(g, key, d.at(v))
}
