package cluster

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

const toFarDir = "full=1&target=pve2&storage=far-dir"

// requireNamed checks that the task's log names each disk that is left, and no other.
func (s *scene) requireNamed(task string) {
	s.t.Helper()
	log := s.gate.TaskLog(task)
	for _, v := range s.Sim.Orphans() {
		require.Contains(s.t, log, "left behind, to be removed by hand: "+v.ID+" (node "+v.Node+")")
	}
	require.Equal(s.t, len(s.Sim.Orphans()), strings.Count(log, "left behind"), log)
}

// inMidMigration starts a clone, and returns while its disk is being copied to pve2.
func (s *scene) inMidMigration(c rig.Caller, template settings) (task string, release func()) {
	s.template(template)
	release = s.Sim.HoldCopies("far-dir")
	task = c.Data(s.clone(c, "pve1", toFarDir))
	s.awaitCopy("far-dir")
	return task, release
}

func TestAFailedStepIsUndoneAndTheTaskGivesTheRealCause(t *testing.T) {
	t.Parallel()
	for name, template := range map[string]settings{
		"a migration":                  vmOn("local"),
		"a move":                       vmOn("nas"),
		"a protected guest":            {"scsi0": "local:1", "protection": "1"},
		"a container with two volumes": {"rootfs": "local:1", "mp0": "local:1,mp=/data"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			s.template(template)
			release := s.Sim.HoldAllocations("")
			task := s.gate.Data(s.clone(s.gate, "pve1", toFarDir))
			s.Sim.UpdateStorage("far-dir", func(st *pvesim.Storage) { st.Capacity = 1 << 29 }) // It fills after the call has arrived.
			release()

			require.Contains(t, s.gate.Wait(task), "No space left on device")
			s.requireNothingLeft()
			s.requireNamed(task)
		})
	}
}

func TestAStopOfTheTaskInMidMigrationRemovesTheGuestAndNamesTheDisk(t *testing.T) {
	s := start(t)
	task, release := s.inMidMigration(s.gate, settings{"scsi0": "local:1"})
	defer release()
	require.True(t, s.gate.Do(http.MethodDelete, rig.TaskPath(task), "").OK())
	require.Contains(t, s.gate.Wait(task), "interrupted by signal")
	s.requireNothingLeft("far-dir:500/vm-500-disk-0.qcow2 on pve2")
	s.requireNamed(task)
	require.Contains(t, s.finding(finding.OrphanedDisk), "on node pve2, run `pvesm free far-dir:500/vm-500-disk-0.qcow2`")
	require.False(t, s.gate.Check(guest).OK(), "an ID that owns a disk is not offered")
}

func TestAStopOfTheTaskDoesNotStopItsUndo(t *testing.T) {
	s := start(t)
	s.template(vmOn("local"))
	s.Sim.FailNextTask("qmigrate", "migration aborted")
	release := s.Sim.HoldTasks("qmdestroy")
	task := s.gate.Data(s.clone(s.gate, "pve1", toFarDir))
	s.AwaitSim("it is being undone", func() bool { return len(s.Sim.Tasks("qmdestroy")) == 1 })
	require.True(t, s.gate.Do(http.MethodDelete, rig.TaskPath(task), "").OK())
	release()
	require.Contains(t, s.gate.Wait(task), "migration aborted")
	s.requireNothingLeft()
}

func TestADestroyInMidWayEndsItCleanly(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ node, copiesTo, clone, tasks string }{
		"during the clone":     {"pve1", "local", "pvegate: cancelled, because its owner destroyed the guest", "qmclone qmdestroy"},
		"during the migration": {"pve2", "far-dir", ok, "qmclone qmigrate qmdestroy"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			s.template(settings{"scsi0": "local:1"})
			release, owner := s.Sim.HoldCopies(c.copiesTo), s.Root(rig.Capmox)
			cloning := owner.Data(s.clone(owner, "pve1", toFarDir))
			s.AwaitSim("it copies", func() bool { return s.Sim.StorageStats(c.node, c.copiesTo).Copies > 0 })
			destroying := owner.Data(owner.Do(http.MethodDelete, vm("pve2", ""), ""))
			release()
			require.Equal(t, []string{c.clone, ok}, []string{owner.Wait(cloning), owner.Wait(destroying)})
			require.Equal(t, c.tasks, s.tasks())
			s.requireNothingLeft()
		})
	}
}

func TestAMigrationThatCouldNotFreeTheOldDiskIsNotUndone(t *testing.T) {
	s := start(t)
	s.template(settings{"scsi0": "local:1"})
	s.Sim.InjectLockTimeouts(pvesim.LockFault{Count: 1, Frees: true})
	task := s.gate.Data(s.clone(s.gate, "pve1", toFarDir))
	require.Equal(t, ok, s.gate.Wait(task))
	require.Equal(t, "pve2", s.guest().Node)
	require.Equal(t, []string{"local:500/vm-500-disk-0.qcow2 on pve1"}, s.orphans())
	s.requireNamed(task)
}

