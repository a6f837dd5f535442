package pvesim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// newDiskSize reads the STORAGE:GIGABYTES form that asks for an allocation.
func (d drive) newDiskSize() (int64, bool) {
	_, text, _ := strings.Cut(d.volid(), ":")
	if strings.ContainsAny(text, "KMGT") || d.get("media") == "cdrom" {
		return 0, false
	}
	return parseSize(text, 1<<30)
}

// options picks a guest's options out of a request's parameters.
func (r *request) options(k *kind) conf {
	out := conf{}
	for key, value := range r.Params {
		if key == "cdrom" {
			key, value = "ide2", value+",media=cdrom"
		}
		if k.options.typeOf(key) != "" {
			out[key] = value
		}
	}
	return out
}

// checkOptions checks the caller's right to set options, before anything is locked.
func (r *request) checkOptions(k *kind, options conf, pool string) error {
	for _, key := range options.keys() {
		var err error
		if isDrive(key) {
			err = r.checkDrive(k, key, parseDrive(options[key]))
		} else {
			err = r.checkOption(key, pool)
		}
		if err != nil {
			return err
		}
	}
	return r.checkBridges(options)
}

func (r *request) checkOption(key, pool string) error {
	if slices.Contains([]string{"args", "lock", "hookscript", "affinity"}, key) && r.user != rootUser {
		return die("only root can set '%s' config", key)
	}
	anyOf := optionPrivileges[family(key)]
	if anyOf == nil {
		anyOf = optionPrivileges[key]
	}
	if anyOf == nil {
		anyOf = []string{"VM.Config.Options"}
	}
	return r.requireOnGuest(r.VMID, pool, anyOf...)
}

func (r *request) checkDrive(k *kind, key string, d drive) error {
	size, isNew := d.newDiskSize()
	source := d.get("import-from")
	switch {
	case d.volid() == "":
		return badParam(key, "invalid format - format error\n%s.file: property is missing and it is not optional\n", key)
	case source != "" && (!isNew || size != 0):
		return badParam(key, "'import-from' requires special syntax - use <storage ID>:0,import-from=<source>")
	case d.cloudInit() || d.volid() == "none" || d.volid() == "cdrom":
		return nil
	case !isNew:
		return r.checkVolumeAccess(d.volid(), r.VMID)
	}
	id := storageOf(d.volid())
	if err := r.require("/storage/"+id, "Datastore.AllocateSpace"); err != nil {
		return err
	}
	st, err := r.store(r.host.name, id)
	if err != nil {
		return err
	}
	if !st.holds(k.content) {
		if k == lxc {
			return die("storage '%s' does not support container directories", id)
		}
		return badParam("storage", "storage '%s' does not support vm images", id)
	}
	if source == "" {
		return nil
	}
	if _, v, err := r.volume(source); err == nil && v.Content == "images" {
		return r.require(vmPath(v.VMID), "VM.Clone")
	} else if err == nil && v.Content != "import" {
		return badParam(key, "%s has wrong type '%s' - needs to be 'images' or 'import'", source, v.Content)
	}
	return r.checkVolumeAccess(source, r.VMID)
}

func (p *proc) checkVolumeAccess(volid string, vmid int) error {
	if !strings.Contains(volid, ":") || volid[0] == '/' {
		if p.user != rootUser {
			return die("Only root can pass arbitrary filesystem paths.")
		}
		return nil
	}
	path := "/storage/" + storageOf(volid)
	_, v, _ := p.volume(volid)
	switch {
	case p.may(path, "Datastore.Allocate"), v != nil && v.VMID == vmid:
		return nil
	case v == nil || v.VMID == 0:
		return p.require(path, "Datastore.AllocateSpace", "Datastore.Audit")
	case v.Content == "backup":
		return cmp.Or(p.require(path, "Datastore.AllocateSpace"), p.require(vmPath(v.VMID), "VM.Backup"))
	}
	return cmp.Or(p.require(path, "Datastore.Audit"), p.require(vmPath(v.VMID), "VM.Config.Disk"))
}

// checkDriveChange checks the right to add or remove a drive of an existing guest.
func (p *proc) checkDriveChange(id int, d drive) error {
	switch path := vmPath(id); {
	case d.cloudInit():
		return cmp.Or(p.require(path, "VM.Config.Cloudinit"), p.require(path, "VM.Config.CDROM"))
	case d.get("media") == "cdrom":
		return p.require(path, "VM.Config.CDROM")
	default:
		return p.require(path, "VM.Config.Disk")
	}
}

// realise turns an option into the value that is stored, allocating what it asks for.
func (p *proc) realise(g *guest, current conf, key, value string, made *[]*Volume) (string, error) {
	switch {
	case isDrive(key):
		return p.realiseDrive(g, current, key, parseDrive(value), made)
	case family(key) == "net#":
		return g.withMAC(value, false), nil
	case key == "tags":
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(splitList(strings.ToLower(value))))), ";"), nil
	case key == "vmgenid" && value == "1":
		return newUUID(), nil
	}
	return value, nil
}

