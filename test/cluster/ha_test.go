package cluster

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

func quickToGiveUp(p *limits.Policy) {
	p.HAWait, p.LostAfter = 200*time.Millisecond, 200*time.Millisecond
}

// managed adds the guest on pve1, under HA, and returns a caller who may do little more than audit it.
func (s *scene) managed(running bool) rig.Caller {
	c := s.narrow(rig.Capmox, "VM.Audit", "VM.PowerMgmt", "VM.Migrate", "VM.Allocate")
	s.Sim.AddGuest(pvesim.Guest{VMID: guest, Running: running, Pool: "ci", Config: settings{"scsi0": "ceph:1"}})
	s.Sim.Manage(guest)
	return c
}

// filed makes a call while the HA manager stands still, and returns once Proxmox's own task has ended.
func (s *scene) filed(c rig.Caller, path, form string) (task string, release func()) {
	s.t.Helper()
	release = s.Sim.HoldHA()
	task = c.Data(c.Do(http.MethodPost, path, form))
	s.AwaitSim("the request is filed", func() bool { return len(s.Sim.Tasks()) > 0 && s.Sim.Tasks()[0].ExitStatus == ok })
	return task, release
}

func TestATaskUnderHAEndsWhenTheWorkIsDone(t *testing.T) {
	t.Parallel()
	type call struct{ method, path, form string }
	destroy := call{http.MethodDelete, vm("pve1", "?purge=1"), ""}
	for name, c := range map[string]struct {
		stopped     bool
		first, next call
		// direct is what the next call gets without pvegate.
		direct string
	}{
		"a stop":      {false, call{path: vm("pve1", "/status/stop")}, destroy, "is running - destroy failed"},
		"a shutdown":  {false, call{path: vm("pve1", "/status/shutdown")}, destroy, "is running - destroy failed"},
		"a migration": {false, call{path: vm("pve1", "/migrate"), form: "target=pve2&online=1"}, call{http.MethodGet, vm("pve2", "/config"), ""}, "does not exist"},
		"a start":     {true, call{path: vm("pve1", "/status/start")}, call{http.MethodPost, vm("pve1", "/status/reset"), ""}, "not running"},
	} {
		t.Run(name+", direct", func(t *testing.T) {
			s := start(t)
			caller := s.managed(!c.stopped).At(s.Sim.URL())
			task, release := s.filed(caller, c.first.path, c.first.form)
			defer release()
			require.Equal(t, ok, caller.Wait(task))
			require.Contains(t, run(caller, c.next.method, c.next.path, c.next.form), c.direct)
		})
		t.Run(name, func(t *testing.T) {
			s := start(t)
			caller := s.managed(!c.stopped)
			task, release := s.filed(caller, c.first.path, c.first.form)
			require.Equal(t, "running", caller.Status(task).Status)
			release()
			require.Equal(t, ok, caller.Wait(task))
			require.Equal(t, ok, run(caller, c.next.method, c.next.path, c.next.form))
		})
	}
}

func TestUnderHAASecondRequestIsNotLost(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		first, second string
		running       bool
	}{"a start after a shutdown": {"shutdown", "start", true}, "a stop after a start": {"start", "stop", false}} {
		for _, direct := range []bool{true, false} {
			t.Run(name, func(t *testing.T) {
				s := start(t)
				caller := s.managed(c.running)
				if direct {
					caller = caller.At(s.Sim.URL())
				}
				_, release := s.filed(caller, vm("pve1", "/status/"+c.first), "")
				second := caller.Data(caller.Do(http.MethodPost, vm("pve1", "/status/"+c.second), ""))
				if direct {
					caller.Wait(second)
				}
				release()
				require.Equal(t, ok, caller.Wait(second))
				require.NoError(t, s.Sim.WaitHA(s.Ctx))
				require.Equal(t, c.running != direct, s.guest().Running)
			})
		}
	}
}

