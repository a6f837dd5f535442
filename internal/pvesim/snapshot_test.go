package pvesim_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

const vzdump = "/nodes/pve1/vzdump"

func TestASnapshotIsTakenClonedRestoredAndDeleted(t *testing.T) {
	c := start(t)
	c.addPair("local-lvm", true)
	for vmid, path := range map[int]string{200: vms + "200", 300: cts + "300"} {
		upid, release := c.working("", "POST", path+"/snapshot", "snapname=one")
		require.Contains(t, c.call("PUT", path+"/config", "cores=2").status, "is locked (snapshot)")
		release()
		require.Equal(t, "OK", c.end(upid).ExitStatus)
		require.Equal(t, "snapshot name 'one' already used", c.outcome("POST", path+"/snapshot", "snapname=one"))
		require.Equal(t, "OK", c.outcome("PUT", path+"/snapshot/one/config", "description=first"))
		require.Equal(t, []any{"first", "You are here!"}, c.fields(path+"/snapshot", "description"))

		require.Equal(t, "OK", c.outcome("PUT", path+"/config", "cores=2"))
		c.ok("POST", path+"/clone", "snapname=one&newid=100")
		require.NotContains(t, c.config(100), "cores")
		require.NotContains(t, c.config(100), "snaptime")
		c.RemoveGuest(100)

		c.ok("POST", path+"/snapshot/one/rollback", "")
		require.NotContains(t, c.config(vmid), "cores")
		require.False(t, c.guest(vmid).Running)
		require.Contains(t, c.outcome("POST", path+"/template", ""), "contains snapshots")

		c.ok("DELETE", path+"/snapshot/one", "")
		require.Empty(t, c.guest(vmid).Snapshots)
		require.NotContains(t, c.config(vmid), "parent")
	}
}

func TestSavedMemoryTakesTheStorageLock(t *testing.T) {
	c := start(t, impatient)
	c.AddGuest(pvesim.Guest{VMID: 200, Running: true, Config: map[string]string{"scsi0": "local-lvm:1", "scsi1": "shared:1"}})
	c.ok("POST", vms+"200/snapshot", "snapname=one&vmstate=1")
	require.Equal(t, "shared:vm-200-state-one", data[map[string]any](t, c.call("GET", vms+"200/snapshot/one/config", ""))["vmstate"])
	require.Empty(t, c.Orphans())

	release := c.HoldLock("pve1", "shared")
	require.Equal(t, cfsLock, c.outcome("POST", vms+"200/snapshot", "snapname=two&vmstate=1"))
	require.Equal(t, cfsLock, c.outcome("POST", vms+"200/status/suspend", "todisk=1"))
	c.ok("POST", vms+"200/snapshot", "snapname=two")
	c.ok("POST", vms+"200/snapshot/one/rollback", "")
	require.True(t, c.guest(200).Running)
	require.Equal(t, cfsLock, c.outcome("DELETE", vms+"200/snapshot/one", ""))
	require.Equal(t, "snapshot-delete", c.config(200)["lock"])

	release()
	c.SetOption(200, "lock", "")
	c.ok("POST", vms+"200/status/stop", "")
	c.ok("DELETE", vms+"200", "")
	require.Empty(t, c.Orphans())
}

func TestOnlyVolumeChainsGiveThickLVMSnapshots(t *testing.T) {
	c := start(t, impatient, func(cfg *pvesim.Config) {
		cfg.Storages = append(pvesim.DefaultStorages(), pvesim.Storage{ID: "san", Type: "lvm"})
	})
	c.addVM(200, "scsi0", "san:1")
	require.Equal(t, "snapshot feature is not available", c.outcome("POST", vms+"200/snapshot", "snapname=one"))
	c.UpdateStorage("san", func(st *pvesim.Storage) { st.VolumeChains = true })
	c.TimeOutAllocations("san", 1)
	require.Equal(t, "can't lock file '/var/lock/pve-manager/pve-storage-san' - got timeout ", c.outcome("POST", vms+"200/snapshot", "snapname=one"))
	c.ok("POST", vms+"200/snapshot", "snapname=one")
}

func TestAHibernatedVMStaysLockedUntilItResumes(t *testing.T) {
	c := start(t)
	c.addPair("local-lvm", true)
	volumes := len(c.Volumes())
	for _, action := range []string{"resume", "start"} {
		require.Equal(t, "qmsuspend", c.ok("POST", vms+"200/status/suspend", "todisk=1").Type)
		require.False(t, c.guest(200).Running)
		require.Len(t, c.Volumes(), volumes+1)
		require.Equal(t, "500 VM is locked (suspended)", c.call("PUT", vms+"200/config", "cores=2").status)

		require.Contains(t, c.ok("POST", vms+"200/status/"+action, "").Log, "Resumed VM, removing state")
		require.True(t, c.guest(200).Running)
		require.Len(t, c.Volumes(), volumes)
		require.NotContains(t, c.config(200), "lock")
	}
}

func TestABackupLocksOneGuestAtATime(t *testing.T) {
	c := start(t)
	c.addPair("local-lvm", true)
	first, release := c.working("vzdump", "POST", vzdump, "vmid=200&fleecing=1,storage%3Dshared")
	second := c.begin("POST", vzdump, "vmid=200,300")
	c.until(func() bool { task, _ := c.Task(second); return len(task.Log) > 0 })

	require.Equal(t, "VM is locked (backup)", c.outcome("POST", vms+"200/snapshot", "snapname=one"))
	require.Equal(t, "OK", c.outcome("POST", vms+"200/status/start", ""), "a start resumes a VM that is being backed up")
	require.Equal(t, "OK", c.outcome("PUT", cts+"300/config", "cores=2"))
	require.Equal(t, []string{"shared:vm-200-fleece-0"}, c.orphans())
	release()

	require.Equal(t, "200", c.end(first).ID)
	task := c.end(second)
	require.Equal(t, []string{"", "OK"}, []string{task.ID, task.ExitStatus})
	require.Contains(t, strings.Join(task.Log, "\n"), "INFO: got global lock")
	require.Empty(t, c.Orphans())
	archive := c.fields("/nodes/pve1/storage/local/content?content=backup&vmid=200", "volid")[0].(string)
	c.ok("POST", vms, "vmid=100&archive="+archive)
	require.NotContains(t, c.config(100), "lock")
}
