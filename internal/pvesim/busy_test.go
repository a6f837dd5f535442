package pvesim_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

const (
	cts      = "/nodes/pve1/lxc/"
	noWorker = "500 got no worker upid - start worker failed"
)

func briefGuestLock(cfg *pvesim.Config) { cfg.Timings.ConfigLockTimeout = 5 * time.Millisecond }

// addPair adds VM 200 and container 300, with one disk each.
func (c cluster) addPair(storage string, running bool) {
	c.AddGuest(pvesim.Guest{VMID: 200, Running: running, Config: map[string]string{"scsi0": storage + ":1"}})
	c.AddGuest(pvesim.Guest{VMID: 300, Running: running, Container: true, Config: map[string]string{"rootfs": storage + ":1"}})
}

func (c cluster) guest(vmid int) pvesim.Guest {
	g, _ := c.Guest(vmid)
	return g
}

// outcome says whether a call was refused, as "call: ...", or else how its task ended.
func (c cluster) outcome(method, path, body string) string {
	c.t.Helper()
	a := c.call(method, path, body)
	if a.status != "200 OK" {
		return "call: " + a.status[len("500 "):]
	}
	if upid := data[string](c.t, a); upid != "" {
		return c.end(upid).ExitStatus
	}
	return "OK"
}

// working starts a task and holds it in its main step.
func (c cluster) working(taskType, method, path, body string) (upid string, release func()) {
	release = c.HoldWork(taskType)
	upid = c.begin(method, path, body)
	c.until(func() bool { return c.Stats().AtWork == 1 })
	return upid, release
}

func TestWhatABusyGuestDoesToEachWrite(t *testing.T) {
	const (
		vmFile, vmLock = "can't lock file '/var/lock/qemu-server/lock-200.conf' - got timeout", "VM is locked (snapshot)"
		ctFile, ctLock = "can't lock file '/run/lock/lxc/pve-config-300.lock' - got timeout", "CT is locked (snapshot)"
		vm, ct, call   = vms + "200", cts + "300", "call: "
	)
	for _, w := range []struct {
		running                bool
		method, path, body     string
		fileHeld, configLocked string
	}{
		{false, "PUT", vm + "/config", "cores=2", call + vmFile, call + vmLock},
		{false, "POST", vm + "/config", "cores=2", vmFile, call + vmLock},
		{false, "PUT", vm + "/cloudinit", "", call + vmFile, call + vmLock},
		{false, "PUT", vm + "/resize", "disk=scsi0&size=2G", vmFile, vmLock},
		{false, "POST", vm + "/status/start", "", vmFile, vmLock},
		{false, "POST", vm + "/status/stop", "", vmFile, "OK"},
		{false, "POST", vm + "/snapshot", "snapname=one", vmFile, vmLock},
		{false, "POST", vm + "/template", "", vmFile, call + vmLock},
		{false, "POST", vm + "/move_disk", "disk=scsi0&storage=shared", vmFile, call + vmLock},
		{false, "POST", vm + "/migrate", "target=pve2", "migration aborted", call + vmLock},
		{false, "POST", "/nodes/pve1/vzdump", "vmid=200", "job errors", "job errors"},
		{false, "DELETE", vm, "", vmFile, vmLock},
		{true, "POST", vm + "/status/stop", "", vmFile, vmLock},
		{true, "POST", vm + "/status/shutdown", "", vmFile, vmLock},
		{true, "POST", vm + "/status/reboot", "", vmFile, vmLock},
		{true, "POST", vm + "/status/reset", "", vmFile, vmLock},
		{true, "POST", vm + "/status/suspend", "", vmFile, vmLock},
		{true, "POST", vm + "/status/suspend", "todisk=1", vmFile, vmLock},
		{true, "POST", vm + "/status/resume", "", vmFile, "OK"},
		{false, "PUT", ct + "/config", "cores=2", call + ctFile, call + ctLock},
		{false, "PUT", ct + "/resize", "disk=rootfs&size=2G", ctFile, call + ctLock},
		{false, "POST", ct + "/status/start", "", ctFile, ctLock},
		{false, "POST", ct + "/status/stop", "", call + "CT 300 not running", call + "CT 300 not running"},
		{false, "POST", ct + "/snapshot", "snapname=one", ctFile, ctLock},
		{false, "POST", ct + "/template", "", call + ctFile, call + ctLock},
		{false, "POST", ct + "/clone", "newid=301", call + ctFile, call + ctLock},
		{false, "POST", ct + "/move_volume", "volume=rootfs&storage=shared", call + ctFile, call + ctLock},
		{false, "POST", ct + "/migrate", "target=pve2", "migration aborted", "migration aborted"},
		{false, "DELETE", ct, "", ctFile, call + ctLock},
		{true, "POST", ct + "/status/stop", "", ctFile, ctLock},
		{true, "POST", ct + "/status/shutdown", "", ctFile, ctLock},
		{true, "POST", ct + "/status/suspend", "", ctFile, ctLock},
		{true, "POST", ct + "/status/reboot", "", ctFile, "OK"},
	} {
		c := start(t, briefGuestLock)
		c.addPair("local-lvm", w.running)
		before := c.Guests()
		releaseVM, releaseCT := c.HoldGuestLock(200), c.HoldGuestLock(300)
		assert.Equal(t, w.fileHeld, c.outcome(w.method, w.path, w.body), "%s %s", w.method, w.path)
		assert.Equal(t, before, c.Guests())
		releaseVM()
		releaseCT()

		c.SetOption(200, "lock", "snapshot")
		c.SetOption(300, "lock", "snapshot")
		before = c.Guests()
		assert.Equal(t, w.configLocked, c.outcome(w.method, w.path, w.body), "%s %s", w.method, w.path)
		assert.Equal(t, before, c.Guests())
		c.Close()
	}
}

