package faults

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

func TestTakenIDIsNotCalledFreeByANodeWithoutQuorum(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Sim: pvesim.Config{Nodes: []string{"pve1", "pve2", "pve3"}}})
	r.Sim.Node("pve1").SetQuorum(false)
	r.Sim.SeedGuests("pve2", 100, 1)
	c := r.Root(rig.Terraform)
	require.Equal(t, http.StatusBadRequest, c.Get("cluster/nextid?vmid=100").Status)
	admin := "http://" + r.Gates[0].AdminAddr().String()
	require.True(t, plainGet(t, r, admin, "/readyz").OK())
}

func TestNotReadyWhileNoUpstreamHasQuorum(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Sim: pvesim.Config{Nodes: []string{"pve1", "pve2", "pve3"}}})
	for _, node := range r.Sim.Nodes() {
		node.SetQuorum(false)
	}
	c, admin := r.Root(rig.Terraform), "http://"+r.Gates[0].AdminAddr().String()
	require.Eventually(t, func() bool {
		return c.Get("version").OK() && plainGet(t, r, admin, "/readyz").Status == http.StatusServiceUnavailable
	}, 20*time.Second, 10*time.Millisecond)
}