func TestATaskUnderHAFailsSayingWhatHAIsDoing(t *testing.T) {
	t.Parallel()
	t.Run("it stalls", func(t *testing.T) {
		s := start(t, quickToGiveUp)
		caller := s.managed(true)
		task, release := s.filed(caller, vm("pve1", "/status/stop"), "")
		defer release()
		require.Contains(t, caller.Wait(task), "HA has guest 500 in state 'started', and it is running on node pve1")
	})
	t.Run("it meets an error", func(t *testing.T) {
		s := start(t)
		caller := s.managed(true)
		s.Sim.FailNextTask("qmshutdown", "no")
		require.Contains(t, run(caller, http.MethodPost, vm("pve1", "/status/shutdown"), ""), "in state 'error'")
	})
	t.Run("its migration fails", func(t *testing.T) {
		s := start(t)
		caller, release := s.managed(true), s.Sim.HoldHAWork()
		s.Sim.FailNextTask("qmigrate", "migration aborted")
		task := caller.Data(caller.Do(http.MethodPost, vm("pve1", "/migrate"), "target=pve2&online=1"))
		s.AwaitSim("HA has taken it up", func() bool { return s.Sim.HAState(guest) == "migrate" })
		looks := s.Sim.Count(statusRoute)
		s.AwaitSim("pvegate has seen that", func() bool { return s.Sim.Count(statusRoute) > looks+1 })
		release()
		require.Contains(t, caller.Wait(task), "HA could not carry out the request")
	})
	t.Run("its client stops the task", func(t *testing.T) {
		s := start(t)
		caller := s.managed(true)
		task, release := s.filed(caller, vm("pve1", "/status/stop"), "")
		defer release()
		require.True(t, caller.Do(http.MethodDelete, rig.TaskPath(task), "").OK())
		require.Contains(t, caller.Wait(task), "no longer waiting for HA")
	})
}

const statusRoute = "GET /nodes/{node}/qemu/{vmid}/status/current"

func TestAStartUnderHAIsFollowedOnWhicheverNodeItNames(t *testing.T) {
	s := start(t)
	caller := s.managed(false)
	require.Equal(t, ok, run(caller, http.MethodPost, vm("pve3", "/status/start"), ""))
	require.True(t, s.guest().Running)
}

func TestACallerWhoCannotSeeTheEffectGetsProxmoxsResult(t *testing.T) {
	s := start(t)
	caller := s.managed(true)
	s.Sim.Revoke("ci@pve", "/pool/ci")
	s.Sim.Grant("ci@pve", "/pool/ci", "VM.PowerMgmt", false)
	task, release := s.filed(caller, vm("pve1", "/status/stop"), "")
	defer release()
	require.Equal(t, ok, caller.Wait(task))
}

func TestAnHARequestWhoseReplyIsLostIsFound(t *testing.T) {
	s := start(t)
	caller := s.managed(true)
	s.Sim.Inject("POST /nodes/{node}/qemu/{vmid}/status/stop", 1, pvesim.Fault{Run: true, Hangup: true})
	require.Equal(t, ok, run(caller, http.MethodPost, vm("pve1", "/status/stop"), ""))
	require.False(t, s.guest().Running)
}

func TestADestroyUnderHAWithoutPurgeIsRefusedWithAFinding(t *testing.T) {
	s := start(t)
	caller := s.managed(false)
	require.Equal(t, caller.At(s.Sim.URL()).Destroy(guest).Error(), caller.Destroy(guest).Error())
	require.Contains(t, s.finding(finding.NeedsPurge), "purge=1")
	s.guest()
}

func TestAnEnrolmentWaitsForItsQueuedGuest(t *testing.T) {
	t.Parallel()
	for path, form := range map[string]string{
		"cluster/ha/resources": "sid=vm:500&state=stopped", "cluster/replication": "id=500-0&type=local&target=pve3",
	} {
		t.Run(path, func(t *testing.T) {
			s := start(t)
			s.template(vmOn("tank"))
			release, owner := s.Sim.HoldAllocations("tank"), s.Root(rig.Capmox)
			require.True(t, owner.Clone(199, "&storage=tank").OK())
			require.True(t, s.clone(owner, "pve1", "full=1&target=pve2").OK())
			require.Contains(t, s.direct.Do(http.MethodPost, path, form).Reason, "does not exist")

			enrolled := make(chan string)
			go func() { enrolled <- owner.Do(http.MethodPost, path, form).Reason }()
			s.Await("it waits", func(v core.View) bool { return v.Unfinished() == 3 })
			release()
			require.Equal(t, ok, <-enrolled)
			require.Equal(t, "pve2", s.guest().Node)
		})
	}
}

func TestAStopBehindAMigrationUnderHAFailsTheStartThatWaitedToo(t *testing.T) {
	s := start(t)
	owner, person := s.managed(false), s.Root("Mozilla/5.0")
	release := s.Sim.HoldHA()
	migrating := person.Data(person.Do(http.MethodPost, vm("pve1", "/migrate"), "target=pve2"))
	starting := owner.Data(owner.Do(http.MethodPost, vm("pve1", "/status/start"), ""))
	stopped := make(chan *pve.Reply, 1)
	go func() { stopped <- person.Do(http.MethodPost, vm("pve1", "/status/stop"), "") }()
	s.AwaitEvents(event.JobQueued, 3)
	release()

	require.Equal(t, []string{ok, ok}, []string{person.Wait(migrating), outcome(person, <-stopped)})
	require.Contains(t, owner.Wait(starting), "qemu-stop")
	require.NoError(t, s.Sim.WaitHA(s.Ctx))
	require.False(t, s.guest().Running)
}
