package pvesim_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

const haResources = "/cluster/ha/resources"

// startManaged has VM 200 and container 300 under HA, on shared storage.
func startManaged(t *testing.T, running bool) cluster {
	c := start(t)
	c.addPair("shared", running)
	c.Manage(200)
	c.Manage(300)
	return c
}

func (c cluster) settle() {
	c.t.Helper()
	require.NoError(c.t, c.WaitHA(c.ctx))
}

func (c cluster) taskTypes() (types []string) {
	for _, task := range c.Tasks() {
		types = append(types, task.Type)
	}
	return types
}

func TestHATasksEndBeforeTheWork(t *testing.T) {
	c := startManaged(t, true)
	auditor := c.as(c.AddToken("ann@pve!a", false))
	c.Grant("ann@pve", "/vms/200", "VM.Audit", false)
	manager, nodes := c.HoldHA(), c.HoldHAWork()
	require.Equal(t, []string{"Requesting HA stop for VM 200", "TASK OK"}, c.ok("POST", "/nodes/pve2/qemu/200/status/stop", "").Log)
	require.Contains(t, auditor.call("GET", vms+"200/status/current", "").body, `"ha":{"managed":1,"state":"started"}`)
	require.Equal(t, "call: unable to remove VM 200 - used in HA resources and purge parameter not set.", c.outcome("DELETE", vms+"200", ""))
	require.Equal(t, "call: VM 200 is running - destroy failed", c.outcome("DELETE", vms+"200?purge=1", ""))
	c.until(c.Still)

	manager()
	c.until(func() bool { return c.HAState(200) == "request_stop" })
	require.Equal(t, []any{"request_stop"}, auditor.fields("/cluster/resources?type=vm", "hastate"))
	nodes()
	c.settle()
	require.Equal(t, "stopped", c.HAState(200))
	require.Equal(t, "root@pam", c.Tasks("qmstop")[0].User)
	c.ok("DELETE", vms+"200?purge=1", "")
	require.Equal(t, []any{"ct:300"}, c.fields(haResources, "sid"))
}

func TestRequestsWithinOneRoundOfHA(t *testing.T) {
	const start, shutdown, migrate = "status/start", "status/shutdown", "migrate?target=pve2&online=1"
	for name, test := range map[string]struct {
		calls         [2]string
		before, after bool
		node          string
	}{
		"a start after a shutdown is lost":   {[2]string{shutdown, start}, true, false, "pve1"},
		"a shutdown after a start is lost":   {[2]string{start, shutdown}, false, true, "pve1"},
		"a migration replaces a shutdown":    {[2]string{shutdown, migrate}, true, true, "pve2"},
		"a shutdown replaces a migration":    {[2]string{migrate, shutdown}, true, false, "pve1"},
		"a start and a migration both count": {[2]string{start, migrate}, false, true, "pve2"},
	} {
		c := startManaged(t, test.before)
		release := c.HoldHA()
		for _, call := range test.calls {
			c.ok("POST", vms+"200/"+call, "")
		}
		release()
		c.settle()
		require.Equal(t, test.after, c.guest(200).Running, name)
		require.Equal(t, test.node, c.guest(200).Node, name)
	}
}

func TestAStartDuringHAsShutdownIsKept(t *testing.T) {
	c := startManaged(t, true)
	release := c.HoldHAWork()
	c.ok("POST", vms+"200/status/shutdown", "")
	c.until(func() bool { return c.HAState(200) == "request_stop" })
	c.ok("POST", vms+"200/status/start", "")
	release()
	c.settle()
	require.Equal(t, []string{"hastop", "hastart", "qmshutdown", "qmstart"}, c.taskTypes())
}

