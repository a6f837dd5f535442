package busy

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// A stop goes at once, whoever has queued what. What it would be undone by, or would alter, fails.

func TestAStopThatProxmoxRefusesCancelsNothing(t *testing.T) {
	t.Parallel()
	for name, path := range map[string]string{
		"a bad value":    "nodes/pve1/qemu/201/status/stop?timeout=soon",
		"the wrong node": "nodes/pve2/qemu/201/status/stop",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, threeNodes())
			c := s.client(ansible)
			_, release := s.working(c, "qmshutdown", post(runningVM+"/status/shutdown", ""))
			starting := s.task(c, post(runningVM+"/status/start", ""))
			if reply := c.caller.Do(http.MethodPost, path, ""); reply.OK() {
				require.NotEqual(t, ok, c.caller.Run(reply))
			}
			release()
			require.Equal(t, ok, c.wait(starting))
			require.True(t, s.guest(201).Running)
		})
	}
}

func TestAGuestStaysStoppedThoughAnotherCallerHadQueuedAStart(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*scene) string{
		"overrule-shutdown": func(s *scene) string {
			return s.client(terraform).run(post(runningVM+"/status/stop", "overrule-shutdown=1"))
		},
		"skiplock": func(s *scene) string {
			return s.loggedInAsRoot().run(post(runningVM+"/status/stop", "overrule-shutdown=1&skiplock=1"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, rig.Options{})
			ann := s.stranger("ann", ansible, "PVEVMAdmin")
			_, release := s.working(ann, "qmshutdown", post(runningVM+"/status/shutdown", ""))
			defer release()
			starting := s.task(ann, post(runningVM+"/status/start", ""))
			require.Equal(t, ok, stop(s))
			require.Contains(t, ann.wait(starting), "qemu-stop")
			s.settle()
			require.False(t, s.guest(201).Running)
		})
	}
}

func TestAContainerStaysStoppedThoughItsStartWasStillQueued(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	ann := s.stranger("ann", ansible, "PVEVMAdmin")
	_, release := s.working(ann, "vzsnapshot", post(stoppedCT+"/snapshot", "snapname=two"))
	starting := s.task(ann, post(stoppedCT+"/status/start", ""))
	stopping := s.client(terraform)
	require.Equal(t, ok, stopping.run(post(stoppedCT+"/status/stop", "")))
	release()
	require.Contains(t, ann.wait(starting), "lxc-stop")
	s.settle()
	require.False(t, s.guest(300).Running)
	require.Contains(t, stopping.run(post(stoppedCT+"/status/stop", "")), "CT 300 not running", "with no start queued, Proxmox's refusal stands")
}

func TestAStopFailsTheQueuedCallsThatItWouldAlterOrBeUndoneBy(t *testing.T) {
	t.Parallel()
	for name, what := range map[string]call{
		"a snapshot with memory": post(runningVM+"/snapshot", "snapname=two&vmstate=1"),
		"hibernation":            post(runningVM+"/status/suspend", "todisk=1"),
		"a reboot":               post(runningVM+"/status/reboot", ""),
		"a rollback that starts": post(runningVM+"/snapshot/one/rollback", "start=1"),
		"a rollback to memory":   post(runningVM+"/snapshot/one/rollback", ""),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, rig.Options{})
			c := s.client(ansible)
			require.Equal(t, ok, c.run(post(runningVM+"/snapshot", "snapname=one&vmstate=1")))
			release := s.allocating(c, "local-lvm")
			harmless, spoilt := s.task(c, put(runningVM+"/resize", "disk=scsi0&size=2G")), s.task(c, what)
			stop := s.task(c, post(runningVM+"/status/stop", ""))
			s.AwaitSim("the guest has stopped", func() bool { return !s.guest(201).Running })
			require.Equal(t, ok, c.wait(stop))
			release()
			require.Contains(t, c.wait(spoilt), "qemu-stop")
			require.Equal(t, ok, c.wait(harmless))
			require.False(t, s.guest(201).Running)
			require.Equal(t, []string{"one"}, s.guest(201).Snapshots)
		})
	}
}

