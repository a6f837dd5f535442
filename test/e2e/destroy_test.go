package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func addVM(r *rig.Rig, vmid int, name string) {
	r.Sim.AddGuest(pvesim.Guest{VMID: vmid, Name: name, Config: map[string]string{"scsi0": "local-lvm:1"}})
}

func requireGuest(t *testing.T, r *rig.Rig, vmid int, name string) {
	t.Helper()
	guest, _ := r.Sim.Guest(vmid)
	require.Equal(t, name, guest.Name)
}

func TestDestroyingAQueuedGuestCancelsItsJob(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	rig.OnBothStores(t, patientTurns, func(t *testing.T, r *rig.Rig) {
		release := busy(r)
		capmox := r.Root(rig.Capmox)
		cloning := capmox.Data(capmox.Clone(200, ""))
		require.True(t, pve.IsMissing(r.Caller(admin(r, "other@pve!t"), rig.Capmox).Destroy(200)), "only its owner may")
		require.Equal(t, "OK", capmox.Run(capmox.At(r.URL(1)).Destroy(200)))
		require.Contains(t, capmox.Wait(cloning), "cancelled")
		release()
		r.AwaitIdle()
		require.Len(t, r.Sim.Tasks(), 1)
	})
}

func TestDestroyingAGuestThatIsBeingClonedWaitsForTheClone(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	release := r.Sim.HoldTasks("qmclone")
	capmox := r.Root(rig.Capmox)
	require.True(t, r.Root(rig.Terraform).Clone(200, "").OK())
	require.Contains(t, string(capmox.Get("nodes/pve1/qemu/200/config").Body), `"lock":"clone"`)
	destroying := capmox.Data(capmox.Destroy(200))
	release()
	require.Equal(t, "OK", capmox.Wait(destroying))
	require.Len(t, r.Sim.Tasks("qmdestroy"), 1)
	require.Empty(t, r.Sim.Created())
	require.Empty(t, r.Sim.Orphans())
}

func TestRepeatedDestroysJoin(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	rig.OnBothStores(t, patientTurns, func(t *testing.T, r *rig.Rig) {
		addVM(r, 300, "old")
		release := busy(r)
		capmox := r.Root(rig.Capmox)
		upid := capmox.Data(capmox.Destroy(300))
		require.Equal(t, upid, capmox.Data(capmox.At(r.URL(1)).Destroy(300)))
		release()
		require.Equal(t, "OK", capmox.Wait(upid))
		require.True(t, pve.IsMissing(capmox.Destroy(300)))
		require.Equal(t, 1, r.Sim.Count(pvesim.RouteDestroy))

		next := r.Caller(admin(r, "next@pve!t"), rig.Terraform)
		require.Equal(t, "OK", next.Run(next.Clone(300, "&name=new")))
		require.ErrorContains(t, capmox.Destroy(300), "may not stop or destroy that guest for 1") // 14 or 15 minutes
		require.True(t, pve.IsMissing(capmox.Get("nodes/pve1/qemu/300/status/current")), "or capmox would keep trying")
		require.True(t, next.Get("nodes/pve1/qemu/300/status/current").OK())
		requireGuest(t, r, 300, "new")
	})
}

func TestADelayedDestroySparesTheIDsNextGuest(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, patientTurns)
	addVM(r, 300, "old")
	release := busy(r)
	capmox := r.Root(rig.Capmox)
	upid := capmox.Data(capmox.Destroy(300))
	r.Sim.RemoveGuest(300)
	addVM(r, 300, "new")
	release()
	require.Equal(t, "pvegate: ID 300 now names another guest, which was left alone", capmox.Wait(upid))
	requireGuest(t, r, 300, "new")
}

