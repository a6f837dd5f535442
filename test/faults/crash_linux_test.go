package faults

import (
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// One kill catches a job in each step of its life. The binary has its default times.
func TestKillAtEveryStepOfAJob(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const done, running, heard, unheard, queued, unpromised, unanswered, retrying, doomed = 200, 201, 202, 203, 204, 205, 206, 207, 300
	for name, replicas := range map[string]int{"restart on the embedded store": 0, "another replica on Redis": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := realFleet(t, rig.Options{Replicas: min(replicas, 1), Sim: withStorages("copying", "heard", "unheard", "unanswered", "busy")})
			f.Sim.AddGuest(pvesim.Guest{VMID: doomed, Config: map[string]string{"scsi0": "local:1"}})
			victim := f.serve()
			var heir *process
			if replicas > 1 {
				heir = f.serve()
			}
			capmox, terraform := f.Root(rig.Capmox).At(victim.URL), f.Root(rig.Terraform).At(victim.URL)
			tasks := map[int]string{}

			slow := trapRequest(t, f.Rig, pvesim.Pass, cloneOf(done))
			tasks[done] = issued(t, capmox, capmox.Clone(done, ""))
			slow.release()
			require.Equal(t, "OK", capmox.Wait(tasks[done]))

			finishCopy := f.Sim.HoldCopies("copying")
			tasks[running] = terraform.Data(terraform.Clone(running, "&storage=copying"))
			traps := []*trap{
				trapRequest(t, f.Rig, pvesim.Pass, cloneOf(heard)),
				trapRequest(t, f.Rig, pvesim.Drop, cloneOf(unheard)),
				trapRequest(t, f.Rig, pvesim.Pass, cloneOf(unanswered)),
				trapRequest(t, f.Rig, pvesim.Pass, func(r pvesim.Request) bool { return r.Is(pvesim.RouteDestroy) }),
			}
			cut := cloneLater(f.Ctx, terraform, unanswered, "&storage=unanswered")
			tasks[unheard] = issued(t, capmox, capmox.Clone(unheard, "&storage=unheard"))
			tasks[doomed] = issued(t, capmox, capmox.Destroy(doomed))
			tasks[heard] = issued(t, capmox, capmox.Clone(heard, "&storage=heard"))
			for _, tr := range traps {
				receive(t, f.Rig, tr.caught)
			}
			tasks[queued] = issued(t, capmox, capmox.Clone(queued, "&storage=heard"))
			dropped := cloneLater(f.Ctx, terraform, unpromised, "&storage=heard")
			victim.await(`"queued"`, 8)
			f.Sim.TimeOutAllocations("busy", 1)
			tasks[retrying] = terraform.Data(terraform.Clone(retrying, "&storage=busy"))
			victim.await(`"requeued"`, 1)

			victim.kill()
			killed := time.Now()
			require.Nil(t, <-cut)
			require.Nil(t, <-dropped)
			for _, tr := range traps {
				tr.release()
			}
			finishCopy()
			if heir == nil {
				heir = f.serve()
			}

			capmox, terraform = capmox.At(heir.URL), terraform.At(heir.URL)
			tasks[unanswered] = terraform.Data(terraform.Clone(unanswered, "&storage=unanswered"))
			for _, vmid := range []int{done, running, heard, queued, unanswered, retrying, doomed} {
				require.Equal(t, "OK", capmox.Wait(tasks[vmid]), "guest %d", vmid)
			}
			carriedOn := time.Since(killed)
			require.Less(t, carriedOn, 15*time.Second)
			require.Equal(t, "OK", capmox.Wait(tasks[unheard]))
			t.Logf("carried on after %s, and had resent the request that never arrived after %s", carriedOn, time.Since(killed))

			for _, vmid := range []int{done, running, heard, unheard, queued, unanswered} {
				require.Equal(t, []string{"OK"}, tasksOn(f.Rig, "qmclone", vmid), "guest %d", vmid)
			}
			require.Equal(t, []string{"OK"}, tasksOn(f.Rig, "qmdestroy", doomed))
			require.Len(t, tasksOn(f.Rig, "qmclone", retrying), 2)
			require.Empty(t, tasksOn(f.Rig, "qmclone", unpromised))
			require.Equal(t, 9, f.Sim.Count(pvesim.RouteClone), "seven clones, one resent and one retried")
			require.Empty(t, f.Sim.Orphans())
			require.Equal(t, "OK", terraform.Run(terraform.Clone(unpromised, "&storage=heard")), "the dropped job's ID and lane are free")
		})
	}
}