func TestHAMigratesWithoutTheCallsOptions(t *testing.T) {
	c := start(t)
	c.addPair("local-lvm", true)
	c.Manage(300)
	c.ok("POST", cts+"300/migrate", "target=pve2&restart=1&target-storage=local")
	c.settle()
	require.Equal(t, []string{"hamigrate", "vzshutdown", "vzmigrate", "vzstart"}, c.taskTypes())
	require.Equal(t, "local-lvm:vm-300-disk-0,size=1G", c.config(300)["rootfs"])

	c.FailCopies(1)
	c.ok("POST", "/nodes/pve2/lxc/300/migrate", "target=pve1&restart=1")
	c.settle()
	require.Equal(t, "started", c.HAState(300), "a failed migration shows only in the node")
	require.Equal(t, "pve2", c.guest(300).Node)
}

func TestHAInError(t *testing.T) {
	c := startManaged(t, true)
	c.SetOption(200, "lock", "snapshot")
	c.ok("POST", vms+"200/status/stop", "")
	c.settle()
	require.Equal(t, "error", c.HAState(200))
	task := c.run("POST", vms+"200/status/start", "")
	require.Equal(t, "command 'ha-manager set vm:200 --state started' failed: exit code 255", task.ExitStatus)
	require.Contains(t, task.Log, "service 'vm:200' in error state, must be disabled and fixed first")

	c.FailHA(300)
	require.Equal(t, "OK", c.outcome("PUT", haResources+"/300", "state=disabled"))
	c.settle()
	require.Equal(t, "stopped", c.HAState(300))
	require.False(t, c.guest(300).Running)
}

func TestHARepeatsAStartAndThenTriesAnotherNode(t *testing.T) {
	c := startManaged(t, false)
	for range 4 {
		c.FailNextTask("qmstart", "start failed")
	}
	c.ok("POST", vms+"200/status/start", "")
	c.settle()
	require.Equal(t, []string{"hastart", "qmstart", "qmstart", "qmigrate", "qmstart", "qmstart"}, c.taskTypes())
	require.Equal(t, "error", c.HAState(200))
}

func TestHAResources(t *testing.T) {
	c := start(t)
	c.addVM(100)
	require.Equal(t, "call: resource 'vm:101' does not exist in cluster", c.outcome("POST", haResources, "sid=vm:101"))
	require.Equal(t, "OK", c.outcome("POST", haResources, "sid=100&max_restart=3"))
	require.Equal(t, "call: create resource failed: resource ID 'vm:100' already defined", c.outcome("POST", haResources, "sid=vm:100"))
	c.settle()
	require.True(t, c.guest(100).Running, "the default state is started")
	require.Equal(t, []any{3.0}, c.fields(haResources, "max_restart"))
	require.Contains(t, c.call("POST", vms+"100/status/stop", "overrule-shutdown=1").body, "Not applicable for HA resources.")
	require.Contains(t, c.call("POST", vms+"100/status/stop", "migratedfrom=pve2").body, "Only root may use this option.")

	require.Equal(t, "OK", c.outcome("PUT", haResources+"/vm:100", "state=ignored"))
	require.Equal(t, "qmstop", c.ok("POST", vms+"100/status/stop", "").Type)
	c.settle()
	require.Equal(t, "ignored", c.HAState(100))
	require.Contains(t, c.call("GET", vms+"100/status/current", "").body, `"ha":{"managed":0}`)
	require.Contains(t, c.outcome("DELETE", vms+"100", ""), "purge parameter not set")
	require.Equal(t, "OK", c.outcome("DELETE", haResources+"/vm:100", ""))
	c.ok("DELETE", vms+"100", "")

	c.ok("POST", vms, "vmid=100&ha-managed=1&start=1")
	c.settle()
	require.True(t, c.guest(100).Running)
}

func TestReplicationJobsNeedTheirGuest(t *testing.T) {
	c := start(t, everyType)
	const job = "id=100-0&type=local&target=pve2"
	require.Equal(t, "call: Guest '100' does not exist.", c.outcome("POST", "/cluster/replication", job))
	c.AddGuest(pvesim.Guest{VMID: 100, Config: map[string]string{"scsi0": "tank:1"}})
	require.Equal(t, "OK", c.outcome("POST", "/cluster/replication", job))
	require.Contains(t, c.outcome("DELETE", vms+"100", ""), "There is a replication job '100-0'")
	c.ok("DELETE", vms+"100?purge=1", "")
}
