package released

import (
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/testenv"
)

// busy is a site whose store a release wrote, until it was killed in the middle of playScene.
type busy struct {
	*site
	commit      string
	memo        memo
	update      update
	finishTasks func()
	// placeholder keeps other tests from the port of the node that is down.
	placeholder net.Listener
}

// loadBusy has the release killed so long ago.
func loadBusy(t *testing.T, commit, store string, ago time.Duration) *busy {
	b := &busy{site: newSite(t, store), commit: commit}
	b.memo = decode[memo](b.site, b.fixture(commit+"-"+store+".json"))
	b.update = update{age: time.Since(b.memo.Killed) - ago}
	b.finishTasks = restoreCluster(b.site, b.memo, &b.update)
	placeholder, err := net.Listen("tcp", b.Node("pve2").Addr())
	require.NoError(t, err)
	t.Cleanup(func() { _ = placeholder.Close() })
	b.placeholder = placeholder
	b.load(commit, b.update)

	// The second release tied its store to the cluster, and each simulator is another.
	block, _ := pem.Decode(b.CAPEM())
	authority, err := x509.ParseCertificate(block.Bytes)
	require.NoError(t, err)
	sum := sha256.Sum256([]byte(authority.Subject.String()))
	sameCluster := fmt.Sprintf("PVEGATE_UPSTREAM_SAME_CLUSTER=cluster-%x", sum[:8])
	if commit == second {
		b.env = append(b.env, sameCluster)
	}
	return b
}

func TestReleasedStoreOpensAndItsWorkIsFinished(t *testing.T) {
	t.Parallel()
	onEveryOldStore(t, func(t *testing.T, commit, store string) {
		program := today(t)
		b, inbox := loadBusy(t, commit, store, 0), testenv.NewInbox(t)
		replicas := []*replica{b.start(program, "PVEGATE_NOTIFY="+inbox.URL)}
		if store == redis { // Two start at once.
			replicas = append(replicas, b.start(program, "PVEGATE_NOTIFY="+inbox.URL))
		}
		upgrades := 0
		for _, r := range replicas {
			upgrades += strings.Count(r.ready().log(), "the store has been upgraded")
		}
		require.Equal(t, 1, upgrades)
		b.requireAllThereAndFinished(replicas[0])
		if commit == second { // Its service was down.
			inbox.Until(b.ctx, fmt.Sprint(bypassed))
		}
	})
}

func TestAKillDuringTheUpgradeLosesNothing(t *testing.T) {
	t.Parallel()
	onEveryOldStore(t, func(t *testing.T, commit, store string) {
		program := today(t)
		b := loadBusy(t, commit, store, 0)
		killWhen := func(reached func() bool) {
			r := b.start(program, b.takenPort())
			for !reached() && !r.hasExited() {
				time.Sleep(100 * time.Microsecond) // The whole upgrade of a file takes milliseconds.
			}
			r.kill()
			require.True(t, reached())
		}
		if store == redis {
			client := b.redisClient()
			revision := client.HGet(b.ctx, "{pvegate}:meta", "rev").Val()
			killWhen(func() bool { return client.HGet(b.ctx, "{pvegate}:meta", "rev").Val() != revision })
		}
		killWhen(func() bool {
			_, err := os.Stat(b.upgradeBackup())
			return err == nil
		})
		b.requireAllThereAndFinished(b.serve(program))
	})
}

func (b *busy) requireAllThereAndFinished(r *replica) {
	t, s, m := b.t, b.site, b.memo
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

	require.NoError(t, b.placeholder.Close())
	require.NoError(t, s.Node("pve2").Up())
	b.finishTasks()
	task := func(vmid int) string { return cmp.Or(b.update.tasks[m.Tasks[vmid]], m.Tasks[vmid]) }
	require.Equal(t, "OK", c.login().wait(task(unwatched)))
	for _, vmid := range []int{running, stranded, heard, unheard, queued, condemned} {
		require.Equal(t, "OK", c.wait(task(vmid)), "guest %d", vmid)
	}
	clones := []int{running, unwatched, stranded, heard, unheard, queued}
	if b.commit == second {
		require.Empty(t, s.exits("qmclone", parked), "nobody has asked about it")
		for _, vmid := range []int{parked, started} {
			require.Equal(t, "OK", c.wait(task(vmid)), "guest %d", vmid)
		}
		require.Equal(t, []string{"OK"}, s.exits("qmstart", started))
		clones = append(clones, parked)
	}
	s.poll("the end of all jobs", func() bool { return len(c.status().Jobs) == 0 })
	for _, vmid := range clones {
		require.Equal(t, []string{"OK"}, s.exits("qmclone", vmid), "guest %d", vmid)
		guest, _ := s.Guest(vmid)
		require.Equal(t, fmt.Sprint("guest-", vmid), guest.Name)
	}
	require.Equal(t, []string{"OK"}, s.exits("qmdestroy", condemned))
	require.Equal(t, "dropped", c.history(held)[0].Cause, "its client was never answered")
	require.Equal(t, len(clones), s.Count(pvesim.RouteClone))
	require.Equal(t, 1, s.Count(pvesim.RouteDestroy))
	if b.commit == second {
		s.poll("one entry for the start, which has ended", func() bool {
			starts := c.history(started)
			return len(starts) == 1 && starts[0].State == "done"
		})
	}
}

// restoreCluster brings a new simulator to where the scene left the old one. Its tasks run until finish.
func restoreCluster(s *site, m memo, u *update) (finish func()) {
	s.RemoveGuest(destroyed)
	for _, vmid := range []int{cloned, retried, bypassed} {
		s.AddGuest(pvesim.Guest{VMID: vmid})
	}
	finishCopies, finishDestroys, finishStarts := s.HoldCopies(""), s.HoldTasks("qmdestroy"), s.HoldTasks("qmstart")
	direct := s.direct(ci)
	u.tasks = map[string]string{
		m.Running[running]:   direct.clone(running, "copying"),
		m.Running[unwatched]: direct.login().clone(unwatched, "copying"),
		m.Running[condemned]: direct.destroy(condemned),
	}
	if task := m.Running[started]; task != "" {
		u.tasks[task] = direct.ok(http.MethodPost, guestPath(started)+"/status/start", "").data()
	}
	direct.clone(heard, "heard")
	s.Node("pve2").Down()
	return func() {
		finishCopies()
		finishDestroys()
		finishStarts()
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