func TestDestroysBesideClonesOrphanNoDisk(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	churn := func(r *rig.Rig, base string) {
		r.Sim.UpdateTimings(func(timings *pvesim.Timings) { timings.Free = timings.Allocate })
		for i := range 6 {
			addVM(r, 300+i, "old")
		}
		root := r.Root(rig.Terraform).At(base)
		parallel(6, func(i int) error { return root.Clone(200+i, "") })
		parallel(6, func(i int) error { return root.Destroy(300 + i) })
		r.AwaitIdle()
	}
	r := rig.Start(t, slowStorage())
	churn(r, r.URL(0))
	require.Empty(t, r.Sim.Orphans())
	require.Len(t, r.Sim.Guests(), 7)
	t.Run("fails without the proxy", func(t *testing.T) {
		r := rig.Start(t, slowStorage())
		churn(r, r.Sim.URL())
		require.NotEmpty(t, r.Sim.Orphans())
	})
}

func TestAJobWhoseIDWasTakenBehindItsBackFailsClearly(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, thief := range map[string]pvesim.Guest{
		"by a VM":               {VMID: 200, Name: "theirs"},
		"by a container":        {VMID: 200, Name: "theirs", Container: true},
		"by a VM on other node": {VMID: 200, Name: "theirs", Node: "pve2"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, _, _ := furnished(t, patientTurns)
			release := busy(r)
			capmox := r.Root(rig.Capmox)
			upid := capmox.Data(capmox.Clone(200, "&name=ours"))
			r.Sim.AddGuest(thief)
			release()
			require.Equal(t, "unable to create VM 200: config file already exists (pvegate: someone took the ID without going through pvegate)", capmox.Wait(upid))
			require.ErrorContains(t, capmox.Destroy(200), "went to another request")
			requireGuest(t, r, 200, "theirs")
		})
	}
	t.Run("as a 400 for a held client", func(t *testing.T) {
		r := rig.Start(t, patientTurns)
		release := busy(r)
		held := make(chan *pve.Reply)
		go func() { held <- r.Root(rig.Terraform).Clone(200, "") }()
		r.AwaitEvents(event.JobQueued, 2)
		addVM(r, 200, "theirs")
		release()
		require.ErrorContains(t, <-held, "400 unable to create VM 200: config file already exists")
	})
}

func TestKarpenterCannotDeleteTheGuestThatItLostTo(t *testing.T) {
	t.Parallel()
	// Karpenter loses the race, and cleans up by the ID that it tried.
	lose := func(t *testing.T, r *rig.Rig, winner rig.Caller, base string) (stop, destroy *pve.Reply) {
		require.Equal(t, "OK", winner.Run(winner.Clone(20000, "&name=winner")))
		karpenter := r.Root(rig.Karpenter).At(base)
		require.False(t, karpenter.Clone(20000, "&name=loser").OK())
		stop, destroy = karpenter.Do(http.MethodPost, "nodes/pve1/qemu/20000/status/stop", ""), karpenter.Destroy(20000)
		r.AwaitIdle()
		return stop, destroy
	}
	rig.OnBothStores(t, rig.Options{}, func(t *testing.T, r *rig.Rig) {
		stop, destroy := lose(t, r, r.Root(rig.Karpenter), r.URL(1))
		require.ErrorContains(t, stop, "500 pvegate: ID 20000 went to another request")
		require.ErrorContains(t, destroy, "500 pvegate: ID 20000 went to another request")
		requireGuest(t, r, 20000, "winner")
		require.Len(t, r.Sim.Tasks(), 1)
	})
	t.Run("the winner still can", func(t *testing.T) {
		r := rig.Start(t, rig.Options{})
		winner := r.Root(rig.Terraform)
		_, _ = lose(t, r, winner, r.URL(0))
		require.Equal(t, "OK", winner.Run(winner.Destroy(20000)))
	})
	t.Run("the guard lapses", func(t *testing.T) {
		r := rig.Start(t, rig.Options{Tune: func(p *limits.Policy) { p.GuardFor = time.Nanosecond }})
		_, destroy := lose(t, r, r.Root(rig.Terraform), r.URL(0))
		require.True(t, destroy.OK())
	})
	t.Run("it does without the proxy", func(t *testing.T) {
		r := rig.Start(t, rig.Options{})
		_, _ = lose(t, r, r.Root(rig.Terraform).At(r.Sim.URL()), r.Sim.URL())
		require.Empty(t, r.Sim.Created())
	})
}