func TestASnapshotFailsIfItsMemoryHasGoneWhileItWaited(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	c := s.client(ansible)
	release := s.allocating(c, "local-lvm")
	saving := s.task(c, post(runningVM+"/snapshot", "snapname=one&vmstate=1"))
	require.Equal(t, ok, s.outsider().run(post(runningVM+"/status/stop", "")))
	release()
	require.Contains(t, c.wait(saving), "was running when this call arrived")
	require.Empty(t, s.guest(201).Snapshots)
}

func TestAStopDoesNotWaitForAnotherCallersQueue(t *testing.T) {
	bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
		ann := s.stranger("ann", ansible, "Administrator")
		release := s.allocating(ann, "shared")
		defer release()
		s.task(ann, post(runningVM+"/move_disk", "disk=scsi0&storage=shared"))
		ann.send(post(runningVM+"/status/start", ""))
		stop := s.client(terraform).begin(post(runningVM+"/status/stop", ""))
		s.AwaitSim("the stop has reached Proxmox", func() bool { return len(s.Sim.Tasks("qmstop")) == 1 })
		release()
		require.Equal(t, ok, <-stop)
	})
}

func TestARepeatedStopLeavesTheDestroyOfAStoppedGuestQueued(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	c := s.client(capmox)
	release := s.allocating(c, "local-lvm")
	removal := s.task(c, remove(stoppedVM))
	require.Equal(t, ok, c.run(post(stoppedVM+"/status/stop", "")))
	release()
	require.Equal(t, ok, c.wait(removal))
}

func TestAStopGoesThoughTheQueueIsFull(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{Tune: func(p *limits.Policy) { p.QueueLength = 4 }})
	c := s.client(ansible)
	release := s.allocating(c, "local-lvm")
	s.task(c, put(runningVM+"/resize", "disk=scsi0&size=2G"))
	reboot := s.task(c, post(runningVM+"/status/reboot", ""))
	require.Contains(t, c.run(clone(500, "")), "the queue is full")
	require.Equal(t, ok, c.run(post(runningVM+"/status/stop", "")))
	require.Contains(t, c.wait(reboot), "qemu-stop")
	release()
}

func TestAUsersHeldClonesKeepNoneOfItsOtherCallsOut(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, w := range map[string]struct{ tokens, each, size int }{"many": {3, 400, 0}, "large": {1, 300, 7000}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, rig.Options{Patience: 10 * time.Minute})
			var sent sync.WaitGroup
			defer sent.Wait()
			defer s.Gates[0].Close()
			s.allocating(s.client(capmox), "local-lvm")
			for token := range w.tokens {
				c := s.clientWith(terraform, s.Sim.AddToken(fmt.Sprint("root@pam!t", token), false))
				for i := range w.each {
					sent.Go(func() { c.send(clone(1000+token*w.each+i, "&description="+strings.Repeat("a", w.size))) })
					if n := token*w.each + i + 1; n%20 == 0 { // All at once, the handshakes time out on a slow machine.
						s.Await("they are queued", func(v core.View) bool { return v.Unfinished() > n })
					}
				}
			}
			c := s.client(terraform)
			require.Equal(t, ok, c.run(post(runningVM+"/status/stop", "")))
			require.Equal(t, ok, c.run(put(stoppedVM+"/config", "description="+strings.Repeat("b", 7000))))
		})
	}
}

// The destroy has left the queue, and pvegate is still checking that its guest is the same one.
func TestAStopFailsADestroyThatIsAboutToBeSent(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	s.Sim.SetOption(200, "smbios1", "uuid=0e7c5d0c-58b1-4c0e-8f55-000000000200")
	c := s.client(ansible)
	_, release := s.working(c, "qmstart", post(stoppedVM+"/status/start", ""))
	destroying := s.task(c, remove(stoppedVM))
	checking, stopped := make(chan struct{}), make(chan struct{})
	var caught atomic.Bool
	s.Sim.OnRequest(func(r pvesim.Request) pvesim.Fault {
		if r.Is(pvesim.RouteConfig) && !caught.Swap(true) {
			close(checking)
			<-stopped
		}
		return pvesim.Pass
	})
	release()
	<-checking
	stop := s.client(terraform).run(post(stoppedVM+"/status/stop", ""))
	close(stopped)

	require.Equal(t, ok, stop)
	require.Contains(t, c.wait(destroying), "qemu-stop")
	require.True(t, s.exists(200))
}
