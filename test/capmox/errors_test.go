package capmox

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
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

func TestAStartThatGetsNoWorkerIsSentAgain(t *testing.T) {
	t.Parallel()
	withEachToken(t, rig.Options{}, func(t *testing.T, s *scene) {
		s.Sim.Inject(routeStart, 1, noWorker)
		c := s.cluster(0)
		c.add()
		require.NoError(t, c.converge(s.Ctx))
		s.requireOnly(t, c)
	})
}

func TestProxmoxBeingAwayRuinsNoMachine(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	withEachToken(t, rig.Options{}, func(t *testing.T, s *scene) {
		c := s.cluster(0)
		c.add()
		require.NoError(t, c.converge(s.Ctx))

		s.Sim.Node(node).Down()
		defer time.AfterFunc(500*time.Millisecond, func() { assert.NoError(t, s.Sim.Node(node).Up()) }).Stop()
		c.add()
		require.NoError(t, c.converge(s.Ctx))
		s.requireOnly(t, c)
	})
}

func TestACloneWaitsForRoomOnAFullStorage(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	withEachToken(t, rig.Options{}, func(t *testing.T, s *scene) {
		const hoarder = 8000
		s.Sim.AddGuest(pvesim.Guest{VMID: hoarder, Config: map[string]string{"scsi0": "local-lvm:99"}})
		s.Sim.UpdateStorage("local-lvm", func(st *pvesim.Storage) { st.Capacity = 100 << 30 })
		c := s.cluster(0)
		c.add()
		var group errgroup.Group
		group.Go(func() error { return c.converge(s.Ctx) })
		s.AwaitSim("the clone has met the full storage", func() bool { return s.Sim.Stats().FailedTasks > 0 })
		s.Sim.RemoveGuest(hoarder)
		require.NoError(t, group.Wait())
		s.requireOnly(t, c)
	})
}

func TestADeleteWaitsForTheStopBeforeIt(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	withEachToken(t, rig.Options{}, func(t *testing.T, s *scene) {
		c := s.cluster(0)
		m := c.add()
		require.NoError(t, c.converge(s.Ctx))
		s.Sim.UpdateTimings(func(timings *pvesim.Timings) { timings.Power = 300 * time.Millisecond })
		_, err := c.deleteOnce(s.Ctx, m)
		require.NoError(t, err)
		// The provider's own status update wakes it, so it repeats the whole deletion at once.
		require.NoError(t, c.remove(s.Ctx, m))
		s.requireOnly(t, c)
		require.Zero(t, s.Sim.Stats().FailedTasks)
		require.Zero(t, strings.Count(s.Log(), `"message":"failed"`), "failed jobs")
	})
}
