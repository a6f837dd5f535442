package realclients

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

// In these tests the template is only on the first node's own disk.
var threeNodes = []string{node, "pve2", "pve3"}

func guestsByNode(sim *pvesim.Sim) map[string]int {
	counts := map[string]int{}
	for _, vm := range sim.Created() {
		counts[vm.Node]++
	}
	return counts
}

func telmateOnThreeNodes(t *testing.T) (hosts, cluster) {
	one := tofuHosts(t, "telmate", "PVEGATE_TEST_TELMATE", `TF_VAR_targets=["pve1","pve2","pve3"]`)[:1]
	return one, newClusterOf(t, threeNodes, pace{}, telmatePrivileges+" VM.Migrate")
}

func TestTelmateBuildsOnThreeNodes(t *testing.T) {
	t.Parallel()
	one, c := telmateOnThreeNodes(t)
	require.NoError(t, one.run(t, c.gated, apply...))
	requireEveryVM(t, c, one)
	require.Equal(t, map[string]int{"pve1": 4, "pve2": 3, "pve3": 3}, guestsByNode(c.Sim))
}

func TestTelmateBuildsOnOneNodeWithoutPvegate(t *testing.T) {
	t.Parallel()
	one, c := telmateOnThreeNodes(t)
	require.ErrorContains(t, one.run(t, c.direct, apply...), "uses local storage")
	require.Equal(t, map[string]int{"pve1": 4}, guestsByNode(c.Sim))
}

func capmoxOnThreeNodes(t *testing.T, url func(*management) string) *management {
	m := newManagement(t, rig.Options{Sim: pvesim.Config{Nodes: threeNodes}})
	m.runCapmox(endpoint{url(m), m.CAPEM, m.Sim.PoolToken(capmoxPool)})
	m.allowedNodes = threeNodes
	m.addCluster("web")
	m.add("web", 6)
	return m
}

func TestCapmoxSpreadsSixMachinesOverThreeNodes(t *testing.T) {
	t.Parallel()
	m := capmoxOnThreeNodes(t, func(m *management) string { return m.URL(0) })
	m.requireWanted()
	require.Len(t, guestsByNode(m.Sim), 3)
	m.remove(m.wanted...)
	m.requireWanted()
	m.requireNoFailure()
}

func TestCapmoxCannotLeaveTheTemplatesNodeWithoutPvegate(t *testing.T) {
	t.Parallel()
	m := capmoxOnThreeNodes(t, func(m *management) string { return m.Sim.URL() })
	m.await(func() error {
		m.leaseAddresses()
		for _, machine := range m.list(proxmoxMachines) {
			if strings.Contains(machine.provisioning().Message, "uses local storage") {
				return nil
			}
		}
		return errors.New("no clone has been refused")
	})
	require.Subset(t, []string{node}, slices.Collect(maps.Keys(guestsByNode(m.Sim))))
}
