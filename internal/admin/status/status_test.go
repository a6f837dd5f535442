package status

import (
	"encoding/json"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/core/pace"
	"github.com/pvegate/pvegate/internal/core/record"
)

var (
	now = time.Unix(1e9, 0)
	lvm = job.Lane{Node: "pve1", Storage: "lvm"}
)

// queued has n clones behind one that is half done after 30 s, on a lane that takes one at a time.
func queued(n int, name string) core.View { return scene(n, name, 0, 50) }

// scene is queued some time later, when the running copy has just reported a percentage.
func scene(n int, name string, later time.Duration, percent float64) core.View {
	state, policy := core.NewState(), limits.Default()
	policy.Copies = map[string]int{"lvm": 1}
	state.Put("pace/pve1/lvm", &record.Record{Value: &pace.Pace{Lane: lvm, Times: pace.Times{Allocation: time.Second}, Cap: 1}})
	for i := range n + 1 {
		j := job.Job{ID: strconv.Itoa(i), State: job.Queued, Steps: []job.Step{{Class: job.Bulk}}}
		j.Asked = job.Request{Kind: "qemu-clone", Caller: "a@pve", Node: "pve1", VMID: 100 + i, Name: name}
		j.Asked.At, j.Waiting.Since = now.Add(time.Duration(i)-time.Minute), now.Add(-time.Minute)
		j.Take(job.GuestLock(j.Asked.VMID), job.Exclusive)
		j.Take(job.StorageLock(lvm), job.Shared)
		j.Take(job.CopyLock(lvm), job.Shared)
		if i == 0 {
			j.State, j.Attempt.Sent, j.Attempt.Percent, j.Waiting.Before = job.Running, now.Add(-30*time.Second), percent, 30*time.Second
			j.Attempt.Phase, j.Attempt.PhaseSince = job.Copying, j.Attempt.Sent
		}
		state.Put(core.JobKey(j.ID), &record.Record{Value: &j, Written: now.Add(later)})
	}
	return state.At(now.Add(later), &policy)
}

func TestQueuedJobsHaveAPlaceAReasonAndALikelyWait(t *testing.T) {
	s := Source{}.of(queued(50, "vm"), Operator, 3)
	require.Equal(t, Counts{Running: 1, Backlog: Backlog{Queued: 50, EmptyInSeconds: 30 + 49*60}, LongestWaitSeconds: 60}, s.Counts)
	require.Equal(t, s.Counts.Backlog, s.Lanes[0].Backlog)
	require.Len(t, s.Jobs, 4)
	require.Equal(t, []float64{30, 30, 50}, []float64{s.Jobs[0].WaitSeconds, s.Jobs[0].RunSeconds, s.Jobs[0].Percent})
	for i, j := range s.Jobs[1:] {
		require.Equal(t, i+1, j.Position)
		require.Equal(t, "waiting for a copy to end on pve1/lvm, behind qemu-clone 100", j.Activity)
		require.Equal(t, &Wait{Lock: "copy/pve1/lvm", Holders: []string{"job 0 (qemu-clone)"}}, j.WaitsFor)
		require.EqualValues(t, 30+60*i, j.StartsInSeconds)
		require.Equal(t, j.StartsInSeconds, j.LikelyWaitSeconds)
	}
	require.Contains(t, s.Text(), "copying 50%")
	require.Contains(t, s.Text(), "empty in: ~49m30s")
	require.Contains(t, s.Text(), "and 47 more")
}

func TestAWaitCountsDownOrIsNotTold(t *testing.T) {
	// watch returns the last job's likely wait for each of 25 seconds.
	watch := func(percent func(second float64) float64) (waits []float64) {
		source := Source{Countdown: new(Countdown)}
		for second := range 25 {
			waits = append(waits, source.of(scene(2, "vm", time.Duration(second)*time.Second, percent(float64(second))), Operator, 3).Counts.EmptyInSeconds)
		}
		return waits
	}
	for second, wait := range watch(func(second float64) float64 { return (30 + second) * 100 / 60 }) {
		require.InDelta(t, 90-second, wait, 0.01, "a steady copy")
	}

	slowed := watch(func(second float64) float64 { return 50 + second/10 })
	require.Zero(t, slowed[24], "a copy that has all but stopped")
	for i, wait := range slowed[1:] {
		require.True(t, wait == 0 || wait < slowed[i], "%v", slowed)
	}

	silent := queued(2, "vm")
	silent.Now = now.Add(time.Minute)
	for why, v := range map[string]core.View{"a copy that is overdue": silent, "nothing has been timed": scene(2, "vm", 0, 0)} {
		s := Source{}.of(v, Operator, 3)
		require.Zero(t, s.Jobs[1].StartsInSeconds, why)
		require.NotZero(t, s.Jobs[1].LikelyWaitSeconds, why)
		require.Contains(t, s.Text(), "empty in: cannot tell", why)
	}
}

