package pvesim_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

// everyType adds a storage of each other type, one that only pve1 has, and one for ISOs alone.
func everyType(cfg *pvesim.Config) {
	cfg.Storages = append(pvesim.DefaultStorages(),
		pvesim.Storage{ID: "nas", Type: "nfs"}, pvesim.Storage{ID: "thick", Type: "lvm"}, pvesim.Storage{ID: "tank", Type: "zfspool"},
		pvesim.Storage{ID: "only1", Nodes: []string{"pve1"}}, pvesim.Storage{ID: "isos", Content: "iso"},
		pvesim.Storage{ID: "tiny", Capacity: 3 << 29})
}

func logOf(task pvesim.Task) string { return strings.Join(task.Log, "\n") }

func (c cluster) addCT(vmid int, config map[string]string) {
	c.AddGuest(pvesim.Guest{VMID: vmid, Container: true, Config: config})
}

func (c cluster) aborts(path, body, cause string) {
	c.t.Helper()
	task := c.run("POST", path+"/migrate", body)
	require.Equal(c.t, "migration aborted", task.ExitStatus, task.Log)
	require.Contains(c.t, logOf(task), cause)
}

func TestWhichDisksMigrateToWhichStorage(t *testing.T) {
	c := start(t, everyType)
	for i, test := range []struct{ disk, to, volume, cause string }{
		{"local:1", "local", "local:100/vm-100-disk-0.qcow2", ""},
		{"local:1", "nas", "nas:101/vm-101-disk-0.qcow2", ""},
		{"local:1,format=raw", "thick", "thick:vm-102-disk-0", ""},
		{"local-lvm:1", "local", "local:103/vm-103-disk-0.raw", ""},
		{"thick:1", "shared", "shared:vm-104-disk-0", ""},
		{"tank:1", "tank", "tank:vm-105-disk-0", ""},
		{"shared:1", "local", "shared:vm-106-disk-0", ""},
		{"local:1", "local-lvm", "", "unsupported format 'qcow2' for storage type lvmthin"},
		{"local:cloudinit", "shared", "", "unsupported format 'qcow2' for storage type rbd"},
		{"tank:1", "local", "", "cannot migrate from storage type 'zfspool' to 'dir'"},
		{"local-lvm:1", "tank", "", "cannot migrate from storage type 'lvmthin' to 'zfspool'"},
	} {
		c.addVM(100+i, "scsi0", test.disk)
		if body := "target=pve2&targetstorage=" + test.to; test.cause != "" {
			c.aborts(vmAt(100+i), body, test.cause)
		} else {
			c.ok("POST", vmAt(100+i)+"/migrate", body)
			require.Equal(t, test.volume+",size=1G", c.config(100 + i)["scsi0"])
		}
		require.Empty(t, c.config(100 + i)["lock"])
	}
	require.Empty(t, c.Orphans())
}

func TestMigrationChecksInTheCall(t *testing.T) {
	c := start(t, everyType)
	c.addVM(100, "scsi0", "only1:1")
	user := c.as(c.AddToken("ann@pve!a", false))
	try := func(body string) string { return user.call("POST", vms+"100/migrate", "target=pve2&"+body).status }
	require.Equal(t, "403 Permission check failed (/vms/100, VM.Migrate)", try(""))
	c.Grant("ann@pve", "/vms", "VM.Migrate", true)
	require.Equal(t, "500 storage 'only1' is not available on node 'pve2'", try("targetstorage=1"))
	require.Equal(t, "403 Permission check failed (/vms/100, VM.Config.Disk)", try("targetstorage=local"))
	c.Grant("ann@pve", "/vms", "VM.Config.Disk", true)
	require.Equal(t, "403 Permission check failed (/storage/local, Datastore.AllocateSpace)", try("targetstorage=local"))
	c.Grant("ann@pve", "/storage", "Datastore.AllocateSpace", true)
	require.Equal(t, "500 storage 'isos' does not support vm images", try("targetstorage=local,unused:isos"))
	require.Equal(t, "400 Parameter verification failed.", try("targetstorage=local,nas"))
	require.Equal(t, "400 Parameter verification failed.", try("force=1"))

	got := data[map[string]any](t, user.call("GET", vms+"100/migrate", ""))
	require.Empty(t, got["allowed_nodes"])
	require.Equal(t, map[string]any{"pve2": map[string]any{"unavailable_storages": []any{"only1"}}}, got["not_allowed_nodes"])
	require.Subset(t, got["local_disks"].([]any)[0], map[string]any{"drivename": "scsi0", "is_attached": 1.0, "size": float64(1 << 30)})
	user.ok("POST", vms+"100/migrate", "target=pve2&targetstorage=only1:local")
}

