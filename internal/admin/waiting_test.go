package admin_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

const answerAtOnce = "{copies: [local-lvm=1], callers: {root@pam: {answer-after: 1ms}, ci@pve: {answer-after: 1ms}}}"

func fetch[T any](t *testing.T, c rig.Caller, path string) (answer T) {
	t.Helper()
	reply := c.Get(admin.Root + path)
	require.Equal(t, http.StatusOK, reply.Status, "%s", reply.Body)
	require.NoError(t, json.Unmarshal(reply.Body, &answer))
	return answer
}

func TestAWaitIsToldInTheSameWordsEverywhere(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{YAML: answerAtOnce, Tune: func(p *limits.Policy) { p.Turn = time.Hour }})
	token := r.Sim.AddToken("ci@pve!t", false)
	for _, path := range []string{"/vms", "/storage", "/sdn"} {
		r.Sim.Grant("ci@pve", path, "Administrator", true)
	}
	root, ci := r.Root(rig.Capmox), r.Caller(token, rig.Capmox)
	defer r.Sim.HoldCopies("")()
	first := root.Data(root.Clone(500, ""))
	r.AwaitSim("the first clone has begun", func() bool { return len(r.Sim.Tasks("qmclone")) == 1 })
	task := ci.Data(ci.Clone(501, ""))
	second := ci.Data(ci.Clone(502, ""))

	const words = "waiting for a copy to end on pve1/local-lvm, behind "
	board := ci.Overview().Jobs[0]
	for where, job := range map[string]status.Job{
		"board":  board,
		"list":   fetch[status.JobPage](t, ci, "jobs?limit=1").Jobs[0],
		"search": fetch[status.History](t, ci, "history?q=501").Jobs[0],
		"page":   fetch[status.Job](t, ci, "jobs/"+board.ID),
	} {
		require.Equal(t, []any{words + "another caller's job", 1, true}, []any{job.Activity, job.Position, job.Cancellable}, where)
	}
	require.Equal(t, "pvegate: "+board.Activity+"\n", ci.TaskLog(task))
	require.Equal(t, []string{"pvegate: " + board.Activity}, fetch[status.Job](t, ci, "jobs/"+board.ID).Log)
	require.Contains(t, root.Overview().Text(), words+"qemu-clone 500")

	page := fetch[status.JobPage](t, root, "jobs?lane=pve1/local-lvm&offset=2")
	require.Equal(t, []int{1, 2, 1, 502}, []int{page.Running, page.Queued, len(page.Jobs), page.Jobs[0].VMID})
	require.Empty(t, fetch[status.JobPage](t, root, "jobs?lane=shared").Jobs)
	require.Equal(t, http.StatusBadRequest, root.Get(admin.Root+"ids?offset=-1").Status)

	// The log follows the queue, and ends as the task does.
	require.True(t, ci.Do(http.MethodDelete, rig.TaskPath(task), "").OK())
	log := fetch[status.Job](t, ci, "jobs/"+board.ID).Log
	require.Equal(t, "TASK ERROR: pvegate: stopped by ci@pve!t", log[len(log)-1])
	third := ci.Data(ci.Clone(503, ""))
	require.True(t, root.Do(http.MethodDelete, rig.TaskPath(first), "").OK())
	r.Poll("the next clone is in the way", func() bool { return ci.TaskLog(third) == "pvegate: "+words+"qemu-clone 502\n" })
	require.Equal(t, "running", ci.Status(second).Status)
}

func TestAStorageLockHeldFromOutsideIsNamedAndBecomesAFinding(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const timeout = 2500 * time.Millisecond
	r := rig.Start(t, rig.Options{YAML: answerAtOnce, Tune: func(p *limits.Policy) { p.LockTimeout, p.Backoff, p.Attempts = timeout, 500*time.Millisecond, 100 }})
	r.Sim.UpdateTimings(func(t *pvesim.Timings) { t.StorageLockTimeout = timeout })
	root := r.Root(rig.Capmox)
	release := r.Sim.HoldLock("pve1", "local-lvm")
	var tasks []string
	for vmid := 500; vmid < 503; vmid++ {
		tasks = append(tasks, root.Data(root.Clone(vmid, "")))
	}

	const words = "waiting for the lock of pve1/local-lvm, which is held from outside pvegate"
	s := root.AwaitOverview("there is a finding, and all three jobs say why they wait", func(s status.Status) bool {
		return len(s.Findings) > 0 && strings.Count(s.Text(), words) == 3
	})
	require.Equal(t, "storage-locked/pve1/local-lvm", s.Findings[0].ID)
	require.Zero(t, s.Counts.EmptyInSeconds)

	release()
	for _, task := range tasks {
		require.Equal(t, "OK", root.Wait(task))
	}
	r.Await("the finding is cleared", func(v core.View) bool { return finding.Get(v, s.Findings[0].ID) == nil })
}
