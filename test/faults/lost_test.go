package faults

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

const (
	routePostConfig = "POST /nodes/{node}/qemu/{vmid}/config"
	routeAllocate   = "POST /nodes/{node}/storage/{storage}/content"

	allocatePath, allocateForm = "nodes/pve1/storage/local-lvm/content", "vmid=300&filename=vm-300-disk-7&size=1G"
)

// lossyRig has guest 300, and soon gives up on a request that shows no trace.
func lossyRig(t *testing.T, old bool) *rig.Rig {
	r := rig.Start(t, rig.Options{Sim: pvesim.Config{Old: old}, Tune: func(p *limits.Policy) {
		p.LostAfter, p.LockTimeout = 500*time.Millisecond, 100*time.Millisecond
	}})
	r.Sim.AddGuest(pvesim.Guest{VMID: 300, Config: map[string]string{"scsi0": "local-lvm:1"}})
	return r
}

func onBothReleases(t *testing.T, test func(*testing.T, *rig.Rig)) {
	for name, old := range map[string]bool{"Proxmox 9": false, "Proxmox 8": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, lossyRig(t, old))
		})
	}
}

func TestLostReplyGivesTheTrueResult(t *testing.T) {
	t.Parallel()
	made := func(s *pvesim.Sim) bool { g, _ := s.Guest(200); return g.Name == "new" }
	gone := func(s *pvesim.Sim) bool { _, exists := s.Guest(300); return !exists }
	hasDisk := func(s *pvesim.Sim) bool { g, _ := s.Guest(300); return g.Config["scsi1"] != "" }
	allocated := func(s *pvesim.Sim) bool {
		return slices.ContainsFunc(s.Volumes(), func(v pvesim.Volume) bool { return v.ID == "local-lvm:vm-300-disk-7" })
	}
	calls := []struct {
		name, route, method, path, form string
		effect                          func(*pvesim.Sim) bool
		// body is the answer of a call that starts no task.
		body   string
		resent bool
	}{
		{"clone", pvesim.RouteClone, http.MethodPost, clonePath, "newid=200&full=1&name=new", made, "", true},
		{"create", pvesim.RouteCreate, http.MethodPost, "nodes/pve1/qemu", "vmid=200&name=new&scsi0=local-lvm:1", made, "", true},
		{"destroy", pvesim.RouteDestroy, http.MethodDelete, "nodes/pve1/qemu/300", "", gone, "", false},
		{"config PUT", pvesim.RoutePutConfig, http.MethodPut, "nodes/pve1/qemu/300/config", "scsi1=local-lvm:1", hasDisk, `{"data":null}`, false},
		{"config POST", routePostConfig, http.MethodPost, "nodes/pve1/qemu/300/config", "scsi1=local-lvm:1", hasDisk, "", false},
		{"allocation", routeAllocate, http.MethodPost, allocatePath, allocateForm, allocated, `{"data":"local-lvm:vm-300-disk-7"}`, false},
	}
	faults := map[string]pvesim.Fault{
		"596 after it ran": pvesim.LoseReply596, "EOF after it ran": pvesim.LoseReplyEOF, "596 before": pvesim.Drop596, "EOF before": pvesim.Drop,
	}
	for _, call := range calls {
		for name, fault := range faults {
			t.Run(call.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				onBothReleases(t, func(t *testing.T, r *rig.Rig) {
					r.Sim.Inject(call.route, 1, fault)
					c := r.Root(rig.Terraform)
					reply := c.Do(call.method, call.path, call.form)
					switch {
					case !fault.Run && !call.resent:
						requireRefusal(t, reply, http.StatusInternalServerError, "pvegate: outcome unknown")
					case call.body != "":
						require.JSONEq(t, call.body, string(reply.Body))
					default:
						require.Equal(t, "OK", c.Run(reply))
					}
					r.AwaitIdle()
					require.Equal(t, fault.Run || call.resent, call.effect(r.Sim))
					sends := 1
					if !fault.Run && call.resent {
						sends++
					}
					require.Equal(t, sends, r.Sim.Count(call.route))
				})
			})
		}
	}
}

func TestLostRepliesOfClonesThatOverlapAreToldApart(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	onBothReleases(t, func(t *testing.T, r *rig.Rig) {
		storages := []string{"local", "local-lvm", "shared"}
		r.Sim.Inject(pvesim.RouteClone, len(storages), pvesim.LoseReply596)
		finish := r.Sim.HoldCopies("")
		c := r.Root(rig.Terraform)
		var answers []<-chan *pve.Reply
		for i, storage := range storages {
			answers = append(answers, cloneLater(r.Ctx, c, 200+i, fmt.Sprint("&name=vm", i, "&storage=", storage)))
		}
		r.AwaitSim("all copy at once", func() bool { return len(r.Sim.Created()) == len(storages) })
		finish()
		for i, answer := range answers {
			upid := c.Data(receive(t, r, answer))
			require.Equal(t, "OK", c.Wait(upid))
			if task, real := r.Sim.Task(upid); real {
				require.Equal(t, 200+i, task.VMID)
			}
		}
		require.Equal(t, len(storages), r.Sim.Count(pvesim.RouteClone))
	})
}

func TestLostReplyOfACloneThatFailsGivesItsError(t *testing.T) {
	t.Parallel()
	r := lossyRig(t, false)
	r.Sim.Inject(pvesim.RouteClone, 1, pvesim.LoseReplyEOF)
	r.Sim.FailCopies(1)
	c := r.Root(rig.Terraform)
	require.Contains(t, c.Run(c.Clone(200, "")), "clone failed")
	require.Equal(t, 1, r.Sim.Count(pvesim.RouteClone))
}

