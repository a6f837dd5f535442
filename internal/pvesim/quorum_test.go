package pvesim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

const (
	noQuorum = "cluster not ready - no quorum?"
	readOnly = `unable to open file '/etc/pve/nodes/pve1/qemu-server/\d+\.conf\.tmp\.\d+' - Permission denied$`
)

// fields picks one field out of each entry of a list.
func (c cluster) fields(path, key string) (values []any) {
	c.t.Helper()
	for _, entry := range data[[]map[string]any](c.t, c.call("GET", path, "")) {
		values = append(values, entry[key])
	}
	return values
}

func TestANodeWithoutQuorumAnswersFromItsLastView(t *testing.T) {
	c := start(t)
	c.AddGuest(pvesim.Guest{VMID: 100, Node: "pve2"})
	c.Node("pve1").SetQuorum(false)
	c.ok("POST", "/nodes/pve2/qemu", "vmid=101")
	c.RemoveGuest(100)

	require.Equal(t, "101", data[string](t, c.call("GET", "/cluster/nextid", "")))
	require.Equal(t, "200 OK", c.call("GET", "/cluster/nextid?vmid=101", "").status)
	require.Equal(t, []any{"qemu/100", "qemu/9000", "qemu/9001"}, c.fields("/cluster/resources?type=vm", "id"))
	require.Equal(t, []any{"unknown", "stopped", "stopped"}, c.fields("/cluster/resources?type=vm", "status"))
	require.Equal(t, []any{"online", "offline"}, c.fields("/nodes", "status"))
	require.Equal(t, []any{0.0, nil, nil}, c.fields("/cluster/status", "quorate"))

	c.Node("pve1").SetQuorum(true)
	c.Node("pve2").SetQuorum(false)
	require.Equal(t, "100", data[string](t, c.call("GET", "/cluster/nextid", "")))
	require.Equal(t, []any{1.0, nil, nil}, c.fields("/cluster/status", "quorate"))
	require.Equal(t, []any{nil, 1.0, 0.0}, c.fields("/cluster/status", "online"))
}

func TestWhatALossOfQuorumDoesToEachCall(t *testing.T) {
	c := start(t, impatient)
	c.addVM(200, "scsi0", "local-lvm:1")
	c.AddGuest(pvesim.Guest{VMID: 201, Running: true})
	c.Node("pve1").SetQuorum(false)

	for path, body := range map[string]string{
		clonePath: "newid=100", vms: "vmid=100", vms + "200/status/start": "", vms + "200/migrate": "target=pve2",
	} {
		require.Equal(t, "500 "+noQuorum, c.call("POST", path, body).status, path)
	}
	require.Empty(t, c.Tasks())
	require.Regexp(t, "^500 "+readOnly, c.call("PUT", vms+"200/config", "cores=2").status)
	require.Equal(t, "cfs-lock 'storage-shared' error: no quorum!", c.run("POST", vms+"200/config", "scsi1=shared:1").ExitStatus)
	c.ok("POST", vms+"201/status/stop", "")

	volumes := len(c.Volumes())
	require.Regexp(t, "^"+readOnly, c.run("DELETE", vms+"200", "").ExitStatus)
	require.Len(t, c.Volumes(), volumes-1, "the disk goes before the config is written")
	require.Contains(t, c.config(200), "scsi0")
}

func TestACloneThatLosesQuorumStaysLocked(t *testing.T) {
	c := start(t)
	upid, release := c.copying(clonePath, "newid=100")
	c.Node("pve1").SetQuorum(false)
	release()
	require.Regexp(t, "^clone failed: "+readOnly, c.end(upid).ExitStatus)
	require.Equal(t, "clone", c.config(100)["lock"])
	require.Empty(t, c.Orphans())
}

func TestADeadNodeIsReportedAfterAWait(t *testing.T) {
	const wait = 50 * time.Millisecond
	c := start(t, func(cfg *pvesim.Config) { cfg.Timings.DeadNode = wait })
	c.Node("pve2").Down()
	began := time.Now()
	require.Equal(t, "595 No route to host", c.call("GET", "/nodes/pve2/status", "").status)
	require.GreaterOrEqual(t, time.Since(began), wait)
}

func TestTheAPIWorksWithoutTheLoginPage(t *testing.T) {
	c := start(t)
	c.Node("pve1").BreakLoginPage(true)
	require.Regexp(t, "^500 ", c.raw("GET", "/", "", "").status)
	require.Equal(t, "200 OK", c.call("GET", "/version", "").status)
	c.Node("pve1").BreakLoginPage(false)
	require.Equal(t, "200 OK", c.raw("GET", "/", "", "").status)
}