func TestAMigrationThatTimesOutOnItsTargetsLockIsRepeated(t *testing.T) {
	s := start(t)
	s.template(vmOn("local-lvm"))
	s.Sim.InjectLockTimeouts(pvesim.LockFault{Storage: "far-lvm", Skip: 1, Count: 1})
	require.Equal(t, ok, outcome(s.gate, s.clone(s.gate, "pve1", "full=1&target=pve2&storage=far-lvm")))
	require.Equal(t, "qmclone qmigrate qmigrate", s.tasks())
	require.Empty(t, s.orphans())
}

func TestALaterStepWhoseReplyIsLostRunsOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		from, route string
		fault       pvesim.Fault
		tasks       string
	}{
		"a migration that ran":           {"local", pvesim.RouteMigrate, pvesim.Fault{Run: true, Hangup: true}, "qmclone qmigrate"},
		"a migration that never arrived": {"local", pvesim.RouteMigrate, pvesim.Fault{Status: 596}, "qmclone qmigrate"},
		"a move that ran":                {"nas", pvesim.RouteMoveDisk, pvesim.Fault{Run: true, Hangup: true}, "qmclone qmmove"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, quickToGiveUp)
			s.template(settings{"scsi0": c.from + ":1"})
			s.Sim.Inject(c.route, 1, c.fault)
			require.Equal(t, ok, outcome(s.gate, s.clone(s.gate, "pve1", toFarDir)))
			require.Equal(t, c.tasks, s.tasks())
			require.Contains(t, s.guest().Config["scsi0"], "far-dir:")
		})
	}
}

func TestALaterStepAndTheUndoSpareAnotherGuestWithTheID(t *testing.T) {
	s := start(t)
	s.template(settings{"scsi0": "local:1"})
	reads := 0
	s.Sim.OnRequest(func(r pvesim.Request) pvesim.Fault { // The first read learns the guest's identity, and the second checks it.
		if r.Method == http.MethodGet && strings.HasSuffix(r.Path, "/500/config") {
			if reads++; reads == 2 {
				s.Sim.RemoveGuest(guest)
				s.Sim.AddGuest(pvesim.Guest{VMID: guest, Name: "anothers", Config: settings{"smbios1": "uuid=0e7c5d0c-58b1-4c0e-8f55-000000000500"}})
			}
		}
		return pvesim.Pass
	})
	require.Contains(t, outcome(s.gate, s.clone(s.gate, "pve1", toFarDir)), "now names another guest")
	require.Equal(t, []string{"anothers", "pve1", "qmclone"}, []string{s.guest().Name, s.guest().Node, s.tasks()})
}

func TestAGuestThatCannotBeUndoneIsNamed(t *testing.T) {
	s := start(t)
	s.template(vmOn("local"))
	s.Sim.FailNextTask("qmigrate", "migration aborted")
	s.Sim.FailNextTask("qmdestroy", "no")
	require.Contains(t, outcome(s.gate, s.clone(s.gate, "pve1", toFarDir)), "migration aborted")
	require.Contains(t, s.finding(finding.HalfMade), "Guest 500")
}

func TestTheUndoFollowsAGuestThatHasAlreadyMigrated(t *testing.T) {
	s := start(t)
	s.template(settings{"scsi0": "local-lvm:1"})
	s.Sim.FailNextTask("qmmove", "no")
	require.Equal(t, "no", outcome(s.gate, s.clone(s.gate, "pve1", toFarDir+"&format=qcow2")))
	s.requireNothingLeft()
}

func TestACloneIsNoSuccessIfADiskThatItsSourceGainedMeanwhileIsNotOnItsStorage(t *testing.T) {
	s := start(t)
	s.template(settings{"scsi0": "nas:1"})
	owner, release := s.Root(rig.Capmox), s.Sim.HoldAllocations("nas")
	require.True(t, owner.Clone(199, "&storage=nas").OK())
	require.True(t, owner.Do(http.MethodPost, "nodes/pve1/qemu/9100/config", "scsi1=nas:1").OK())
	task := owner.Data(s.clone(owner, "pve1", toFarDir))
	release()
	require.Contains(t, owner.Wait(task), "its source has gained the disk scsi1")
	s.requireNothingLeft()
}

// Between and during the later steps Proxmox would let the call in, and the undo could then take its work along.
func TestAnotherCallerCannotChangeAGuestThatIsOnItsWay(t *testing.T) {
	s := start(t, func(p *limits.Policy) { p.GuestWait = 0 })
	s.template(settings{"rootfs": "nas:1"})
	release := s.Sim.HoldTasks("move_volume")
	task := s.gate.Data(s.clone(s.gate, "pve1", toFarDir))
	s.AwaitSim("its disk is about to move", func() bool { return len(s.Sim.Tasks("move_volume")) == 1 })

	other := s.Caller(s.Sim.AddToken("root@pam!other", false), rig.Terraform)
	require.Contains(t, run(other, http.MethodPut, fmt.Sprintf("nodes/pve2/lxc/%d/config", guest), "mp1=nas:1,mp=/data"), "still to be made")
	release()
	require.Equal(t, ok, s.gate.Wait(task))
}
