package pvesim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

func TestSkippingAheadTimesOutTheWaitsThatAreDue(t *testing.T) {
	for source, text := range map[string]string{"9000": localLock, "9001": cfsLock} {
		c := start(t, func(cfg *pvesim.Config) {
			cfg.Journal, cfg.Timings.StorageLockTimeout, cfg.Timings.ConfigLockTimeout = true, time.Hour, time.Hour
		})
		defer c.HoldLock("pve1", "local-lvm")()
		defer c.HoldLock("pve1", "shared")()
		c.begin("POST", vms+source+"/clone?_dc=1", "newid=200")
		c.until(c.Still)
		c.begin("POST", vms+"200/status/stop", "")
		require.Equal(t, "400 Parameter verification failed.", c.call("POST", vms+"200/status/stop", "timeout=soon").status)
		c.until(c.Still)

		require.True(t, c.SkipAhead(40*time.Minute))
		require.True(t, c.Still())
		require.Zero(t, c.Writes()[0].Ended)
		require.True(t, c.SkipAhead(40*time.Minute))
		require.NoError(t, c.WaitIdle(c.ctx))

		writes := c.Writes()
		require.Len(t, writes, 2)
		require.Equal(t, "_dc=1", writes[0].Query)
		require.Equal(t, "clone failed: "+text, writes[0].Error)
		require.Equal(t, "can't lock file '/var/lock/qemu-server/lock-200.conf' - got timeout", writes[1].Error)
	}
}

func TestAClusterAtWorkIsNotStill(t *testing.T) {
	c := start(t, func(cfg *pvesim.Config) { cfg.Timings.Copy = time.Hour })
	c.begin("POST", clonePath, "newid=200&full=1")
	c.until(func() bool { return c.StorageStats("pve1", "local-lvm").Copies == 1 })
	require.False(t, c.Still())
	require.False(t, c.SkipAhead(time.Hour))
}
