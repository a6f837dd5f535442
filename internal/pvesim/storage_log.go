package pvesim

import (
	"fmt"
	"strings"
	"time"
)

// This file has what the storage programs print into a task's log. It follows the recorded logs in rules/tasklog/testdata.

const ddBlock = 64 << 10

// extents also counts an RBD image's objects, which have the same size.
func extents(size int64) int64 { return (size + extent - 1) / extent }

// logAllocation writes nothing for ZFS, or for a new RBD image.
func (p *proc) logAllocation(st *store, v *Volume, linked bool) {
	name := volumeKey(v.ID)
	switch {
	case st.files():
		if linked {
			p.logf("clone %s: images, %s, %d to %[2]s (base=../%[1]s)", strings.TrimPrefix(v.base.ID, st.ID+":"), name+"."+v.Format, v.VMID)
		}
		p.logf("Formatting '%s', fmt=%s size=%d", st.file(v), v.Format, v.Size)
	case st.lvm():
		if !linked && v.Size%extent != 0 {
			p.logf("  Rounding up size to full physical extent %s", lvmSize(v.Size))
		}
		p.logf(`  Logical volume "%s" created.`, name)
		if st.Type == "lvmthin" { // A second command turns off its activation at boot.
			p.logNew("  Logical volume %s/%s changed.", st.ID, name)
		}
	case st.Type == "rbd" && linked:
		p.logf("clone %s: %[1]s snapname __base__ to %s", volumeKey(v.base.ID), name)
	}
}

func (p *proc) logRemoval(st *store, v *Volume) {
	switch {
	case st.lvm():
		p.logf(`  Logical volume "%s" successfully removed.`, volumeKey(v.ID))
	case st.Type == "rbd":
		steps := min(extents(v.Size), 100)
		for step := int64(1); step < steps; step++ {
			p.logf("Removing image: %d%% complete...", 100*step/steps)
		}
		p.logf("Removing image: 100%% complete...done.")
	}
}

func (p *proc) logResize(st *store, v *Volume, size int64) {
	switch name := st.ID + "/" + volumeKey(v.ID); {
	case st.lvm():
		p.logf("  Size of logical volume %s changed from %s (%d extents) to %s (%d extents).", name, lvmSize(v.Size), extents(v.Size), lvmSize(size), extents(size))
		p.logf("  Logical volume %s successfully resized.", name)
	case st.Type == "rbd":
		p.logf("Resizing image: 100%% complete...done.")
	}
}

func lvmSize(size int64) string {
	if size = extents(size) * extent; size >= 1<<30 {
		return fmt.Sprintf("%.2f GiB", float64(size)/(1<<30))
	}
	return fmt.Sprintf("%.2f MiB", float64(size)/(1<<20))
}

// logMapping names the kernel's device for a container's new RBD image.
func (p *proc) logMapping(st *store) {
	if st.Type == "rbd" {
		p.logf("/dev/rbd0")
	}
}

func (p *proc) logMkfs(v *Volume) {
	p.logf("Creating filesystem with %d 4k blocks and %d inodes", v.Size>>12, v.Size>>14)
	p.logf("Filesystem UUID: %s", newUUID())
	p.logf("Superblock backups stored on blocks: ")
	p.logf("\t32768, 98304")
}

// logRsync writes the summary of a copy of one file that fills the volume.
func (p *proc) logRsync(v *Volume) {
	summary := fmt.Sprintf(`
Number of files: 3 (reg: 1, dir: 1, link: 1)
Number of created files: 3 (reg: 1, dir: 1, link: 1)
Number of deleted files: 0
Number of regular files transferred: 1
Total file size: %[1]d bytes
Total transferred file size: %[1]d bytes
Literal data: %[1]d bytes
Matched data: 0 bytes
File list size: 0
File list generation time: 0.001 seconds
File list transfer time: 0.000 seconds
Total bytes sent: %[1]d
Total bytes received: 35

sent %[1]d bytes  received 35 bytes  %[1]d.00 bytes/sec
total size is %[1]d  speedup is 1.00`, v.Size)
	for line := range strings.SplitSeq(summary, "\n") {
		p.logf("%s", line)
	}
}

func (p *proc) logZFSSend(v *Volume) {
	snapshot := v.Storage + "/" + volumeKey(v.ID) + "@__migration__"
	p.logf("full send of %s estimated size is %dM", snapshot, v.Size>>20)
	p.logf("total estimated size is %dM", v.Size>>20)
	p.logf("TIME        SENT   SNAPSHOT %s", snapshot)
}

// logCopied is dd's line of progress.
func (p *proc) logCopied(size int64, began time.Time) {
	seconds := max(time.Since(began).Seconds(), 1e-3)
	p.logf("%d bytes (%.1f MB, %s) copied, %.3f s, %.1f MB/s", size, float64(size)/1e6, humanSize(size), seconds, float64(size)/1e6/seconds)
}

// logDD is what dd says as it ends.
func (p *proc) logDD(size int64, began time.Time) {
	p.logf("%d+0 records in", size/ddBlock)
	p.logf("%d+0 records out", size/ddBlock)
	p.logCopied(size, began)
}
