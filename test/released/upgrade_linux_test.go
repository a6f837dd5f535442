package released

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

func TestUpgradeLosesNoJob(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, store string) { changeProgram(t, store, release(t), today(t)) })
}

func TestRollbackLosesNoJob(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, store string) { changeProgram(t, store, today(t), release(t)) })
}

// changeProgram stops one program with jobs in flight, and has another finish them.
func changeProgram(t *testing.T, store, from, to string) {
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
	// A program that queues this start may store a kind of job that the other has never met.
	start := hasty.do(http.MethodPost, guestPath(queued)+"/status/start", "").data()

	before.stop()
	if answer := <-waiting; from == release(t) {
		tasks[held] = answer.data()
		require.NotEmpty(t, tasks[held], "the release gives a held client a task ID when it stops, and gave: %s", answer.status)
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
	if start != "" {
		c.wait(start) // It may fail, but it must end.
		require.LessOrEqual(t, len(s.exits("qmstart", queued)), 1)
	}
	require.Equal(t, len(tasks), s.Count(pvesim.RouteClone))
	require.Equal(t, 2, s.Count(pvesim.RouteDestroy))
	require.Empty(t, c.status().Jobs)
}
