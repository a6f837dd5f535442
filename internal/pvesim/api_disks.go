package pvesim

import (
	"cmp"
	"slices"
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

func (r *request) checkTemplate(g *guest) error {
	switch {
	case g.checkLock() != nil:
		return g.checkLock()
	case len(g.snapshots) > 0:
		return die("unable to create template, because %s contains snapshots", g.noun)
	case g.conf.template() && !r.has("disk"):
		return die("you can't convert a template to a template")
	case g.running() && g.kind == lxc:
		return die("you can't convert a CT to template if the CT is running")
	case g.running():
		return die("you can't convert a VM to template if VM is running")
	}
	return nil
}

// templateVM marks the VM before it converts the disks, so a failure leaves it half converted.
func templateVM(r *request) (any, error) {
	return r.forkLocked(qemu, "qmtemplate", r.checkTemplate, func(p *proc, g *guest) error {
		if err := p.save(g, "template", "1"); err != nil {
			return err
		}
		return p.convertDisks(g, r.Params["disk"])
	})
}

// templateCT waits for the lock file in the call, marks the container last, and returns no task ID.
func templateCT(r *request) (any, error) {
	return nil, r.editGuest(lxc, r.VMID, func(g *guest) error {
		if err := r.checkTemplate(g); err != nil {
			return err
		}
		_, err := r.fork("vztemplate", strconv.Itoa(g.id), g.id, func(p *proc) error {
			return p.lockGuest(lxc, g.id, func() error { return p.convertMounts(g) })
		})
		return err
	})
}

// convertMounts takes the storage's lock once for each volume, and writes the config only after
// the last. A failure in between leaves it naming volumes that have been renamed.
func (p *proc) convertMounts(g *guest) error {
	keys := g.conf.disks(false)
	if i := slices.Index(keys, "rootfs"); i > 0 {
		keys = slices.Concat(keys[i:], keys[:i])
	}
	for _, key := range keys {
		volid := parseDrive(g.conf[key]).volid()
		if st := p.storage(storageOf(volid)); st != nil && st.Type == "lvm" {
			return die("Template feature is not available for '%s'", volid)
		}
	}
	next := g.conf.with("template", "1")
	for _, key := range keys {
		d := parseDrive(next[key])
		st, v, err := p.volume(d.volid())
		if err == nil {
			err = p.alter(st)
		}
		if err != nil {
			return err
		}
		st.makeBase(v)
		next[key] = d.at(v)
	}
	return p.write(g, next)
}

// resize checks a VM only in its task, and a container in the call too.
func (k *kind) resize(r *request) (any, error) {
	text, relative := strings.CutPrefix(r.Params["size"], "+")
	size, ok := parseSize(text, 1)
	if !ok {
		return nil, badParam("size", "value does not match the regex pattern")
	}
	if err := r.checkRootOptions(); err != nil {
		return nil, err
	}
	job := &resizing{request: r, key: r.Params["disk"], asked: size, relative: relative}
	if k == lxc {
		return r.forkLocked(k, "resize", job.check, job.run)
	}
	return r.fork("resize", strconv.Itoa(r.VMID), r.VMID, func(p *proc) error {
		return p.editGuest(k, r.VMID, func(g *guest) error {
			if err := job.check(g); err != nil {
				return err
			}
			return job.run(p, g)
		})
	})
}

func (g *guest) drive(key string) (drive, error) {
	if g.conf[key] == "" {
		return drive{}, die("disk '%s' does not exist", key)
	}
	return parseDrive(g.conf[key]), nil
}

type resizing struct {
	*request
	key      string
	asked    int64
	relative bool
}

func (c *resizing) newSize(v *Volume) int64 {
	if c.relative {
		return v.Size + c.asked
	}
	return c.asked
}

func (c *resizing) check(g *guest) error {
	d, err := g.drive(c.key)
	if err := cmp.Or(c.checkWritable(g), err); err != nil {
		return err
	}
	if d.get("media") == "cdrom" {
		return die("you can't resize a cdrom")
	}
	_, v, err := c.volume(d.volid())
	if err := cmp.Or(c.require("/storage/"+storageOf(d.volid()), "Datastore.AllocateSpace"), err); err != nil {
		return err
	}
	if c.faults.unseenVolumes > 0 {
		c.faults.unseenVolumes--
		return die("volume '%s' does not exist", v.ID)
	}
	switch size := c.newSize(v); {
	case g.kind == lxc && size == v.Size:
		return die("disk is already at specified size")
	case g.kind == lxc && size < v.Size:
		return die("unable to shrink disk size")
	case size < v.Size:
		return die("shrinking disks is not supported")
	}
	return nil
}

// run takes the storage's lock on LVM only. If the disk has the size already, it does not write the config.
func (c *resizing) run(p *proc, g *guest) error {
	d := parseDrive(g.conf[c.key])
	st, v, err := p.volume(d.volid())
	if err != nil || c.newSize(v) == v.Size {
		return err
	}
	size := c.newSize(v)
	if st.lvm() {
		if err := p.alter(st); err != nil {
			return err
		}
	}
	if err := cmp.Or(p.mainStep(p.timings.Load().Resize), st.checkRoomToGrow(v, size-v.Size)); err != nil {
		return err
	}
	if faults := p.faults.resizes; len(faults) > 0 && st.files() && (g.kind == lxc || !g.running()) {
		if p.faults.resizes = faults[1:]; faults[0] {
			v.Size = size
		}
		return die("command '/usr/bin/qemu-img resize -f %s %s %d' failed: got timeout", v.Format, st.file(v), size)
	}
	p.logResize(st, v, size)
	v.Size = size
	return p.save(g, c.key, d.at(v))
}
