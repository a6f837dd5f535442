package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

// A container's copy to ZFS logs nothing until it has ended.

// startWithZFS has the container 300, with a volume on "tank" and maybe more.
func startWithZFS(t *testing.T, volumes map[string]string, tune ...func(*limits.Policy)) *rig.Rig {
	zfs := pvesim.Config{Storages: append(pvesim.DefaultStorages(), pvesim.Storage{ID: "tank", Type: "zfspool"})}
	r := rig.Start(t, turnRig(zfs, "", tune...))
	r.Sim.AddGuest(pvesim.Guest{VMID: 300, Container: true, Config: volumes})
	return r
}

func turnsOnTank(v core.View) int {
	return len(v.Table().Holding(job.StorageLock(job.Lane{Node: "pve1", Storage: "tank"})))
}

// requireTurnOnTank shows that a job keeps its turn while it allocates, however often pvegate lists the volumes.
func requireTurnOnTank(t *testing.T, r *rig.Rig) {
	t.Helper()
	r.AwaitSim("it allocates", func() bool { return r.Sim.StorageStats("pve1", "tank").Allocating == 1 })
	listed := r.Sim.Count(pvesim.RouteContent)
	r.Poll("the volumes have been listed", func() bool { return r.Sim.Count(pvesim.RouteContent) > listed+4 })
	var turns int
	require.NoError(t, r.Gates[0].Ledger.Do(r.Ctx, func(tx *core.Tx) { turns = turnsOnTank(tx.View) }))
	require.Equal(t, 1, turns)
}

func awaitNoTurnOnTank(r *rig.Rig) {
	r.Await("the turn has ended", func(v core.View) bool { return turnsOnTank(v) == 0 })
}

func TestATurnEndsWhenASubvolumeIsThere(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]struct{ action, form string }{
		"a clone":                        {"clone", "newid=200&storage=tank"},
		"a move beside older subvolumes": {"move_volume", "volume=mp0&storage=tank&delete=1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startWithZFS(t, map[string]string{"rootfs": "tank:1", "mp0": "local-lvm:1,mp=/data", "mp1": "tank:1,mp=/old"})
			r.Sim.SetOption(300, "mp1", "") // Its volume stays, as a stray.
			allocate, copyDisks, c := r.Sim.HoldAllocations(""), r.Sim.HoldCopies(""), r.Root(rig.Capmox)
			silent := c.Data(c.Do(http.MethodPost, "nodes/pve1/lxc/300/"+call.action, call.form))
			requireTurnOnTank(t, r)
			next := c.Data(c.Clone(201, "&storage=tank"))

			allocate()
			r.AwaitSim("both copy at once", func() bool { return r.Sim.StorageStats("pve1", "tank").Copies == 2 })
			require.Zero(t, r.Sim.StorageStats("pve1", "tank").PeakWaiters, "neither met the lock")
			copyDisks()
			requireAllOK(t, c, []string{silent, next})
		})
	}
}

func TestATurnResumesForASecondSubvolume(t *testing.T) {
	t.Parallel()
	r := startWithZFS(t, map[string]string{"rootfs": "tank:1", "mp0": "tank:1,mp=/data"})
	copyDisks, c := r.Sim.HoldCopies(""), r.Root(rig.Capmox)
	task := c.Data(c.Do(http.MethodPost, "nodes/pve1/lxc/300/clone", "newid=200"))
	r.AwaitSim("it copies", func() bool { return r.Sim.StorageStats("pve1", "tank").Copies == 1 })
	awaitNoTurnOnTank(r)

	allocate := r.Sim.HoldAllocations("")
	copyDisks()
	requireTurnOnTank(t, r)
	copyDisks = r.Sim.HoldCopies("")
	allocate()
	awaitNoTurnOnTank(r)
	copyDisks()
	require.Equal(t, "OK", c.Wait(task))
}

func TestASubvolumeThatItsCallerCannotSeeBlocksNobodyPastTheTurnLimit(t *testing.T) {
	t.Parallel()
	const limit, user = 400 * time.Millisecond, "ci@pve"
	r := startWithZFS(t, map[string]string{"rootfs": "tank:1"}, func(p *limits.Policy) { p.Turn = limit })
	narrow := r.Caller(r.Sim.AddToken(user+"!narrow", false), rig.Capmox)
	r.Sim.Grant(user, "/vms", "PVEVMAdmin", true)
	r.Sim.Grant(user, "/storage", "Datastore.AllocateSpace", true)
	copyDisks, c := r.Sim.HoldCopies(""), r.Root(rig.Capmox)
	silent := narrow.Data(narrow.Do(http.MethodPost, "nodes/pve1/lxc/300/clone", "newid=200"))
	next := c.Data(c.Clone(201, "&storage=tank"))

	started := r.AwaitEvents(event.JobStarted, 2)
	require.GreaterOrEqual(t, started[1].Job.Attempt.Sent.Sub(started[0].Job.Attempt.Sent), limit)
	require.Equal(t, "running", c.Status(silent).Status)
	copyDisks()
	requireAllOK(t, c, []string{silent, next})
}
