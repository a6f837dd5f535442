package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// sharedLane takes one turn at a time, so what starts on it is certain.
var sharedLane = job.Lane{Storage: "shared"}

// turnRig answers at once with a task ID, and never ends a turn for its length unless tune says so.
func turnRig(sim pvesim.Config, yaml string, tune ...func(*limits.Policy)) rig.Options {
	return rig.Options{Sim: sim, YAML: yaml + "callers:\n  root@pam:\n    answer-after: 1ms\n", Tune: func(p *limits.Policy) {
		p.Turn = p.QueueWait
		for _, change := range tune {
			change(p)
		}
	}}
}

// queueOnShared asks each replica in turn for a clone onto the shared storage.
func queueOnShared(r *rig.Rig, c rig.Caller, firstID, n int) (upids []string) {
	for i := range n {
		upids = append(upids, c.Data(c.At(r.URL(i)).Clone(firstID+i, "&storage=shared")))
	}
	return upids
}

func requireAllOK(t *testing.T, c rig.Caller, upids []string) {
	t.Helper()
	for _, upid := range upids {
		require.Equal(t, "OK", c.Wait(upid))
	}
}

// load counts the jobs that have the shared storage's locks.
type load struct{ Turns, Copies int }

func loadOf(v core.View) load {
	return load{len(v.Table().Holding(job.StorageLock(sharedLane))), len(v.Table().Holding(job.CopyLock(sharedLane)))}
}

// requireLoad waits for a load, and shows that the lane then starts no more.
func requireLoad(t *testing.T, r *rig.Rig, want load) {
	t.Helper()
	r.Await(fmt.Sprintf("the lane carries %+v", want), func(v core.View) bool { return loadOf(v) == want })
	var got load
	for range 2 {
		require.NoError(t, r.Gates[0].Ledger.Do(r.Ctx, func(tx *core.Tx) { tx.Schedule(true); got = loadOf(tx.View) }))
	}
	require.Equal(t, want, got)
}

func awaitLogged(r *rig.Rig, vmid int, line string) {
	r.Await("the log has "+line, func(v core.View) bool {
		return v.Locks().Claim(vmid) != nil && slices.Contains(v.Locks().Claim(vmid).Log, line)
	})
}

func TestATurnEndsWhenCopyingBegins(t *testing.T) {
	t.Parallel()
	for name, old := range map[string]bool{"new log": false, "old log": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.OnBothStores(t, turnRig(pvesim.Config{Old: old}, ""), func(t *testing.T, r *rig.Rig) {
				allocate, copyDisks, c := r.Sim.HoldAllocations(""), r.Sim.HoldCopies(""), r.Root(rig.Capmox)
				upids := queueOnShared(r, c, 200, 5)
				requireLoad(t, r, load{Turns: 1, Copies: 1})

				allocate()
				r.AwaitSim("all five copy at once", func() bool { return r.Sim.StorageStats("", "shared").Copies == 5 })
				require.Zero(t, r.Sim.StorageStats("", "shared").PeakWaiters, "none met the lock")
				copyDisks()
				requireAllOK(t, c, upids)
			})
		})
	}
}

func TestLinkedClonesAndTinyDisksKeepTheTurn(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, old := range map[string]bool{"new log": false, "old log": true} {
		for _, full := range []int{0, 1} {
			t.Run(fmt.Sprintf("%s, full=%d", name, full), func(t *testing.T) {
				t.Parallel()
				timings := pvesim.Fast()
				timings.Allocate = 60 * time.Millisecond // Long enough for a poll to fall between two disks.
				r := rig.Start(t, turnRig(pvesim.Config{Old: old, Timings: timings}, ""))
				r.Sim.AddGuest(pvesim.Guest{VMID: 9001, Template: true, Config: map[string]string{
					"efidisk0": "shared:1", "ide2": "shared:cloudinit", "tpmstate0": "shared:1", "virtio0": "shared:1",
				}})
				c := r.Root(rig.Capmox)
				var upids []string
				for id := 200; id < 204; id++ {
					upids = append(upids, c.Data(c.Do(http.MethodPost, "nodes/pve1/qemu/9001/clone", fmt.Sprintf("newid=%d&full=%d", id, full))))
				}
				requireAllOK(t, c, upids)
				stats := r.Sim.StorageStats("", "shared")
				require.Equal(t, 16, stats.Allocations)
				require.Zero(t, stats.PeakWaiters, "none met the lock")
			})
		}
	}
}

func TestATurnResumesForASecondDisk(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, turnRig(pvesim.Config{}, ""))
	r.Sim.AddGuest(pvesim.Guest{VMID: 9001, Template: true, Config: map[string]string{"scsi0": "shared:1", "scsi1": "shared:1"}})
	copyDisks, c := r.Sim.HoldCopies(""), r.Root(rig.Capmox)
	upids := []string{c.Data(c.Do(http.MethodPost, "nodes/pve1/qemu/9001/clone", "newid=200&full=1"))}
	requireLoad(t, r, load{Copies: 1})

	allocate := r.Sim.HoldAllocations("")
	copyDisks()
	awaitLogged(r, 200, "create full clone of drive scsi1 (shared:base-9001-disk-1)")
	upids = append(upids, queueOnShared(r, c, 201, 1)...)
	requireLoad(t, r, load{Turns: 1, Copies: 1})
	allocate()
	requireAllOK(t, c, upids)
}

