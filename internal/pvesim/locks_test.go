package pvesim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

func impatient(cfg *pvesim.Config) {
	cfg.Timings.StorageLockTimeout, cfg.Timings.CloneLockTimeout = 20*time.Millisecond, 20*time.Millisecond
}

func (c cluster) addVM(vmid int, options ...string) {
	config := map[string]string{}
	for i := 0; i < len(options); i += 2 {
		config[options[i]] = options[i+1]
	}
	c.AddGuest(pvesim.Guest{VMID: vmid, Config: config})
}

// copying starts a full clone to local-lvm and holds it in its copy.
func (c cluster) copying(path, body string) (upid string, release func()) {
	release = c.HoldCopies("local-lvm")
	upid = c.begin("POST", path, body+"&full=1")
	c.until(func() bool { return c.StorageStats("pve1", "local-lvm").Copies == 1 })
	return upid, release
}

func TestWhatABusyLockDoesToEachCall(t *testing.T) {
	for storage, text := range map[string]string{"local-lvm": localLock, "shared": cfsLock} {
		c := start(t, impatient)
		c.addVM(200, "scsi0", storage+":1")
		c.addVM(201, "scsi0", storage+":1")
		c.HoldLock("pve1", storage)

		require.Equal(t, "500 "+text, c.call("PUT", vms+"200/config", "ide2="+storage+":cloudinit").status)
		require.Equal(t, "200 OK", c.call("PUT", vms+"200/config", "cores=2").status)
		require.Equal(t, "200 OK", c.call("PUT", vms+"200/cloudinit", "").status)
		require.Equal(t, text, c.run("POST", vms+"200/config", "scsi1="+storage+":1").ExitStatus)
		require.Equal(t, "unable to create VM 100 - "+text, c.run("POST", vms, "vmid=100&scsi0="+storage+":1").ExitStatus)
		require.Equal(t, "clone failed: "+text, c.run("POST", clonePath, "newid=100&full=1&storage="+storage).ExitStatus)
		require.Equal(t, "500 "+text, c.call("POST", "/nodes/pve1/storage/"+storage+"/content", "vmid=100&filename=vm-100-a&size=1G").status)
		require.Empty(t, c.Created())

		resize := map[string]string{"local-lvm": text, "shared": "OK"}[storage]
		require.Equal(t, resize, c.run("PUT", vms+"200/resize", "disk=scsi0&size=%2B1G").ExitStatus)

		require.Equal(t, text, c.run("POST", vms+"200/template", "").ExitStatus)
		require.Equal(t, "1", c.config(200)["template"])
		require.Contains(t, c.config(200)["scsi0"], "vm-200-disk-0", "half converted")

		require.Empty(t, c.Orphans())
		require.Equal(t, "WARNINGS: 1", c.run("DELETE", vms+"201", "").ExitStatus)
		require.Equal(t, []string{storage + ":vm-201-disk-0"}, c.orphans())
	}
}

func TestLocalLocksArePerNodeAndSharedOnesAreNot(t *testing.T) {
	c := start(t, impatient)
	c.HoldLock("pve1", "local-lvm")
	c.HoldLock("pve1", "shared")
	c.ok("POST", "/nodes/pve2/qemu", "vmid=100&scsi0=local-lvm:1")
	c.ok("POST", vms, "vmid=101&scsi0=local:1")
	require.Contains(t, c.run("POST", "/nodes/pve2/qemu", "vmid=102&scsi0=shared:1").ExitStatus, cfsLock)
}

func TestSharedLockAbortsItsHolder(t *testing.T) {
	c := start(t, func(cfg *pvesim.Config) { cfg.Timings.SharedLockHold = time.Millisecond })
	c.UpdateStorage("shared", func(s *pvesim.Storage) { s.Allocate = time.Hour })
	require.Equal(t, "clone failed: 'storage-shared'-locked command timed out - aborting", c.run("POST", vms+"9001/clone", "newid=100").ExitStatus)
}

func TestTheIDStaysFreeUntilTheTaskTakesIt(t *testing.T) {
	c := start(t, impatient)
	releaseTasks, releaseCopies := c.HoldTasks(""), c.HoldCopies("")
	first, second := c.begin("POST", clonePath, "newid=100&full=1"), c.begin("POST", clonePath, "newid=100&full=1")
	require.Equal(t, "100", data[string](t, c.call("GET", "/cluster/nextid", "")))
	releaseTasks()
	c.until(func() bool { return c.Stats().FailedTasks == 1 })
	releaseCopies()
	require.ElementsMatch(t, []string{"OK", "can't lock file '/var/lock/qemu-server/lock-100.conf' - got timeout"},
		[]string{c.end(first).ExitStatus, c.end(second).ExitStatus})
}

func TestCloneOntoAnIDHeldElsewhereFailsOnlyInItsTask(t *testing.T) {
	c := start(t)
	c.AddGuest(pvesim.Guest{VMID: 500, Node: "pve2"})
	c.AddGuest(pvesim.Guest{VMID: 501, Container: true})
	for id, holder := range map[int]string{500: "VM 500 already exists on node 'pve2'", 501: "CT 501 already exists on node 'pve1'"} {
		require.Equal(t, fmt.Sprintf("close (rename) atomic file '/etc/pve/nodes/pve1/qemu-server/%d.conf' failed: File exists", id),
			c.run("POST", clonePath, fmt.Sprint("newid=", id)).ExitStatus)
		require.Equal(t, fmt.Sprintf("500 unable to create VM %d - %s", id, holder), c.call("POST", vms, fmt.Sprint("vmid=", id)).status)
	}
}

