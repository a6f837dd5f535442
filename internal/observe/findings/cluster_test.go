package findings_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestAnIDTakenByABypassIsFoundUntilItIsReleased(t *testing.T) {
	s := start(t, soon, rig.Options{})
	capmox, begin := s.Root(rig.Capmox), s.Sim.HoldTasks("")
	task := capmox.Data(capmox.Clone(300, "&name=worker-1"))
	s.Sim.AddGuest(pvesim.Guest{VMID: 300})
	begin()
	require.NotEqual(t, "OK", capmox.Wait(task))
	require.Equal(t, []string{"[pvegate][release][300]"}, pasted(t, s.find(finding.IDBypassed, nothing).Cure))

	require.True(t, capmox.Do(http.MethodPost, "/pvegate/api/v1/ids/300/release", "").OK())
	s.cure(nothing)
}

func TestAnOrphanedDiskIsFoundUntilItIsDeleted(t *testing.T) {
	s := start(t, soon, rig.Options{})
	root := s.Root(rig.Terraform)
	require.Equal(t, "OK", root.Run(root.Clone(300, "")))
	s.Sim.InjectLockTimeouts(pvesim.LockFault{Count: 1, Frees: true})
	root.Run(root.Destroy(300))
	disk := s.Sim.Orphans()[0].ID
	f := s.find(finding.OrphanedDisk, nothing)
	require.Equal(t, []string{"[pvesm][free][" + disk + "]"}, pasted(t, f.Cure))

	stranger := s.Caller(s.Sim.BlindToken(), "")
	require.Equal(t, http.StatusNotFound, stranger.Do(http.MethodPost, "/pvegate/api/v1/findings/"+url.PathEscape(f.ID)+"/dismiss", "").Status)
	require.Equal(t, "OK", root.Run(root.Do(http.MethodDelete, "nodes/pve1/storage/local-lvm/content/"+disk, "")))
	s.cure(nothing)
}

func TestASlowStorageIsFoundUntilItRecovers(t *testing.T) {
	testenv.Slow(t)
	s := start(t, soon, rig.Options{Tune: func(p *limits.Policy) { p.LockTimeout = 2 * time.Second }})
	root, vmid := s.Root(rig.Terraform), 300
	clone := func() { vmid++; require.Equal(t, "OK", root.Run(root.Clone(vmid, ""))) }
	s.Sim.UpdateTimings(func(t *pvesim.Timings) { t.Allocate = 1500 * time.Millisecond })
	for range 3 {
		clone()
	}
	require.Contains(t, s.find(finding.SlowStorage, nothing).Title, "pve1/local-lvm")

	s.Sim.UpdateTimings(func(t *pvesim.Timings) { t.Allocate = time.Millisecond })
	s.cure(clone)
}

func TestARangeIsFoundLowThenEmptyThenWell(t *testing.T) {
	s := start(t, soon, rig.Options{YAML: "id-range: 200-219"})
	s.Sim.SeedGuests("pve1", 200, 17)
	root := s.Root(rig.Ansible)
	root.Data(root.Get("cluster/nextid"))
	require.Contains(t, s.find(finding.RangeLow, nothing).Cause, "At most 2 of its 20 IDs are free")

	s.repeat(func() { _ = root.Get("cluster/nextid") }, func() bool { return s.seenBy(root)[0].Title == "No VMID is left for root@pam!root" })
	require.Equal(t, 1, s.timesLogged())

	for vmid := 200; vmid < 217; vmid++ {
		s.Sim.RemoveGuest(vmid)
	}
	s.cure(func() {
		_ = root.Do(http.MethodPost, "/pvegate/api/v1/ids/"+root.Data(root.Get("cluster/nextid"))+"/release", "")
	})
}

func TestASlowMomentIsNoSlowStorage(t *testing.T) {
	testenv.Slow(t)
	s := start(t, soon, rig.Options{YAML: "id-range: 200-200", Tune: func(p *limits.Policy) { p.LockTimeout = 2 * time.Second }})
	root := s.Root(rig.Terraform)
	for i, takes := range []time.Duration{1500, 1500, 1, 1500} {
		s.Sim.UpdateTimings(func(t *pvesim.Timings) { t.Allocate = takes * time.Millisecond })
		require.Equal(t, "OK", root.Run(root.Clone(300+i, "")))
	}
	// This trouble is real. Once it is found, the storage has been looked at.
	root.Data(root.Get("cluster/nextid"))
	s.find(finding.RangeLow, nothing)
	require.Equal(t, 1, s.timesLogged())
}

