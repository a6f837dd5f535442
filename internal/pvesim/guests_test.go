package pvesim_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/luthermonson/go-proxmox"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

func init() { proxmox.DefaultWaitInterval = 5 * time.Millisecond }

func TestCapmoxSequenceWithAPoolToken(t *testing.T) {
	c := start(t)
	client := c.client(c.PoolToken("capi"))
	done := func(task *proxmox.Task, err error) {
		t.Helper()
		require.NoError(t, err)
		c.end(string(task.UPID))
		require.NoError(t, task.Ping(c.ctx))
		require.True(t, task.IsSuccessful, task.ExitStatus)
	}
	id, task, err := c.vm(client, 9000).Clone(c.ctx, &proxmox.VirtualMachineCloneOptions{Name: "worker", Pool: "capi", Full: true})
	done(task, err)
	vm := c.vm(client, id)
	done(vm.Config(c.ctx, proxmox.VirtualMachineOption{Name: "memory", Value: 2048}, proxmox.VirtualMachineOption{Name: "cores", Value: 2}))
	done(vm.ResizeDisk(c.ctx, "scsi0", "20G"))
	require.NoError(t, vm.CloudInit(c.ctx, "ide0", "#cloud-config", "instance-id: a", "", ""))
	require.NoError(t, c.WaitIdle(c.ctx))
	require.Contains(t, c.config(id)["ide0"], "local:iso/user-data-100.iso,media=cdrom")
	done(vm.Start(c.ctx))

	require.NoError(t, vm.WaitForAgent(c.ctx, 30))
	pid, err := vm.AgentExec(c.ctx, []string{"cloud-init", "status"}, "")
	require.NoError(t, err)
	status, err := vm.WaitForAgentExecExit(c.ctx, pid, 30)
	require.NoError(t, err)
	require.Equal(t, "status: done\n", status.OutData)
	devices, err := vm.AgentGetNetworkIFaces(c.ctx)
	require.NoError(t, err)
	require.Equal(t, "eth0", devices[len(devices)-1].Name)

	all, err := client.Cluster(c.ctx)
	require.NoError(t, err)
	resources, err := all.Resources(c.ctx, "vm")
	require.NoError(t, err)
	require.Equal(t, "worker running 2147483648", fmt.Sprint(resources[0].Name, " ", resources[0].Status, " ", resources[0].MaxMem))

	vm = c.vm(client, id)
	require.NoError(t, vm.UnmountCloudInitISO(c.ctx, "ide0"))
	done(vm.Stop(c.ctx))
	done(vm.Delete(c.ctx, nil))
	free, err := all.CheckID(c.ctx, id)
	require.NoError(t, err)
	require.True(t, free)
	require.Len(t, c.Volumes(), 2, "only the templates' disks are left")
	require.Zero(t, c.Stats().FailedTasks)
}

func TestAgentStates(t *testing.T) {
	c := start(t)
	c.addVM(100)
	ping := func() string { return c.call("POST", vms+"100/agent/ping", "").status }
	require.Equal(t, "500 No QEMU guest agent configured", ping())
	c.SetOption(100, "agent", "enabled=1")
	require.Equal(t, "500 VM 100 is not running", ping())
	c.ok("POST", vms+"100/status/start", "")
	require.Equal(t, "500 VM 100 is running - destroy failed", c.call("DELETE", vms+"100", "").status)
	c.SetAgent(100, pvesim.AgentNotRunning)
	require.Equal(t, "500 QEMU guest agent is not running", ping())
	c.SetAgent(100, pvesim.AgentExecFailing)
	require.Equal(t, "200 OK", ping())
	require.Contains(t, c.call("POST", vms+"100/agent/exec", "command=a&command=b").status, "500 Agent error")
}

