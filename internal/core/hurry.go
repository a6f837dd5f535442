package core

import (
	"fmt"
	"slices"

	"github.com/pvegate/pvegate/internal/core/job"
)

// Hurry moves jobs ahead of their caller's other jobs, along with that caller's earlier jobs which they depend on.
func (tx *Tx) Hurry(awaited []*job.Job) {
	for _, j := range tx.Locks().WithPredecessors(awaited) {
		if now := tx.Job(j.ID); now != nil && now.State == job.Queued && !now.Control.Hurried {
			hurried := *now
			hurried.Control.Hurried = true
			tx.save(hurried)
		}
	}
}

// Overtook cancels the earlier jobs whose effect j has changed by going first. Call it only if j took effect or
// may have, since a refused call changes nothing.
func (tx *Tx) Overtook(j *job.Job) {
	for _, other := range slices.Backward(tx.Locks().SpoiltBy(j)) {
		tx.forbidUndo(other.ID)
		tx.Cancel(other.ID, fmt.Sprintf("cancelled, because a later call went first and would change its effect: %s, job %s", j.Asked.Kind, j.ID))
	}
}

// forbidUndo keeps a job from destroying a guest that somebody may have begun to use.
func (tx *Tx) forbidUndo(id string) {
	if j := tx.Job(id); !j.Finished() && len(j.Steps) > 1 {
		kept := *j
		kept.Control.NoUndo = true
		tx.save(kept)
	}
}

// MustNotSend reports whether a job that has left the queue has since been cancelled, or a stop has come that would spoil it.
func (v View) MustNotSend(id string) bool {
	j := v.Job(id)
	return j != nil && (j.Control.Cancelled || v.Locks().StopHasCome(j))
}
