package core

import (
	"maps"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/record"
)

var (
	leases    = record.Define[record.Flag]("lease")
	repairing = record.Define[record.Flag]("repairing")
)

// LeaseEnd returns when a replica loses its jobs unless it renews, or zero if it has no lease.
func (v View) LeaseEnd(replica string) time.Time { return leases.Record(v.Records(), replica).Expires }

// JobsAt counts the jobs that a replica runs, or whose client waits there.
func (v View) JobsAt(replica string) int { return v.state.jobs.atReplica[replica] }

// renewLease writes only while the replica has work, so an idle store is left alone.
func (tx *Tx) renewLease() {
	if tx.state.jobs.atReplica[tx.Replica] > 0 && tx.LeaseEnd(tx.Replica).Sub(tx.Now) < tx.Policy.Lease*3/4 {
		leases.PutFor(tx.Batch, tx.Replica, record.Flag{}, tx.Policy.Lease)
	}
}

// Reap frees the jobs of replicas whose lease has lapsed, or of all others if
// this one is known to be alone.
func (tx *Tx) Reap(alone bool) {
	for _, replica := range slices.Collect(maps.Keys(tx.state.jobs.atReplica)) {
		if replica != tx.Replica && (alone || tx.LeaseEnd(replica).IsZero()) {
			tx.dismiss(replica)
		}
	}
}

// Retire gives up all of this replica's jobs, so that others need not wait for its lease.
func (tx *Tx) Retire() { tx.dismiss(tx.Replica) }

// HandOver gives up the jobs whose tasks this replica is watching or looking for.
func (tx *Tx) HandOver() {
	for _, j := range slices.Collect(tx.Started()) {
		if j.Attempt.Owner == tx.Replica && (j.State == job.Running || j.Attempt.TakenOver || j.Attempt.Phase == job.Silent) {
			unowned := *j
			unowned.Attempt.Owner = ""
			tx.save(unowned)
		}
	}
}

func (tx *Tx) dismiss(replica string) {
	for _, listed := range slices.Collect(tx.Jobs()) {
		j := *tx.Job(listed.ID)
		if j.Attempt.Owner != replica && j.Reply.WaitsAt != replica {
			continue
		}
		if j.Attempt.Owner == replica {
			j.Attempt.Owner = ""
		}
		if j.Reply.WaitsAt == replica {
			j.Reply.WaitsAt, j.Reply.Unanswered = "", true
		}
		if j.State == job.Queued && !j.Reply.HasTask() { // If the replica was only paused, its client is still there to read why.
			tx.fail(j, job.Dropped, "dropped, because the replica that held its client went silent")
		} else {
			tx.save(j)
		}
	}
	leases.Remove(tx.Batch, replica)
}

// Repairing reports whether replicas are putting back what the store has lost.
// Nothing else may be decided meanwhile, or it would rest on half the facts.
func (v View) Repairing() bool { return repairing.Has(v.Records(), "") }

// BeginRepair gives every live replica time to notice the loss.
func (tx *Tx) BeginRepair() { repairing.PutFor(tx.Batch, "", record.Flag{}, tx.Policy.Lease*3/8) }
