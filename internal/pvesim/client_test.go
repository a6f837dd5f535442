package pvesim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/luthermonson/go-proxmox"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/pvegate/pvegate/internal/pvesim"
)

func (c cluster) vm(client *proxmox.Client, vmid int) *proxmox.VirtualMachine {
	c.t.Helper()
	node, err := client.Node(c.ctx, "pve1")
	require.NoError(c.t, err)
	vm, err := node.VirtualMachine(c.ctx, vmid)
	require.NoError(c.t, err)
	return vm
}

// cloneAtOnce starts ten clones. With a first ID of zero, go-proxmox asks nextid for each.
func (c cluster) cloneAtOnce(source, firstID int) []*proxmox.Task {
	template := c.vm(c.client(c.RootToken()), source)
	tasks := make([]*proxmox.Task, 10)
	var group errgroup.Group
	for i := range tasks {
		options := proxmox.VirtualMachineCloneOptions{Name: fmt.Sprint("vm", i), Full: true}
		if firstID != 0 {
			options.NewID = firstID + i
		}
		group.Go(func() (err error) {
			_, tasks[i], err = template.Clone(c.ctx, &options)
			return err
		})
	}
	require.NoError(c.t, group.Wait())
	return tasks
}

// outcomes counts the exit statuses, as the client reads them.
func (c cluster) outcomes(tasks []*proxmox.Task) map[string]int {
	require.NoError(c.t, c.WaitIdle(c.ctx))
	counts := map[string]int{}
	for _, task := range tasks {
		require.NoError(c.t, task.Ping(c.ctx))
		counts[task.ExitStatus]++
	}
	return counts
}

func TestParallelClonesRaceForOneID(t *testing.T) {
	c := start(t)
	c.UpdateTimings(func(t *pvesim.Timings) { t.CloneLockTimeout = time.Minute })
	release := c.HoldTasks("qmclone")
	tasks := c.cloneAtOnce(9000, 0)
	release()

	require.Equal(t, map[string]int{"OK": 1, "unable to create VM 100: config file already exists": 9}, c.outcomes(tasks))
	require.Len(t, c.Created(), 1)
	require.Empty(t, c.Orphans())
}

func TestParallelClonesTimeOutOnASlowStorage(t *testing.T) {
	for source, text := range map[int]string{9000: localLock, 9001: cfsLock} {
		c := start(t, func(cfg *pvesim.Config) { cfg.Timings.StorageLockTimeout = 50 * time.Millisecond })
		release := c.HoldAllocations("")
		tasks := c.cloneAtOnce(source, 200)
		c.until(func() bool { return c.Stats().LockTimeouts == 9 })
		release()

		require.Equal(t, map[string]int{"OK": 1, "clone failed: " + text: 9}, c.outcomes(tasks))
		require.Len(t, c.Created(), 1)
		require.Empty(t, c.Orphans())
	}
}

func TestCopiesDoNotHoldTheLock(t *testing.T) {
	c := start(t)
	release := c.HoldCopies("local-lvm")
	tasks := c.cloneAtOnce(9000, 200)
	c.until(func() bool { return c.StorageStats("pve1", "local-lvm").Copies == 10 })
	require.False(t, c.StorageStats("pve1", "local-lvm").Locked)
	release()
	require.Equal(t, map[string]int{"OK": 10}, c.outcomes(tasks))
}
