package busy

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// These sequences work without pvegate, and must not be spoilt by a call's having waited.

func TestALargeWriteIsNotCutShortByTheNextCall(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	c := s.client(ansible)
	first, release := s.working(c, "qmconfig", post(stoppedVM+"/config", "cores=3&description="+strings.Repeat("a", 5000)))
	second := s.task(c, post(stoppedVM+"/status/start", ""))
	release()
	require.Equal(t, []string{ok, ok}, []string{c.wait(first), c.wait(second)})
	require.Equal(t, "3", s.guest(200).Config["cores"])
}

// This client reads its results from the list of tasks.
func TestAFailureThatItsClientHasReadIsNotRepeated(t *testing.T) {
	bothWays(t, rig.Options{YAML: "guest-wait: 1s"}, func(t *testing.T, s *scene) {
		s.impatient()
		s.addVM(210, "local", false)
		c, grow := s.client(k8sProxmox), put("qemu/210/resize", "disk=scsi0&size=%2B1G")
		release := s.Sim.HoldGuestLock(210)
		require.Contains(t, c.run(grow), "can't lock file")
		release()
		require.Equal(t, ok, c.run(put("qemu/210/config", "description=x")))
		require.Equal(t, ok, c.run(grow))
		require.Contains(t, s.guest(210).Config["scsi0"], "size=2G")
	})
}

func TestCallsBehindAQueuedOneEndAsIfNoneHadWaited(t *testing.T) {
	for name, sequence := range map[string]struct {
		calls []call
		// last is how the last call ends, and guests which of the IDs have one afterwards.
		last   string
		guests map[int]bool
	}{
		"an ID is used again":            {[]call{remove(stoppedVM), clone(200, "")}, ok, map[int]bool{200: true}},
		"a guest is copied and removed":  {[]call{clone(500, ""), post("qemu/500/clone", "full=1&newid=501"), remove("qemu/500")}, ok, map[int]bool{500: false, 501: true}},
		"a protected guest is not freed": {[]call{clone(500, ""), post("qemu/500/config", "protection=1"), remove("qemu/500")}, "protection", map[int]bool{500: true}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, rig.Options{})
			c := s.client(ansible)
			release := s.allocating(c, "local-lvm")
			var tasks []answer
			for _, next := range sequence.calls {
				tasks = append(tasks, s.task(c, next))
			}
			release()
			for _, task := range tasks[:len(tasks)-1] {
				require.Equal(t, ok, c.wait(task))
			}
			require.Contains(t, c.wait(tasks[len(tasks)-1]), sequence.last)
			for vmid, wanted := range sequence.guests {
				_, exists := s.Sim.Guest(vmid)
				require.Equal(t, wanted, exists, "guest %d", vmid)
			}
		})
	}
}

func TestAnImageIsNotDeletedLaterThanItsClientThinks(t *testing.T) {
	bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
		c := s.client(ansible)
		s.addVM(210, "local", false)
		s.Sim.AddFile("pve1", "local:iso/seed.iso", 10)
		defer s.Sim.HoldTasks("qmdestroy")()
		s.task(c, remove("qemu/210"))
		_, isProxmoxs := s.Sim.Task(s.task(c, remove("storage/local/content/local:iso/seed.iso")).upid)
		require.True(t, isProxmoxs, "it could take the next upload of that name with it")
	})
}

func TestAStopOverrulesAShutdownThoughAStartWaits(t *testing.T) {
	bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
		c := s.client(ansible)
		_, release := s.working(c, "qmshutdown", post(runningVM+"/status/shutdown", ""))
		defer release()
		c.send(post(runningVM+"/status/start", ""))
		require.Equal(t, ok, c.run(post(runningVM+"/status/stop", "overrule-shutdown=1")))
	})
}

