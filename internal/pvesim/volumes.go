package pvesim

import (
	"cmp"
	"fmt"
	"strings"
	"time"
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

func (v *Volume) isBase() bool { return strings.HasPrefix(volumeKey(v.ID), "base-") }

// disk is a request for a new volume.
type disk struct {
	owner   int
	content string
	size    int64
	format  string
	name    string  // the next free one if empty
	base    *Volume // for a linked clone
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
		if st.volumes[prefix+suffix] == nil && st.volumes["base"+suffix] == nil {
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
		full := st.lacks(d.size)
		if v, err = st.put(d); err != nil {
			return err
		}
		if full { // the error names the volume that it would have been
			delete(st.volumes, volumeKey(v.ID))
			return st.noRoomFor(v, st.available())
		}
		st.stats.Allocations++
		p.logAllocation(st, v)
		return nil
	})
	if err == nil && d.content == "rootdir" && d.base == nil && v.Format == "raw" { // mkfs runs once the lock is free
		p.logf("Creating filesystem with %d 4k blocks and %d inodes", v.Size>>12, v.Size>>14)
		p.logf("Filesystem UUID: %s", newUUID())
	}
	return v, err
}

func (st *store) file(v *Volume) string {
	if st.files() {
		return fmt.Sprintf("%s/images/%d/%s.%s", st.path(), v.VMID, volumeKey(v.ID), v.Format)
	}
	return "/dev/" + st.ID + "/" + volumeKey(v.ID)
}

func (p *proc) logAllocation(st *store, v *Volume) {
	switch {
	case st.files():
		if v.base != nil {
			base, name := strings.TrimPrefix(v.base.ID, st.ID+":"), volumeKey(v.ID)+"."+v.Format
			p.logf("clone %s: images, %s, %d to %[2]s (base=../%[1]s)", base, name, v.VMID)
		}
		p.logf("Formatting '%s', fmt=%s size=%d", st.file(v), v.Format, v.Size)
	case strings.HasPrefix(st.Type, "lvm"):
		p.logf(`  Logical volume "%s" created.`, volumeKey(v.ID))
	}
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
		if v := st.volumes[key]; v != nil && st.inUseAsBase(v) {
			return die("base volume '%s' is still in use by linked clones", key)
		}
		if err := p.occupy(st, p.timings.Load().Free); err != nil {
			return err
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
		st.rename(v, strings.Replace(v.ID, key, "base-"+suffix, 1))
	}
}

// fill copies data into a volume. It takes no lock.
func (p *proc) fill(st *store) error { return p.fillReporting(st, func(float64) {}) }

// progressEvery keeps a short copy from waking a hundred times.
const progressEvery = 50 * time.Millisecond

var errCopy = die("copy failed: command '/usr/bin/qemu-img convert -p -n' failed: exit code 1")

// fillReporting is fill that reports each percent, or fewer steps in a short copy.
func (p *proc) fillReporting(st *store, progress func(done float64)) error {
	st.stats.Copies++
	st.stats.PeakCopies = max(st.stats.PeakCopies, st.stats.Copies)
	st.load.fire()
	defer func() {
		st.stats.Copies--
		st.load.fire()
	}()
	if err := p.passGate(gate{"copy", st.ID}); err != nil {
		return err
	}
	if p.faults.failCopies > 0 {
		p.faults.failCopies--
		return errCopy
	}
	d := cmp.Or(st.Copy, p.timings.Load().Copy)
	steps := min(max(d/progressEvery, 1), 100)
	var ahead time.Duration // Timers that fire late must not add up to a slower storage.
	for step := range steps {
		var err error
		if ahead, err = p.work(&st.load, d/steps-ahead, st.copyStretch); err != nil {
			return err
		}
		if st.overflows() { // only the log says why
			p.logf("qemu-img: error while writing at byte 0: No space left on device")
			return errCopy
		}
		progress(float64(step+1) / float64(steps))
	}
	return nil
}

func (st *store) copyStretch() float64 {
	if st.Saturates > 0 {
		return max(float64(st.stats.Copies)/float64(st.Saturates), 1)
	}
	return 1
}

// convert is fill with the progress lines of qemu-img, or of a running VM's mirror job.
func (p *proc) convert(st *store, size int64, mirrored string) error {
	prefix, suffix := "", func() string { return "" }
	if began := time.Now(); mirrored != "" {
		p.logf("drive mirror is starting for drive-%s", mirrored)
		prefix = "mirror-" + mirrored + ": "
		if p.old {
			prefix = "drive-" + mirrored + ": "
		}
		suffix = func() string { return fmt.Sprintf(" in %ds", int(time.Since(began).Seconds())) }
	}
	report := func(done float64) {
		p.logf("%stransferred %s of %s (%.2f%%)%s", prefix, humanSize(int64(done*float64(size))), humanSize(size), 100*done, suffix())
	}
	report(0)
	return p.fillReporting(st, report)
}

func humanSize(size int64) string {
	value, units := float64(size), []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for value >= 1024 && len(units) > 1 {
		value, units = value/1024, units[1:]
	}
	return fmt.Sprintf("%.1f %s", value, units[0])
}
