package status

import (
	"encoding/json"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
)

var (
	now = time.Unix(1e9, 0)
	lvm = core.Lane{Node: "pve1", Storage: "lvm"}
)

// queued has n clones behind one that is half done after 30 s, on a lane that takes one at a time.
func queued(n int, name string) core.View {
	state, policy := core.NewState(), core.DefaultPolicy()
	policy.Copies = map[string]int{"lvm": 1}
	for i := range n + 1 {
		j := core.Job{ID: strconv.Itoa(i), State: core.Queued}
		j.Request = core.Request{Kind: "qemu-clone", Caller: "a@pve", Node: "pve1", VMID: 100 + i, Name: name, Class: core.Bulk}
		j.Created, j.QueuedAt = now.Add(time.Duration(i)-time.Minute), now.Add(-time.Minute)
		j.Take(core.StorageLock(lvm), false)
		j.Take(core.CopyLock(lvm), false)
		if i == 0 {
			j.State, j.Sent, j.Percent, j.Waited = core.Running, now.Add(-30*time.Second), 50, 30*time.Second
		}
		state.Set(core.JobKey(j.ID), &core.Record{Job: &j})
	}
	return state.At(now, &policy)
}

func TestQueuedJobsHaveAPlaceAReasonAndALikelyWait(t *testing.T) {
	s := Of(queued(50, "vm"), Operator, 3)
	require.Equal(t, Counts{Running: 1, Queued: 50, LongestWaitSeconds: 60}, s.Counts)
	require.Len(t, s.Jobs, 4)
	require.Equal(t, []float64{30, 30, 50}, []float64{s.Jobs[0].WaitSeconds, s.Jobs[0].RunSeconds, s.Jobs[0].Percent})
	for i, j := range s.Jobs[1:] {
		require.Equal(t, i+1, j.Position)
		require.Equal(t, "waiting for a copy to end", j.Activity)
		require.Equal(t, &Wait{Lock: "copy/pve1/lvm", Holders: []string{"job 0 (qemu-clone)"}}, j.WaitsFor)
		require.EqualValues(t, 30+60*i, j.LikelyWaitSeconds)
	}
	require.Contains(t, s.Text(), "copying 50%")
	require.Contains(t, s.Text(), "and 47 more")
}

func TestNamesCannotSteerTheTerminal(t *testing.T) {
	const name = "a\x1b[2J\tb\nc"
	s := Of(queued(1, name), Operator, 3)
	s.Findings = []Finding{{Title: name, Cause: name, Cure: name}}
	require.NotRegexp(t, "[\x1b\t]", s.Text())
	require.Contains(t, s.Text(), `a\x1b[2J\tb\nc`)
}

func BenchmarkStatusOfTenThousandJobs(b *testing.B) {
	v := queued(10_000, "vm")
	for b.Loop() {
		body, err := json.Marshal(Of(v, Operator, 24))
		require.NoError(b, err)
		b.ReportMetric(float64(len(body)), "bytes/answer")
	}
}

func TestANodeWithoutQuorumIsMarked(t *testing.T) {
	s := Status{Upstreams: []Upstream{{Node: "pve1", Healthy: true, NoQuorum: true}, {Node: "pve2", Healthy: true}}}
	require.Contains(t, s.Text(), "pve1 up, but has NO QUORUM\n")
	require.Contains(t, s.Text(), "pve2 up\n")
}
