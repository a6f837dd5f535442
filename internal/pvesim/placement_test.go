package pvesim_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

func vmAt(vmid int) string { return vms + strconv.Itoa(vmid) }

func TestClonesToAnotherNode(t *testing.T) {
	c := start(t, everyType)
	c.addVM(200, "scsi0", "shared:1", "ide2", "local:cloudinit")
	c.addCT(300, map[string]string{"rootfs": "local:1"})
	const localVM = "call: can't clone VM to node 'pve2' (VM uses local storage)"
	for i, test := range []struct{ source, body, want string }{
		{vms + "9000", "target=pve2&full=1&storage=shared", localVM},
		{vms + "200", "target=pve2", localVM},
		{vms + "9001", "target=pve2&full=1&storage=local", "call: can't clone to non-shared storage 'local'"},
		{vms + "9001", "target=pve2&full=1&storage=only1", "call: storage 'only1' is not available on node 'pve2'"},
		{vms + "9001", "target=pve9", "call: no such cluster node 'pve9'"},
		{"/nodes/pve2/qemu/9001", "full=1", "call: unable to find configuration file for VM 9001 on node 'pve2'"},
		{vms + "9001", "target=pve2", "OK"},
		{cts + "300", "target=pve2", "call: can't clone CT to node 'pve2' (CT uses local storage)"},
		{cts + "300", "target=pve2&storage=shared", "OK"},
	} {
		require.Equal(t, test.want, c.outcome("POST", test.source+"/clone", test.body+"&newid="+strconv.Itoa(100+i)))
		require.Equal(t, test.want == "OK", c.guest(100+i).Node == "pve2")
	}
}

func TestLinkedClonesOfContainers(t *testing.T) {
	c := start(t, everyType)
	c.AddGuest(pvesim.Guest{VMID: 300, Container: true, Template: true, Config: map[string]string{"rootfs": "tank:1"}})
	c.AddGuest(pvesim.Guest{VMID: 301, Container: true, Template: true, Config: map[string]string{"rootfs": "local:1"}})
	c.ok("POST", cts+"300/clone", "newid=100")
	require.Equal(t, "tank:basevol-300-disk-0/subvol-100-disk-0,size=1G", c.config(100)["rootfs"])
	c.aborts(cts+"100", "target=pve2", "clone of 'basevol-300-disk-0'")
	require.Equal(t, "call: Linked clone feature for 'local:301/base-301-disk-0.raw' is not available", c.outcome("POST", cts+"301/clone", "newid=101"))
}

func TestStorageLists(t *testing.T) {
	c := start(t, everyType)
	user := c.as(c.AddToken("ann@pve!a", false))
	c.Grant("ann@pve", "/storage/only1", "Datastore.AllocateSpace", false)
	c.Grant("ann@pve", "/storage/nas", "Datastore.Audit", false)
	for path, want := range map[string][]any{
		"/storage":                           {"nas", "only1"},
		"/nodes/pve2/storage?enabled=1":      {"nas", "only1"},
		"/nodes/pve2/storage?content=images": {"nas"},
		"/nodes/pve1/storage?target=pve2":    {"nas"},
		"/cluster/resources?type=storage":    {"nas", "nas"},
	} {
		require.Equal(t, want, user.fields(path, "storage"), path)
	}
	require.Subset(t, data[map[string]any](t, user.call("GET", "/nodes/pve2/storage/only1/status", "")), map[string]any{"enabled": 0.0, "total": 0.0})
	require.Contains(t, c.call("GET", "/nodes/pve2/storage/none/status", "").body, "No such storage.")
}

func TestEveryKindOfDiskMoves(t *testing.T) {
	c := start(t, everyType)
	c.addVM(100, "scsi0", "shared:1", "ide2", "shared:cloudinit", "efidisk0", "shared:1", "tpmstate0", "shared:1")
	move := func(body string) pvesim.Task { return c.ok("POST", vms+"100/move_disk", body) }
	move("disk=ide2&storage=local&format=qcow2")
	require.Equal(t, "local:100/vm-100-cloudinit.qcow2,media=cdrom,size=4M", c.config(100)["ide2"])
	require.Empty(t, c.config(100)["unused0"], "the old cloud-init volume is freed even without delete")
	move("disk=tpmstate0&storage=local&delete=1")
	require.Contains(t, move("disk=efidisk0&storage=tank&format=qcow2&delete=1").Log,
		"format 'qcow2' is not supported by the target storage 'tank' - using 'raw' instead")
	move("disk=scsi0&storage=local&format=vmdk")
	require.Equal(t, "local:100/vm-100-disk-1.vmdk,size=1G", c.config(100)["scsi0"])
	move("disk=unused0&storage=thick&delete=1")
	require.Equal(t, "thick:vm-100-disk-0", c.config(100)["unused0"])
	require.Empty(t, c.Orphans())

	c.ok("POST", vms+"100/status/start", "")
	require.Equal(t, "storage migration failed: cannot move TPM state while VM is running",
		c.outcome("POST", vms+"100/move_disk", "disk=tpmstate0&storage=shared"))

	c.addCT(300, map[string]string{"rootfs": "shared:1"})
	require.Equal(t, "content type 'rootdir' is not available or configured on storage 'isos'",
		c.outcome("POST", cts+"300/move_volume", "volume=rootfs&storage=isos"))
	c.InjectLockTimeouts(pvesim.LockFault{Count: 1, Frees: true})
	c.ok("POST", cts+"300/move_volume", "volume=rootfs&storage=tank&delete=1")
	require.Equal(t, map[string]string{"rootfs": "tank:subvol-300-disk-0,size=1G", "unused0": "shared:vm-300-disk-0"}, c.config(300))
}
