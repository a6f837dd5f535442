package status

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/core/record"
)

func TestDrainNamesTheCallerWhoseResultItNoLongerAwaits(t *testing.T) {
	state, policy := core.NewState(), limits.Default()
	j := job.Job{ID: "a", State: job.Done, Steps: []job.Step{{}}, Tasks: []string{"first", "second"}}
	j.Asked = job.Request{Kind: "qemu-clone", Caller: "a@pve", Effect: job.Makes, VMID: 100}
	j.End.At = now
	state.Put(core.JobKey(j.ID), &record.Record{Value: &j, Written: now})
	after := func(d time.Duration) string { return drainOf(state.At(now.Add(d), &policy), Operator).Text() }

	require.Equal(t, "Waiting for a@pve to read 1 result (up to 20s more).", after(0))
	require.Contains(t, after(time.Minute), "safe to remove pvegate, unless a client of a@pve is only paused. Nobody has come for 1 result")
	j.Reply.Seen = true
	require.Equal(t, "Drained: it is safe to remove pvegate.", after(time.Minute))
}
