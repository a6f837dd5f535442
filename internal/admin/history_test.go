package admin_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// lines gives each entry of an answer as its call, VMID, name and outcome.
func lines(t *testing.T, c rig.Caller, query string) (found []string) {
	t.Helper()
	for _, j := range read[status.History](t, c, "history?"+query).Jobs {
		found = append(found, fmt.Sprintf("%s %d %s %s", strings.TrimPrefix(j.Call, "qemu-"), j.VMID, j.Name, j.Outcome))
	}
	return found
}

func TestHistoryHasEveryWriteAndRefusal(t *testing.T) {
	rig.OnBothStores(t, rig.Options{}, func(t *testing.T, r *rig.Rig) {
		root, stranger := r.Root(rig.Terraform), r.Caller(r.Sim.AddToken("stranger@pve!t", false), rig.Ansible)
		root.Run(root.Clone(179, "&name=db-29"))
		require.False(t, root.Clone(179, "&name=latecomer").OK())
		require.Equal(t, http.StatusForbidden, stranger.Clone(180, "&name=uninvited").Status)
		require.False(t, root.Clone(181, "&name=not+a+name").OK())
		require.True(t, root.Do(http.MethodPut, "nodes/pve1/qemu/179/config", "name=Orders&description=hunter2").OK())
		root.Run(root.Do(http.MethodPost, "nodes/pve1/qemu/179/status/start", ""))
		require.NotEqual(t, "OK", root.Run(root.Do(http.MethodPost, "nodes/pve1/qemu/179/status/start", "")))
		root.Run(root.Do(http.MethodPost, "nodes/pve1/qemu/179/status/stop", ""))
		root.Run(root.Destroy(179))
		midway := url.QueryEscape(time.Now().Format(time.RFC3339Nano))
		root.Run(root.Clone(179, "&name=heir"))
		root.Data(root.Do(http.MethodPost, "nodes/pve1/vzdump", "vmid=179"))

		heir := []string{"backup 179 heir sent", "clone 179 heir done"}
		life := []string{
			"destroy 179 Orders done", "stop 179 Orders done", "start 179 Orders failed", "start 179 Orders done", "config 179 Orders done", "clone 179 db-29 done",
		}
		refused := []string{"clone 181 not a name refused", "clone 180 uninvited refused", "clone 179 latecomer refused"}
		all := read[status.History](t, root, "history")
		for query, want := range map[string][]string{
			"":                                   slices.Concat(heir, life[:5], refused, life[5:]),
			"q=db-29":                            life,
			"name=orders":                        life,
			"q=179+db-29":                        life,
			"q=180+db-29":                        nil,
			"q=latecomer":                        refused[2:],
			"q=" + all.Jobs[6].ID:                life[4:5],
			"q=" + all.Jobs[5].TaskID:            life[3:4],
			"vmid=179":                           slices.Concat(heir, life[:5], refused[2:], life[5:]),
			"outcome=refused":                    refused,
			"outcome=failed,sent":                {heir[0], life[2]},
			"caller=stranger@pve":                refused[1:2],
			"since=" + midway:                    heir,
			"outcome=done&q=179&until=" + midway: slices.Concat(life[:2], life[3:]),
		} {
			require.Equal(t, want, lines(t, root, query), query)
		}
		config := read[status.Job](t, root, "jobs/"+all.Jobs[6].ID)
		require.Equal(t, []string{"description, name", "127.0.0.1", "go", r.Sim.RootToken().ID}, []string{config.Settings, config.Address, config.Client, config.Caller})
		require.Contains(t, all.Jobs[9].Exit, "already exists")
		require.NotContains(t, fmt.Sprint(all), "hunter2")

		require.Equal(t, refused[1:2], lines(t, stranger, ""))
		require.Equal(t, http.StatusForbidden, stranger.Destroy(179).Status)
		require.Equal(t, []string{"destroy 179  refused"}, lines(t, stranger, "vmid=179"), "it may not learn the guest's name")
		require.Empty(t, lines(t, stranger, "q=heir"))
	})
}