func TestAWaitFollowsTheGuest(t *testing.T) {
	v := queued(2, "vm")
	tx := v.Begin("here")
	start := job.Job{ID: "start", Steps: []job.Step{{Class: job.Short}}}
	start.Asked = job.Request{Kind: "qemu-start", Caller: "a@pve", Node: "pve1", VMID: 101, At: now}
	start.Take(job.GuestLock(101), job.Exclusive)
	_, err := tx.Admit(core.Application{Job: start})
	require.NoError(t, err)
	require.EqualValues(t, 90, startsIn(v, "start"), "when its guest's clone has ended")

	v.Policy.Copies["lvm"] = 3
	require.EqualValues(t, 60, startsIn(v, "start"), "that clone starts at once, and is timed by the copy beside it")
}

func TestAWaitForAGuestIsNotToldWhileItsCloneHasStepsToCome(t *testing.T) {
	for name, c := range map[string]struct {
		later job.Step
		want  float64
	}{"a migration": {job.Step{Kind: "qemu-migrate"}, 0}, "only an undo": {job.Step{Kind: "qemu-destroy", Undo: true}, 30}} {
		v := queued(1, "vm")
		v.Job("0").Steps = append(v.Job("0").Steps, c.later)
		start := job.Job{ID: "start", Steps: []job.Step{{Class: job.Short}}}
		start.Asked = job.Request{Kind: "qemu-start", Caller: "a@pve", Node: "pve1", VMID: 100, At: now}
		start.Take(job.GuestLock(100), job.Exclusive)
		_, err := v.Begin("here").Admit(core.Application{Job: start})
		require.NoError(t, err)
		require.Equal(t, c.want, startsIn(v, "start"), name)
		require.EqualValues(t, 30, startsIn(v, "1"), "the storage is free once the first step has ended")
	}
}

func TestAMigrationIsNotTimedByTheClonesOnItsStorage(t *testing.T) {
	v := queued(2, "vm")
	second := v.Job("2")
	second.Steps, second.At = append(second.Steps, second.Steps[0]), 1
	require.NotZero(t, startsIn(v, "2"))
	second.Steps[1].Kind = "qemu-migrate"
	require.Zero(t, startsIn(v, "2"))
}

func startsIn(v core.View, id string) float64 {
	jobs := Source{}.of(v, Operator, 9).Jobs
	return jobs[slices.IndexFunc(jobs, func(j Job) bool { return j.ID == id })].StartsInSeconds
}

func TestNamesCannotSteerTheTerminal(t *testing.T) {
	const name = "a\x1b[2J\tb\nc"
	s := Source{}.of(queued(1, name), Operator, 3)
	s.Findings = []Finding{{Title: name, Cause: name, Cure: name}}
	require.NotRegexp(t, "[\x1b\t]", s.Text())
	require.Contains(t, s.Text(), `a\x1b[2J\tb\nc`)
}

func BenchmarkStatusOfTenThousandJobs(b *testing.B) {
	v := queued(10_000, "vm")
	for b.Loop() {
		body, err := json.Marshal(Source{}.of(v, Operator, 24))
		require.NoError(b, err)
		b.ReportMetric(float64(len(body)), "bytes/answer")
	}
}

func TestANodeWithoutQuorumIsMarked(t *testing.T) {
	s := Status{Upstreams: []Upstream{{Node: "pve1", Healthy: true, NoQuorum: true}, {Node: "pve2", Healthy: true}}}
	require.Contains(t, s.Text(), "pve1 up, but has NO QUORUM\n")
	require.Contains(t, s.Text(), "pve2 up\n")
}