func TestPausedHolderChangesNothingWhenItWakes(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const running, sending, held, doomed = 200, 201, 202, 300
	f := briskFleet(t, rig.Options{Replicas: 1, Sim: withStorages("copying")})
	f.Sim.AddGuest(pvesim.Guest{VMID: doomed, Config: map[string]string{"scsi0": "local:1", "smbios1": "uuid=1"}})
	sleeper, heir := f.serve(), f.serve()
	capmox, terraform := f.Root(rig.Capmox).At(sleeper.URL), f.Root(rig.Terraform).At(sleeper.URL)

	finishCopy := f.Sim.HoldCopies("copying")
	first := terraform.Data(terraform.Clone(running, "&storage=copying"))
	reply := trapRequest(t, f.Rig, pvesim.Pass, cloneOf(sending))
	second := issued(t, capmox, capmox.Clone(sending, ""))
	// A destroy reads the guest when it is planned, and again as its last step before it is sent.
	var reads atomic.Int32
	lastLook := trapRequest(t, f.Rig, pvesim.Pass, func(r pvesim.Request) bool {
		return r.Is(pvesim.RouteConfig) && r.VMID == doomed && reads.Add(1) == 2
	})
	destroy := issued(t, capmox, capmox.Destroy(doomed))
	waiting := cloneLater(f.Ctx, terraform, held, "")
	receive(t, f.Rig, reply.caught)
	receive(t, f.Rig, lastLook.caught)
	sleeper.await(`"queued"`, 4)

	sleeper.signal(syscall.SIGSTOP)
	heir.await(`"taken-over"`, 1)
	reply.release()
	lastLook.release()
	finishCopy()
	elsewhere := capmox.At(heir.URL)
	require.Equal(t, "OK", elsewhere.Wait(first))
	require.Equal(t, "OK", elsewhere.Wait(second))
	require.Contains(t, elsewhere.Wait(destroy), "outcome unknown")

	asleep := len(sleeper.log())
	sleeper.signal(syscall.SIGCONT)
	requireRefusal(t, receive(t, f.Rig, waiting), http.StatusInternalServerError, "the replica that held its client went silent")
	require.Equal(t, "OK", capmox.Wait(second))
	require.Equal(t, "OK", terraform.Run(terraform.Clone(400, "")), "the replica works again")

	for _, vmid := range []string{"200", "201", "202", "300"} {
		require.NotRegexp(t, `"level":"\w+","caller":.*"vmid":`+vmid, sleeper.log()[asleep:], "it decided something about an old job")
	}
	require.Contains(t, capmox.Wait(destroy), "outcome unknown")
	require.Zero(t, f.Sim.Count(pvesim.RouteDestroy))
	require.Equal(t, 3, f.Sim.Count(pvesim.RouteClone))
}

func TestPausedReplicaGivesItsClientTheResultThatAnotherFound(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	f := briskFleet(t, rig.Options{Replicas: 1})
	f.Sim.AddGuest(pvesim.Guest{VMID: 300})
	sleeper, heir := f.serve(), f.serve()
	write := trapRequest(t, f.Rig, pvesim.LoseReplyEOF, func(r pvesim.Request) bool { return r.Is(pvesim.RoutePutConfig) })
	answer := make(chan string, 1)
	go func() {
		answer <- f.Root(rig.Terraform).At(sleeper.URL).Do(http.MethodPut, "nodes/pve1/qemu/300/config", "scsi1=local-lvm:1").Error()
	}()
	receive(t, f.Rig, write.caught)
	sleeper.signal(syscall.SIGSTOP)
	heir.await(`"taken-over"`, 1)
	write.release()
	heir.await(`"done"`, 1)
	sleeper.signal(syscall.SIGCONT)
	require.Equal(t, "200 OK", receive(t, f.Rig, answer))
}
