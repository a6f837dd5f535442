package admin_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func changeMany(t *testing.T, c rig.Caller, path, body string, args ...any) (changes status.Changes) {
	t.Helper()
	reply := c.Do(http.MethodPost, admin.Root+path, fmt.Sprintf(body, args...))
	require.True(t, reply.OK(), "%s", reply.Body)
	require.NoError(t, json.Unmarshal(reply.Body, &changes))
	return changes
}

func TestManyAtOnceKeepToTheViewersRights(t *testing.T) {
	s := startTenants(t)
	const everything = `{"range":"100-999999999"}`
	auditor, blindAdmin := s.granted("audit@pve", "Sys.Audit"), s.granted("ops@pve", "Sys.Modify")
	for path, selected := range map[string]int{"jobs/cancel": 3, "ids/release": 2} {
		changes := changeMany(t, auditor, path, everything)
		require.Empty(t, changes.Done)
		require.Len(t, changes.Left, selected)
		require.Equal(t, "this needs Sys.Modify on /", changes.Left[0].Reason)
		require.Contains(t, changeMany(t, blindAdmin, path, everything).Message, "matches", "nobody chooses what it cannot see")
		require.Contains(t, changeMany(t, s.tenant, path, `{"caller":"root@pam"}`).Message, "matches")
	}
	require.Equal(t, []status.Change{{Job: s.rootsJob, Reason: "there is no such job"}}, changeMany(t, s.tenant, "jobs/cancel", `{"jobs":[%q]}`, s.rootsJob).Left)
	require.Empty(t, changeMany(t, s.tenant, "ids/release", `{"ids":[%s]}`, s.rootsID).Left[0].Caller)
	require.Empty(t, s.Events(event.JobFailed))
	require.Empty(t, s.Events(event.IDReleased))

	require.Equal(t, "Released 1 ID.", changeMany(t, s.tenant, "ids/release", everything).Message)
	require.Equal(t, []status.Change{{Job: s.tenantsJob, Call: "qemu-clone", VMID: 502, Name: "web", Caller: "tenant@pve!ci", State: "queued"}},
		changeMany(t, s.tenant, "jobs/cancel", everything).Done)
	require.Equal(t, []status.Change{{Job: s.rootsJob}}, changeMany(t, blindAdmin, "jobs/cancel", `{"jobs":[%q]}`, s.rootsJob).Done)
}

func TestASelectionThatIsNotUnderstoodChangesNothing(t *testing.T) {
	s := startTenants(t)
	for _, path := range []string{"jobs/cancel", "ids/release"} {
		for _, body := range []string{
			"", "{}", "null", "caller=root@pam", `{"dry_run":true}`, `{"caller":"root@pam","dryrun":true}`, `{"caller":"root@pam"}{"dry_run":true}`,
			`{"range":"600-500"}`, `{"range":"500"}`, `{"ids":[99]}`, `{"jobs":[""]}`, `{"ids":[501],"caller":"root@pam"}`, `{"ids":[501],"jobs":["a"]}`,
		} {
			require.Equal(t, http.StatusBadRequest, s.root.Do(http.MethodPost, admin.Root+path, body).Status, "%s %s", path, body)
		}
		require.Equal(t, http.StatusBadRequest, s.root.Do(http.MethodPost, admin.Root+path+"?dry_run=1", `{"caller":"root@pam"}`).Status)
	}
	require.Empty(t, s.Events(event.JobFailed))
	require.Empty(t, s.Events(event.IDReleased))
}

func TestThousandsAreCancelledAndReleasedAtOnce(t *testing.T) {
	testenv.Slow(t)
	const first, count = 10_000, 2000
	r := rig.Start(t, rig.Options{YAML: "callers: {builders: {members: [ci@pve]}}", Quiet: true, Patience: 10 * time.Minute})
	ledger, root := r.Gates[0].Ledger, r.Root("")
	require.NoError(t, ledger.Do(r.Ctx, func(tx *core.Tx) {
		for vmid := first; vmid < first+count; vmid++ {
			j := job.Job{ID: fmt.Sprint("job", vmid), Asked: job.Request{Kind: "qemu-clone", Caller: "ci@pve!a", Node: "pve1", VMID: vmid, Effect: job.Makes}, Steps: []job.Step{{}}}
			j.Reply.TaskID, j.Reply.IDToIssue, j.Waiting.NotBefore = j.ID, j.ID, tx.Now.Add(time.Hour)
			j.Take(job.GuestLock(vmid), job.Exclusive)
			_, _ = tx.Admit(core.Application{Job: j})
		}
	}))
	held := func(v core.View) int { return len(status.HoldsOf(v, status.Operator)) }

	rehearsed := changeMany(t, root, "jobs/cancel", `{"caller":"ci@pve","dry_run":true}`)
	require.Equal(t, "Would cancel 2000 jobs.", rehearsed.Message)
	require.Equal(t, count, store.Read(ledger, core.View.Unfinished))
	require.True(t, slices.Equal(rehearsed.Done, changeMany(t, root, "jobs/cancel", `{"caller":"builders"}`).Done))
	require.Zero(t, store.Read(ledger, core.View.Unfinished))

	require.Equal(t, "Would release 1500 IDs.", changeMany(t, root, "ids/release", `{"caller":"ci@pve!a","range":"10500-20000","dry_run":true}`).Message)
	require.Equal(t, count, store.Read(ledger, held))
	var named status.Selection
	for vmid := first; vmid <= first+count; vmid++ {
		named.IDs = append(named.IDs, vmid, vmid)
	}
	body, err := json.Marshal(named)
	require.NoError(t, err)
	require.Equal(t, "Released 2000 IDs, and left 1.", changeMany(t, root, "ids/release", "%s", body).Message)
	require.Zero(t, store.Read(ledger, held))
}

func TestAReplicaChoosesAmongWhatAnotherHasJustReserved(t *testing.T) {
	r := rig.Start(t, rig.Options{Replicas: 2})
	root := r.Root(rig.Ansible)
	root.Data(root.Get("cluster/nextid"))
	require.Equal(t, "Released 1 ID.", changeMany(t, root.At(r.URL(1)), "ids/release", `{"caller":"root@pam"}`).Message)
}
