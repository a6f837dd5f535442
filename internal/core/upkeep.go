package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/locks"
)

// settleFor keeps a finished job in memory for the replicas that are waiting on it.
const settleFor = 5 * time.Second

// Upkeep applies the time limits, and forgets what has expired.
func (tx *Tx) Upkeep() {
	tx.Batch.RemoveExpired()
	if tx.Unfinished() == 0 {
		alive.Remove(tx.Batch, "")
	}
	tx.IDs().Upkeep()
	tx.Locks().Upkeep()
	var late, finished []*job.Job
	for j := range tx.Jobs() {
		if j.Finished() {
			finished = append(finished, j)
		} else if tx.mayBeLate(j) {
			late = append(late, j)
		}
	}
	for _, j := range late {
		tx.giveUpOn(*tx.Job(j.ID))
	}
	tx.forget(finished)
}

// mayBeLate picks out, cheaply, the few jobs that a time limit could end.
func (v View) mayBeLate(j *job.Job) bool {
	if j.State != job.Queued {
		return j.Attempt.Phase == job.LockedOut
	}
	return v.Now.Sub(j.Waiting.Since) > min(v.Policy.NodeDown, v.Policy.QueueWait) ||
		(v.Now.Sub(j.Asked.At) >= v.Policy.GuestWait && v.Locks().AwaitsAnothersGuest(j))
}

func (tx *Tx) giveUpOn(j job.Job) {
	down := tx.Locks().Obstacle(job.NodeLock(j.Node()), locks.NodeDown)
	switch {
	case j.Finished():
	case j.State != job.Queued:
		if tx.Now.Sub(j.Attempt.PhaseSince) > tx.Policy.QueueWait {
			tx.fail(j, job.OutcomeUnknown, "outcome unknown: the job's credential expired, and nobody has asked about it since")
		}
	case tx.Locks().Overdue(&j):
		tx.fail(j, job.WaitedTooLong, fmt.Sprintf("gave up after %s in the queue for %s", tx.Policy.QueueWait, cmp.Or(j.LaneNames(), job.Lane{Guest: j.Asked.VMID}.String())))
	case tx.Locks().AwaitsAnothersGuest(&j):
		tx.fail(j, job.WaitedTooLong, fmt.Sprintf("gave up after %s: the guest is still to be made, by another caller's job", tx.Policy.GuestWait))
	case down != nil && tx.Now.Sub(down.Since) > tx.Policy.NodeDown:
		tx.fail(j, job.NodeDown, fmt.Sprintf("node %s has been unreachable for %s", j.Node(), tx.Policy.NodeDown))
	}
}

// forget drops older finished jobs from memory. They stay in the archive.
func (tx *Tx) forget(finished []*job.Job) {
	slices.SortFunc(finished, func(a, b *job.Job) int { return b.End.At.Compare(a.End.At) })
	for i, j := range finished {
		age := tx.Now.Sub(j.End.At)
		needed := j.Reply.WaitsAt != "" || (tx.StandsAside() && (tx.owesResult(j) || tx.justRead(j)))
		if (age > tx.Policy.RecentFor || (i >= tx.Policy.Recent && age > settleFor)) && (!needed || age > tx.Policy.QueueWait) {
			jobs.Remove(tx.Batch, j.ID)
		}
	}
}
