package engine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/job"
)

// pauseBefore lets the held task end, on an engine that starts nothing more. That leaves the job queued for the named step.
func (r *rig) pauseBefore(taskID, name string) {
	r.t.Helper()
	r.engine.Leave()
	r.proxmox.release()
	r.awaitStep(taskID, name, job.Queued)
}

func TestANewEngineGoesOnBetweenTwoSteps(t *testing.T) {
	t.Parallel()
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, script{"first": {held}, "second": {succeeds}, "third": {succeeds}})
			taskID := r.submit(threeStepsAndTwoUndos())
			r.pauseBefore(taskID, "second")
			end(r)
			require.Equal(t, []string{"first"}, r.proxmox.writesSeen())
			r.start()
			r.requireEnd(taskID, "OK", "first", "second", "third")
		})
	}
}

func TestANewEngineWatchesTheTaskOfEachStep(t *testing.T) {
	t.Parallel()
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, script{"first": {held}, "second": {held}, "third": {held}})
			taskID := r.submit(threeStepsAndTwoUndos())
			for _, running := range []string{"first", "second", "third"} {
				r.awaitStep(taskID, running, job.Running)
				end(r)
				r.proxmox.release()
				r.start()
			}
			r.requireEnd(taskID, "OK", "first", "second", "third")
		})
	}
}

func TestANewEngineUndoesAFailedJob(t *testing.T) {
	t.Parallel()
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, script{"first": {succeeds}, "second": {{exit: "the first error", held: true}}, "undo1": {succeeds}, "undo2": {succeeds}})
			taskID := r.submit(threeStepsAndTwoUndos())
			r.awaitStep(taskID, "second", job.Running)
			r.pauseBefore(taskID, "undo1")
			end(r)
			r.start()
			r.requireEnd(taskID, "the first error", "first", "second", "undo1", "undo2")
		})
	}
}

func TestANewEngineFindsTheTaskOfAStepWhoseReplyWasLost(t *testing.T) {
	t.Parallel()
	r := newRig(t, script{"first": {succeeds}, "second": {{exit: "OK", silent: true}}, "third": {succeeds}})
	taskID := r.submit(threeStepsAndTwoUndos())
	select {
	case <-r.proxmox.silenced:
	case <-r.ctx.Done():
		require.FailNow(t, "the second step was never sent")
	}
	r.crash()
	r.start()
	j := r.requireEnd(taskID, "OK", "first", "second", "third")
	require.Len(t, j.Tasks, 3)
}
