package engine_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
)

func threeStepsAndTwoUndos() *engine.Plan {
	return plan(step("second"), step("third"), undo("undo1"), undo("undo2"))
}

func TestStepsAreSentInOrderOnceEach(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]script{
		"each has a task":     {"first": {succeeds}, "second": {succeeds}, "third": {succeeds}},
		"the first has none":  {"first": {noTask}, "second": {succeeds}, "third": {succeeds}},
		"the second has none": {"first": {succeeds}, "second": {noTask}, "third": {succeeds}},
		"the last has none":   {"first": {succeeds}, "second": {succeeds}, "third": {noTask}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, s)
			r.requireEnd(r.submit(threeStepsAndTwoUndos()), "OK", "first", "second", "third")
		})
	}
}

func TestAJobKeepsItsGuestBetweenSteps(t *testing.T) {
	t.Parallel()
	r := newRig(t, script{"first": {held, succeeds}, "second": {succeeds}, "third": {succeeds}})
	r.submit(threeStepsAndTwoUndos())

	// The second client gets a task ID of pvegate's own at once, while its job waits for the guest.
	impatient := r.call()
	impatient.Client.AnswerAfter = 1
	result := r.engine.Submit(impatient, plan())
	require.NoError(t, result.Err)
	waiting, _ := result.Reply.Task()

	r.proxmox.release()
	r.requireEnd(waiting, "OK", "first", "second", "third", "first")
}

func TestAFailedLaterStepRunsTheUndoSteps(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script script
		writes []string
	}{
		"its task fails": {
			script{"first": {succeeds}, "second": {{exit: "the first error"}}, "undo1": {succeeds}, "undo2": {succeeds}},
			[]string{"first", "second", "undo1", "undo2"},
		},
		"it is refused": {
			script{"first": {succeeds}, "second": {{refusal: "the first error"}}, "undo1": {succeeds}, "undo2": {noTask}},
			[]string{"first", "second", "undo1", "undo2"},
		},
		"it is the last step": {
			script{"first": {succeeds}, "second": {succeeds}, "third": {{exit: "the first error"}}, "undo1": {succeeds}, "undo2": {succeeds}},
			[]string{"first", "second", "third", "undo1", "undo2"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, c.script)
			j := r.requireEnd(r.submit(threeStepsAndTwoUndos()), "the first error", c.writes...)
			require.Equal(t, job.FailedInProxmox, j.End.Outcome)
		})
	}
}

func TestAFailedUndoStepIsLoggedAndTheFirstErrorStands(t *testing.T) {
	t.Parallel()
	r := newRig(t, script{
		"first": {succeeds}, "second": {{exit: "the first error"}},
		"undo1": {{refusal: "the second error"}}, "undo2": {{exit: "the third error"}},
	})
	j := r.requireEnd(r.submit(threeStepsAndTwoUndos()), "the first error", "first", "second", "undo1", "undo2")
	require.Contains(t, strings.Join(j.Log, "\n"), "the second error")
	require.Contains(t, strings.Join(j.Log, "\n"), "the third error")
}

func TestAFailedFirstStepLeavesNothingToUndo(t *testing.T) {
	t.Parallel()
	r := newRig(t, script{"first": {{exit: "the first error"}}})
	r.requireEnd(r.submit(threeStepsAndTwoUndos()), "the first error", "first")
}

func TestAJobCancelledBetweenStepsIsUndone(t *testing.T) {
	t.Parallel()
	r := newRig(t, script{"first": {held}, "undo1": {succeeds}, "undo2": {succeeds}})
	taskID := r.submit(threeStepsAndTwoUndos())
	r.pauseBefore(taskID, "second")
	require.NoError(t, r.engine.Ledger.Do(r.ctx, func(tx *core.Tx) { tx.Cancel(tx.JobByTask(taskID).ID, "stopped by the test") }))
	r.stop()
	r.start()
	require.Equal(t, job.Cancelled, r.await(taskID, (*job.Job).Finished).End.Outcome)
	require.Equal(t, []string{"first", "undo1", "undo2"}, r.proxmox.writesSeen())
}
