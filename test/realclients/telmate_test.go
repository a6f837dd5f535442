package realclients

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

// Each process clones in turn, so the lock has only about four VMs to serve at
// once. On a faster storage than this, that seldom takes 10 s.
var telmatePace = pace{allocate: 2 * time.Second, free: 300 * time.Millisecond}

func telmateHosts(t *testing.T) hosts {
	t.Helper()
	return tofuHosts(t, "telmate", "PVEGATE_TEST_TELMATE")
}

func TestTelmateMakesAndDestroysFortyVMs(t *testing.T) {
	t.Parallel()
	all := telmateHosts(t)
	c := newCluster(t, telmatePace, telmatePrivileges)
	require.NoError(t, all.run(t, c.gated, apply...))
	requireEveryVM(t, c, all)

	// The provider stops a VM only if /cluster/resources says that it runs, so it
	// cannot destroy one that started within that list's lag, with or without pvegate.
	c.UpdateTimings(func(timings *pvesim.Timings) { timings.ResourceLag = 0 })
	require.NoError(t, all.run(t, c.gated, destroy...))
	requireOnlyTheTemplate(t, c)
}

func TestTelmateLosesVMsWithoutPvegate(t *testing.T) {
	t.Parallel()
	all := telmateHosts(t)
	c := newCluster(t, telmatePace, telmatePrivileges)
	c.overlap(t, applies)
	err := requireLostVMs(t, c, all)
	require.ErrorContains(t, err, "got timeout")
}
