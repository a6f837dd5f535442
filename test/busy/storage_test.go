package busy

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

const sharedLockTimeout = "^cfs-lock 'storage-shared' error: got lock request timeout$"

func TestACloneThatMustNotFailWaitsForRoom(t *testing.T) {
	testenv.Slow(t)
	bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
		s.addVM(499, "shared", false)
		s.Sim.UpdateStorage("shared", func(st *pvesim.Storage) { st.Capacity = 1 << 30 })
		require.Contains(t, s.client(terraform).run(clone(501, "&storage=shared")), "No space left", "Terraform can try again")

		outcome := s.client(capmox).begin(clone(500, "&storage=shared"))
		if s.direct {
			s.requireAll("No space left", outcome)
			return
		}
		s.Poll("a finding says that the storage is full", func() bool {
			s.requirePending(outcome)
			return slices.Contains(s.overview().Findings, struct{ Kind string }{"storage-full"})
		})
		s.Sim.RemoveGuest(499)
		require.Equal(t, ok, <-outcome)
		require.Empty(t, s.Sim.Orphans())
	})
}

func TestABurstOfVolumeAllocationsGoesInTurn(t *testing.T) {
	testenv.Slow(t)
	bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
		// Together they outlast the pause after which an unknown client's call is sent without a turn.
		s.Sim.UpdateTimings(func(t *pvesim.Timings) { t.Allocate = 100 * time.Millisecond })
		c := s.client(csi)
		var outcomes []chan string
		for i := range 40 {
			outcomes = append(outcomes, c.begin(post("storage/local/content", fmt.Sprintf("vmid=9999&size=1G&filename=vm-9999-pvc-%d.raw", i))))
		}
		s.requireAll("^OK$", outcomes...)
		waiters := s.Sim.StorageStats("pve1", "local").PeakWaiters
		if s.direct {
			require.GreaterOrEqual(t, waiters, 2, "all three workers were taken")
			return
		}
		require.LessOrEqual(t, waiters, 1)
		require.LessOrEqual(t, s.Sim.Count(pvesim.RouteContent), 5)
	})
}

func TestAnsiblesNewDisksGetTaskIDsAndTurns(t *testing.T) {
	testenv.Slow(t)
	bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
		c := s.clientWith(ansible, s.Sim.RootToken()) // with its usual pause before a task ID is issued
		release := s.Sim.HoldAllocations("local-lvm")
		answers := make(chan answer, 10)
		for id := 500; id < 510; id++ {
			s.addVM(id, "local-lvm", false)
			go func() { answers <- c.send(post(vm(id)+"/config", "scsi1=local-lvm:1")) }()
		}
		var tasks []answer
		for range 10 {
			a := <-answers
			require.NotEmpty(t, a.upid, a.outcome)
			tasks = append(tasks, a)
		}
		require.Equal(t, s.either("10", "1"), fmt.Sprint(len(s.Sim.Tasks("qmconfig"))), "tasks at the storage's lock")
		release()
		for _, a := range tasks {
			require.Equal(t, ok, c.wait(a))
		}
	})
}

func TestSnapshotsWithMemoryTakeTurnsWithClones(t *testing.T) {
	testenv.Slow(t)
	for name, what := range map[string]func(path string) call{
		"taken":   func(path string) call { return post(path+"/snapshot", "snapname=new&vmstate=1") },
		"deleted": func(path string) call { return remove(path + "/snapshot/old") },
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
				outsider, cloner := s.outsider(), s.client(capmox)
				for id := 400; id < 405; id++ {
					s.addVM(id, "shared", true)
					require.Equal(t, ok, outsider.run(post(vm(id)+"/snapshot", "snapname=old&vmstate=1")))
				}
				release := s.allocating(cloner, "shared")
				for id := 500; id < 520; id++ {
					s.task(cloner, clone(id, "&storage=shared"))
				}
				s.impatient()
				var outcomes []chan string
				for id := 400; id < 405; id++ {
					outcomes = append(outcomes, s.client(terraform).begin(what(vm(id))))
				}
				if s.direct {
					s.requireAll(sharedLockTimeout, outcomes...)
					return
				}
				s.Poll("the snapshots are queued too", func() bool { s.requirePending(outcomes...); return len(s.overview().Jobs) == 26 })
				release()
				s.requireAll("^OK$", outcomes...)
				for id := 400; id < 405; id++ {
					require.NotContains(t, s.guest(id).Config, "lock")
				}
			})
		})
	}
}

func TestDestroysWaitForClonesThatBypassedPvegate(t *testing.T) {
	bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
		outsider := s.outsider()
		release := s.allocating(outsider, "local-lvm")
		for id := 500; id < 504; id++ {
			s.task(outsider, clone(id, ""))
		}
		s.AwaitSim("the clones wait", func() bool { return s.Sim.StorageStats("pve1", "local-lvm").Waiters == 4 })
		s.impatient()
		var outcomes []chan string
		for id := 400; id < 403; id++ {
			s.addVM(id, "local-lvm", false)
			outcomes = append(outcomes, s.client(terraform).begin(remove(vm(id))))
		}
		s.requireCured("^WARNINGS: 1$", "storage/pve1/local-lvm", release, outcomes...)
		release()
		require.NoError(t, s.Sim.WaitIdle(s.Ctx))
		require.Equal(t, s.either("3", "0"), fmt.Sprint(len(s.Sim.Orphans())), "disks left behind")
	})
}
