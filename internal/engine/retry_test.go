package engine_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

const lockTimeout = "can't lock file '/var/lock/pve-manager/pve-storage-local' - got timeout"

// allocates makes a step one that needs the storage's lock, and that leaves nothing behind if it times out on it.
func allocates(s *job.Step) {
	s.Take(job.StorageLock(job.Lane{Node: node, Storage: "local"}), job.Exclusive)
	s.Repeatable = true
}

func allocatingPlan(then ...engine.LaterStep) *engine.Plan {
	p := plan(then...)
	allocates(&p.Step)
	return p
}

func TestALockTimeoutIsRetried(t *testing.T) {
	t.Parallel()
	for name, timeout := range map[string]answer{"in the reply": {refusal: lockTimeout}, "in the task": {exit: lockTimeout}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, script{"first": {timeout, succeeds}})
			r.requireEnd(r.submit(allocatingPlan()), "OK", "first", "first")
		})
	}
}

func TestRetriesEndAtThePolicysLimit(t *testing.T) {
	t.Parallel()
	r := newRig(t, script{"first": slices.Repeat([]answer{{exit: lockTimeout}}, attempts)})
	r.requireEnd(r.submit(allocatingPlan()), lockTimeout, slices.Repeat([]string{"first"}, attempts)...)
}

func TestALaterStepIsRetriedAloneAndHasItsOwnAttempts(t *testing.T) {
	t.Parallel()
	timeout := answer{refusal: lockTimeout}
	r := newRig(t, script{"first": {timeout, succeeds}, "second": {timeout, timeout, succeeds}})
	second := step("second")
	allocates(&second.Step)
	r.requireEnd(r.submit(allocatingPlan(second, undo("undo1"))), "OK", "first", "first", "second", "second", "second")
}

func TestAStepThatIsNotRepeatableIsNotRetried(t *testing.T) {
	t.Parallel()
	r := newRig(t, script{"first": {{exit: lockTimeout}}})
	p := allocatingPlan()
	p.Step.Repeatable = false
	r.requireEnd(r.submit(p), lockTimeout, "first")
}

func TestAPlainRefusalReachesTheClientAndIsNotRetried(t *testing.T) {
	t.Parallel()
	const refusal = "storage 'local' does not support vm images"
	r := newRig(t, script{"first": {{refusal: refusal}}})
	result := r.engine.Submit(r.call(), allocatingPlan(step("second"), undo("undo1")))
	var reply *pve.Reply
	require.ErrorAs(t, result.Err, &reply)
	require.Equal(t, http.StatusInternalServerError, reply.Status)
	require.Equal(t, refusal, reply.Reason)
	require.Zero(t, r.engine.Remaining().Jobs)
	require.Equal(t, []string{"first"}, r.proxmox.callsSeen())
}
