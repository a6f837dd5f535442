package busy

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// A call that Proxmox would refuse, even after the calls ahead of it, is refused on arrival and changes nothing.

func TestACallThatNeedsAStoppedGuestIsRefusedThoughItsStorageIsBusy(t *testing.T) {
	t.Parallel()
	for name, w := range map[string]struct {
		guest   string
		what    call
		refusal string
	}{
		"destroy":              {runningVM, remove(runningVM), "is running - destroy failed"},
		"container destroy":    {runningCT, remove(runningCT), "container is running"},
		"template":             {runningVM, post(runningVM+"/template", ""), "is running"},
		"container move":       {runningCT, post(runningCT+"/move_volume", "volume=rootfs&storage=local-lvm"), "running container"},
		"offline migration":    {runningVM, post(runningVM+"/migrate", "target=pve2"), "without --online"},
		"restore over a guest": {runningVM, post("qemu", "vmid=201&force=1&archive="), "is running"},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, threeNodes(), func(t *testing.T, s *scene) {
				what := w.what
				if what.path == "qemu" {
					what.form += s.Sim.AddBackup(200, "local")
				}
				c := s.client(capmox)
				release := s.allocating(c, "local-lvm")
				refused := c.send(what)
				if task, real := s.Sim.Task(refused.upid); real {
					_, err := s.Sim.WaitTask(s.Ctx, task.UPID)
					require.NoError(t, err)
				}
				require.Equal(t, ok, s.client(terraform).run(post(w.guest+"/status/stop", "")))
				release()
				require.Contains(t, c.wait(refused), w.refusal)
				s.settle()
				for _, id := range []int{201, 301} {
					require.Equal(t, "pve1", s.guest(id).Node)
					require.False(t, s.guest(id).Template)
				}
			})
		})
	}
}

func TestADestroyOfAProtectedGuestDoesNotWaitForTheProtectionToBeLifted(t *testing.T) {
	bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
		s.Sim.SetOption(200, "protection", "1")
		c := s.client(capmox)
		release := s.allocating(c, "local-lvm")
		refused := c.send(remove(stoppedVM))
		require.Equal(t, ok, s.outsider().run(put(stoppedVM+"/config", "protection=0")))
		release()
		require.Contains(t, c.wait(refused), "protection mode enabled")
		require.True(t, s.exists(200))
	})
}

func TestADestroyWhoseCallerCannotSeeTheGuestRunFailsAtAStop(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	release := s.allocating(s.client(capmox), "local-lvm")
	blind := s.stranger("ann", ansible, "VM.Allocate")
	removal := s.task(blind, remove(runningVM))
	require.Equal(t, ok, s.client(terraform).run(post(runningVM+"/status/stop", "")))
	release()
	require.Contains(t, blind.wait(removal), "qemu-stop")
	require.True(t, s.exists(201))
}

func TestADestroyThatProxmoxWouldRefuseCancelsNoClone(t *testing.T) {
	t.Parallel()
	for name, w := range map[string]struct {
		between []call
		path    string
		status  int
	}{
		"a bad value":          {nil, "nodes/pve1/qemu/500?purge=banana", http.StatusBadRequest},
		"an unknown parameter": {nil, "nodes/pve1/qemu/500?colour=red", http.StatusBadRequest},
		"the wrong node":       {nil, "nodes/pve2/qemu/500", http.StatusInternalServerError},
		"a start ahead":        {[]call{post("qemu/500/status/start", "")}, "nodes/pve1/qemu/500", http.StatusOK},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, threeNodes())
			c := s.client(ansible)
			release := s.allocating(c, "local-lvm")
			cloning := s.task(c, clone(500, ""))
			for _, what := range w.between {
				s.task(c, what)
			}
			reply := c.caller.Do(http.MethodDelete, w.path, "")
			require.Equal(t, w.status, reply.Status, reply.Reason)
			release()
			require.Equal(t, ok, c.wait(cloning))
			s.settle()
			require.True(t, s.exists(500))
		})
	}
}

func TestABadCallOnABusyGuestGetsProxmoxsOwnRefusalAtOnce(t *testing.T) {
	t.Parallel()
	s := start(t, threeNodes())
	c := s.client(ansible)
	release := s.allocating(c, "local-lvm")
	s.task(c, post(stoppedVM+"/config", "scsi1=local-lvm:1"))
	for _, what := range []call{
		post("pve1/"+stoppedVM+"/status/start", "timeout=soon"), post("pve1/"+stoppedVM+"/config", "colour=red"),
		put("pve1/"+stoppedVM+"/resize", "disk=scsi0"), post("pve1/"+stoppedVM+"/snapshot", "snapname=a1&vmstate=maybe"),
		post("pve1/"+stoppedVM+"/clone", "newid=500&hostname=a"), post("pve1/qemu", "vmid=500&scsi0=local-lvm:1&start=now"),
		put("pve2/"+stoppedVM+"/config", "cores=2"), post("pve2/"+stoppedVM+"/status/reboot", ""),
	} {
		want := c.caller.At(s.Sim.URL()).Do(what.method, "nodes/"+what.path, what.form)
		got := c.caller.Do(what.method, "nodes/"+what.path, what.form)
		require.False(t, want.OK(), what)
		require.Equal(t, want.Error(), got.Error(), what)
		require.JSONEq(t, string(want.Body), string(got.Body), what)
	}
	require.Len(t, s.overview().Jobs, 2)
	release()
}

