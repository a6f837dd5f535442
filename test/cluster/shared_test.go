package cluster

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

func TestReloadsOfOneNodesNetworkTakeTurns(t *testing.T) {
	t.Parallel()
	bothWays(t, func(s *scene, c rig.Caller, direct bool) {
		release := s.Sim.HoldWork("srvreload")
		var tasks []string
		for _, node := range []string{"pve1", "pve1", "pve1", "pve2"} {
			tasks = append(tasks, c.Data(c.Do(http.MethodPut, "nodes/"+node+"/network", "")))
		}
		s.AwaitSim("each node reloads", func() bool { return len(s.Sim.Tasks("srvreload")) >= 2 })
		if direct {
			s.AwaitSim("they overlap", func() bool { return s.Sim.Stats().OverlappingReloads > 0 })
		}
		release()
		for _, task := range tasks {
			require.Equal(s.t, ok, c.Wait(task))
		}
		require.Len(s.t, s.Sim.Tasks("srvreload"), map[bool]int{true: 4, false: 3}[direct], "the two that waited share one")
		require.Equal(s.t, direct, s.Sim.Stats().OverlappingReloads > 0)
	})
}

const network = "nodes/pve1/network"

func TestAReloadSharesOnlyAnEqualOneThatIsStillToBeSent(t *testing.T) {
	s := start(t)
	c := s.Root(rig.Capmox)
	other := s.Caller(s.Sim.AddToken("root@pam!other", false), rig.Capmox)
	release := s.Sim.HoldWork("srvreload")
	running := c.Data(c.Do(http.MethodPut, network, ""))
	s.AwaitSim("the first has begun", func() bool { return len(s.Sim.Tasks("srvreload")) == 1 })

	waiting := c.Data(c.Do(http.MethodPut, network, ""))
	tasks := []string{running, waiting, c.Data(c.Do(http.MethodPut, network, "regenerate-frr=1")), other.Data(other.Do(http.MethodPut, network, ""))}
	require.Equal(t, waiting, c.Data(c.Do(http.MethodPut, network, "")))
	require.Contains(t, s.narrow(rig.Capmox).Do(http.MethodPut, network, "").Reason, "Permission check failed")
	release()
	for _, task := range tasks {
		require.Equal(t, ok, c.Wait(task))
	}
	require.Len(t, s.Sim.Tasks("srvreload"), len(tasks))
}

func TestAReloadSharesNoneWhoseCredentialHasBeenReplaced(t *testing.T) {
	s := start(t)
	release := s.Sim.HoldWork("srvreload")
	s.gate.Data(s.gate.Do(http.MethodPut, network, ""))
	old := s.Caller(s.Sim.AddToken("root@pam!ci", false), rig.Capmox)
	doomed := old.Data(old.Do(http.MethodPut, network, ""))
	renewed := s.Caller(s.Sim.AddToken("root@pam!ci", false), rig.Capmox)
	task := renewed.Data(renewed.Do(http.MethodPut, network, ""))
	require.NotEqual(t, doomed, task)
	release()
	require.Equal(t, ok, renewed.Wait(task))
}

func TestASharedReloadGivesEachWaitingClientItsTask(t *testing.T) {
	s := start(t)
	release := s.Sim.HoldWork("srvreload")
	s.gate.Data(s.gate.Do(http.MethodPut, network, ""))
	held := later(s.gate, http.MethodPut, network, "")
	s.AwaitEvents(event.JobQueued, 2)
	joined := s.gate.Data(s.gate.Do(http.MethodPut, network, ""))
	release()
	require.Equal(t, ok, <-held)
	require.Equal(t, ok, s.gate.Wait(joined))
	require.Len(t, s.Sim.Tasks("srvreload"), 2)
}

const sdnLock, sdnRefusal = "cluster/sdn/lock", "could not acquire lock for SDN config"

func TestTheLockOfSDNIsWaitedFor(t *testing.T) {
	s := start(t)
	first := s.gate.Data(s.gate.Do(http.MethodPost, sdnLock, ""))
	require.Contains(t, s.direct.Do(http.MethodPost, sdnLock, "").Reason, sdnRefusal)

	second := make(chan string, 1)
	go func() { second <- string(s.gate.Do(http.MethodPost, sdnLock, "").Body) }()
	s.Poll("it has been refused, and has asked again", func() bool { return s.Sim.Count(pvesim.RouteLockSDN) > 3 })
	require.Equal(t, first, s.Sim.SDNLock())
	require.True(t, s.gate.Do(http.MethodDelete, sdnLock+"?lock-token="+first, "").OK())
	body := <-second
	require.NotContains(t, []string{"", first}, s.Sim.SDNLock())
	require.Contains(t, body, s.Sim.SDNLock())
}

