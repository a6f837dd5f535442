package rules

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

const (
	tankTimeout = "can't lock file '/var/lock/pve-manager/pve-storage-tank' - got timeout"
	cephTimeout = "cfs-lock 'storage-ceph' error: got lock request timeout"
)

// onTankAndCeph is a job for guest 120 that uses those two storages.
func onTankAndCeph() job.Job {
	j := job.Job{Asked: job.Request{Caller: "alice", Node: "pve1", GuestType: pve.QEMU, VMID: 120}, Steps: make([]job.Step, 1)}
	j.Take(job.GuestLock(120), job.Exclusive)
	j.Take(job.StorageLock(job.Lane{Node: "pve1", Storage: "tank"}), job.Shared)
	j.Take(job.StorageLock(job.Lane{Storage: "ceph"}), job.Shared)
	return j
}

func readerOf(k *kind) engine.LogReader { return k.NewLog(new(onTankAndCeph()), engine.Notes{}) }

// Each line of these logs is marked with what the task is doing after it: A allocating, C copying.
var markedLogs = map[string]struct {
	kind *kind
	log  string
}{
	"a new log": {clone, `
A creating a clone of VM 9000 with ID 120
A create full clone of drive scsi0 (local:9000/base-9000-disk-0.qcow2)
A trying to acquire lock...
A  OK
A Formatting '/srv/images/120/vm-120-disk-0.qcow2', fmt=qcow2 size=67108864
C allocated target volume 'slow:120/vm-120-disk-0.qcow2'
C transferred 0.0 B of 64.0 MiB (0.00%)
C transferred 64.0 MiB of 64.0 MiB (100.00%)
C TASK OK`},
	"an old log with two disks": {clone, `
A create full clone of drive scsi0 (local-lvm:base-9000-disk-0)
A   Logical volume "vm-120-disk-0" created.
C transferred 0.0 B of 8.0 GiB (0.00%)
C transferred 8.0 GiB of 8.0 GiB (100.00%)
A create full clone of drive scsi1 (local-lvm:base-9000-disk-1)
C transferred 0.0 B of 1.0 GiB (0.00%)`},
	"a linked clone": {clone, `
A create linked clone of drive scsi0 (local:9000/base-9000-disk-0.qcow2)
A Formatting '/srv/images/101/vm-101-disk-0.qcow2', fmt=qcow2 backing_fmt=qcow2
A create full clone of drive ide2 (local:9000/vm-9000-cloudinit.qcow2)
A allocated target volume 'local:101/vm-101-cloudinit.qcow2'`},
	"tiny disks first": {clone, `
A create full clone of drive efidisk0 (tank:base-9000-disk-0)
A allocated target volume 'tank:vm-120-disk-0'
A create full clone of drive ide2 (tank:vm-9000-cloudinit)
A allocated target volume 'tank:vm-120-cloudinit'
A create full clone of drive tpmstate0 (tank:base-9000-disk-1)
A transferred 0.0 B of 4.0 MiB (0.00%)
A create full clone of drive virtio0 (tank:base-9000-disk-2)
C allocated target volume 'tank:vm-120-disk-2'`},
	"a running source": {clone, `
A create full clone of drive scsi0 (tank:vm-500-disk-0)
A drive mirror is starting for drive-scsi0
C drive-scsi0: transferred 1.0 GiB of 8.0 GiB (12.50%) in 4s
C mirror-scsi0: transferred 8.0 GiB of 8.0 GiB (100.00%) in 31s, ready`},
	"a create": {create, `
A scsi0: successfully created disk 'tank:vm-120-disk-0,size=8G'
A scsi1: successfully created disk 'tank:vm-120-disk-1,size=8G'`},
	"a create that imports": {create, `
C transferred 1.0 GiB of 8.0 GiB (12.50%)
A scsi0: successfully created disk 'tank:vm-120-disk-0,size=8G'`},
	"a container's create": {create, `
A Formatting '/srv/images/120/vm-120-disk-0.raw', fmt=raw size=4294967296 preallocation=off
A Creating filesystem with 1048576 4k blocks and 262144 inodes
A Creating filesystem with 262144 4k blocks and 65536 inodes
C extracting archive '/var/lib/vz/template/cache/debian.tar.zst'
C Total bytes read: 521902080 (498MiB, 141MiB/s)`},
	"a container from an image": {create, `
C Detected OCI archive`},
	"a container's restore": {create, `
A recovering backed-up configuration from 'pbs:backup/ct/120/2026-01-01T00:00:00Z'
A Creating filesystem with 1048576 4k blocks and 262144 inodes
C restoring 'pbs:backup/ct/120/2026-01-01T00:00:00Z' now..
C merging backed-up and given configuration..
A Convert restored container to template...`},
	"a VM's restore": {create, `
A restore vma archive: vma extract -v -r /var/tmp/vzdumptmp7.fifo /srv/dump/a.vma /var/tmp/vzdumptmp7
A new volume ID is 'tank:vm-120-disk-0'
A new volume ID is 'tank:vm-120-disk-1'
C map 'drive-scsi0' to '/dev/zvol/tank/vm-120-disk-0' (write zeros = 0)
C progress 1% (read 85917696 bytes, duration 0 sec)
A Convert to template.`},
	"a VM's restore from a backup server": {create, `
A new volume ID is 'tank:vm-120-disk-0'
C restore proxmox backup image: /usr/bin/pbs-restore --repository backup@pbs@pbs:main`},
	"a container's move": {move, `
A   Logical volume "vm-120-disk-0" created.
C Creating filesystem with 1048576 4k blocks and 262144 inodes
A Number of files: 22,301 (reg: 17,045, dir: 2,270, link: 2,956, special: 30)`},
	"a container with two volumes": {clone, `
A create full clone of mountpoint rootfs (ceph:base-800-disk-0)
C Creating filesystem with 1048576 4k blocks and 262144 inodes
C Number of files: 22,301 (reg: 17,045, dir: 2,270, link: 2,956, special: 30)
A create full clone of mountpoint mp0 (ceph:base-800-disk-1)
C Creating filesystem with 262144 4k blocks and 65536 inodes`},
	"a move that frees the original": {move, `
A create full clone of drive scsi0 (ceph:vm-120-disk-0)
C transferred 8.0 GiB of 8.0 GiB (100.00%)
A removing source volume 'ceph:vm-120-disk-0'`},
	"a destroy": {destroy, `
A transferred 8.0 GiB of 8.0 GiB (100.00%)`},
	"a container on ZFS": {clone, `
A create full clone of mountpoint rootfs (tank:basevol-800-disk-0)
A Number of regular files transferred: 14,532`},
}

