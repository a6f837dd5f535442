package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestADestroyWaitsForAnEarlierCloneOfItsGuest(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := rig.Start(t, patientTurns)
	addVM(r, 300, "original")
	release := busy(r)
	c := r.Root(rig.Capmox)
	cloning := c.Data(c.Do(http.MethodPost, "nodes/pve1/qemu/300/clone", "newid=301&name=copy"))
	destroying := c.Data(c.Destroy(300))
	release()
	require.Equal(t, "OK OK", c.Wait(cloning)+" "+c.Wait(destroying))
	requireGuest(t, r, 301, "copy")
}

func TestNoDelayedCallHitsTheIDsNextGuest(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"qemu/300/move_disk?disk=scsi0&storage=local&delete=1", "qemu/300/template", "qemu?vmid=300&force=1&archive="} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, patientTurns)
			addVM(r, 300, "old")
			if path[len(path)-1] == '=' {
				path += r.Sim.AddBackup(300, "local")
			}
			release := busy(r)
			c := r.Root(rig.Capmox)
			upid := c.Data(c.Do(http.MethodPost, "nodes/pve1/"+path, ""))
			r.Sim.RemoveGuest(300)
			addVM(r, 300, "new")
			release()
			require.Contains(t, c.Wait(upid), "now names another guest")
			require.Len(t, r.Sim.Tasks(), 1)
		})
	}
}

func TestADestroyRemovesWhatAFailedRestoreLeft(t *testing.T) {
	t.Parallel()
	r, backup, _ := furnished(t, rig.Options{})
	release := r.Sim.HoldTasks("qmrestore")
	r.Sim.TimeOutAllocations("", 1)
	c := r.Root(rig.Capmox)
	require.True(t, r.Root(rig.Terraform).Do(http.MethodPost, "nodes/pve1/qemu", "vmid=700&archive="+backup).OK())
	destroying := c.Data(c.Destroy(700))
	release()
	require.Equal(t, "OK", c.Wait(destroying))
	require.Empty(t, r.Sim.Created())
}

func TestADestroyOfAnotherKindOfGuestCancelsNothing(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, patientTurns)
	release := busy(r)
	c := r.Root(rig.Capmox)
	upid := c.Data(c.Clone(200, ""))
	require.True(t, pve.IsMissing(c.Do(http.MethodDelete, "nodes/pve1/lxc/200", "")))
	release()
	require.Equal(t, "OK", c.Wait(upid))
}

func TestARestoreToUnknownStoragesWaitsForEveryTurnOnItsNode(t *testing.T) {
	t.Parallel()
	r, backup, _ := furnished(t, patientTurns)
	release := busy(r)
	c := r.Root(rig.Capmox)
	upid := c.Data(c.Do(http.MethodPost, "nodes/pve1/qemu", "vmid=700&archive="+backup))
	require.Len(t, r.Events(event.JobStarted), 1)
	release()
	require.Equal(t, "OK", c.Wait(upid))
}

func TestAForcedUnlinkIsRetriedThoughProxmoxCallsItA400(t *testing.T) {
	t.Parallel()
	r, _, _ := furnished(t, rig.Options{})
	r.Sim.InjectLockTimeouts(pvesim.LockFault{Frees: true, Count: 1})
	require.True(t, r.Root(rig.Terraform).Do(http.MethodPut, "nodes/pve1/qemu/500/unlink", "idlist=scsi1&force=1").OK())
	require.Len(t, r.Events(event.JobRetried), 1)
	require.Empty(t, r.Sim.Orphans())
}
