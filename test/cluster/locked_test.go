package cluster

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/core/locks"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

// waitsFor returns once a job waits for someone else's lock on the guest, and says how long it would wait.
func (s *scene) waitsFor() (limit time.Duration) {
	s.t.Helper()
	s.Await("a job waits for the guest", func(v core.View) bool {
		o, waiter := v.Locks().Obstacle(job.GuestLock(guest), locks.GuestLocked), v.Locks().WaiterFor(job.GuestLock(guest))
		if o != nil && waiter != nil {
			limit = v.Locks().GuestWait(waiter, o.Task != "")
		}
		return limit > 0
	})
	return limit
}

func TestAMigrationWaitsForALockedContainer(t *testing.T) {
	s := start(t)
	s.add(settings{"rootfs": "local:1", "lock": "backup"})
	require.Equal(t, "migration aborted", run(s.direct, http.MethodPost, ct("pve1", "/migrate"), "target=pve2"))

	task := s.gate.Data(s.gate.Do(http.MethodPost, ct("pve1", "/migrate"), "target=pve2"))
	s.waitsFor()
	s.Sim.SetOption(guest, "lock", "")
	require.Equal(t, ok, s.gate.Wait(task))
	require.Equal(t, "pve2", s.guest().Node)
}

func TestAWriteWaitsForAReplication(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ method, path, form, direct string }{
		"a migration":           {http.MethodPost, "/migrate", "target=pve2", "pve-migrate-500' - got timeout"},
		"a rollback":            {http.MethodPost, "/snapshot/one/rollback", "", "pve-migrate-500' - got timeout"},
		"a snapshot's deletion": {http.MethodDelete, "/snapshot/one", "", "replication running?"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			s.add(settings{"scsi0": "tank:1"})
			require.Equal(t, ok, run(s.direct, http.MethodPost, vm("pve1", "/snapshot"), "snapname=one"))
			s.impatientLocks()
			release := s.Sim.HoldMigrationLock(guest)
			require.Contains(t, run(s.direct, c.method, vm("pve1", c.path), c.form), c.direct)

			task := s.gate.Data(s.gate.Do(c.method, vm("pve1", c.path), c.form))
			require.Equal(t, limits.Default().GuestWait, s.waitsFor())
			release()
			require.Equal(t, ok, s.gate.Wait(task))
		})
	}
}

func TestAWriteWaitsForABackupThatItsCallerCannotSee(t *testing.T) {
	s := start(t)
	caller := s.narrow(rig.Terraform, "VM.Audit", "VM.Config.Memory")
	s.Sim.AddGuest(pvesim.Guest{VMID: guest, Pool: "ci", Config: settings{"scsi0": "local:1"}})
	release := s.Sim.HoldWork("vzdump")
	require.True(t, s.direct.Do(http.MethodPost, "nodes/pve1/vzdump", "vmid=500&storage=nas").OK())
	s.AwaitSim("it is being backed up", func() bool { return s.guest().Config["lock"] == "backup" })
	require.Equal(t, "VM is locked (backup)", run(caller.At(s.Sim.URL()), http.MethodPut, vm("pve1", "/config"), "memory=64"))

	written := later(caller, http.MethodPut, vm("pve1", "/config"), "memory=64")
	require.Equal(t, limits.Default().GuestWait, s.waitsFor())
	release()
	require.Equal(t, ok, <-written)
}

func TestOnlyTheFirstWriteWaitsForALockThatADeadTaskHasLeft(t *testing.T) {
	s := start(t, func(p *limits.Policy) { p.GuestWait = 200 * time.Millisecond })
	s.add(settings{"scsi0": "local:1", "lock": "snapshot"})
	write := func() string { return run(s.gate, http.MethodPut, vm("pve1", "/config"), "memory=64") }

	require.Equal(t, "VM is locked (snapshot)", write())
	require.Contains(t, s.finding(finding.StaleLock), "`qm unlock 500`")
	waits := len(s.Events(event.JobRequeued))
	require.Positive(t, waits)
	require.Equal(t, "VM is locked (snapshot)", write())
	s.AwaitEvents(event.JobFailed, 2)
	require.Len(t, s.Events(event.JobRequeued), waits)

	s.Sim.SetOption(guest, "lock", "")
	require.Equal(t, ok, write())
	s.awaitFindings(finding.StaleLock)

	s.Sim.SetOption(guest, "lock", "snapshot")
	write()
	s.AwaitEvents(event.JobRequeued, waits+1) // A new lock is waited for again.
}

// cloneWhileTheContainerStops has its source stop between a clone's call and its task.
func (s *scene) cloneWhileTheContainerStops(c rig.Caller) string {
	s.Sim.AddGuest(pvesim.Guest{VMID: source, Container: true, Running: true, Config: settings{"rootfs": "tank:1"}})
	require.Equal(s.t, ok, run(s.direct, http.MethodPost, "nodes/pve1/lxc/9100/snapshot", "snapname=one"))
	release := s.Sim.HoldTasks("vzclone")
	task := c.Data(s.clone(c, "pve1", "full=1&snapname=one"))
	s.Sim.SetOption(source, "lock", "") // It shuts itself down, which no lock prevents.
	require.Equal(s.t, ok, run(s.direct, http.MethodPost, "nodes/pve1/lxc/9100/status/stop", ""))
	s.Sim.SetOption(source, "lock", "disk")
	release()
	return c.Wait(task)
}

func TestAContainersCloneThatLeavesItsLocksIsNotRepeatedAndAFindingGivesTheCure(t *testing.T) {
	s := start(t)
	require.Equal(t, "unexpected state change", s.cloneWhileTheContainerStops(s.gate))
	require.Len(t, s.Sim.Tasks("vzclone"), 1)
	require.Equal(t, "create", s.guest().Config["lock"])

	require.Equal(t, "CT is locked (disk)", run(s.gate, http.MethodPut, "nodes/pve1/lxc/9100/config", "memory=64"))
	require.Equal(t, "CT is locked (create)", run(s.gate, http.MethodDelete, ct("pve1", ""), ""))
	s.AwaitEvents(event.JobFailed, 2)
	require.Empty(t, s.Events(event.JobRequeued), "nothing waits for those locks")
	s.awaitFindings(finding.StaleLock, "`pct unlock 9100`", "`pct unlock 500`")
}