func TestAGuestIsRemovedFromTheNodeThatItIsToMoveTo(t *testing.T) {
	t.Parallel()
	s := start(t, threeNodes())
	c := s.client(ansible)
	release := s.allocating(c, "local-lvm")
	s.task(c, post(stoppedVM+"/migrate", "target=pve2"))
	removal := c.caller.Data(c.caller.Do(http.MethodDelete, "nodes/pve2/qemu/200", ""))
	release()
	require.Equal(t, ok, c.caller.Wait(removal))
}

func TestAGuestThatHasLeftADeadNodeDoesNotWaitForIt(t *testing.T) {
	testenv.Slow(t)
	bothWays(t, threeNodes(), func(t *testing.T, s *scene) {
		s.Sim.UpdateTimings(func(t *pvesim.Timings) { t.DeadNode = 3 * time.Second })
		c := s.client(terraform)
		s.Sim.AddGuest(pvesim.Guest{VMID: 400, Node: "pve3"})
		require.True(t, c.caller.Do(http.MethodPost, "nodes/pve3/qemu/400/status/start", "").OK())
		require.NoError(t, s.Sim.WaitIdle(s.Ctx))
		s.Sim.Node("pve3").Down()
		s.Sim.RemoveGuest(400)
		s.Sim.AddGuest(pvesim.Guest{VMID: 400, Node: "pve1"})
		require.Equal(t, ok, c.run(post("qemu/400/status/start", "")))
	})
}

func TestADrainKeepsTheOrderOnAGuest(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	c := s.client(ansible)
	release := s.allocating(c, "local-lvm")
	s.task(c, clone(500, ""))
	require.NoError(t, s.Gates[0].Ledger.Do(s.Ctx, func(tx *core.Tx) { tx.Drain(true, "root@pam") }))
	started := s.task(c, post("qemu/500/status/start", ""))
	release()
	require.Equal(t, ok, c.wait(started))
}

func TestAnOutageOfTheStoreLetsNoCallJumpAQueuedOne(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := start(t, rig.Options{Replicas: 1})
	c := s.client(ansible)
	defer s.allocating(c, "local-lvm")()
	s.task(c, clone(500, ""))
	s.Redis.Stop()
	s.Poll("the store is down", func() bool { _, err := s.Gates[0].Ledger.Health(); return err != nil })
	require.Contains(t, c.run(post("qemu/500/status/start", "")), "the store is unavailable")
}

func TestACallersWordsTakeNoNodesQuorumAway(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	name := url.QueryEscape("x cfs-lock 'storage-a' error: no quorum!\nrest")
	require.Contains(t, s.client(terraform).run(post("storage/local-lvm/content", "vmid=777&size=1G&filename="+name)), "illegal name")
}

func TestAUsersTokensTogetherLeaveRoomInTheQueue(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := start(t, rig.Options{Tune: func(p *limits.Policy) { p.QueueLength = 8 }})
	s.Sim.AddUser("many@pve", "password")
	s.Sim.Grant("many@pve", "/", "Administrator", true)
	defer s.allocating(s.clientWith(capmox, s.Sim.AddToken("many@pve!first", false)), "local-lvm")()
	for token := range 4 {
		c := s.clientWith(capmox, s.Sim.AddToken(fmt.Sprint("many@pve!t", token), false))
		for vmid := 500 + 20*token; c.send(clone(vmid, "")).upid != ""; vmid++ {
			require.Less(t, vmid, 600)
		}
	}
	s.addVM(210, "local", false)
	require.Equal(t, ok, s.client(terraform).run(remove("qemu/210")))
}

func TestAGuestJoinsAPoolOnceItsQueuedCloneHasRun(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	c := s.client(ansible)
	s.Sim.AddPool("team")
	release := s.allocating(c, "local-lvm")
	s.task(c, clone(500, ""))
	joined := make(chan bool)
	go func() { joined <- c.caller.Do(http.MethodPut, "pools/team", "vms=500").OK() }()
	c.caller.AwaitOverview("it waits", func(s status.Status) bool { return s.Counts.Queued == 2 })
	release()
	require.True(t, <-joined)
	require.Equal(t, "team", s.guest(500).Pool)
}
