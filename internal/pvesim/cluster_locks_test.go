package pvesim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

const userConfigLock = "cfs-lock 'file-user_cfg' error: got lock request timeout"

func briefClusterLock(cfg *pvesim.Config) { cfg.Timings.StorageLockTimeout = 20 * time.Millisecond }

func TestWhatReplicationKeepsOut(t *testing.T) {
	c := start(t, briefGuestLock)
	c.addVM(100, "scsi0", "shared:1")
	defer c.HoldMigrationLock(100)()
	const timeout = "can't lock file '/var/lock/pve-manager/pve-migrate-100' - got timeout"
	require.Equal(t, "OK", c.outcome("PUT", vms+"100/config", "cores=2"))
	require.Equal(t, "OK", c.outcome("POST", vms+"100/snapshot", "snapname=one"))
	require.Equal(t, timeout, c.outcome("POST", vms+"100/migrate", "target=pve2"))
	require.Equal(t, timeout, c.outcome("POST", vms+"100/snapshot/one/rollback", ""))
	require.Equal(t, "Failed to obtain guest migration lock - replication running?", c.outcome("DELETE", vms+"100/snapshot/one", ""))
}

func TestWhatTheUserConfigLockKeepsOut(t *testing.T) {
	c := start(t, briefClusterLock)
	c.addVM(100, "scsi0", "local:1")
	release := c.HoldUserConfigLock()
	require.Equal(t, "call: create pool failed: "+userConfigLock, c.outcome("POST", "/pools", "poolid=a"))
	require.Equal(t, "call: update pools failed: "+userConfigLock, c.outcome("PUT", "/pools/templates", "vms=100"))
	require.Equal(t, "call: ACL update failed: "+userConfigLock, c.outcome("PUT", "/access/acl", "path=/&roles=NoAccess&users=root@pam"))
	require.Equal(t, "clone failed: can't add VM 101 to pool 'templates': "+userConfigLock, c.outcome("POST", clonePath, "newid=101&pool=templates"))
	require.Empty(t, c.Created())
	require.Equal(t, "access permissions cleanup for VM 100 failed: "+userConfigLock, c.outcome("DELETE", vms+"100", ""))
	release()

	require.Equal(t, "VM is locked (destroyed)", c.outcome("DELETE", vms+"100", ""), "a repeat does not help")
	require.Empty(t, c.Orphans())
	require.Equal(t, 5, c.Stats().ClusterLockTimeouts)
}

func TestACLWrites(t *testing.T) {
	c := start(t)
	ann := c.as(c.AddToken("ann@pve!a", false))
	const entry = "path=/vms/9000&users=ann@pve&roles="
	require.Equal(t, "call: Permission check failed (/vms/9000, Permissions.Modify|VM.Allocate)", ann.outcome("PUT", "/access/acl", entry+"PVEVMAdmin"))
	require.Equal(t, "OK", c.outcome("PUT", "/access/acl", entry+"PVEVMAdmin,PVEAuditor"))
	require.Contains(t, ann.outcome("PUT", "/access/acl", entry+"Administrator"), "ACL update failed: 400 Parameter verification failed.")
	require.Equal(t, "OK", ann.outcome("PUT", "/access/acl", entry+"PVEVMAdmin&delete=1"))
	require.Equal(t, []any{"PVEAuditor"}, c.fields("/access/acl", "roleid"))
	require.Equal(t, []any{9000.0}, ann.fields("/cluster/resources?type=vm", "vmid"))
}

func TestNetworkReloadsOverlap(t *testing.T) {
	c := start(t)
	release := c.HoldWork("srvreload")
	for _, node := range []string{"pve1", "pve1", "pve2"} {
		require.Contains(t, c.begin("PUT", "/nodes/"+node+"/network", ""), ":srvreload:networking:")
	}
	c.until(func() bool { return c.Stats().AtWork == 3 })
	release()
	require.Equal(t, 1, c.Stats().OverlappingReloads)
}

func TestSDNLock(t *testing.T) {
	const lock = "/cluster/sdn/lock"
	c := start(t)
	token := c.begin("POST", lock, "")
	require.Equal(t, token, c.SDNLock())
	require.Contains(t, c.outcome("POST", lock, ""), "call: could not acquire lock for SDN config: invalid lock token provided!")
	require.Contains(t, c.outcome("DELETE", lock+"?lock-token=other", ""), "call: could not release lock: invalid lock token provided!")
	require.Equal(t, "OK", c.outcome("DELETE", lock+"?lock-token="+token, ""))
	c.begin("POST", lock, "")
	require.Equal(t, "OK", c.outcome("DELETE", lock+"?force=1", ""))
	require.Empty(t, c.SDNLock())
}
