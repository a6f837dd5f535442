package pvesim_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

func TestAFullStorageRefusesDisksUntilRoomIsMade(t *testing.T) {
	for storageType, text := range map[string]string{
		"dir": "No space left on device", "lvm": "not enough free space (0 < 1048576)", "lvmthin": "reached threshold",
		"zfspool": "out of space", "rbd": "No space left on device",
	} {
		c := start(t, func(cfg *pvesim.Config) {
			cfg.Storages = append(pvesim.DefaultStorages(), pvesim.Storage{ID: "small", Type: storageType, Capacity: 1 << 30})
		})
		c.ok("POST", clonePath, "newid=100&full=1&storage=small")
		require.Equal(t, []any{0.0}, c.fields("/nodes/pve1/storage?storage=small", "avail"))
		require.Contains(t, c.outcome("POST", clonePath, "newid=101&full=1&storage=small"), text)
		require.Empty(t, c.Orphans())
		c.ok("DELETE", vms+"100", "")
		c.ok("POST", clonePath, "newid=101&full=1&storage=small")
	}
}

func TestADiskThatDoesNotFitFailsLaterOnThinStorage(t *testing.T) {
	c := start(t, func(cfg *pvesim.Config) {
		cfg.Storages = append(pvesim.DefaultStorages(),
			pvesim.Storage{ID: "thin", Capacity: 1 << 29}, pvesim.Storage{ID: "thick", Type: "lvm", Capacity: 1 << 29})
	})
	require.Contains(t, c.outcome("POST", clonePath, "newid=100&full=1&storage=thick"), "insufficient free space (128 extents): 256 required")
	task := c.run("POST", clonePath, "newid=100&full=1&storage=thin")
	require.Regexp(t, "^clone failed: copy failed: .* exit code 1$", task.ExitStatus)
	require.Contains(t, strings.Join(task.Log, "\n"), "No space left on device")
	require.Empty(t, c.Orphans())

	c.addVM(200, "scsi0", "thick:0.25")
	require.Contains(t, c.outcome("PUT", vms+"200/resize", "disk=scsi0&size=1G"), "Insufficient free space")
}

func TestACopyReportsItsProgress(t *testing.T) {
	c := start(t, func(cfg *pvesim.Config) { cfg.Timings.Copy = 100 * time.Millisecond })
	require.Subset(t, c.ok("POST", clonePath, "newid=100&full=1").Log, []string{
		"transferred 0.0 B of 1.0 GiB (0.00%)", "transferred 512.0 MiB of 1.0 GiB (50.00%)", "transferred 1.0 GiB of 1.0 GiB (100.00%)",
	})
}

func TestListingFileStorageKeepsAWorkerForEachImage(t *testing.T) {
	c := start(t, func(cfg *pvesim.Config) { cfg.Timings.ListImage = time.Hour })
	c.addVM(200, "scsi0", "local:1")
	for _, cheap := range []string{"local-lvm/content", "local/content?vmid=201", "local/content?content=iso"} {
		require.Equal(t, "200 OK", c.call("GET", "/nodes/pve1/storage/"+cheap, "").status)
	}
	c.UpdateTimings(func(t *pvesim.Timings) { t.RelayTimeout = 20 * time.Millisecond })
	require.Equal(t, "596 Connection timed out", c.call("GET", "/nodes/pve1/storage/local/content", "").status)
	c.until(func() bool { return c.Stats().BusyWorkers == 1 })
}
