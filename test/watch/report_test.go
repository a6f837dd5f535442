package watch

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// troubles gives each of a report's as its title, with the callers and VMIDs of its calls.
func troubles(report status.Report) (lines []string) {
	for _, trouble := range report.Troubles {
		line := trouble.Title + ":"
		for _, j := range trouble.Jobs {
			line += fmt.Sprint(" ", j.Caller, " ", j.VMID, j.Orphans)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestTheReportCountsWhatPvegateWouldHavePrevented(t *testing.T) {
	rig.OnBothStores(t, watching, func(t *testing.T, r *rig.Rig) {
		ann, bob := r.Caller(r.Sim.AddToken("root@pam!ann", false), rig.Terraform), r.Caller(r.Sim.AddToken("root@pam!bob", false), rig.Capmox).At(r.URL(1))
		require.Equal(t, "100", ann.Data(ann.Get("cluster/nextid")))
		require.Equal(t, "100", bob.Data(bob.Get("cluster/nextid")))
		require.Equal(t, "OK", ann.Run(ann.Clone(100, "")))
		r.Gates[0].Ledger.FlushNotes(r.Ctx)
		require.False(t, bob.Clone(100, "").OK())

		require.Equal(t, "OK", ann.Run(ann.Clone(300, "")))
		require.False(t, bob.Clone(300, "").OK(), "they chose this ID themselves, so pvegate could not have helped")

		r.Sim.TimeOutAllocations("local-lvm", 1)
		require.NotEqual(t, "OK", bob.At(r.URL(2)).Wait(bob.Data(bob.Clone(301, ""))))
		r.Sim.TimeOutAllocations("shared", 1)
		require.NotEqual(t, "OK", ann.Run(ann.Clone(302, "&storage=shared")))

		r.Sim.SetOption(100, "lock", "backup")
		require.Contains(t, string(ann.Do(http.MethodPut, "/api2/extjs/nodes/pve1/qemu/100/config", "cores=2").Body), "locked")
		r.Sim.SetOption(100, "lock", "suspended")
		require.False(t, ann.Do(http.MethodPut, "nodes/pve1/qemu/100/config", "cores=2").OK(), "no wait would cure that")

		r.Sim.InjectLockTimeouts(pvesim.LockFault{Count: 1, Frees: true})
		require.True(t, pve.Succeeded(ann.Run(ann.Destroy(300))))
		ann.Data(ann.Clone(303, "")) // Nobody asks how this ends.

		want := []string{
			"1 call failed on an ID that was given out twice: root@pam!bob 100 []",
			"2 calls timed out on the lock of pve1/local-lvm: root@pam!ann 300 [local-lvm:vm-300-disk-0] root@pam!bob 301 []",
			"1 call timed out on the lock of shared: root@pam!ann 302 []",
			"1 call failed on a busy guest: root@pam!ann 100 []",
			"1 call left a disk behind: root@pam!ann 300 [local-lvm:vm-300-disk-0]",
		}
		var report status.Report
		r.Poll("every replica has recorded its part", func() bool {
			report = ask[status.Report](t, ann, "report")
			return report.Calls == 10 && report.Unseen == 1
		})
		require.Equal(t, want, troubles(report))
		require.Contains(t, report.Text(), "Not counted: 1 task whose end")
		lost := ask[status.Job](t, ann, "jobs/"+report.Troubles[0].Jobs[0].ID)
		require.Contains(t, lost.Exit, "already exists")

		r.Sim.AddUser("eve@pve", "")
		require.Zero(t, ask[status.Report](t, r.Caller(r.Sim.AddToken("eve@pve!t", false), rig.Terraform), "report").Calls, "she sees only her own")
	})
}

func TestWatchingAddsNoCallButOneReadOfATasksLog(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, watching)
	c := r.Root(rig.Capmox)
	var mu sync.Mutex
	var own []string
	r.Sim.OnRequest(func(req pvesim.Request) pvesim.Fault {
		mu.Lock()
		defer mu.Unlock()
		if req.Header.Get("User-Agent") == "pvegate" && req.Header.Get("Authorization") != "" && !strings.Contains(req.Path, "/cluster/status") {
			own = append(own, req.Method+" "+path.Base(req.Path))
		}
		return pvesim.Pass
	})
	require.Equal(t, "100", c.Data(c.Get("cluster/nextid")))
	require.Equal(t, "OK", c.Run(c.Clone(100, "")))
	require.True(t, c.Get("cluster/resources").OK())
	r.AwaitSim("the log has been read", func() bool { return r.Sim.Count(pvesim.RouteTaskLog) == 1 })
	mu.Lock()
	defer mu.Unlock()
	require.Equal(t, []string{"GET log"}, own)
}

func TestWatchingRepeatsAndRewordsNothing(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, watching)
	c := r.Root(rig.Capmox)
	r.Sim.Inject(pvesim.RouteConfig, 1, pvesim.Drop596)
	require.Equal(t, 596, c.Get("nodes/pve1/qemu/9000/config").Status)
	require.Equal(t, 1, r.Sim.Count(pvesim.RouteConfig))

	require.True(t, c.Do(http.MethodPost, "cluster/sdn/lock", "").OK())
	require.False(t, c.Do(http.MethodPost, "cluster/sdn/lock", "").OK())
	require.Equal(t, 2, r.Sim.Count(pvesim.RouteLockSDN))
	require.Equal(t, http.StatusBadRequest, c.Do(http.MethodPost, "nodes/pve1/qemu/9000/clone", "").Status, "no ID is picked for it")
}

func TestADrainRecordsToo(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	c := r.Root(rig.Terraform)
	r.Sim.TimeOutAllocations("local-lvm", 1)
	require.Equal(t, "OK", c.Run(c.Clone(200, "")))
	require.True(t, c.Do(http.MethodPost, admin.Root+"drain", "").OK())
	r.Sim.TimeOutAllocations("local-lvm", 1)
	require.NotEqual(t, "OK", c.Run(c.Clone(201, "")))
	require.Equal(t, []string{"1 call timed out on the lock of pve1/local-lvm: " + r.Sim.RootToken().ID + " 201 []"}, troubles(ask[status.Report](t, c, "report")))
}

func TestATaskWhoseLogCannotBeReadIsNotCalledClean(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, watching)
	c := r.Root(rig.Terraform)
	r.Sim.Inject(pvesim.RouteTaskLog, 100, pvesim.Drop596)
	require.Equal(t, "OK", c.Run(c.Clone(200, "")))
	r.Poll("its end is recorded", func() bool { return len(trail(t, c, "outcome=done")) == 1 })
	require.Contains(t, ask[status.Report](t, c, "report").Text(), "Not counted: 1 task")
}

