package released

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

func TestUpgradeLosesNoJob(t *testing.T) {
	t.Parallel()
	onEveryOldStore(t, upgradeWithJobsInFlight)
}

// upgradeWithJobsInFlight stops a release with jobs in flight, and has today's program finish them.
func upgradeWithJobsInFlight(t *testing.T, commit, store string) {
	from, to := release(t, commit), today(t)
	s := newSite(t, store)
	before := s.serve(from, "PVEGATE_STOP_WAIT=0")
	ca := before.command("cert")
	patient, hasty := before.client(ci, terraform), before.client(ci, capmox)

	tasks := map[int]string{cloned: patient.clone(cloned, "local-lvm")}
	require.Equal(t, "OK", patient.wait(tasks[cloned]))
	require.Equal(t, "OK", patient.wait(patient.destroy(destroyed)))
	reserved := patient.ok(http.MethodGet, "cluster/nextid", "").data()

	// This storage takes one copy at a time, so the rest queue behind the first.
	finishCopies, finishDestroys := s.HoldCopies("single"), s.HoldTasks("qmdestroy")
	tasks[running] = patient.clone(running, "single")
	tasks[queued] = hasty.clone(queued, "single")
	waiting := patient.cloneLater(held, "single")
	patient.awaitJob(held, "queued")
	destroy := hasty.destroy(condemned)
	patient.awaitJob(condemned, "running")
	// The first release passes this on, and Proxmox refuses it.
	start := hasty.do(http.MethodPost, guestPath(queued)+"/status/start", "").data()

	before.stop()
	if answer := <-waiting; commit == first {
		tasks[held] = answer.data()
		require.NotEmpty(t, tasks[held], "the first release gives a held client a task ID when it stops, and gave: %s", answer.status)
	} else {
		require.Contains(t, answer.status, "was not run", "nobody would be there to answer for a task ID")
	}

	after := s.serve(to)
	c := after.client(ci, terraform)
	requireSameAuthority(t, ca, after.command("cert"))
	for _, vmid := range []string{reserved, fmt.Sprint(destroyed), fmt.Sprint(queued)} {
		require.Equal(t, http.StatusBadRequest, after.client(other, terraform).do(http.MethodGet, "cluster/nextid?vmid="+vmid, "").code, "ID %s", vmid)
	}
	finishCopies()
	finishDestroys()
	for vmid, task := range tasks {
		require.Equal(t, "OK", c.wait(task), "guest %d", vmid)
		require.Equal(t, []string{"OK"}, s.exits("qmclone", vmid), "guest %d", vmid)
	}
	require.Equal(t, "OK", c.wait(destroy))
	if commit == second {
		require.Equal(t, "OK", c.wait(start))
		require.Equal(t, []string{"OK"}, s.exits("qmstart", queued))
	}
	require.Equal(t, len(tasks), s.Count(pvesim.RouteClone))
	require.Equal(t, 2, s.Count(pvesim.RouteDestroy))
	s.poll("the end of all jobs", func() bool { return len(c.status().Jobs) == 0 })
}

// The old replica has no work, so it holds no lease.
func TestAnUpgradeIsRefusedBesideAnOldReplica(t *testing.T) {
	t.Parallel()
	onEveryOldStore(t, func(t *testing.T, commit, store string) {
		from, to := release(t, commit), today(t)
		s := newSite(t, store)
		old := s.serve(from)
		require.Contains(t, s.start(to).refusal(), map[string]string{redis: "stop every replica", embedded: "stop that one"}[store])
		require.NoFileExists(t, s.upgradeBackup())
		c := old.client(ci, terraform)
		require.Equal(t, "OK", c.wait(c.clone(cloned, "local-lvm")))

		old.kill()
		s.serve(to).stop()
		require.Contains(t, s.start(from).refusal(), "run a newer pvegate")
	})
}

func TestAnOldReplicaThatWasMissedChangesNothing(t *testing.T) {
	t.Parallel()
	for _, commit := range []string{first, second} {
		t.Run(commit, func(t *testing.T) {
			t.Parallel()
			from, to := release(t, commit), today(t)
			s := newSite(t, redis)
			old := s.serve(from, "PVEGATE_STOP_WAIT=0")
			oldClient := old.client(ci, terraform)
			finishCopies := s.HoldCopies("single")
			oldClient.clone(running, "single")
			task := old.client(ci, capmox).clone(queued, "single")
			require.NoError(t, old.cmd.Process.Signal(syscall.SIGSTOP))

			r := s.serve(to)
			require.NoError(t, old.cmd.Process.Signal(syscall.SIGCONT))
			// It logs only its first error, which is a timeout if it was frozen in the middle of a call to Redis.
			require.Regexp(t, "run a newer pvegate|no answer in time", old.await("the store is down: governed calls wait, and all others pass through", 1)["error"])
			finishCopies()
			oldClient.http.Timeout = 2 * time.Second // It would wait for its store to come back.
			require.NotEqual(t, http.StatusOK, oldClient.do(http.MethodGet, "cluster/nextid", "").code)
			require.Equal(t, "OK", r.client(ci, capmox).wait(task))
			old.kill()

			require.Equal(t, 2, s.Count(pvesim.RouteClone))
			for key, value := range s.redisClient().HGetAll(s.ctx, "{pvegate}:live").Val() {
				require.Equal(t, 2, decode[struct{ Format int }](s, []byte(value)).Format, key)
			}
			require.NotContains(t, r.log()+old.log(), "has put back")
		})
	}
}
