package cluster

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

// These calls do more than their task shows: they go on after it, or lock another guest.

func TestACallAfterARebootFindsTheVMRunning(t *testing.T) {
	t.Parallel()
	bothWays(t, func(s *scene, c rig.Caller, direct bool) {
		s.Sim.AddGuest(pvesim.Guest{VMID: guest, Running: true})
		s.Sim.UpdateTimings(func(t *pvesim.Timings) { t.Restart = time.Hour })
		rebooting := c.Data(c.Do(http.MethodPost, vm("pve1", "/status/reboot"), ""))
		s.AwaitSim("Proxmox's task has ended", func() bool { return len(s.Sim.Tasks()) > 0 && s.Sim.Tasks()[0].ExitStatus == ok })
		require.False(s.t, s.guest().Running)

		suspending := c.Do(http.MethodPost, vm("pve1", "/status/suspend"), "")
		if direct {
			require.Contains(s.t, outcome(c, suspending), "not running")
			return
		}
		s.Poll("the VM starts again", func() bool { return s.Sim.SkipAhead(time.Hour) })
		require.Equal(s.t, []string{ok, ok}, []string{c.Wait(rebooting), outcome(c, suspending)})
	})
}

func TestAContainersConversionKeepsItsStorageUntilItsLastVolume(t *testing.T) {
	t.Parallel()
	bothWays(t, func(s *scene, c rig.Caller, direct bool) {
		s.add(settings{"rootfs": "local-lvm:1", "mp0": "local-lvm:1,mp=/data"})
		release := s.Sim.HoldTasks("vztemplate")
		converted := later(c, http.MethodPost, ct("pve1", "/template"), "")
		s.AwaitSim("its task has begun", func() bool { return len(s.Sim.Tasks("vztemplate")) == 1 })
		creating := c.Data(c.Do(http.MethodPost, "nodes/pve1/qemu", "vmid=501&scsi0=local-lvm:1"))
		require.Equal(s.t, direct, len(s.Sim.Tasks("qmcreate")) == 1, "another job has gone to the storage's lock")
		release()
		require.Equal(s.t, []string{ok, ok}, []string{<-converted, c.Wait(creating)})
		require.True(s.t, direct || s.guest().Template)
	})
}

const importing = "vmid=501&scsi0=local-lvm:0,import-from%3Dlocal:500/vm-500-disk-0.qcow2"

func TestAWriteWaitsForAnImportFromItsGuest(t *testing.T) {
	t.Parallel()
	bothWays(t, func(s *scene, c rig.Caller, direct bool) {
		s.add(settings{"scsi0": "local:1"})
		release := s.Sim.HoldCopies("local-lvm")
		creating := c.Data(c.Do(http.MethodPost, "nodes/pve1/qemu", importing))
		s.AwaitSim("it copies", func() bool { return s.Sim.StorageStats("pve1", "local-lvm").Copies == 1 })
		s.impatientLocks()
		starting := c.Do(http.MethodPost, vm("pve1", "/status/start"), "")
		if direct {
			require.Contains(s.t, outcome(c, starting), "can't lock file")
			return
		}
		release()
		require.Equal(s.t, []string{ok, ok, "qmcreate qmstart"}, []string{c.Wait(creating), outcome(c, starting), s.tasks()})
	})
}

func TestAQueuedImportGoesBeforeTheDestroyOfItsSource(t *testing.T) {
	t.Parallel()
	for name, queued := range map[string]bool{"a guest that exists": false, "a guest that is queued too": true} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			c, release := s.Root(rig.Capmox), s.Sim.HoldAllocations("")
			require.True(t, c.Do(http.MethodPost, "nodes/pve1/qemu", "vmid=199&scsi0=local:1&scsi1=local-lvm:1").OK())
			if queued {
				require.True(t, c.Do(http.MethodPost, "nodes/pve1/qemu", "vmid=500&scsi0=local:1,format%3Dqcow2").OK())
			} else {
				s.add(settings{"scsi0": "local:1"})
			}
			creating, destroying := c.Data(c.Do(http.MethodPost, "nodes/pve1/qemu", importing)), c.Data(c.Destroy(guest))
			release()
			require.Equal(t, []string{ok, ok}, []string{c.Wait(creating), c.Wait(destroying)})
		})
	}
}

func TestAnImportThatProxmoxWouldForbidDoesNotHoldUpItsSource(t *testing.T) {
	s := start(t)
	s.add(settings{"scsi0": "local:1"})
	defer s.Sim.HoldAllocations("")()
	require.True(t, s.gate.Clone(199, "&storage=local-lvm").OK())
	stranger := s.narrow(rig.Capmox, "VM.Allocate", "VM.Config.Disk")
	direct := stranger.At(s.Sim.URL()).Do(http.MethodPost, "nodes/pve1/qemu", importing+"&pool=ci")
	require.Equal(t, http.StatusForbidden, direct.Status)
	require.Equal(t, direct.Error(), stranger.Do(http.MethodPost, "nodes/pve1/qemu", importing+"&pool=ci").Error())
	s.Await("only the clone is a job", func(v core.View) bool { return v.Unfinished() == 1 })
}

const toAnotherCluster = "target-endpoint=host=far.example.test,apitoken=secret&target-storage=local&target-bridge=vmbr0"

func TestTheIDOfAGuestThatHasLeftTheClusterIsWithheld(t *testing.T) {
	t.Parallel()
	bothWays(t, func(s *scene, c rig.Caller, direct bool) {
		s.add(vmOn("local"))
		require.Equal(s.t, ok, run(c, http.MethodPost, vm("pve1", "/remote_migrate"), toAnotherCluster+"&delete=1"))
		s.requireNothingLeft()
		other := s.Caller(s.Sim.AddToken("root@pam!other", false), rig.Terraform).At(c.Base)
		require.Equal(s.t, direct, other.Check(guest).OK())
	})
}

func TestAGuestThatIsToLeaveTheClusterIsStillMade(t *testing.T) {
	s := start(t)
	creating, release := s.queueBehindAClone(http.MethodPost, "nodes/pve1/qemu", "vmid=500&scsi0=local:1")
	leaving := s.gate.Data(s.Root(rig.Capmox).Do(http.MethodPost, vm("pve1", "/remote_migrate"), toAnotherCluster+"&delete=1"))
	release()
	require.Equal(t, []string{ok, ok, "qmclone qmcreate qmigrate"}, []string{s.gate.Wait(creating), s.gate.Wait(leaving), s.tasks()})
}
