package capmox

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

const (
	routeNodeStatus = "GET /nodes/{node}/status"
	routeStart      = "POST /nodes/{node}/qemu/{vmid}/status/start"
)

var noWorker = pvesim.Fault{Status: http.StatusInternalServerError, Reason: "got no worker upid - start worker failed"}

// The real provider was seen to do both.
func TestOneErrorRuinsAMachineWithoutTheProxy(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		route string
		fault pvesim.Fault
		cores string
	}{
		"before the clone": {routeNodeStatus, pvesim.Drop, "1"},
		"from the start":   {routeStart, noWorker, "4"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, false, rig.Options{})
			s.direct = true
			s.Sim.Inject(c.route, 1, c.fault)
			cluster := s.cluster(0)
			m := cluster.add()
			require.NoError(t, cluster.converge(s.Ctx))
			guest, _ := s.Sim.Guest(m.vmid)
			require.Equal(t, c.cores, guest.Config["cores"])
			require.False(t, guest.Running)
		})
	}
}

func TestAStartWhoseTaskFailsIsTriedAgain(t *testing.T) {
	t.Parallel()
	withEachToken(t, rig.Options{}, func(t *testing.T, s *scene) {
		s.Sim.FailNextTask("qmstart", "start failed: QEMU exited with code 1")
		c := s.cluster(0)
		c.add()
		require.NoError(t, c.converge(s.Ctx))
		s.requireOnly(t, c)
		require.Equal(t, 2, s.Sim.Count(routeStart))
	})
}