func TestACallThatBecomesAJobIsOneEntry(t *testing.T) {
	r := rig.Start(t, rig.Options{})
	r.Sim.AddGuest(pvesim.Guest{VMID: 200})
	root, release := r.Root(rig.Capmox), r.Sim.HoldTasks("qmstart")
	start := root.Data(root.Do(http.MethodPost, "nodes/pve1/qemu/200/status/start", ""))
	snapshot := root.Data(root.Do(http.MethodPost, "nodes/pve1/qemu/200/status/suspend", ""))
	require.Equal(t, []string{"pause 200  queued", "start 200  running"}, lines(t, root, "vmid=200"))
	release()
	root.Wait(start)
	root.Wait(snapshot)
	require.Equal(t, []string{"pause 200  done", "start 200  done"}, lines(t, root, "vmid=200"))
}

func TestPagesGiveEachEntryOnce(t *testing.T) {
	r := rig.Start(t, rig.Options{Tune: func(p *limits.Policy) { p.Recent = 5 }})
	root, began := r.Root(""), time.Now().Add(-time.Hour)
	var want, got []string
	require.NoError(t, r.Gates[0].Ledger.Do(r.Ctx, func(tx *core.Tx) {
		want = nil
		for i := range 200 { // They end in order. Some share a moment, and some took long.
			ended := began.Add(time.Duration(i/3) * time.Second)
			j := job.Job{ID: fmt.Sprintf("%012x", i), Asked: job.Request{Caller: "a@pve", At: ended}, End: job.End{At: ended}}
			if i%7 == 0 {
				j.Asked.At = ended.Add(-20 * time.Second)
			}
			tx.Remember(j)
			want = append(want, fmt.Sprint(j.Asked.At.UnixNano(), j.ID))
		}
	}))
	slices.Sort(want)
	slices.Reverse(want)
	for page := (status.History{}); !page.Complete; {
		page = read[status.History](t, root, "history?limit=9&cursor="+page.Next)
		require.Equal(t, page.Complete, page.Next == "")
		for _, j := range page.Jobs {
			got = append(got, fmt.Sprint(j.Created.UnixNano(), j.ID))
		}
	}
	require.Equal(t, want, got)
}

func TestAFloodOfRefusalsDisplacesOnlyItsCallersOwn(t *testing.T) {
	testenv.Slow(t)
	r := rig.Start(t, rig.Options{Quiet: true, Tune: func(p *limits.Policy) { p.Recent = 0 }})
	root, flooder := r.Root(rig.Terraform), r.Caller(r.Sim.AddToken("root@pam!flood", false), rig.Ansible)
	root.Run(root.Clone(200, "&name=kept"))
	require.False(t, root.Clone(200, "&name=kept-too").OK())
	for i := range core.RefusalsKept + 50 {
		if i%20 == 0 { // This one is a job, which Proxmox refuses.
			require.False(t, flooder.Clone(201, "&name=!").OK())
		} else {
			require.False(t, flooder.Clone(200, fmt.Sprint("&name=n", i, strings.Repeat("x", 2000))).OK())
		}
	}
	r.Await("the jobs are forgotten", func(v core.View) bool { return len(slices.Collect(v.Jobs())) == 0 })
	flood := read[status.History](t, root, "history?limit=1000&caller=root@pam!flood").Jobs
	require.Len(t, flood, core.RefusalsKept)
	require.True(t, strings.HasPrefix(flood[0].Name, fmt.Sprint("n", core.RefusalsKept+49)))
	require.Less(t, len(flood[0].Name), 500)
	require.Equal(t, []string{"clone 200 kept-too refused", "clone 200 kept done"}, lines(t, root, "q=kept"))
}

func TestAFullQueueAndATeamsRuleAreInTheHistory(t *testing.T) {
	r := rig.Start(t, rig.Options{YAML: "queue-length: 1\ncallers: {root@pam: {answer-after: 1ms, id-range: 500-599, strict: true}}"})
	t.Cleanup(r.Sim.HoldAllocations(""))
	root := r.Root(rig.Terraform)
	require.False(t, root.Clone(600, "&name=outside").OK())
	root.Data(root.Clone(500, "&name=first"))
	require.False(t, root.Clone(501, "&name=surplus").OK())
	require.Equal(t, []string{"clone 501 surplus refused", "clone 600 outside refused"}, lines(t, root, "outcome=refused"))
	refused := read[status.History](t, root, "history?outcome=refused").Jobs
	require.Contains(t, refused[0].Exit, "queue is full")
	require.Contains(t, refused[1].Exit, "500-599")
}