func TestRequestThatArrivesAfterItWasResentStillSucceeds(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	onBothReleases(t, func(t *testing.T, r *rig.Rig) {
		c := r.Root(rig.Terraform)
		r.Sim.Inject(pvesim.RouteClone, 1, pvesim.Drop596)
		resent := trapRequest(t, r, pvesim.Pass, cloneOf(200))
		answer := cloneLater(r.Ctx, c, 200, "&name=late")
		receive(t, r, resent.caught)
		direct := c.At(r.Sim.URL())
		require.Equal(t, "OK", direct.Run(direct.Clone(200, "&name=late")), "the first request, at last")
		resent.release()
		require.Equal(t, "OK", c.Run(receive(t, r, answer)))
		require.Len(t, r.Sim.Tasks("qmclone"), 1)
	})
}

func TestLostReplyNeverPassesOffAnothersGuest(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	onBothReleases(t, func(t *testing.T, r *rig.Rig) {
		c := r.Root(rig.Terraform)
		lost := trapRequest(t, r, pvesim.Drop596, cloneOf(200))
		answer := cloneLater(r.Ctx, c, 200, "&name=web")
		receive(t, r, lost.caught)
		other := r.Caller(r.Sim.AddToken("root@pam!other", false), rig.Terraform).At(r.Sim.URL())
		require.Equal(t, "OK", other.Run(other.Clone(200, "&name=web")))
		lost.release()
		requireRefusal(t, receive(t, r, answer), http.StatusBadRequest, "someone took the ID without going through pvegate")
	})
}

func TestLostReplyNeverPassesOffAnOlderVolume(t *testing.T) {
	t.Parallel()
	r := lossyRig(t, false)
	c := r.Root(rig.Terraform)
	c.Data(c.Do(http.MethodPost, allocatePath, allocateForm))
	r.Sim.Inject(routeAllocate, 1, pvesim.LoseReplyEOF)
	requireRefusal(t, c.Do(http.MethodPost, allocatePath, allocateForm), http.StatusInternalServerError, "outcome unknown")
}

func TestLostReplyNeverPassesOffAnotherJobsTask(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := lossyRig(t, false)
	r.Sim.AddGuest(pvesim.Guest{VMID: 301, Config: map[string]string{"scsi0": "local-lvm:1", "scsi1": "local-lvm:1"}})
	const path, first, second = "nodes/pve1/qemu/301/move_disk", "disk=scsi0&storage=local", "disk=scsi1&storage=local"
	c := r.Root(rig.Terraform)
	r.Sim.Inject("POST /nodes/{node}/qemu/{vmid}/move_disk", 1, pvesim.Drop596)
	requireRefusal(t, c.Do(http.MethodPost, path, first), http.StatusInternalServerError, "outcome unknown")

	neverRuns := trapRequest(t, r, pvesim.Drop596, func(req pvesim.Request) bool { return req.Params["disk"] == "scsi1" })
	answer := make(chan *pve.Reply, 1)
	go func() { answer <- c.Do(http.MethodPost, path, second) }()
	receive(t, r, neverRuns.caught)
	direct := c.At(r.Sim.URL())
	require.Equal(t, "OK", direct.Run(direct.Do(http.MethodPost, path, first)), "the first request, at last")
	neverRuns.release()
	requireRefusal(t, receive(t, r, answer), http.StatusInternalServerError, "cannot be told from another request's")
}

func TestFailedPollsDoNotFailAJob(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := lossyRig(t, false)
	var polls atomic.Int32
	r.Sim.OnRequest(func(req pvesim.Request) pvesim.Fault {
		if req.Is(pvesim.RouteTaskLog) && polls.Add(1) <= 12 {
			return []pvesim.Fault{pvesim.Drop, pvesim.Drop596, {Status: 500, Reason: "busy"}}[polls.Load()%3]
		}
		return pvesim.Pass
	})
	c := r.Root(rig.Terraform)
	require.Equal(t, "OK", c.Run(c.Clone(200, "")))
	require.Greater(t, int(polls.Load()), 12)
	require.Equal(t, 1, r.Sim.Count(pvesim.RouteClone))
}

func TestRepeatOfAnUnansweredRequestGetsTheFirstTask(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	rig.OnBothStores(t, rig.Options{}, func(t *testing.T, r *rig.Rig) {
		c := r.Root(rig.Terraform)
		slow := trapRequest(t, r, pvesim.Pass, cloneOf(200))
		impatient, hangUp := context.WithCancel(r.Ctx)
		first := cloneLater(impatient, c, 200, "&name=web")
		receive(t, r, slow.caught)
		hangUp()
		require.Nil(t, <-first)
		r.Await("the client is known to have gone", func(v core.View) bool { return v.Locks().Claim(200).Reply.Unanswered })
		slow.release()
		r.AwaitIdle()

		c = c.At(r.URL(1))
		requireRefusal(t, c.Clone(200, "&name=other"), http.StatusBadRequest, "already exists")
		require.Equal(t, r.Sim.Tasks("qmclone")[0].UPID, c.Data(c.Clone(200, "&name=web")))
		requireRefusal(t, c.Clone(200, "&name=web"), http.StatusBadRequest, "already exists")
		require.Equal(t, 1, r.Sim.Count(pvesim.RouteClone))
	})
}
