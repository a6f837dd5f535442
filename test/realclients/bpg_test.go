package realclients

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func bpgHosts(t *testing.T, env ...string) hosts {
	t.Helper()
	return tofuHosts(t, "bpg", "PVEGATE_TEST_BPG", env...)
}

// Forty clones that arrive together need the lock for twice its 10 s timeout. Freeing is
// slower still, because bpg's destroy makes Proxmox try each disk a second time.
var bpgPace = pace{allocate: 500 * time.Millisecond, free: time.Second}

// With retries, bpg repeats a failed clone and takes "already exists" for its own success.
const threeRetries = "TF_VAR_retries=3"

func TestBpgMakesAndDestroysFortyVMs(t *testing.T) {
	t.Parallel()
	for name, env := range map[string][]string{"default": nil, "retries": {threeRetries}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			all := bpgHosts(t, env...)
			c := newCluster(t, bpgPace, bpgPrivileges)
			require.NoError(t, all.run(t, c.gated, apply...))
			requireEveryVM(t, c, all)
			require.NoError(t, all.run(t, c.gated, destroy...))
			requireOnlyTheTemplate(t, c)
		})
	}
}

func TestBpgFillsASmallRangeAgainRightAfterEmptyingIt(t *testing.T) {
	t.Parallel()
	one := bpgHosts(t)[:1]
	one[0].env = append(one[0].env, "TF_VAR_vms=15")
	c := newCluster(t, pace{}, bpgPrivileges, "callers:", "  "+user+": {id-range: 500-519, strict: true}")
	for range 3 {
		require.NoError(t, one.run(t, c.gated, apply...))
		ids, finished := recorded(t, one)
		require.Equal(t, []int{15, 15, 15}, []int{finished, distinct(ids), len(c.Created())})
		require.NoError(t, one.run(t, c.gated, destroy...))
	}
}

func TestBpgLosesVMsWithoutPvegate(t *testing.T) {
	t.Parallel()
	all := bpgHosts(t)
	c := newCluster(t, bpgPace, bpgPrivileges)
	c.overlap(t, 2*vmsPerApply)
	require.ErrorContains(t, requireLostVMs(t, c, all), "already exists")
}

func TestBpgRetriesShareVMsWithoutPvegate(t *testing.T) {
	t.Parallel()
	all := bpgHosts(t, threeRetries)
	c := newCluster(t, bpgPace, bpgPrivileges)
	c.overlap(t, 2*vmsPerApply)
	_ = requireLostVMs(t, c, all)
	ids, _ := recorded(t, all)
	require.Less(t, distinct(ids), len(ids), "two resources should have recorded one VM")
}

func TestBpgDestroyOrphansDisksWithoutPvegate(t *testing.T) {
	t.Parallel()
	all := bpgHosts(t)
	c := newCluster(t, pace{free: bpgPace.free}, bpgPrivileges)
	require.NoError(t, all.run(t, c.gated, apply...))
	requireEveryVM(t, c, all)

	// Proxmox ends such a destroy with a warning, so bpg reports success.
	require.NoError(t, all.run(t, c.direct, destroy...))
	c.settle(t)
	require.Empty(t, c.Created())
	require.NotEmpty(t, c.Orphans())
}
