package faults

import (
	"fmt"
	"net/http"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

const growthJobs, growthWorkers = 10_000, 50

// mill makes and destroys guests under new IDs. Reservations and holds last only a second.
type mill struct {
	*rig.Rig
	t    testing.TB
	made int
}

func newMill(t testing.TB) *mill {
	timings := pvesim.Fast()
	timings.TaskStart = 0
	r := rig.Start(t, rig.Options{Quiet: true, Patience: 20 * time.Minute, Sim: pvesim.Config{Timings: timings, KeepTasks: 500}, Tune: func(p *limits.Policy) {
		p.CheckFor, p.CreatedFor, p.DestroyedFor = time.Second, time.Second, time.Second
	}})
	return &mill{Rig: r, t: t}
}

func (m *mill) run(jobs int) {
	c := m.Root(rig.Terraform)
	defer c.HTTP.CloseIdleConnections()
	c.HTTP.Transport.(*http.Transport).MaxIdleConnsPerHost = growthWorkers
	succeeds := func(reply *pve.Reply) bool {
		task, err := pve.Decode[string](reply)
		if !assert.NoError(m.t, err) {
			return false
		}
		var job *job.Job
		id := store.Read(m.Gates[0].Ledger, func(v core.View) string { return v.JobByTask(task.Data).ID })
		err = m.Gates[0].Ledger.Await(m.Ctx, core.JobKey(id), func(v core.View) bool { job = v.Job(id); return job.Finished() })
		return assert.NoError(m.t, err) && assert.Equal(m.t, "OK", job.End.Exit)
	}
	var workers sync.WaitGroup
	for w := range growthWorkers {
		workers.Go(func() {
			for n := w; n < jobs/2; n += growthWorkers {
				vmid := 10_000 + m.made + n
				if !succeeds(c.Do(http.MethodPost, "nodes/pve1/qemu", fmt.Sprint("vmid=", vmid))) || !succeeds(c.Destroy(vmid)) {
					return
				}
			}
		})
	}
	workers.Wait()
	m.made += jobs / 2
}

// rest waits until all that has a time limit has expired.
func (m *mill) rest() {
	m.Await("old jobs and holds are forgotten", func(v core.View) bool {
		n := 0
		for range v.Jobs() {
			n++
		}
		for range v.IDs().Holds() {
			return false
		}
		return n <= v.Policy.Recent
	})
}

// This test counts the process's goroutines, so it runs alone.
func TestTenThousandJobsLeaveNothingBehind(t *testing.T) {
	testenv.Slow(t)
	m := newMill(t)
	idle := runtime.NumGoroutine()
	m.run(growthJobs)
	m.rest()
	// A health check has a connection open now and then.
	require.Eventually(t, func() bool { return runtime.NumGoroutine() <= idle+5 }, time.Minute, rig.PollEvery)

	m.Gates[0].Close()
	records := liveRecords(t, m.Rig)
	require.Less(t, len(records), limits.Default().Recent+20)
	for _, record := range records {
		require.True(t, core.JobIn(&record) == nil || core.JobIn(&record).Step().Sealed == nil, "an ended job still has its credential")
	}
}

// BenchmarkHeapOverJobs reports the live heap at rest, the simulator's included:
// after 20,000 jobs, which fill every bounded list, and after b.N times 10,000 more.
func BenchmarkHeapOverJobs(b *testing.B) {
	m := newMill(b)
	heapAfter := func(jobs int) float64 {
		m.run(jobs)
		m.rest()
		m.AwaitSim("connections are closed", func() bool { return m.Sim.Stats().OpenConnections <= 1 })
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // The second empties the pools.
		runtime.ReadMemStats(&stats)
		heap := float64(stats.HeapAlloc) / (1 << 20)
		b.Logf("%.1f MiB after %d jobs", heap, 2*m.made)
		return heap
	}
	before := heapAfter(2 * growthJobs)
	var after float64
	for b.Loop() {
		after = heapAfter(growthJobs)
	}
	b.ReportMetric(before, "MiB-before")
	b.ReportMetric(after, "MiB-after")
}
