package engine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// writeToIdleGuest is the plan of a call that can start at once.
func writeToIdleGuest() *engine.Plan {
	p := plan()
	p.Asked.Immediate = true
	return p
}

// poll does what the route for a task's status does, and returns the job as its client is told of it.
func (r *rig) poll(taskID string) *job.Job {
	r.t.Helper()
	c := r.call()
	c.Item = taskID
	id, _ := pve.ParseUPID(taskID)
	j := r.engine.Task(c, id)
	require.NotNil(r.t, j)
	r.engine.Polled(c, j)
	return r.engine.Refresh(c, j)
}

func TestAWriteToAnIdleGuestCostsOneCommitBeforeItIsSent(t *testing.T) {
	t.Parallel()
	r := newRig(t, script{"first": {held}})
	// What a new engine writes for itself is not the write's cost.
	require.NoError(t, r.engine.Ledger.Do(r.ctx, func(tx *core.Tx) {
		tx.Upkeep()
		tx.NoteAlive()
	}))
	before, atSending := r.store.commits.Load(), make(chan int64, attempts)
	r.proxmox.setOnWrite(func() { atSending <- r.store.commits.Load() })
	r.submit(writeToIdleGuest())
	require.Len(t, atSending, 1)
	require.EqualValues(t, 1, <-atSending-before)
}

func TestAPollingClientCostsProxmoxOnlyItsOwnCalls(t *testing.T) {
	t.Parallel()
	r := newRig(t, script{"first": {held}})
	taskID := r.submit(writeToIdleGuest())
	require.Equal(t, job.Running, r.poll(taskID).State)
	require.Equal(t, job.Running, r.poll(taskID).State)
	r.proxmox.release()
	require.Equal(t, job.Done, r.poll(taskID).State)
	r.requireEnd(taskID, "OK", "first")
	r.engine.Halt()
	require.Equal(t, []string{"first", "status", "status", "status"}, r.proxmox.callsSeen())
}

func TestAWriteWithNoTaskCostsProxmoxOneCall(t *testing.T) {
	t.Parallel()
	r := newRig(t, script{"first": {noTask}})
	p := writeToIdleGuest()
	p.Asked.Synchronous = true
	result := r.engine.Submit(r.call(), p)
	require.NoError(t, result.Err)
	require.JSONEq(t, `{"data":null}`, string(result.Reply.Body))
	r.engine.Halt()
	require.Equal(t, []string{"first"}, r.proxmox.callsSeen())
}
