package pvesim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

func TestAResizeMissesItsVolume(t *testing.T) {
	c := start(t)
	c.addPair("shared", false)
	c.HideVolumeFromResizes(2)
	require.Equal(t, "volume 'shared:vm-200-disk-0' does not exist", c.outcome("PUT", vms+"200/resize", "disk=scsi0&size=2G"))
	require.Equal(t, "call: volume 'shared:vm-300-disk-0' does not exist", c.outcome("PUT", cts+"300/resize", "disk=rootfs&size=2G"))
	c.ok("PUT", vms+"200/resize", "disk=scsi0&size=2G")
}

func TestAnUploadsTaskRunsOnTheNodeThatGotIt(t *testing.T) {
	c := start(t)
	const body = "--b\r\nContent-Disposition: form-data; name=\"filename\"; filename=\"a.iso\"\r\n\r\nx\r\n--b--\r\n"
	upid := data[string](t, c.raw("POST", "/api2/json/nodes/pve2/storage/local/upload?content=iso", "multipart/form-data; boundary=b", body))
	require.Equal(t, "pve1", c.end(upid).Node)
	require.Contains(t, c.call("GET", "/nodes/pve2/tasks/"+upid+"/status", "").body, "no such task")
	require.Equal(t, "200 OK", c.call("GET", "/nodes/pve1/tasks/"+upid+"/status", "").status)
	_, arrived := c.Volume("pve2", "local:iso/a.iso")
	require.True(t, arrived)
}

func TestARebootEndsBeforeItsStartExists(t *testing.T) {
	c := start(t, func(cfg *pvesim.Config) { cfg.Timings.Restart = time.Hour })
	c.addPair("shared", true)
	c.ok("POST", vms+"200/status/reboot", "")
	require.False(t, c.guest(200).Running)
	require.Empty(t, c.Tasks("qmstart"))
	c.until(c.Still)
	require.True(t, c.SkipAhead(time.Hour))
	c.settle()
	require.True(t, c.guest(200).Running)
	require.Equal(t, "root@pam", c.Tasks("qmstart")[0].User)
}

func TestAnImportLocksItsSourceGuest(t *testing.T) {
	c := start(t, briefGuestLock)
	c.addPair("shared", false)
	const disk = "&scsi0=local:0,import-from%3Dshared:vm-200-disk-0"
	release := c.HoldCopies("")
	upid := c.begin("POST", vms, "vmid=100"+disk)
	c.until(func() bool { return c.StorageStats("pve1", "local").Copies == 1 })
	require.Equal(t, "can't lock file '/var/lock/qemu-server/lock-200.conf' - got timeout", c.outcome("POST", vms+"200/status/start", ""))
	release()
	require.Equal(t, "OK", c.end(upid).ExitStatus)
	require.Contains(t, c.outcome("POST", "/nodes/pve2/qemu", "vmid=101"+disk), "owner VM 200 not on local node")
}

func TestAContainersConversionLocksForEachVolume(t *testing.T) {
	c := start(t)
	c.addCT(300, map[string]string{"rootfs": "local-lvm:1", "mp0": "local-lvm:1,mp=/a"})
	before := c.config(300)
	c.InjectLockTimeouts(pvesim.LockFault{Count: 1, Skip: 1})
	c.call("POST", cts+"300/template", "")
	require.Equal(t, localLock, c.end(c.Tasks("vztemplate")[0].UPID).ExitStatus)
	require.Equal(t, before, c.config(300))
	require.Equal(t, []string{"local-lvm:base-300-disk-1"}, c.orphans())
}

func TestARemoteMigrationFreesItsIDOnlyWithDelete(t *testing.T) {
	c := start(t)
	c.addPair("shared", false)
	const to = "target-endpoint=host%3Dother.invalid,apitoken%3Dx&target-storage=a&target-bridge=b"
	c.ok("POST", cts+"300/remote_migrate", to)
	require.Equal(t, "migrate", c.config(300)["lock"])
	require.Equal(t, "qmigrate", c.ok("POST", vms+"200/remote_migrate", to+"&delete=1").Type)
	require.Equal(t, "200 OK", c.call("GET", "/cluster/nextid?vmid=200", "").status)
	require.Empty(t, c.Orphans())
}

func TestAContainersCloneThatSeesAStopLeavesBothLocked(t *testing.T) {
	c := start(t)
	c.addPair("shared", true)
	c.ok("POST", cts+"300/snapshot", "snapname=one")
	release := c.HoldTasks("vzclone")
	upid := c.begin("POST", cts+"300/clone", "newid=100&snapname=one")
	c.SetOption(300, "lock", "") // lets the stop through
	c.ok("POST", cts+"300/status/stop", "")
	c.SetOption(300, "lock", "disk")
	release()
	require.Equal(t, "unexpected state change", c.end(upid).ExitStatus)
	require.Equal(t, "disk", c.config(300)["lock"])
	require.Equal(t, "create", c.config(100)["lock"])
}