func TestAPinnedCapHolds(t *testing.T) {
	t.Parallel()
	for _, pinned := range []int{1, 3} {
		t.Run(fmt.Sprint(pinned), func(t *testing.T) {
			t.Parallel()
			rig.OnBothStores(t, turnRig(pvesim.Config{}, fmt.Sprintf("copies:\n  shared: %d\n", pinned)), func(t *testing.T, r *rig.Rig) {
				copyDisks, c := r.Sim.HoldCopies(""), r.Root(rig.Capmox)
				upids := queueOnShared(r, c, 200, 6)
				requireLoad(t, r, load{Copies: pinned})
				r.AwaitSim("they copy", func() bool { return r.Sim.StorageStats("", "shared").Copies == pinned })
				copyDisks()
				requireAllOK(t, c, upids)
				require.Equal(t, pinned, r.Sim.StorageStats("", "shared").PeakCopies)
			})
		})
	}
}

func TestTheCapFallsWhenCopiesGetInTheWay(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, c := range map[string]struct {
		hinder func(*pvesim.Sim)
		cap    int
		load   load
	}{
		"a lock timeout": {func(sim *pvesim.Sim) { sim.TimeOutAllocations("shared", 1) }, 4, load{Copies: 7}},
		"slow allocation": {func(sim *pvesim.Sim) {
			sim.UpdateStorage("shared", func(s *pvesim.Storage) { s.CopySlowdown = 750 }) // Past half the timeout.
		}, 6, load{Copies: 8}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, turnRig(pvesim.Config{}, ""))
			copyDisks, root := r.Sim.HoldCopies(""), r.Root(rig.Capmox)
			upids := queueOnShared(r, root, 200, 7)
			requireLoad(t, r, load{Copies: 7})

			c.hinder(r.Sim)
			upids = append(upids, queueOnShared(r, root, 210, 3)...)
			require.Equal(t, fmt.Sprintf("shared now takes %d copies at once", c.cap), r.AwaitEvents(event.CapChanged, 1)[0].Detail)
			requireLoad(t, r, c.load)

			r.Sim.UpdateStorage("shared", func(s *pvesim.Storage) { s.CopySlowdown = 0 })
			copyDisks()
			requireAllOK(t, root, upids)
			r.Await("the cap has risen", func(v core.View) bool { return v.Pace().Cap(sharedLane) > c.cap })
		})
	}
}

func TestOneCloneIsNotStarvedByAnotherCallersBatch(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	rig.OnBothStores(t, turnRig(pvesim.Config{}, ""), func(t *testing.T, r *rig.Rig) {
		allocate, other := r.Sim.HoldAllocations(""), r.Caller(r.Sim.AddToken("root@pam!other", false), rig.Capmox)
		queueOnShared(r, r.Root(rig.Capmox), 200, 30)
		upids := queueOnShared(r, other, 500, 1)
		allocate()
		requireAllOK(t, other, upids)
		var order []int
		for _, task := range r.Sim.Tasks("qmclone")[:2] {
			order = append(order, task.VMID)
		}
		require.Equal(t, []int{200, 500}, order)
	})
}

func TestPollersCostProxmoxNothing(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	rig.OnBothStores(t, rig.Options{}, func(t *testing.T, r *rig.Rig) {
		// With pvegate's own poll stuck, any request that arrives is a poller's.
		var stuck, others atomic.Int64
		resume := make(chan struct{})
		defer close(resume)
		r.Sim.OnRequest(func(req pvesim.Request) pvesim.Fault {
			if req.Is(pvesim.RouteTaskLog) && stuck.CompareAndSwap(0, 1) {
				<-resume
			} else if req.Is(pvesim.RouteTaskLog) || req.Is(pvesim.RouteTaskStatus) {
				others.Add(1)
			}
			return pvesim.Pass
		})
		c := r.Root(rig.Terraform)
		upid := c.Data(c.Clone(200, ""))
		r.AwaitSim("pvegate polls", func() bool { return r.Sim.Count(pvesim.RouteTaskLog) > 0 })
		before := r.Sim.Stats().Total()
		require.Empty(t, parallel(10, func(i int) error {
			for range 10 {
				for _, what := range []string{"/status", "/log"} {
					if reply := c.At(r.URL(i)).Get(rig.TaskPath(upid) + what); !reply.OK() {
						return reply
					}
				}
			}
			return nil
		}))
		require.Zero(t, others.Load())
		require.LessOrEqual(t, r.Sim.Stats().Total()-before, 2*len(r.Gates), "each replica may check the token")
	})
}

func TestPollingBacksOffDuringACopy(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := rig.Start(t, turnRig(pvesim.Config{}, ""))
	copyDisks, c := r.Sim.HoldCopies(""), r.Root(rig.Capmox)
	upids := queueOnShared(r, c, 200, 1)
	requireLoad(t, r, load{Copies: 1})

	r.AwaitSim("the copy's opening has been timed", func() bool { return r.Sim.Count(pvesim.RouteTaskLog) >= 16 })
	// At the pace of a turn, these polls would take under 0.5 s. A busy machine only makes them slower.
	began, before := time.Now(), r.Sim.Count(pvesim.RouteTaskLog)
	r.AwaitSim("twelve more polls", func() bool { return r.Sim.Count(pvesim.RouteTaskLog) >= before+12 })
	require.Greater(t, time.Since(began), time.Second)
	copyDisks()
	requireAllOK(t, c, upids)
}