func TestARangesFindingFollowsItsIDsThoughNobodyAsksAgain(t *testing.T) {
	s := start(t, time.Hour, rig.Options{YAML: "id-range: 200-209"})
	s.Sim.SeedGuests("pve1", 200, 8)
	root := s.Root(rig.Terraform)
	first, second := root.Data(root.Get("cluster/nextid")), root.Data(root.Get("cluster/nextid"))
	require.False(t, root.Get("cluster/nextid").OK())
	require.Contains(t, s.find(finding.RangeLow, nothing).Title, "No VMID is left")

	require.True(t, root.Do(http.MethodPost, "/pvegate/api/v1/ids/"+first+"/release", "").OK())
	s.repeat(nothing, func() bool { return strings.Contains(s.seenBy(root)[0].Cause, "At most 1 of its 10 IDs") })
	require.True(t, root.Do(http.MethodPost, "/pvegate/api/v1/ids/"+second+"/release", "").OK())
	s.cure(nothing)
}

func TestARangesFindingEndsWhenItsCallerLeavesTheTeam(t *testing.T) {
	s := start(t, soon, rig.Options{YAML: "callers: {web: {members: [root@pam, b@pve], id-range: 200-200, strict: true}}"})
	root := s.Root(rig.Terraform)
	require.Equal(t, "200", root.Data(root.Get("cluster/nextid")))
	s.find(finding.RangeLow, nothing)

	without := *s.Gates[0].Ledger.Policy()
	without.Callers, without.Digests = maps.Clone(without.Callers), map[string]string{"callers": "changed"}
	delete(without.Callers, "root@pam")
	s.Gates[0].Ledger.SetPolicy(without)
	s.cure(nothing)
}

// The last trouble is real. Once it is found, all before it have been looked at.
func TestAHealthyRunAndRejectedCallersRaiseNothing(t *testing.T) {
	s := start(t, soon, rig.Options{YAML: "id-range: 200-299"})
	s.Sim.UpdateTimings(func(t *pvesim.Timings) { t.AuthDelay = 0 })
	// A clone of capmox's would be found unconfigured if the test were slower than soon to start it.
	// TestHealthyClonesLeaveNoSuspicion has those.
	capmox, cloner := s.Root(rig.Capmox), s.Root(rig.Karpenter)
	forged := s.Caller(pvesim.Token{ID: s.Sim.RootToken().ID, Secret: "forged"}, rig.Capmox)
	for i := range 5 {
		require.Equal(t, http.StatusUnauthorized, forged.Get(vm(999, "status/current")).Status)
		require.Equal(t, http.StatusUnauthorized, forged.Clone(999, "").Status)
		require.False(t, capmox.Check(rig.Template).OK())
		vmid, err := strconv.Atoi(capmox.Data(capmox.Get("cluster/nextid")))
		require.NoError(t, err)
		require.Equal(t, "OK", cloner.Run(cloner.Clone(vmid, fmt.Sprint("&name=worker-", i))))
		require.Equal(t, "OK", capmox.Run(capmox.Do(http.MethodPost, vm(vmid, "status/start"), "")))
		for range 2 { // Twice it boots, and its agent is late.
			s.Sim.SetAgent(vmid, pvesim.AgentNotRunning)
			_ = capmox.Get(vm(vmid, "agent/get-osinfo"))
			_ = capmox.Get(vm(vmid, "agent/get-osinfo"))
			s.Sim.SetAgent(vmid, pvesim.AgentWorking)
			require.True(t, exec(capmox, vmid).OK())
		}
		require.Equal(t, "OK", capmox.Run(capmox.Do(http.MethodPost, vm(vmid, "status/stop"), "")))
		require.Equal(t, "OK", capmox.Run(capmox.Destroy(vmid)))
		_ = capmox.Check(vmid)
		require.False(t, capmox.Get(vm(vmid, "status/current")).OK())
	}
	require.Equal(t, 777, s.find(finding.GuestMissing, func() { _ = capmox.Get(vm(777, "config")) }).VMID)
	require.Equal(t, 1, s.timesLogged())
	require.Len(t, store.Read(s.Gates[0].Ledger, func(v core.View) []*finding.Finding { return slices.Collect(finding.All(v)) }), 1, "nor is anything suspected")
}
