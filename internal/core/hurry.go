package core

import (
	"fmt"
	"slices"

	"github.com/pvegate/pvegate/internal/core/job"
)

// Hurry moves jobs to the front of their caller's, together with the earlier ones of that caller which they wait for.
func (tx *Tx) Hurry(awaited []*job.Job) {
	for _, j := range tx.Locks().WithPredecessors(awaited) {
		if now := tx.Job(j.ID); now != nil && now.State == job.Queued && !now.Control.Hurried {
			hurried := *now
			hurried.Control.Hurried = true
			tx.save(hurried)
		}
	}
}

// Overtook fails the earlier jobs that a call has passed and spoilt. It follows only a call that
// has taken effect, or may have: one that Proxmox refused changes nothing.
func (tx *Tx) Overtook(j *job.Job) {
	for _, other := range slices.Backward(tx.Locks().SpoiltBy(j)) {
		tx.Cancel(other.ID, fmt.Sprintf("cancelled, because a later call went first and would change its effect: %s, job %s", j.Asked.Kind, j.ID))
	}
}