func TestWhatCannotMigrate(t *testing.T) {
	c := start(t, everyType)
	c.AddTemplate("pve1", 9002, "local")
	c.ok("POST", vms+"9002/clone", "newid=100")
	c.aborts(vms+"100", "target=pve2",
		"can't migrate 'local:9002/base-9002-disk-0.qcow2/100/vm-100-disk-0.qcow2' as it's a clone of 'base-9002-disk-0.qcow2'")
	c.aborts(vms+"9002", "target=pve2", "referenced by linked clone(s)")

	c.ok("POST", clonePath, "newid=101")
	c.AddFile("pve1", "local:iso/a.iso", 1)
	c.SetOption(101, "ide2", "local:iso/a.iso,media=cdrom")
	c.aborts(vms+"101", "target=pve2", "can't migrate local disk 'local:iso/a.iso': local cdrom image")
	c.SetOption(101, "ide2", "none,media=cdrom")
	c.ok("POST", vms+"101/migrate", "target=pve2") // a linked clone on LVM-thin stands alone
	c.ok("POST", vms+"9000/migrate", "target=pve2")
	require.Equal(t, "local-lvm:base-9000-disk-0,size=1G", c.config(9000)["scsi0"])

	c.addVM(102, "ide2", "local-lvm:cloudinit")
	c.begin("POST", "/nodes/pve2/storage/local-lvm/content", "vmid=102&filename=vm-102-cloudinit&size=4M")
	c.aborts(vms+"102", "target=pve2", "volume local-lvm/vm-102-cloudinit already exists")

	c.addCT(300, map[string]string{"rootfs": "local:1", "lock": "backup"})
	c.aborts(cts+"300", "target=pve2", "ERROR: migration aborted (duration 00:00:00): CT is locked (backup)")
}

func TestTheConfigArrivesLockedAndTheSourceIsFreedLast(t *testing.T) {
	c := start(t)
	c.addVM(100, "scsi0", "local:1")
	defer c.HoldLock("pve2", "local")() // an import into a directory takes no lock
	release := c.HoldHandovers()
	upid := c.begin("POST", vms+"100/migrate", "target=pve2")
	c.until(func() bool { return c.guest(100).Node == "pve2" })
	require.Equal(t, "500 VM is locked (migrate)", c.call("PUT", "/nodes/pve2/qemu/100/config", "cores=2").status)
	c.InjectLockTimeouts(pvesim.LockFault{Count: 1, Frees: true})
	release()

	task := c.end(upid)
	require.Equal(t, "migration problems", task.ExitStatus)
	require.Regexp(t, `^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d starting migration of VM 100 to node 'pve2' \(127\.`, task.Log[0])
	require.Contains(t, logOf(task), "ERROR: removing local copy of 'local:100/vm-100-disk-0.qcow2' failed - can't lock file")
	require.Empty(t, c.config(100)["lock"])
	require.Equal(t, "pve1", c.Orphans()[0].Node)
}

func TestAFullTargetIsCleanedUpForAVMOnly(t *testing.T) {
	c := start(t, everyType)
	c.addVM(100, "scsi0", "local:1", "scsi1", "local:1")
	c.aborts(vms+"100", "target=pve2&targetstorage=tiny", "No space left on device")
	require.Empty(t, c.Orphans())

	c.addCT(300, map[string]string{"rootfs": "local:1", "mp0": "local:1,mp=/a"})
	c.aborts(cts+"300", "target=pve2&target-storage=tiny", "found stale volume copy 'tiny:300/vm-300-disk-0.raw' on node 'pve2'")
	require.Equal(t, []string{"tiny:300/vm-300-disk-0.raw"}, c.orphans())
	require.Empty(t, c.config(300)["lock"])
}

func TestAMigrationStoppedInMidCopyLeavesItsDisk(t *testing.T) {
	c := start(t)
	c.addVM(100, "scsi0", "local-lvm:1")
	release := c.HoldCopies("")
	upid := c.begin("POST", vms+"100/migrate", "target=pve2")
	c.until(func() bool { return c.StorageStats("pve2", "local-lvm").Copies == 1 })
	require.False(t, c.StorageStats("pve2", "local-lvm").Locked)
	c.call("DELETE", "/nodes/pve1/tasks/"+upid, "")
	require.Contains(t, logOf(c.end(upid)), "failed: interrupted by signal")
	release()

	require.Contains(t, logOf(c.ok("POST", vms+"100/migrate", "target=pve2")), "already exists - importing with a different name")
	require.Equal(t, "local-lvm:vm-100-disk-1,size=1G", c.config(100)["scsi0"])
	require.Equal(t, []string{"local-lvm:vm-100-disk-0"}, c.orphans())
}

func TestRunningGuestsMigrate(t *testing.T) {
	c := start(t)
	c.addPair("local-lvm", true)
	c.aborts(vms+"200", "target=pve2&online=1", "without with-local-disks option")
	c.ok("POST", vms+"200/migrate", "target=pve2&online=1&with-local-disks=1")
	c.aborts(cts+"300", "target=pve2&online=1", "lxc live migration is currently not implemented")
	c.ok("POST", cts+"300/migrate", "target=pve2&restart=1")
	require.True(t, c.guest(200).Running && c.guest(300).Running)
	require.Equal(t, "pve2", c.Tasks("vzstart")[0].Node)
	require.Empty(t, c.Orphans())
}