func TestTheLogShowsWhenTheLockIsLetGo(t *testing.T) {
	for name, c := range markedLogs {
		reader := readerOf(c.kind)
		for marked := range strings.SplitSeq(c.log[1:], "\n") {
			reader.Read(marked[2:])
			require.Equal(t, marked[0] == 'C', reader.Stage().Copying, "%s: %s", name, marked)
		}
		if c.kind != create {
			require.Equal(t, strings.Count(c.log, "clone of drive")+strings.Count(c.log, "Creating filesystem with "), reader.Stage().Disks, name)
		}
		require.Empty(t, reader.Orphans(true), name)
		require.Empty(t, reader.Orphans(false), name)
	}
}

func TestACloneIsRepeatedIfLVMWasTooBusyToGiveASize(t *testing.T) {
	const lvs = "clone failed: command '/sbin/lvs --separator : --noheadings --units b --unbuffered --nosuffix --options lv_size /dev/pve/base-9000-disk-0' failed: "
	attempt := &engine.Attempt{Job: new(onTankAndCeph())}
	require.Equal(t, job.Transient, judgeClone(attempt, lvs+"got timeout"))
	require.Empty(t, judgeClone(attempt, lvs+"exit code 5"))
}

func TestATurnEndsWithTheLastDiskThatWasAskedFor(t *testing.T) {
	for _, line := range []string{"scsi0: successfully created disk 'tank:vm-120-disk-0,size=8G'", "Creating filesystem with 9 4k blocks"} {
		reader := create.NewLog(new(onTankAndCeph()), engine.Notes{NewDisks: 2})
		reader.Read(line)
		require.False(t, reader.Stage().Copying, line)
		reader.Read(line)
		require.True(t, reader.Stage().Copying, line)
	}
}

