package busy

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestACallWhoseWorkerDidNotStartIsSentAgain(t *testing.T) {
	testenv.Slow(t)
	bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
		calls := []call{
			post(stoppedVM+"/config", "cores=2"), put(stoppedVM+"/resize", "disk=scsi0&size=%2B1G"),
			post(stoppedVM+"/status/start", ""), post(runningVM+"/status/stop", ""),
			put(stoppedCT+"/resize", "disk=rootfs&size=%2B1G"), post(stoppedCT+"/status/start", ""), post(runningCT+"/status/stop", ""),
		}
		for _, what := range calls {
			s.Sim.FailNextWorker("")
			require.Equal(t, s.either("got no worker upid - start worker failed", ok), s.client(capmox).run(what), what)
		}
		if !s.direct {
			require.Len(t, s.Sim.Tasks(), len(calls))
		}
	})
}

const resizeTimeout = "^command '/usr/bin/qemu-img resize .*' failed: got timeout$"

func TestAResizeToAnAbsoluteSizeIsRepeatedAfterATimeout(t *testing.T) {
	bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
		s.addVM(500, "local", false)
		s.Sim.TimeOutNextResize(false)
		require.Regexp(t, s.either(resizeTimeout, "^OK$"), s.client(terraform).run(put("qemu/500/resize", "disk=scsi0&size=2G")))
		require.Contains(t, s.guest(500).Config["scsi0"], s.either("size=1G", "size=2G"))
	})
}

func TestARelativeResizeIsNotRepeatedAfterATimeout(t *testing.T) {
	bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
		s.addVM(500, "local", false)
		s.Sim.TimeOutNextResize(true)
		c := s.client(terraform)
		require.Regexp(t, resizeTimeout, c.run(put("qemu/500/resize", "disk=scsi0&size=%2B1G")))
		require.Equal(t, ok, c.run(put("qemu/500/config", "cores=2")), "this would come after a repeat")
		require.Len(t, s.Sim.Tasks("resize"), 1)
	})
}

func TestAContainersDestroyIsRepeatedWhileItIsWhole(t *testing.T) {
	bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
		s.Sim.InjectLockTimeouts(pvesim.LockFault{Frees: true, Count: 1})
		require.Regexp(t, s.either("^can't lock file .* got timeout$", "^OK$"), s.client(terraform).run(remove(stoppedCT)))
		_, exists := s.Sim.Guest(300)
		require.Equal(t, s.direct, exists)
		require.Empty(t, s.Sim.Orphans())
	})
}
