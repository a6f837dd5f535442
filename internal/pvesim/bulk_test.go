package pvesim_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestStartingAndStoppingAllGuests(t *testing.T) {
	const node = "/nodes/pve1/"
	c := start(t)
	c.addPair("shared", false)
	c.addVM(100, "lock", "backup")
	c.addVM(101)
	c.Manage(101)
	c.SetOption(300, "startup", "order=1")
	require.Equal(t, "call: Permission check failed (/, VM.PowerMgmt)", c.as(c.BlindToken()).outcome("POST", node+"startall", ""))
	require.Equal(t, []string{"TASK OK"}, c.ok("POST", node+"startall", "").Log, "none has onboot")
	require.Equal(t, []string{"Starting CT 300", "Starting VM 100", "Starting VM 200", "Starting VM 100 failed: VM is locked (backup)", "TASK OK"},
		c.ok("POST", node+"startall", "force=1").Log)
	require.Equal(t, "root@pam!root", c.Tasks("vzstart")[0].User)

	require.Equal(t, "WARNINGS: 1", c.outcome("POST", node+"suspendall", "vms=200,300"))
	require.Equal(t, "suspended", c.config(200)["lock"])
	c.ok("POST", node+"stopall", "")
	require.False(t, c.guest(300).Running)
}

func TestMigratingAllGuests(t *testing.T) {
	c := start(t)
	c.addPair("local", true)
	require.Contains(t, c.outcome("POST", "/nodes/pve1/migrateall", "target=pve2"), "either 'max-workers' parameter")
	task := c.ok("POST", "/nodes/pve1/migrateall", "target=pve2&max-workers=1")
	require.Contains(t, task.Log, "  Has local disks: local:200/vm-200-disk-0.qcow2")
	require.Contains(t, task.Log, "All jobs finished, used 3 workers in total.")
	for _, g := range c.Guests() {
		require.Equal(t, g.VMID == 200, g.Node == "pve1", g.VMID)
	}
}