func TestDuringAClone(t *testing.T) {
	c := start(t, func(cfg *pvesim.Config) { cfg.Timings.ResourceLag = time.Hour })
	upid, release := c.copying(clonePath, "newid=100&name=new")
	require.Equal(t, map[string]string{"lock": "clone", "description": " qmclone temporary file"}, c.config(100))
	require.Equal(t, "500 VM is locked (clone)", c.call("PUT", vms+"100/config", "cores=2").status)
	require.Equal(t, map[string]any{"id": "qemu/100", "type": "qemu", "vmid": 100.0, "node": "pve1", "status": "unknown", "lock": "clone"},
		data[[]map[string]any](t, c.call("GET", "/cluster/resources?type=vm", ""))[0])

	destroy := c.begin("DELETE", vms+"100", "")
	release()
	require.Equal(t, "OK", c.end(upid).ExitStatus)
	require.Equal(t, "OK", c.end(destroy).ExitStatus)
	require.Empty(t, c.Created())
	require.Empty(t, c.Orphans())
}

func TestResourcesShowAnEarlierGuestsName(t *testing.T) {
	c := start(t, func(cfg *pvesim.Config) { cfg.Timings.ResourceLag = time.Hour })
	c.AddGuest(pvesim.Guest{VMID: 100, Name: "earlier"})
	c.ok("DELETE", vms+"100", "")
	c.ok("POST", clonePath, "newid=100&name=later")
	require.Contains(t, c.call("GET", "/cluster/resources", "").body, `"earlier"`)
	c.UpdateTimings(func(t *pvesim.Timings) { t.ResourceLag = 0 })
	require.Contains(t, c.call("GET", "/cluster/resources", "").body, `"later"`)
}

func TestARunningVMOrAContainerIsClonedOnceAtATime(t *testing.T) {
	c := start(t, impatient)
	c.AddGuest(pvesim.Guest{VMID: 200, Running: true, Config: map[string]string{"scsi0": "local-lvm:1"}})
	c.AddGuest(pvesim.Guest{VMID: 201, Container: true, Config: map[string]string{"rootfs": "local-lvm:1"}})

	upid, release := c.copying(vms+"200/clone", "newid=100")
	require.Equal(t, "can't lock file '/var/lock/qemu-server/lock-200.conf' - got timeout", c.run("POST", vms+"200/clone", "newid=101").ExitStatus)
	release()
	require.Equal(t, "OK", c.end(upid).ExitStatus)

	const path = "/nodes/pve1/lxc/201/clone"
	upid, release = c.copying(path, "newid=102&hostname=ct")
	require.Equal(t, "500 CT is locked (disk)", c.call("POST", path, "newid=103").status)
	release()
	require.Equal(t, "OK", c.end(upid).ExitStatus)
	require.Equal(t, map[string]string{"hostname": "ct", "rootfs": "local-lvm:vm-102-disk-0,size=1G"}, c.config(102))
	require.Equal(t, "500 CT 102 already exists on node 'pve1'", c.call("POST", path, "newid=102").status)
	c.ok("POST", path, "newid=103")
}

func TestLinkedCloneAllocatesEachDiskAndMayFailToCleanUp(t *testing.T) {
	c := start(t)
	c.AddGuest(pvesim.Guest{VMID: 9002, Template: true, Config: map[string]string{
		"scsi0": "local:1", "ide2": "local:cloudinit", "tpmstate0": "local:1", "ide0": "none,media=cdrom",
	}})
	c.ok("POST", vms+"9002/clone", "newid=100")
	require.Equal(t, 3, c.StorageStats("pve1", "local").Allocations)
	require.Equal(t, "local:9002/base-9002-disk-0.qcow2/100/vm-100-disk-0.qcow2,size=1G", c.config(100)["scsi0"])
	require.Equal(t, "local:100/vm-100-disk-1.raw,size=4M", c.config(100)["tpmstate0"])
	require.Contains(t, c.run("DELETE", vms+"9002", "").ExitStatus, "is still in use by linked cloned")

	c.InjectLockTimeouts(pvesim.LockFault{Count: 1, Skip: 1})
	require.Contains(t, c.run("POST", vms+"9002/clone", "newid=101").ExitStatus, "got timeout")
	require.Empty(t, c.Orphans())

	c.InjectLockTimeouts(pvesim.LockFault{Count: 1, Skip: 1, CleanUp: true})
	log := c.run("POST", vms+"9002/clone", "newid=101").Log
	require.Equal(t, "can't lock file '/var/lock/pve-manager/pve-storage-local' - got timeout", log[len(log)-2])
	require.Equal(t, []string{"local:101/vm-101-cloudinit.qcow2"}, c.orphans())
	require.Contains(t, c.run("POST", vms+"9002/clone", "newid=101").ExitStatus, "already exists", "the orphan is in the way")
}

func TestCopiesShareBandwidthAndSlowAllocationDown(t *testing.T) {
	const unit = 30 * time.Millisecond
	c := start(t)
	c.UpdateStorage("local-lvm", func(s *pvesim.Storage) { s.Copy, s.Saturates, s.CopySlowdown = unit, 1, 1 })
	release := c.HoldCopies("")
	for id := range 4 {
		c.begin("POST", clonePath, fmt.Sprint("full=1&newid=", 100+id))
	}
	c.until(func() bool { return c.StorageStats("pve1", "local-lvm").Copies == 4 })

	c.UpdateTimings(func(t *pvesim.Timings) { t.Allocate = unit })
	linked := c.ok("POST", clonePath, "newid=200")
	require.GreaterOrEqual(t, linked.Ended.Sub(linked.Started), 5*unit)

	began := time.Now()
	release()
	require.NoError(t, c.WaitIdle(c.ctx))
	require.Greater(t, time.Since(began), 3*unit)
}