func TestEachCopyHasItsOwnPercentage(t *testing.T) {
	const disk = "tank:base-9000-disk-0"
	reader := readerOf(clone)
	for _, c := range []struct {
		line string
		step engine.Stage
	}{
		{"create full clone of drive ide2 (tank:vm-9000-cloudinit)", engine.Stage{Disks: 1, Allocating: true}},
		{"create full clone of drive scsi0 (tank:base-9000-disk-0)", engine.Stage{Disks: 2, Allocating: true}},
		{"transferred 0.0 B of 8.0 GiB (0.00%)", engine.Stage{Disks: 2, Source: disk, Copying: true, MoreDisks: true}},
		{"transferred 1.0 GiB of 8.0 GiB (12.50%)", engine.Stage{Disks: 2, Source: disk, Copying: true, MoreDisks: true, Percent: 12.5}},
		{"transferred 8.0 GiB of 8.0 GiB (100.00%)", engine.Stage{Disks: 2, Source: disk, Copying: true, MoreDisks: true, Percent: 100}},
		{"transferred 8.1 GiB of 8.0 GiB (101.25%)", engine.Stage{Disks: 2, Source: disk, Copying: true, MoreDisks: true, Percent: 100}},
		{"create full clone of drive scsi1 (tank:base-9000-disk-1)", engine.Stage{Disks: 3, Allocating: true}},
	} {
		reader.Read(c.line)
		require.Equal(t, c.step, reader.Stage(), c.line)
	}
}

func TestABlockedCleanUpNamesWhatItLeft(t *testing.T) {
	const (
		first   = "allocated target volume 'tank:vm-120-disk-0'"
		second  = "allocated target volume 'tank:vm-120-disk-1'"
		created = "scsi0: successfully created disk 'tank:vm-120-disk-0,size=8G'"
		moving  = "create full clone of drive scsi0 (ceph:vm-120-disk-3)"
		kept    = "WARN: Could not remove disk 'tank:vm-120-disk-0', check manually: " + tankTimeout
	)
	for name, c := range map[string]struct {
		kind         *kind
		succeeded    bool
		log, orphans []string
	}{
		"the task's own error":          {clone, false, []string{first, "TASK ERROR: clone failed: " + tankTimeout}, nil},
		"one disk":                      {clone, false, []string{first, tankTimeout}, []string{"tank:vm-120-disk-0"}},
		"one of two disks":              {clone, false, []string{first, second, tankTimeout}, []string{"a disk on tank"}},
		"a log that names no disk":      {clone, false, []string{cephTimeout}, []string{"a disk on ceph"}},
		"a clone that succeeded":        {clone, true, []string{first, tankTimeout}, nil},
		"another guest's disk":          {clone, false, []string{"allocated target volume 'tank:vm-7-disk-0'", tankTimeout}, []string{"a disk on tank"}},
		"another job's storage":         {clone, false, []string{"cfs-lock 'storage-nfs' error: got lock request timeout"}, nil},
		"a destroy's line in a clone":   {clone, false, []string{kept}, nil},
		"a create":                      {create, false, []string{created, tankTimeout}, []string{"tank:vm-120-disk-0"}},
		"a move that failed":            {move, false, []string{moving, first, tankTimeout}, []string{"tank:vm-120-disk-0"}},
		"a move that kept the original": {move, true, []string{moving, first, cephTimeout}, []string{"ceph:vm-120-disk-3"}},
		"a destroy":                     {destroy, true, []string{kept}, []string{"tank:vm-120-disk-0"}},
		"a destroy that failed":         {destroy, false, []string{kept}, nil},
		"a destroy of another's disk":   {destroy, true, []string{strings.Replace(kept, "120", "7", 1)}, nil},
	} {
		reader := readerOf(c.kind)
		for _, line := range c.log {
			reader.Read(line)
		}
		require.Equal(t, c.orphans, reader.Orphans(c.succeeded), name)
	}
}

func TestOnlyAStorageLockIsAStorageTimeout(t *testing.T) {
	const guest = "can't lock file '/var/lock/qemu-server/lock-120.conf' - got timeout"
	require.Equal(t, "tank", pve.StorageTimeout("clone failed: "+tankTimeout))
	require.Equal(t, "ceph", pve.StorageTimeout("clone failed: "+cephTimeout))
	require.Empty(t, pve.StorageTimeout("'storage-ceph'-locked command timed out - aborting"))
	require.Empty(t, pve.StorageTimeout(guest))
	require.Equal(t, 120, pve.GuestTimeout(guest))
	require.Zero(t, pve.GuestTimeout("clone failed: "+guest), "by then it has made something")
}