func (p *proc) realiseDrive(g *guest, current conf, key string, d drive, made *[]*Volume) (string, error) {
	size, isNew := d.newDiskSize()
	want := disk{owner: g.id, content: g.content, size: size, format: d.get("format")}
	switch {
	case strings.HasSuffix(d.volid(), ":cloudinit"):
		for _, other := range current.disks(false) {
			if other != key && parseDrive(current[other]).cloudInit() {
				return "", die("%s - cloud-init drive is already attached at '%s'", key, other)
			}
		}
		want.name, want.size, want.format = cloudInitName(g.id), cloudInitSize, cmp.Or(want.format, "qcow2")
	case !strings.Contains(d.volid(), ":") || d.volid()[0] == '/':
		return d.String(), nil
	case !isNew:
		_, v, err := p.volume(d.volid())
		if err != nil {
			return "", err
		}
		return d.at(v), nil
	case d.get("import-from") != "":
		v, err := p.importDisk(g, d, made)
		if err != nil {
			return "", die("cannot import from '%s' - %v", d.get("import-from"), err)
		}
		return d.at(v), nil
	case key == "efidisk0":
		want.size = efiSize
	case key == "tpmstate0":
		want.size = tpmSize
	}
	st, err := p.store(p.host.name, storageOf(d.volid()))
	if err != nil {
		return "", err
	}
	v, err := p.allocate(st, want)
	if err != nil {
		return "", err
	}
	if key == "efidisk0" { // The firmware's variables are copied in.
		p.logInstantCopy(v.Size)
	}
	// A template's disk is renamed under a second lock. Until then no clean-up knows of it.
	if g.kind == qemu && current.template() && !d.cloudInit() && st.Type != "lvm" {
		if err := p.alter(st); err != nil {
			return "", err
		}
		st.makeBase(v)
	}
	*made = append(*made, v)
	value := d.at(v)
	if d.cloudInit() {
		value = parseDrive(value).with("size", "").with("media", "cdrom").String()
	}
	if g.kind == qemu {
		p.logf("%s: successfully created disk '%s'", key, value)
	}
	return value, nil
}

func (p *proc) importDisk(g *guest, d drive, made *[]*Volume) (v *Volume, err error) {
	from, storage := d.get("import-from"), storageOf(d.volid())
	if strings.HasPrefix(from, "/") { // the host's files are not simulated, so any path will do
		st, err := p.store(p.host.name, storage)
		if err != nil {
			return nil, err
		}
		if v, err = p.allocate(st, disk{owner: g.id, content: "images", size: defaultDiskSize, format: d.get("format")}); err != nil {
			return nil, err
		}
		*made = append(*made, v)
		return v, p.convert(st, v.Size, "")
	}
	_, source, err := p.volume(from)
	if err != nil {
		return nil, err
	}
	if parseDrive(from).cloudInit() {
		return nil, die("cannot import from cloudinit disk")
	}
	if p.guests[source.VMID] != nil && p.local(qemu, source.VMID) == nil {
		return nil, die("owner VM %d not on local node", source.VMID)
	}
	job := diskClone{from: parseDrive(from), owner: g.id, storage: storage, format: d.get("format")}
	run := func() error {
		v, err = p.cloneDisk(job, made)
		return err
	}
	if owner := p.local(qemu, source.VMID); owner != nil && owner != g {
		err = p.lockGuestFor(qemu, owner.id, !owner.running(), 3*p.timings.Load().ConfigLockTimeout, run)
	} else {
		err = run()
	}
	return v, err
}

// owns reports whether a volume is the guest's to free.
func (p *proc) owns(g *guest, d drive) bool {
	if !d.hasDisk() {
		return false
	}
	_, v, err := p.volume(d.volid())
	return err == nil && v.VMID == g.id
}

// detach disposes of a drive that is leaving the config: a cloud-init drive is
// freed, and another disk is kept as unused unless it is to be destroyed.
func (p *proc) detach(g *guest, d drive, destroy bool) error {
	switch {
	case !p.owns(g, d):
	case destroy:
		if err := p.require("/storage/"+storageOf(d.volid()), "Datastore.AllocateSpace"); err != nil {
			return err
		}
		return p.free(d.volid())
	case d.cloudInit():
		if err := p.free(d.volid()); err != nil {
			p.logf("%v", err)
		}
	default:
		g.addUnused(d.volid())
	}
	return nil
}

func (g *guest) addUnused(volid string) (key string) {
	for i := 0; ; i++ {
		if key := fmt.Sprint("unused", i); g.conf[key] == "" {
			g.set(key, volid)
			return key
		}
	}
}
