package pvesim

import (
	"cmp"
	"fmt"
	"strings"
)

// Volume is a disk or a file on a storage.
type Volume struct {
	ID      string // such as local-lvm:vm-100-disk-0
	Node    string // empty on shared storage
	Storage string
	Content string // images, rootdir, iso and so on
	Format  string
	VMID    int
	Size    int64
	SHA256  string // in hex: of an upload's bytes, or of the URL that it was downloaded from

	base   *Volume // what a linked clone reads from
	backup conf    // the guest in a backup
}

// isBaseName is true of a template's disk: base-…, or basevol-… for a container's on ZFS.
func isBaseName(volid string) bool { return strings.HasPrefix(volumeKey(volid), "base") }

func (v *Volume) isBase() bool { return isBaseName(v.ID) }

// fileName is a disk's name without its storage, directory or base image.
func (v *Volume) fileName() string { return v.ID[strings.LastIndexAny(v.ID, ":/")+1:] }

// disk is a request for a new volume.
type disk struct {
	owner   int
	content string
	size    int64
	format  string
	name    string  // the next free one if empty
	base    *Volume // for a linked clone

	unformatted bool // a container's volume that needs no new file system
}

// put records a new disk, named as the storage's type names them.
func (st *store) put(d disk) (*Volume, error) {
	format, prefix := "raw", "vm"
	switch {
	case st.files() && d.content == "images":
		format = cmp.Or(d.format, format)
	case st.Type == "zfspool" && d.content == "rootdir":
		format, prefix = "subvol", "subvol"
	}
	name := d.name
	for i := 0; name == ""; i++ {
		suffix := fmt.Sprintf("-%d-disk-%d", d.owner, i)
		if st.volumes[prefix+suffix] == nil && st.volumes["base"+suffix] == nil && st.volumes["basevol"+suffix] == nil {
			name = prefix + suffix
		}
	}
	if existing := st.volumes[name]; existing != nil {
		return nil, die("disk image '%s' already exists", st.file(existing))
	}
	path := name
	if st.files() {
		path = fmt.Sprintf("%d/%s.%s", d.owner, name, format)
	}
	if d.base != nil && st.Type != "lvmthin" { // a thin snapshot stands alone
		path = strings.TrimPrefix(d.base.ID, st.ID+":") + "/" + path
	} else {
		d.base = nil
	}
	v := &Volume{
		ID: st.ID + ":" + path, Node: st.node, Storage: st.ID, Content: d.content,
		Format: format, VMID: d.owner, Size: d.size, base: d.base,
	}
	st.volumes[name] = v
	return v, nil
}

// allocate makes one disk, under the storage's lock.
func (p *proc) allocate(st *store, d disk) (v *Volume, err error) {
	if f := p.faults.takeLockFault(st.ID, false); f != nil {
		p.cannotClean = f.CleanUp
		return nil, p.timeOutNow(st)
	}
	err = p.lockStore(st, func() error {
		st.stats.Allocating++
		defer func() { st.stats.Allocating-- }()
		if err := p.passGate(gate{"allocate", st.ID}); err != nil {
			return err
		}
		if err := p.occupy(st, cmp.Or(st.Allocate, p.timings.Load().Allocate)); err != nil {
			return err
		}
		if v, err = p.create(st, d); err == nil {
			st.stats.Allocations++
		}
		return err
	})
	if err == nil && d.content == "rootdir" && v.Format == "raw" && !d.unformatted { // This comes once the lock is free.
		p.logMapping(st)
		if d.base == nil {
			p.logMkfs(v)
		}
	}
	return v, err
}

// create makes one disk if there is room for it. It takes no lock.
func (p *proc) create(st *store, d disk) (*Volume, error) {
	full := st.lacks(d.size)
	v, err := st.put(d)
	if err != nil {
		return nil, err
	}
	if full { // the error names the volume that it would have been
		delete(st.volumes, volumeKey(v.ID))
		return nil, st.noRoomFor(v, st.available())
	}
	p.logAllocation(st, v, d.base != nil)
	return v, nil
}

func (st *store) file(v *Volume) string {
	if st.files() {
		return fmt.Sprintf("%s/images/%d/%s.%s", st.path(), v.VMID, volumeKey(v.ID), v.Format)
	}
	return "/dev/" + st.ID + "/" + volumeKey(v.ID)
}

func (st *store) inUseAsBase(v *Volume) bool {
	if !v.isBase() {
		return false
	}
	for _, other := range st.volumes {
		if other.base == v {
			return true
		}
	}
	return false
}

// free removes one volume, under the storage's lock. One that is gone already is no error.
func (p *proc) free(volid string) error {
	st, err := p.store(p.host.name, storageOf(volid))
	if err != nil {
		return err
	}
	if p.cannotClean || p.faults.takeLockFault(st.ID, true) != nil {
		return p.timeOutNow(st)
	}
	return p.lockStore(st, func() error {
		key := volumeKey(volid)
		v := st.volumes[key]
		if v != nil && st.inUseAsBase(v) {
			return die("base volume '%s' is still in use by linked clones", key)
		}
		if err := p.occupy(st, p.timings.Load().Free); err != nil {
			return err
		}
		if v != nil {
			p.logRemoval(st, v)
		}
		delete(st.volumes, key)
		return nil
	})
}

// cleanUp frees what a failed operation made. What it cannot free is only logged, and stays.
func (p *proc) cleanUp(made []*Volume) {
	for _, v := range made {
		if err := p.free(v.ID); err != nil {
			p.logf("%v", err)
		}
	}
}

func (st *store) rename(v *Volume, volid string) {
	delete(st.volumes, volumeKey(v.ID))
	v.ID = volid
	st.volumes[volumeKey(volid)] = v
}

// makeBase renames a disk for a template. Thick LVM has no base images.
func (st *store) makeBase(v *Volume) {
	if key := volumeKey(v.ID); st.Type != "lvm" {
		_, suffix, _ := strings.Cut(key, "-")
		prefix := "base-"
		if v.Format == "subvol" {
			prefix = "basevol-"
		}
		st.rename(v, strings.Replace(v.ID, key, prefix+suffix, 1))
	}
}
