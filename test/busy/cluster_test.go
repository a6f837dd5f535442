package busy

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestQueuedClonesWaitOutALossOfQuorum(t *testing.T) {
	testenv.Slow(t)
	bothWays(t, threeNodes(), func(t *testing.T, s *scene) {
		c, node := s.client(capmox), s.Sim.Node("pve1")
		release := s.allocating(c, "local-lvm")
		var outcomes []chan string
		for id := 500; id < 512; id++ {
			a, outcome := s.task(c, clone(id, "")), make(chan string, 1)
			go func() { outcome <- c.wait(a) }()
			outcomes = append(outcomes, outcome)
		}
		node.SetQuorum(false)
		release()
		s.requireCured(`no quorum\?$|Permission denied$`, "node/pve1", func() { node.SetQuorum(true) }, outcomes...)
		if !s.direct {
			require.Len(t, s.Sim.Tasks("qmclone"), 13, "each ran once")
		}
	})
}

func TestANodeWithoutQuorumIsNotAskedAboutIDs(t *testing.T) {
	testenv.Slow(t)
	bothWays(t, threeNodes(), func(t *testing.T, s *scene) {
		c := s.client(capmox).caller
		require.True(t, c.Check(499).OK())
		s.Sim.Node("pve1").SetQuorum(false)
		id := 500
		readsFree := func() bool { // of a guest that the other nodes have made since
			id++
			s.Sim.AddGuest(pvesim.Guest{VMID: id, Node: "pve2"})
			reply := c.Check(id)
			require.True(t, reply.OK() || reply.SaysTaken(), reply.Reason)
			return reply.OK()
		}
		if !s.direct {
			s.Poll("pvegate has noticed", func() bool {
				require.Less(t, id, 900, "at the limit on reservations, every ID would read taken")
				return !readsFree()
			})
		}
		for range 20 {
			require.Equal(t, s.direct, readsFree())
		}
	})
}

func TestCallsWaitWhileProxmoxIsAway(t *testing.T) {
	testenv.Slow(t)
	const away = time.Second
	bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
		c, node := s.client(capmox), s.Sim.Node("pve1")
		require.Equal(t, ok, c.run(get("status")))
		node.Down()
		outcomes := []chan string{c.begin(get("status")), c.begin(post(stoppedVM+"/status/start", "")), c.begin(clone(500, ""))}
		if s.direct {
			s.requireAll("refused|EOF|reset|closed", outcomes...)
			return
		}
		select {
		case text := <-outcomes[0]:
			require.FailNow(t, "the read did not wait", text)
		case <-time.After(away):
		}
		require.NoError(t, node.Up())
		s.requireAll("^OK$", outcomes...)
		require.Len(t, s.Sim.Tasks(), 2)
	})
}

// Each try costs Proxmox's whole wait for the node, so pvegate is no slower only if it tries once.
func TestADeadNodeIsTriedOnlyOnce(t *testing.T) {
	bothWays(t, threeNodes(), func(t *testing.T, s *scene) {
		s.Sim.UpdateTimings(func(t *pvesim.Timings) { t.DeadNode = 100 * time.Millisecond })
		s.Sim.Node("pve3").Down()
		reply := s.client(terraform).caller.Get("nodes/pve3/status")
		require.Equal(t, "595 No route to host", reply.Error())
		require.Equal(t, 1, s.Sim.Count("GET /nodes/{node}/status"))
	})
}

func TestANodeWhoseLoginPageFailsIsStillUp(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{Patience: 30 * time.Second})
	s.Gates[0].Close()
	s.Sim.Node("pve1").BreakLoginPage(true)
	s.Gates[0] = s.NewGate() // which probes its nodes as it starts

	probe := s.Root("kube-probe").At("http://" + s.Gates[0].AdminAddr().String())
	s.Poll("pvegate is ready", func() bool { return probe.Get("/readyz").Status == http.StatusOK })
	require.Equal(t, ok, s.client(terraform).run(clone(500, "")))
	require.True(t, s.overview().Upstreams[0].Healthy)
	require.Equal(t, http.StatusOK, probe.Get("/readyz").Status)
}
