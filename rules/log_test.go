package rules

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Each line of these logs is marked with what the task is doing after it: A allocating, C copying.
var markedLogs = map[string]string{
	"a new log": `
A creating a clone of VM 9000 with ID 120
A create full clone of drive scsi0 (local:9000/base-9000-disk-0.qcow2)
A trying to acquire lock...
A  OK
A Formatting '/srv/images/120/vm-120-disk-0.qcow2', fmt=qcow2 size=67108864
C allocated target volume 'slow:120/vm-120-disk-0.qcow2'
C transferred 0.0 B of 64.0 MiB (0.00%)
C transferred 64.0 MiB of 64.0 MiB (100.00%)
C TASK OK`,
	"an old log with two disks": `
A create full clone of drive scsi0 (local-lvm:base-9000-disk-0)
A   Logical volume "vm-120-disk-0" created.
C transferred 0.0 B of 8.0 GiB (0.00%)
C transferred 8.0 GiB of 8.0 GiB (100.00%)
A create full clone of drive scsi1 (local-lvm:base-9000-disk-1)
C transferred 0.0 B of 1.0 GiB (0.00%)`,
	"a linked clone": `
A create linked clone of drive scsi0 (local:9000/base-9000-disk-0.qcow2)
A Formatting '/srv/images/101/vm-101-disk-0.qcow2', fmt=qcow2 backing_fmt=qcow2
A create full clone of drive ide2 (local:9000/vm-9000-cloudinit.qcow2)
A allocated target volume 'local:101/vm-101-cloudinit.qcow2'`,
	"tiny disks first": `
A create full clone of drive efidisk0 (tank:base-9000-disk-0)
A allocated target volume 'tank:vm-120-disk-0'
A create full clone of drive ide2 (tank:vm-9000-cloudinit)
A allocated target volume 'tank:vm-120-cloudinit'
A create full clone of drive tpmstate0 (tank:base-9000-disk-1)
A transferred 0.0 B of 4.0 MiB (0.00%)
A create full clone of drive virtio0 (tank:base-9000-disk-2)
C allocated target volume 'tank:vm-120-disk-2'`,
	"a running source": `
A create full clone of drive scsi0 (tank:vm-500-disk-0)
A drive mirror is starting for drive-scsi0
C drive-scsi0: transferred 1.0 GiB of 8.0 GiB (12.50%) in 4s
C mirror-scsi0: transferred 8.0 GiB of 8.0 GiB (100.00%) in 31s, ready`,
	"a create": `
A scsi0: successfully created disk 'tank:vm-120-disk-0,size=8G'
A scsi1: successfully created disk 'tank:vm-120-disk-1,size=8G'`,
	"a container": `
A create full clone of mountpoint rootfs (tank:basevol-800-disk-0)
A Number of regular files transferred: 14,532`,
}

func TestTheLogShowsWhenTheLockIsLetGo(t *testing.T) {
	for name, log := range markedLogs {
		var p Progress
		for marked := range strings.SplitSeq(log[1:], "\n") {
			p.Read(marked[2:])
			require.Equal(t, marked[0] == 'C', p.Copying, "%s: %s", name, marked)
		}
		require.Equal(t, strings.Count(log, "clone of drive"), p.Disks, name)
		require.Empty(t, p.Orphans, name)
	}
}

func TestEachCopyHasItsOwnStepsAndPercentage(t *testing.T) {
	var p Progress
	for _, c := range []struct {
		line    string
		percent float64
		newStep bool
	}{
		{"create full clone of drive ide2 (tank:vm-9000-cloudinit)", 0, false},
		{"create full clone of drive scsi0 (tank:base-9000-disk-0)", 0, false},
		{"transferred 0.0 B of 8.0 GiB (0.00%)", 0, true},
		{"transferred 1.0 GiB of 8.0 GiB (12.50%)", 12.5, false},
		{"transferred 8.0 GiB of 8.0 GiB (100.00%)", 100, true},
		{"transferred 8.0 GiB of 8.0 GiB (100.00%)", 100, false},
		{"create full clone of drive scsi1 (tank:base-9000-disk-1)", 0, true},
	} {
		before := p
		p.Read(c.line)
		require.Equal(t, c.percent, p.Percent, c.line)
		require.Equal(t, c.newStep, p.NewStepSince(before), c.line)
	}
}

func TestABlockedCleanUpNamesWhatItLeft(t *testing.T) {
	const timeout = "can't lock file '/var/lock/pve-manager/pve-storage-tank' - got timeout"
	const first, second = "allocated target volume 'tank:vm-120-disk-0'", "allocated target volume 'tank:vm-120-disk-1'"
	for _, c := range []struct{ log, orphans []string }{
		{[]string{first, "TASK ERROR: clone failed: " + timeout}, nil},
		{[]string{first, timeout}, []string{"tank:vm-120-disk-0"}},
		{[]string{first, second, timeout}, []string{"a disk on tank"}},
		{[]string{"cfs-lock 'storage-ceph' error: got lock request timeout"}, []string{"a disk on ceph"}},
		{[]string{"WARN: Could not remove disk 'tank:vm-7-disk-0', check manually: " + timeout}, []string{"tank:vm-7-disk-0"}},
	} {
		var p Progress
		for _, line := range c.log {
			p.Read(line)
		}
		require.Equal(t, c.orphans, p.Orphans, c.log)
	}
}

func TestOnlyAStorageLockIsAStorageTimeout(t *testing.T) {
	const guest = "can't lock file '/var/lock/qemu-server/lock-120.conf' - got timeout"
	require.True(t, StorageTimeout("clone failed: can't lock file '/var/lock/pve-manager/pve-storage-tank' - got timeout"))
	require.True(t, StorageTimeout("clone failed: cfs-lock 'storage-ceph' error: got lock request timeout"))
	require.False(t, StorageTimeout("'storage-ceph'-locked command timed out - aborting"))
	require.False(t, StorageTimeout(guest))
	require.True(t, ConfigTimeout(guest))
	require.False(t, ConfigTimeout("clone failed: "+guest), "by then it has made something")
}