func TestTheLockOfSDNIsNeverForced(t *testing.T) {
	s := start(t, func(p *limits.Policy) { p.GuestWait = 100 * time.Millisecond })
	held := s.direct.Data(s.direct.Do(http.MethodPost, sdnLock, ""))
	require.Equal(t, s.direct.Do(http.MethodPost, sdnLock, "").Error(), s.gate.Do(http.MethodPost, sdnLock, "").Error())
	require.Equal(t, held, s.Sim.SDNLock())
}

const usersTimeout = "cfs-lock 'file-user_cfg' error: got lock request timeout"

// lockUsers holds the lock of users, pools and ACLs. The function that it returns lets go once one more call has timed out on it.
func (s *scene) lockUsers() (releaseAfterATimeout func()) {
	s.Sim.UpdateTimings(func(t *pvesim.Timings) { t.StorageLockTimeout = 50 * time.Millisecond })
	release, before := s.Sim.HoldUserConfigLock(), s.Sim.Stats().ClusterLockTimeouts
	return func() {
		s.AwaitSim("a call has timed out", func() bool { return s.Sim.Stats().ClusterLockTimeouts > before })
		release()
	}
}

func TestAWriteThatTimesOutOnTheLockOfUsersIsRepeated(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]struct{ method, path, form string }{
		"a new pool":       {http.MethodPost, "pools", "poolid=new"},
		"a pool's guests":  {http.MethodPut, "pools/ci", "vms=500"},
		"the newer form":   {http.MethodPut, "pools", "poolid=ci&vms=500"},
		"a pool's removal": {http.MethodDelete, "pools/ci", ""},
		"an ACL":           {http.MethodPut, "access/acl", "path=/vms/500&roles=PVEAuditor&users=root@pam"},
		"a clone's pool":   {http.MethodPost, vm("pve1", "/clone"), "newid=501&pool=ci"},
		"a travelling one": {http.MethodPost, vm("pve1", "/clone"), "newid=501&pool=ci&target=pve2"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			s.add(settings{"scsi0": "local:1"})
			s.Sim.AddPool("ci")
			release := s.lockUsers()
			require.Contains(t, run(s.direct, call.method, call.path, strings.TrimSuffix(call.form, "&target=pve2")), usersTimeout)
			release()

			release = s.lockUsers()
			done := later(s.gate, call.method, call.path, call.form)
			release()
			require.Equal(t, ok, <-done)
			require.Empty(t, s.orphans())
		})
	}
}

func TestAnEnrolmentInAPoolThatHasWaitedForItsGuestIsRepeatedToo(t *testing.T) {
	s := start(t, func(p *limits.Policy) { p.TasklessAttempts = 100 })
	s.Sim.AddPool("ci")
	letItClone, owner := s.Sim.HoldAllocations(""), s.Root(rig.Capmox)
	require.True(t, owner.Clone(199, "&storage=local").OK())
	require.True(t, owner.Clone(guest, "&storage=local").OK())
	enrolled := later(owner, http.MethodPut, "pools/ci", fmt.Sprint("vms=", guest))
	s.Await("it waits", func(v core.View) bool { return v.Unfinished() == 3 })
	release := s.lockUsers()
	letItClone()
	release()
	require.Equal(t, ok, <-enrolled)
	require.Equal(t, "ci", s.guest().Pool)
}

// Its disks are gone by then, and its config is locked for good.
func TestADestroyThatTimesOutOnTheLockOfUsersIsNotRepeatedAndAFindingGivesTheCure(t *testing.T) {
	s := start(t)
	s.add(settings{"scsi0": "local:1"})
	defer s.lockUsers()()
	require.Contains(t, outcome(s.gate, s.gate.Destroy(guest)), usersTimeout)
	require.Equal(t, "qmdestroy", s.tasks())
	s.awaitFindings(finding.StaleLock, "`qm unlock 500`")
	require.Equal(t, "VM is locked (destroyed)", outcome(s.gate, s.gate.Destroy(guest)))
}
