package cluster

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

func TestTheDiskThatAStoppedMigrationLeavesIsNamedButNoReplica(t *testing.T) {
	s := start(t)
	s.add(settings{"scsi0": "local:1"})
	const older = "far-dir:500/vm-500-disk-7.raw"
	require.Equal(t, older, s.direct.Data(s.direct.Do(http.MethodPost, "nodes/pve2/storage/far-dir/content", "vmid=500&filename=vm-500-disk-7.raw&size=1G")))
	defer s.Sim.HoldCopies("far-dir")()
	task := s.gate.Data(s.gate.Do(http.MethodPost, vm("pve1", "/migrate"), "target=pve2&targetstorage=far-dir"))
	s.awaitCopy("far-dir")
	require.True(t, s.gate.Do(http.MethodDelete, rig.TaskPath(task), "").OK())

	require.Equal(t, "migration aborted", s.gate.Wait(task))
	require.Equal(t, []string{"pve1", "qmigrate"}, []string{s.guest().Node, s.tasks()})
	require.ElementsMatch(t, []string{older + " on pve2", "far-dir:500/vm-500-disk-0.qcow2 on pve2"}, s.orphans())
	s.awaitFindings(finding.OrphanedDisk, "on node pve2, run `pvesm free far-dir:500/vm-500-disk-0.qcow2`")
}

func TestTheCopiesThatAContainersFailedMigrationLeavesAreNamed(t *testing.T) {
	t.Parallel()
	// With many, the first lines of the log are long past when it fails.
	for _, volumes := range []int{2, 30} {
		t.Run(fmt.Sprint(volumes, " volumes"), func(t *testing.T) {
			s := start(t)
			config := settings{"rootfs": "local:1"}
			for i := range volumes - 1 {
				config[fmt.Sprint("mp", i)] = fmt.Sprint("local:1,mp=/data", i)
			}
			s.add(config)
			s.Sim.UpdateStorage("far-dir", func(st *pvesim.Storage) { st.Capacity = int64(volumes)<<30 - 1 })
			task := s.gate.Data(s.gate.Do(http.MethodPost, ct("pve1", "/migrate"), "target=pve2&target-storage=far-dir"))
			require.Equal(t, "migration aborted", s.gate.Wait(task))
			require.Len(t, s.orphans(), volumes-1)
			s.requireNamed(task)
		})
	}
}

func TestAMigrationThatCopiedNothingNamesNoDisk(t *testing.T) {
	s := start(t)
	s.Sim.AddFile("pve1", "local:iso/a.iso", 1)
	caller := s.narrow(rig.Terraform, "VM.Audit", "VM.Migrate")
	s.Sim.Revoke("ci@pve", "/storage") // It cannot list what is on the target.
	s.Sim.AddGuest(pvesim.Guest{VMID: guest, Pool: "ci", Config: settings{"scsi0": "local:1", "ide2": "local:iso/a.iso,media=cdrom"}})
	task := caller.Data(caller.Do(http.MethodPost, vm("pve1", "/migrate"), "target=pve2"))
	require.Equal(t, "migration aborted", caller.Wait(task))
	s.requireNamed(task)
}

func TestManyMigrationsOfLocalDisksOverlapAndLeaveNothing(t *testing.T) {
	t.Parallel()
	for _, storage := range []string{"local", "local-lvm", "tank"} {
		t.Run(storage, func(t *testing.T) {
			s := start(t)
			const migrations = 6
			release := s.Sim.HoldCopies(storage)
			var done []<-chan string
			for id := 600; id < 600+migrations; id++ {
				s.Sim.AddGuest(pvesim.Guest{VMID: id, Config: settings{"scsi0": storage + ":1", "scsi1": storage + ":1"}})
				done = append(done, later(s.gate, http.MethodPost, fmt.Sprintf("nodes/pve1/qemu/%d/migrate", id), "target=pve2"))
			}
			s.AwaitSim("two copy at once", func() bool { return s.Sim.StorageStats("pve2", storage).Copies > 1 })
			release()
			for i, exit := range done {
				require.Equal(t, ok, <-exit)
				g, _ := s.Sim.Guest(600 + i)
				require.Equal(t, "pve2", g.Node)
			}
			require.Len(t, s.Sim.Tasks(), migrations)
			require.Empty(t, s.orphans())
		})
	}
}

// Whoever followed that advice would free the disk that the guest now uses.
func TestTheNewDiskOfAGuestThatMayHaveMovedIsNeverNamed(t *testing.T) {
	s := start(t)
	s.add(settings{"scsi0": "local:1"})
	s.Sim.InjectLockTimeouts(pvesim.LockFault{Count: 1, Frees: true})
	s.Sim.OnRequest(func(r pvesim.Request) pvesim.Fault {
		if r.Is(pvesim.RouteConfig) && r.Node == "pve2" {
			return pvesim.Fault{Status: 596}
		}
		return pvesim.Pass
	})
	task := s.gate.Data(s.gate.Do(http.MethodPost, vm("pve1", "/migrate"), "target=pve2&targetstorage=far-dir"))
	require.Equal(t, "migration problems", s.gate.Wait(task))
	require.Equal(t, []string{"local:500/vm-500-disk-0.qcow2 on pve1"}, s.orphans())
	s.requireNamed(task)
}

func TestAMigrationThatFreesItsDisksHasOnlyTheirStorage(t *testing.T) {
	s := start(t, func(p *limits.Policy) { p.Turn = p.QueueWait })
	for id := 600; id < 603; id++ {
		s.Sim.AddGuest(pvesim.Guest{VMID: id, Config: settings{"scsi0": "local-lvm:1"}})
	}
	release, c := s.Sim.HoldHandovers(), s.Root(rig.Capmox)
	var tasks []string
	for id := 600; id < 602; id++ { // The second needs the target's lock while the first stands still.
		tasks = append(tasks, c.Data(c.Do(http.MethodPost, fmt.Sprintf("nodes/pve1/qemu/%d/migrate", id), "target=pve2")))
		s.Await("it is about to free its disk", func(v core.View) bool { return v.Locks().Writes(id)[0].Attempt.Phase == job.Freeing })
	}
	tasks = append(tasks, c.Data(c.Do(http.MethodDelete, "nodes/pve1/qemu/602", "")))
	require.Empty(t, s.Sim.Tasks("qmdestroy"), "a destroy could lose its disk at that lock")
	release()
	for _, task := range tasks {
		require.Equal(t, ok, c.Wait(task))
	}
	require.Empty(t, s.orphans())
}
