package core

import (
	"slices"

	"github.com/pvegate/pvegate/internal/core/job"
)

// A request that would only repeat a waiting job joins that job, and gets its result.

// equalRemoval returns the pending removal that j duplicates, or nil. The parameters must match, or j's would be
// lost. One that a stop has overtaken is about to fail, and so cannot stand for j.
func (tx *Tx) equalRemoval(j *job.Job) *job.Job {
	var stops []*job.Job
	for _, other := range slices.Backward(tx.Locks().Writes(j.Asked.VMID)) {
		sameGuest := other.Asked.Identity == j.Asked.Identity || other.Asked.Identity == "" || j.Asked.Identity == ""
		switch {
		case other.Asked.Emergency: // A stop skips the queue, so it does not come in between.
			stops = append(stops, other)
		case other.State != job.Running && (other.Control.Cancelled || slices.ContainsFunc(stops, func(stop *job.Job) bool { return stop.Spoils(other) })):
			return nil
		case other.Asked.Effect != job.Removes: // Another write comes in between, so an earlier removal is no duplicate.
			return nil
		case other.Asked.Digest == j.Asked.Digest && sameGuest:
			return other
		}
	}
	return nil
}

// joinUnsent returns an equal job with the same credential that has never been sent, or nil. It gives that job
// its task ID, so that it runs even if its first client goes away.
func (tx *Tx) joinUnsent(j *job.Job) *job.Job {
	for _, need := range j.Step().Locks {
		for _, other := range tx.Locks().Line(need.Lock) {
			if other.Attempt.Epoch == 0 && other.Asked.Digest == j.Asked.Digest && other.Asked.Login == j.Asked.Login {
				return tx.Issue(other.ID, func(*job.Job) string { return "waits for its turn, and also serves later calls that are equal" })
			}
		}
	}
	return nil
}