func TestAStartWaitsForAResize(t *testing.T) {
	c := start(t)
	c.addPair("local-lvm", false)
	_, release := c.working("resize", "PUT", vms+"200/resize", "disk=scsi0&size=2G")
	upid := c.begin("POST", vms+"200/status/start", "")
	c.until(func() bool { return c.Stats().ConfigLockWaiters == 1 })
	release()
	require.Equal(t, []string{"trying to acquire lock...", " OK", "TASK OK"}, c.end(upid).Log)
	require.True(t, c.guest(200).Running)
}

func TestAStopPassesAShutdownOnlyByOverrulingIt(t *testing.T) {
	c := start(t, briefGuestLock)
	c.addPair("local-lvm", true)
	shutdown, _ := c.working("qmshutdown", "POST", vms+"200/status/shutdown", "")
	require.Contains(t, c.outcome("POST", vms+"200/status/stop", ""), "can't lock file")
	c.UpdateTimings(func(t *pvesim.Timings) { t.ConfigLockTimeout = time.Minute })
	c.ok("POST", vms+"200/status/stop", "overrule-shutdown=1")
	require.Equal(t, "received interrupt", c.end(shutdown).ExitStatus)
	require.False(t, c.guest(200).Running)
}

func TestACreateAndARebootStartTheVMInASecondTask(t *testing.T) {
	c := start(t)
	for _, call := range [][2]string{{vms, "vmid=100&start=1"}, {vms + "100/status/reboot", ""}} {
		release := c.HoldTasks("qmstart")
		c.ok("POST", call[0], call[1])
		require.False(t, c.guest(100).Running)
		release()
		require.NoError(t, c.WaitIdle(c.ctx))
		require.True(t, c.guest(100).Running)
	}
	require.Equal(t, "root@pam", c.Tasks("qmstart")[1].User)
}

func TestWritesThatWaitForALockUseUpTheWorkers(t *testing.T) {
	c := start(t)
	c.addPair("local-lvm", false)
	release := c.HoldGuestLock(200)
	var calls sync.WaitGroup
	for range 3 {
		calls.Go(func() { assert.Equal(t, "200 OK", c.call("PUT", vms+"200/config", "cores=2").status) })
	}
	c.until(func() bool { return c.Stats().ConfigLockWaiters == 3 })
	c.UpdateTimings(func(t *pvesim.Timings) { t.RelayTimeout = 20 * time.Millisecond })
	require.Equal(t, "596 Connection timed out", c.call("GET", cts+"300/status/current", "").status)
	require.Equal(t, "200 OK", c.call("GET", cts+"300/config", "").status, "pveproxy answers this itself")
	release()
	calls.Wait()
	require.Equal(t, 3, c.Stats().PeakWorkers)
}

func TestWhatAWorkerThatFailsToStartLeaves(t *testing.T) {
	c := start(t)
	c.addPair("local-lvm", false)
	before := c.Guests()
	for _, call := range [][3]string{
		{"POST", vms + "200/status/start"}, {"POST", vms + "200/config", "cores=2"}, {"POST", clonePath, "newid=100"},
		{"PUT", vms + "200/resize", "disk=scsi0&size=2G"}, {"POST", cts + "300/move_volume", "volume=rootfs&storage=shared"},
	} {
		c.FailNextWorker("")
		require.Equal(t, noWorker, c.call(call[0], call[1], call[2]).status)
	}
	require.Equal(t, before, c.Guests())

	c.FailNextWorker("qmcreate")
	c.FailNextWorker("vzclone")
	require.Equal(t, noWorker, c.call("POST", cts+"300/clone", "newid=301").status)
	require.Equal(t, noWorker, c.call("POST", vms, "vmid=100").status)
	for vmid, lock := range map[int]string{100: "create", 300: "disk", 301: "create"} {
		require.Equal(t, lock, c.config(vmid)["lock"])
	}
	require.Empty(t, c.Tasks())
}

func TestAResizeThatTimesOutMayHaveGrownTheDisk(t *testing.T) {
	c := start(t)
	c.addVM(200, "scsi0", "local:1")
	c.TimeOutNextResize(false)
	c.TimeOutNextResize(true)
	for range 2 {
		require.Equal(t, "command '/usr/bin/qemu-img resize -f qcow2 /var/lib/vz/images/200/vm-200-disk-0.qcow2 2147483648' failed: got timeout",
			c.outcome("PUT", vms+"200/resize", "disk=scsi0&size=%2B1G"))
	}
	c.ok("PUT", vms+"200/resize", "disk=scsi0&size=2G")
	require.Contains(t, c.config(200)["scsi0"], "size=1G", "the disk had the size, so the config was not written")
	c.ok("PUT", vms+"200/resize", "disk=scsi0&size=%2B1G")
	require.Contains(t, c.config(200)["scsi0"], "size=3G")
}
