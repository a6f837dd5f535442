package cluster

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

const waitsForJobs = "a call waits for earlier jobs"

func TestACallOnAllGuestsWaitsForItsCallersEarlierJobs(t *testing.T) {
	t.Parallel()
	newDisk := [2]string{vm("pve1", "/config"), "scsi1=local:1"}
	for name, c := range map[string]struct {
		earlier   [2]string
		all, form string
		tasks     string
	}{
		"startall":                {newDisk, "startall", "force=1&vms=500", "qmclone qmconfig startall qmstart"},
		"suspendall":              {newDisk, "suspendall", "vms=500", "qmclone qmconfig suspendall"},
		"migrateall":              {newDisk, "migrateall", "vms=500&target=pve2&max-workers=1", "qmclone qmconfig migrateall qmigrate"},
		"of a guest yet to come":  {[2]string{"nodes/pve1/qemu", "vmid=501&scsi0=local:1"}, "startall", "force=1&vms=501", "qmclone qmcreate startall qmstart"},
		"of a guest that leaves":  {[2]string{vm("pve1", "/migrate"), "target=pve2"}, "startall", "force=1&vms=500", "qmclone qmigrate startall"},
		"of a guest to be cloned": {[2]string{vm("pve1", "/clone"), "newid=501"}, "migrateall", "vms=500&target=pve2&max-workers=1", "qmclone qmclone migrateall qmigrate"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			s.add(settings{"scsi0": "local:1"})
			earlier, release := s.queueBehindAClone(http.MethodPost, c.earlier[0], c.earlier[1])
			done := later(s.gate, http.MethodPost, "nodes/pve1/"+c.all, c.form)
			s.AwaitLog(waitsForJobs, 1)
			release()
			require.Equal(t, []string{ok, ok, c.tasks}, []string{s.gate.Wait(earlier), <-done, s.tasks()})
		})
	}
}

func TestACallOnAllGuestsWaitsForNoOtherJob(t *testing.T) {
	s := start(t)
	s.add(settings{"scsi0": "local:1"})
	s.Sim.AddGuest(pvesim.Guest{VMID: 501})
	_, release := s.queueBehindAClone(http.MethodPost, vm("pve1", "/config"), "scsi1=local:1")
	defer release()
	require.Equal(t, ok, run(s.gate, http.MethodPost, "nodes/pve1/startall", "force=1&vms=501"), "on other guests")
	require.Equal(t, ok, run(s.gate, http.MethodPost, "nodes/pve2/startall", ""), "on another node")
	require.Equal(t, ok, run(s.Caller(s.Sim.AddToken("root@pam!other", false), rig.Terraform), http.MethodPost, "nodes/pve1/startall", ""), "by another caller")
}

// Directly it would be answered at once, and Ansible gives up after 5 s.
func TestAnImpatientClientsCallOnAllGuestsDoesNotWaitOutALongTask(t *testing.T) {
	s := start(t)
	s.add(settings{"scsi0": "local:1"})
	defer s.Sim.HoldWork("vzdump")()
	ansible := s.Root(rig.Ansible)
	require.True(t, ansible.Do(http.MethodPost, "nodes/pve1/vzdump", "vmid=500&storage=nas").OK())
	require.Equal(t, ok, run(ansible, http.MethodPost, "nodes/pve1/startall", ""))
}

func TestAStopOfAllGuestsFailsTheQueuedStartsThatWouldUndoIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		managed   bool
		form      string
		overtakes bool
	}{
		"on the whole node":            {false, "", true},
		"on a list":                    {false, "vms=500", true},
		"but not of another guest":     {false, "vms=199", false},
		"nor if Proxmox refuses it":    {false, "timeout=soon", false},
		"nor under HA, which it skips": {true, "", false},
		"unless it lists the guest":    {true, "vms=500", true},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			s.add(settings{"scsi0": "ceph:1"})
			if c.managed {
				s.Sim.Manage(guest)
			}
			writing, release := s.queueBehindAClone(http.MethodPost, vm("pve1", "/config"), "scsi1=local:1")
			starting := s.gate.Data(s.Root(rig.Capmox).Do(http.MethodPost, vm("pve1", "/status/start"), ""))
			run(s.gate, http.MethodPost, "nodes/pve1/stopall", c.form)
			if c.overtakes {
				require.Contains(t, s.gate.Wait(starting), "stop-all")
			}
			release()
			require.Equal(t, ok, s.gate.Wait(writing))
			require.Equal(t, !c.overtakes, s.gate.Wait(starting) == ok)
			require.Equal(t, !c.overtakes, s.guest().Running)
		})
	}
}

func TestALaterCallWaitsForTheTaskThatACallOnAllGuestsHasStarted(t *testing.T) {
	s := start(t)
	s.add(vmOn("ceph"))
	release := s.Sim.HoldWork("qmigrate")
	require.True(t, s.gate.Do(http.MethodPost, "nodes/pve1/migrateall", "vms=500&target=pve2&max-workers=1").OK())
	s.AwaitSim("it migrates", func() bool { return s.guest().Config["lock"] == "migrate" })
	s.impatientLocks()
	written := later(s.gate, http.MethodPut, vm("pve1", "/config"), "memory=64")
	s.waitsFor()
	release()
	require.Equal(t, []string{ok, "pve2", "64"}, []string{<-written, s.guest().Node, s.guest().Config["memory"]})
}
