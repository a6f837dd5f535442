package released

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

// The released program wrote these stores, and was killed in the middle of playScene.
func TestReleasedStoreOpensAndItsWorkIsFinished(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, store string) {
		program := today(t)
		s := newSite(t, store)
		m := decode[memo](s, s.fixture("busy-"+store+".json"))
		u := update{age: time.Since(m.Killed)}
		finishTasks := restoreCluster(s, m, &u)
		s.load("busy", u)
		r := s.serve(program)
		c := r.client(ci, terraform)

		requireSameAuthority(t, m.CA, r.command("cert"))
		requireSameStatus(t, m.Status, c.status())
		requireGuards(t, r)
		requireHolds(t, r, m)
		for _, ended := range m.Status.Recent {
			require.Contains(t, c.history(ended.VMID), ended)
			require.Equal(t, ended.Exit, c.wait(ended.TaskID))
		}
		for vmid, log := range m.Logs {
			require.Equal(t, log, c.taskLog(m.Tasks[vmid]))
		}

		require.NoError(t, s.Node("pve2").Up())
		finishTasks()
		task := func(vmid int) string { return cmp.Or(u.tasks[m.Tasks[vmid]], m.Tasks[vmid]) }
		require.Equal(t, "OK", c.login().wait(task(unwatched)))
		for _, vmid := range []int{running, stranded, heard, unheard, queued, condemned} {
			require.Equal(t, "OK", c.wait(task(vmid)), "guest %d", vmid)
		}
		require.Empty(t, c.status().Jobs)
		for _, vmid := range []int{running, unwatched, stranded, heard, unheard, queued} {
			require.Equal(t, []string{"OK"}, s.exits("qmclone", vmid), "guest %d", vmid)
			guest, _ := s.Guest(vmid)
			require.Equal(t, fmt.Sprint("guest-", vmid), guest.Name)
		}
		require.Equal(t, []string{"OK"}, s.exits("qmdestroy", condemned))
		require.Equal(t, "dropped", c.history(held)[0].Cause, "its client was never answered")
		require.Equal(t, 6, s.Count(pvesim.RouteClone))
		require.Equal(t, 1, s.Count(pvesim.RouteDestroy))
	})
}

// restoreCluster brings a new simulator to where the scene left the old one. Its tasks run until finish.
func restoreCluster(s *site, m memo, u *update) (finish func()) {
	s.RemoveGuest(destroyed)
	for _, vmid := range []int{cloned, retried, bypassed} {
		s.AddGuest(pvesim.Guest{VMID: vmid})
	}
	finishCopies, finishDestroys := s.HoldCopies(""), s.HoldTasks("qmdestroy")
	direct := s.direct(ci)
	u.tasks = map[string]string{
		m.Running[running]:   direct.clone(running, "copying"),
		m.Running[unwatched]: direct.login().clone(unwatched, "copying"),
		m.Running[condemned]: direct.destroy(condemned),
	}
	direct.clone(heard, "heard")
	s.Node("pve2").Down()
	return func() {
		finishCopies()
		finishDestroys()
	}
}

func requireSameStatus(t *testing.T, then, now status) {
	require.Equal(t, then.Totals, now.Totals)
	require.Subset(t, now.Findings, then.Findings)
	require.Subset(t, now.IDs, then.IDs)
	require.Subset(t, now.Recent, then.Recent)
	for _, measured := range then.Lanes {
		if measured.Allocation > 0 {
			require.Contains(t, now.Lanes, measured)
		}
	}
}

func requireGuards(t *testing.T, r *replica) {
	for vmid, deleter := range map[int]client{
		running:   r.client(other, karpenter), // It lost the ID to another caller,
		retried:   r.client(ci, karpenter),    // or to another program with its own token,
		inherited: r.client(other, karpenter), // or the ID was that of its own guest.
	} {
		deleter.http.Timeout = 10 * time.Second // Without its guard, the destroy would wait behind the clone.
		require.Contains(t, deleter.do(http.MethodDelete, guestPath(vmid), "").status, "pvegate", "guest %d", vmid)
	}
}

func requireHolds(t *testing.T, r *replica, m memo) {
	rival := r.client(other, terraform)
	reserved, err := strconv.Atoi(m.Reserved)
	require.NoError(t, err)
	for _, vmid := range []int{reserved, destroyed, queued, stranded} {
		require.Equal(t, http.StatusBadRequest, rival.do(http.MethodGet, fmt.Sprint("cluster/nextid?vmid=", vmid), "").code, "ID %d", vmid)
	}
	require.Equal(t, strconv.Itoa(reserved+1), rival.ok(http.MethodGet, "cluster/nextid", "").data())
}

// These stores are older, and were left by a crash during a drain. No program
// can write them again.
func TestFirstFormat1StoreOpensAndItsWorkIsFinished(t *testing.T) {
	t.Parallel()
	const (
		failedTask = "UPID:pve1:40000001:00000200:6B2E2E85:qmclone:9000:ci@pve!build:"
		runningJob = "UPID:pve1:40000001:00000201:6B2E2E85:qmclone:9000:ci@pve!build:"
		queuedJob  = "UPID:pve1:40000001:00000202:6B2E2E85:qmclone:9000:ci@pve!build:"
		realTask   = "UPID:pve1:000003E9:00057E4A:6B2E2E85:qmclone:9000:ci@pve!build:"
	)
	onBothStores(t, func(t *testing.T, store string) {
		program := today(t)
		s := newSite(t, store)
		s.load("format1", update{
			age:   time.Since(time.Date(2026, 12, 25, 9, 4, 58, 0, time.UTC)),
			tasks: map[string]string{realTask: s.direct(ci).clone(201, "local-lvm")},
		})
		sent := make(chan pvesim.Request, 10)
		s.OnRequest(func(r pvesim.Request) pvesim.Fault {
			if r.Method != http.MethodGet {
				sent <- r
			}
			return pvesim.Pass
		})
		c := s.serve(program).client(ci, capmox)

		now := c.status()
		require.True(t, now.Draining)
		require.Equal(t, 1, now.Totals.Conflicts)
		require.Subset(t, now.IDs, []hold{{110, "reserved", ci.ID}, {200, "failed", ci.ID}})
		require.Equal(t, "clone failed: copy failed", c.wait(failedTask))
		require.Equal(t, failedTask, c.history(200)[0].TaskID)
		require.Equal(t, "OK", c.wait(runningJob))
		require.Equal(t, "OK", c.wait(queuedJob))

		require.Len(t, sent, 1)
		clone := <-sent
		require.Equal(t, "application/json", clone.Header.Get("Content-Type"))
		require.Equal(t, map[string]string{"node": "pve1", "vmid": "9000", "full": "1", "newid": "202"}, clone.Params)
		require.Equal(t, []string{"OK"}, s.exits("qmclone", 202))
	})
}