func TestDisksAreDetachedBeforeTheyAreFreed(t *testing.T) {
	c := start(t)
	c.ok("POST", vms, "vmid=100&scsi0=local-lvm:2,ssd%3D1&scsi1=local-lvm:1&ide2=local-lvm:cloudinit")
	require.Equal(t, "local-lvm:vm-100-disk-0,size=2G,ssd=1", c.config(100)["scsi0"])
	require.Equal(t, "local-lvm:vm-100-cloudinit,media=cdrom", c.config(100)["ide2"])
	for _, step := range []struct {
		path, body string
		disks      int
	}{
		{"config", "delete=scsi0", 3},
		{"config", "delete=unused0", 2},
		{"config", "delete=ide2", 1},
		{"unlink", "idlist=scsi1&force=1", 0},
	} {
		require.Equal(t, "200 OK", c.call("PUT", vms+"100/"+step.path, step.body).status)
		require.Len(t, data[[]any](t, c.call("GET", "/nodes/pve1/storage/local-lvm/content?vmid=100", "")), step.disks, step.body)
		require.Empty(t, c.Orphans())
	}
	require.Contains(t, c.call("PUT", vms+"100/config", "cores=2&digest=old").status, "checksum mismatch")
}

func TestImportMoveAndMigrate(t *testing.T) {
	c := start(t)
	c.AddFile("pve1", "local:import/os.qcow2", 3<<30)
	c.ok("POST", vms, "vmid=100&scsi0=local:0,import-from%3Dlocal:import/os.qcow2")
	require.Equal(t, "shrinking disks is not supported", c.run("PUT", vms+"100/resize", "disk=scsi0&size=1G").ExitStatus)

	c.TimeOutAllocations("local-lvm", 1)
	const move = "disk=scsi0&storage=local-lvm&delete=1"
	require.Equal(t, "storage migration failed: "+localLock, c.run("POST", vms+"100/move_disk", move).ExitStatus)
	c.ok("POST", vms+"100/move_disk", move)
	require.Equal(t, "local-lvm:vm-100-disk-0,size=3G", c.config(100)["scsi0"])

	c.addVM(101)
	c.ok("POST", vms+"100/move_disk", "disk=scsi0&target-vmid=101")
	c.TimeOutAllocations("local-lvm", 1)
	require.Equal(t, "migration aborted", c.run("POST", vms+"101/migrate", "target=pve2").ExitStatus)
	require.Equal(t, "qmigrate", c.ok("POST", vms+"101/migrate", "target=pve2").Type)
	require.Contains(t, c.call("GET", "/nodes/pve2/qemu/101/config", "").body, `"scsi0":"local-lvm:vm-101-disk-0,size=3G"`)
	require.Empty(t, c.Orphans())
}

func TestRestore(t *testing.T) {
	c := start(t)
	c.addVM(200, "name", "saved", "scsi0", "local-lvm:2")
	archive := "archive=" + c.AddBackup(200, "local")
	c.SetOption(200, "name", "changed")
	require.Equal(t, "500 unable to restore VM 200 - VM 200 already exists on node 'pve1'", c.call("POST", vms, "vmid=200&"+archive).status)
	c.ok("POST", vms, "vmid=200&force=1&"+archive)
	c.ok("POST", vms, "vmid=100&storage=shared&"+archive)
	require.Equal(t, "saved", c.config(200)["name"])
	require.Equal(t, map[string]string{"name": "saved", "scsi0": "shared:vm-100-disk-0,size=2G"}, c.config(100))

	c.TimeOutAllocations("", 1)
	require.Equal(t, localLock, c.run("POST", vms, "vmid=101&"+archive).ExitStatus)
	require.Empty(t, c.config(101), "a failed restore keeps its ID")
	require.Empty(t, c.Orphans())
}

func TestContainerLifecycle(t *testing.T) {
	const cts = "/nodes/pve1/lxc/"
	c := start(t)
	c.AddFile("pve1", "local:vztmpl/os.tar.zst", 1<<20)
	c.ok("POST", cts, "vmid=100&ostemplate=local:vztmpl/os.tar.zst&storage=local-lvm")
	c.ok("POST", cts+"100/move_volume", "volume=rootfs&storage=shared&delete=1")
	c.ok("POST", cts, "vmid=101&restore=1&ostemplate="+c.AddBackup(100, "local"))
	require.Equal(t, "shared:vm-101-disk-0,size=4G", c.config(101)["rootfs"])

	require.JSONEq(t, `{"data":null}`, c.call("POST", cts+"100/template", "").body)
	require.NoError(t, c.WaitIdle(c.ctx))
	c.ok("POST", cts+"100/clone", "newid=102")
	require.Equal(t, "shared:base-100-disk-0/vm-102-disk-0,size=4G", c.config(102)["rootfs"])

	c.InjectLockTimeouts(pvesim.LockFault{Count: 1, Frees: true})
	require.Equal(t, cfsLock, c.run("DELETE", cts+"102", "").ExitStatus, "unlike a VM, it keeps its config")
	c.ok("DELETE", cts+"102", "")
	require.Empty(t, c.Orphans())
}