func TestALogThatHangsDoesNotBlankTheReport(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := rig.Start(t, watching)
	c := r.Root(rig.Terraform)
	hung := make(chan struct{})
	defer close(hung)
	r.Sim.OnRequest(func(req pvesim.Request) pvesim.Fault {
		if path.Base(req.Path) == "log" {
			<-hung
		}
		return pvesim.Pass
	})
	require.Equal(t, "OK", c.Run(c.Clone(200, "")))
	require.Equal(t, "OK", c.Run(c.Clone(201, "")))
	report := ask[status.Report](t, c, "report")
	require.Equal(t, []int{2, 2}, []int{report.Calls, report.Unseen})
	require.True(t, report.Complete)
}

func TestALongBodyIsDescribedByAllOfIt(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, watching)
	c := r.Root(rig.Terraform)
	require.True(t, c.Get("version").OK())
	c.Run(c.Do(http.MethodPost, "nodes/pve1/qemu", "description="+strings.Repeat("%78", 8000)+"&vmid=500"))
	require.Len(t, trail(t, c, "q=500"), 1)
}

func TestAReadOutlivesAKeptConnectionAsItWouldDirect(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, watching)
	c := r.Root(rig.Terraform)
	const config = "nodes/pve1/qemu/9000/config"
	r.Poll("a read has gone over a kept connection", func() bool {
		require.True(t, c.Get(config).OK())
		r.Sim.Inject(pvesim.RouteConfig, 1, pvesim.Drop)
		return c.Get(config).OK()
	})
}