func TestAnIDMayBeUsedAgainWhileItsDestroyRuns(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	c := s.client(terraform)
	removal, release := s.working(c, "qmdestroy", remove(stoppedVM))
	s.requireCured("", "guest/200", release, c.begin(post("qemu", "vmid=200&name=next")))
	require.Equal(t, ok, c.wait(removal))
	require.Equal(t, "next", s.guest(200).Name)
}

func TestTheDestroyOfAnIDsNextGuestEndsOKOnlyIfNoGuestIsLeft(t *testing.T) {
	for name, stays := range map[string]bool{"the first guest goes": false, "the first guest stays": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, rig.Options{})
			c := s.client(ansible)
			release := s.allocating(c, "local-lvm")
			s.task(c, remove(stoppedVM))
			s.task(c, clone(200, ""))
			last := s.task(c, remove(stoppedVM))
			if stays {
				s.Sim.SetOption(200, "protection", "1")
			}
			release()
			require.Equal(t, stays, c.wait(last) != ok)
			require.Equal(t, stays, s.exists(200))
		})
	}
}

func TestAGuestThatIsBeingMadeIsNotShownOnAnotherNode(t *testing.T) {
	t.Parallel()
	s := start(t, threeNodes())
	c := s.client(ansible)
	elsewhere := func() {
		t.Helper()
		require.True(t, pve.IsMissing(c.caller.Get("nodes/pve2/qemu/500/config")))
		require.True(t, pve.IsMissing(c.caller.Get("nodes/pve1/lxc/500/config")))
		require.True(t, c.caller.Get("nodes/pve1/qemu/500/config").OK())
	}
	release := s.allocating(c, "local-lvm")
	cloning := s.task(c, clone(500, ""))
	elsewhere()
	release()
	require.Equal(t, ok, c.wait(cloning))
	elsewhere()
}

func TestReadingAFailedTaskSendsNothing(t *testing.T) {
	testenv.Slow(t)
	bothWays(t, rig.Options{YAML: "guest-wait: 100ms"}, func(t *testing.T, s *scene) {
		s.impatient()
		release := s.Sim.HoldGuestLock(201)
		stop := s.task(s.client(terraform), post(runningVM+"/status/stop", ""))
		s.settle()
		release()
		for _, reader := range []client{s.stranger("carol", terraform, "Sys.Audit"), s.client(terraform)} {
			require.Contains(t, reader.wait(stop), "can't lock file")
		}
		s.settle()
		require.True(t, s.guest(201).Running)
	})
}

func TestALostReplyIsFoundOnAnIdleGuestToo(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]pvesim.Fault{"596": pvesim.LoseReply596, "hang-up": pvesim.LoseReplyEOF} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, rig.Options{})
			s.Sim.UpdateTimings(func(t *pvesim.Timings) { t.TaskStart = time.Millisecond })
			s.Sim.Inject("POST /nodes/{node}/qemu/{vmid}/status/start", 1, fault)
			require.Equal(t, ok, s.client(terraform).run(post(stoppedVM+"/status/start", "")))
			require.Len(t, s.Sim.Tasks("qmstart"), 1)
		})
	}
}

func TestAQueuedGuestReadsAsBeingMadeToWhoeverMayAuditIt(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	c := s.client(ansible)
	defer s.allocating(c, "local-lvm")()
	s.task(c, clone(500, ""))
	data, refusal := s.stranger("ann", terraform, "VM.Audit").request(get("qemu/500/config"))
	require.Empty(t, refusal)
	require.Contains(t, string(data), `"lock":"clone"`)
	_, refusal = s.stranger("bob", terraform, "VM.PowerMgmt").request(get("qemu/500/config"))
	require.Contains(t, refusal, "Permission check failed")
}

func TestAnIDMayBeUsedAgainBehindTheDestroyOfAGuestThatIsStillBeingMade(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	c := s.client(terraform)
	cloning, release := s.working(c, "qmclone", clone(500, ""))
	prompt := s.clientWith(terraform, s.Sim.RootToken())
	prompt.caller.Header.Set("User-Agent", capmox.agent)
	removal := s.task(prompt, remove("qemu/500"))
	checks := s.Sim.Count(pvesim.RouteNextID)
	creating := c.begin(post("qemu", "vmid=500&name=next"))
	s.AwaitSim("pvegate has looked at the ID", func() bool { return s.Sim.Count(pvesim.RouteNextID) > checks })
	release()
	require.Equal(t, []string{ok, ok, ok}, []string{c.wait(cloning), c.wait(removal), <-creating})
	require.Equal(t, "next", s.guest(500).Name)
}

func TestADestroySucceedsThoughTheCloneAheadOfItMeetsABusyLock(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	c := s.client(ansible)
	release := s.Sim.HoldTasks("qmclone")
	s.Sim.TimeOutAllocations("", 1)
	s.task(c, clone(500, ""))
	removal := s.task(c, remove("qemu/500"))
	release()
	require.Equal(t, ok, c.wait(removal))
	require.Len(t, s.Sim.Tasks(), 1, "the clone was not repeated, and there was nothing to destroy")
}