func TestTaskStatusLogAndStop(t *testing.T) {
	c := start(t)
	upid, _ := c.copying(clonePath, "newid=100")
	require.Regexp(t, `^UPID:pve1(:[0-9A-F]{8}){3}:qmclone:9000:root@pam!root:$`, upid)
	task := "/nodes/localhost/tasks/" + strings.ReplaceAll(upid, "!", "%21")
	status := data[map[string]any](t, c.call("GET", task+"/status", ""))
	require.Subset(t, status, map[string]any{"status": "running", "upid": upid, "id": "9000", "user": "root@pam", "tokenid": "root"})
	require.NotContains(t, status, "exitstatus")
	require.JSONEq(t, `{"total":6,"data":[{"n":5,"t":"allocated target volume 'local-lvm:vm-100-disk-0'"}]}`,
		c.call("GET", task+"/log?start=4&limit=1", "").body)

	require.JSONEq(t, `{"data":null}`, c.call("DELETE", task, "").body)
	c.end(upid)
	require.Subset(t, data[map[string]any](t, c.call("GET", task+"/status", "")),
		map[string]any{"status": "stopped", "exitstatus": "clone failed: interrupted by signal"})
	require.True(t, strings.HasSuffix(c.call("GET", task+"/log?download=1", "").body, "TASK ERROR: clone failed: interrupted by signal\n"))
	require.Empty(t, c.Created())
	require.Empty(t, c.Orphans())

	require.Contains(t, c.call("GET", "/nodes/pve2/tasks/"+upid+"/status", "").body, "no such task")
	require.Contains(t, c.call("GET", "/nodes/pve1/tasks/junk/status", "").body, "unable to parse worker upid")
}

func TestTaskList(t *testing.T) {
	c := start(t, func(cfg *pvesim.Config) { cfg.KeepTasks = 2 })
	forgotten := c.ok("POST", vms, "vmid=100").UPID
	created := c.ok("POST", vms, "vmid=101").UPID
	c.FailNextTask("qmcreate", "out of space")
	failed := c.run("POST", vms, "vmid=102")
	require.Equal(t, "out of space", failed.ExitStatus)
	running, _ := c.copying(clonePath, "newid=102")

	for query, want := range map[string][]string{
		"":                              {failed.UPID, created},
		"source=active":                 {running},
		"source=all&start=1&limit=1":    {failed.UPID},
		"source=all&typefilter=qmclone": {running},
		"errors=1":                      {failed.UPID},
		"statusfilter=ok":               {created},
		"vmid=101":                      {created},
		"userfilter=alice":              nil,
		"until=1":                       nil,
	} {
		var got []string
		for _, entry := range data[[]struct{ UPID string }](t, c.call("GET", "/nodes/pve1/tasks?"+query, "")) {
			got = append(got, entry.UPID)
		}
		require.Equal(t, want, got, query)
	}
	require.Len(t, data[[]any](t, c.call("GET", "/cluster/tasks", "")), 3)
	_, known := c.Task(forgotten)
	require.False(t, known)
}

func TestTextsThatTerraformMeets(t *testing.T) {
	c := start(t)
	c.AddGuest(pvesim.Guest{VMID: 100, Config: map[string]string{"scsi0": "local:1", "ide2": "local:cloudinit,format=qcow2"}})
	require.Equal(t, "500 no such resource 'vm:100'", c.call("GET", "/cluster/ha/resources/100", "").status)
	require.Equal(t, "500 unable to detect SID from VMID - VM/CT 101 does not exist", c.call("GET", "/cluster/ha/resources/101", "").status)
	require.Equal(t, "500 disk image '/var/lib/vz/images/100/vm-100-cloudinit.qcow2' already exists",
		c.call("PUT", vms+"100/config", "ide2=local:cloudinit").status)
	require.Equal(t, "unable to find configuration file for VM 101 on node 'pve1'", c.run("POST", vms+"101/status/stop", "").ExitStatus)
	require.Contains(t, c.ok("POST", vms+"100/move_disk", "disk=scsi0&storage=local-lvm&delete=1").Log,
		"removing source volume 'local:100/vm-100-disk-0.qcow2' after successful copy")
}
