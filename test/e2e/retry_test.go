package e2e

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func listed(t *testing.T, c rig.Caller, query string) []pve.Task {
	t.Helper()
	list, err := pve.Decode[[]pve.Task](c.Get("nodes/pve1/tasks" + query))
	require.NoError(t, err)
	return list.Data
}

func TestAClientSeesOneTaskThatEndsOKAfterRetries(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	rig.OnBothStores(t, rig.Options{}, func(t *testing.T, r *rig.Rig) {
		r.Sim.TimeOutAllocations("", 2)
		release := r.Sim.HoldCopies("")
		root := r.Root(rig.Terraform).At(r.URL(1))
		upid := root.Data(root.At(r.URL(0)).Clone(200, ""))
		r.AwaitSim("the third attempt copies", func() bool { return r.Sim.StorageStats("pve1", "local-lvm").Copies == 1 })
		require.Contains(t, root.At(r.Sim.URL()).Status(upid).ExitStatus, "got timeout", "without the proxy this is the result")
		require.Equal(t, "running", root.Status(upid).Status)
		require.Empty(t, listed(t, root, ""))

		release()
		require.Equal(t, "OK", root.Wait(upid))
		log := root.TaskLog(upid)
		require.Contains(t, log, "attempt 1 met a busy lock")
		require.Contains(t, log, "attempt 2 met a busy lock")
		require.Equal(t, 1, strings.Count(log, "TASK "))
		tasks := listed(t, root, "?source=all")
		require.Len(t, tasks, 1)
		require.Equal(t, upid+" OK", tasks[0].UPID+" "+tasks[0].Status)
		require.Empty(t, listed(t, root, "?errors=1"))
		require.Empty(t, listed(t, root, "?typefilter=qmdestroy"))
	})
}

func TestACallWhoseTaskProxmoxFailedToStartIsSentAgain(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	for _, route := range []string{pvesim.RouteClone, pvesim.RouteDestroy, pvesim.RouteCreate} {
		r.Sim.Inject(route, 1, pvesim.Fault{Status: 500, Reason: "got no worker upid - start worker failed"})
	}
	root := r.Root(rig.Terraform)
	require.Equal(t, "OK", root.Run(root.Clone(200, "")))
	require.Equal(t, "OK", root.Run(root.Destroy(200)))
	require.ErrorContains(t, root.Do(http.MethodPost, "nodes/pve1/qemu", "vmid=201"), "got no worker upid", "a create has taken its ID by then")
}

func TestRetriesAreBounded(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Tune: func(p *limits.Policy) { p.Attempts = 3 }})
	r.Sim.TimeOutAllocations("", 100)
	root := r.Root(rig.Terraform)
	require.Contains(t, root.Run(root.Clone(200, "")), "got timeout")
	require.Equal(t, 3, r.Sim.Count(pvesim.RouteClone))
	require.True(t, root.Check(200).SaysTaken(), "a failed job's ID is withheld")
}

func TestADiskLeftBehindIsReportedAndKept(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault pvesim.LockFault
		call  func(rig.Caller) *pve.Reply
		exit  string
	}{
		"clone": {pvesim.LockFault{Skip: 1, Count: 1, CleanUp: true}, func(c rig.Caller) *pve.Reply {
			return c.Do(http.MethodPost, "nodes/pve1/qemu/500/clone", "newid=700")
		}, "got timeout"},
		"destroy": {pvesim.LockFault{Frees: true, Count: 1}, func(c rig.Caller) *pve.Reply { return c.Destroy(502) }, "WARNINGS: 1"},
	} {
		t.Run(name, func(t *testing.T) {
			r, _, _ := furnished(t, rig.Options{})
			r.Sim.InjectLockTimeouts(c.fault)
			root := r.Root(rig.Terraform)
			upid := root.Data(c.call(root))
			require.Contains(t, root.Wait(upid), c.exit)
			orphans := r.Sim.Orphans()
			require.Len(t, orphans, 1)
			require.Equal(t, orphans[0].ID, r.AwaitEvents(event.DiskOrphaned, 1)[0].Detail)
			require.Contains(t, root.TaskLog(upid), "left behind, to be removed by hand: "+orphans[0].ID)
			require.Len(t, r.Sim.Tasks(), 1)
		})
	}
}

// k8s-proxmox asks for its IDs long before it creates, and looks for its task only in the list.
func TestACreateOnlyClientScalesFromZeroToThree(t *testing.T) {
	t.Parallel()
	scale := func(t *testing.T, r *rig.Rig, base func(int) string) {
		r.Sim.AddFile("pve1", "local:import/b.qcow2", 1<<20)
		r.Sim.TimeOutAllocations("", 1)
		var ids []string
		for i := range 3 {
			c := r.Root(rig.K8sProxmox).At(base(i))
			ids = append(ids, c.Data(c.Get("cluster/nextid")))
		}
		parallel(3, func(i int) error {
			c := r.Root(rig.K8sProxmox).At(base(i))
			created, err := pve.Decode[string](c.Do(http.MethodPost, "nodes/pve1/qemu",
				"vmid="+ids[i]+"&name=machine-"+"abc"[i:i+1]+"&scsi0=local-lvm:0,import-from%3Dlocal:import/b.qcow2"))
			for err == nil {
				for _, task := range listed(t, c, "") {
					if task.UPID == created.Data {
						return nil
					}
				}
				err = rig.NextPoll(r.Ctx)
			}
			return err
		})
	}
	rig.OnBothStores(t, rig.Options{}, func(t *testing.T, r *rig.Rig) {
		scale(t, r, r.URL)
		require.Len(t, createdNames(r), 3)
		for _, task := range listed(t, r.Root(rig.K8sProxmox), "") {
			require.Equal(t, "OK", task.Status)
		}
	})
	t.Run("fails without the proxy", func(t *testing.T) {
		r := rig.Start(t, rig.Options{})
		scale(t, r, func(int) string { return r.Sim.URL() })
		require.LessOrEqual(t, len(r.Sim.Created()), 1)
	})
}

func TestARefusalThatRepeatsTheCallersWordsIsNoLockTimeout(t *testing.T) {
	t.Parallel()
	const words = "can't lock file '/var/lock/pve-manager/pve-storage-local-lvm' - got timeout"
	r, _, _ := furnished(t, rig.Options{})
	r.Sim.Inject(pvesim.RoutePutConfig, 10, pvesim.Fault{Status: http.StatusInternalServerError, Reason: "unable to parse '" + words + "'"})
	reply := r.Root(rig.Terraform).Do(http.MethodPut, "nodes/pve1/qemu/502/config", "scsi5=local-lvm:1&ide0="+url.QueryEscape(words))
	require.Contains(t, reply.Reason, "unable to parse")
	require.Equal(t, 1, r.Sim.Count(pvesim.RoutePutConfig))
}
