package core

import (
	"maps"
	"slices"
	"time"
)

func leaseKey(replica string) string { return "lease/" + replica }

// LeaseEnd returns when a replica loses its jobs unless it renews, or zero if it has no lease.
func (v View) LeaseEnd(replica string) time.Time { return v.get(leaseKey(replica)).Expires }

// JobsAt counts the jobs that a replica runs, or has the client of.
func (v View) JobsAt(replica string) int { return v.state.jobsAt[replica] }

// renewLease writes only while the replica has work, so an idle store is left alone.
func (tx *Tx) renewLease() {
	if tx.state.jobsAt[tx.Replica] > 0 && tx.LeaseEnd(tx.Replica).Sub(tx.Now) < tx.Policy.Lease*3/4 {
		tx.flag(leaseKey(tx.Replica), tx.Policy.Lease)
	}
}

// Reap frees the jobs of replicas whose lease has lapsed, or of all others if
// this one is known to be alone.
func (tx *Tx) Reap(alone bool) {
	for _, replica := range slices.Collect(maps.Keys(tx.state.jobsAt)) {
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
		if j.Owner == tx.Replica && (j.State == Running || j.TakenOver || j.Phase == Silent) {
			unowned := *j
			unowned.Owner = ""
			tx.save(unowned)
		}
	}
}

func (tx *Tx) dismiss(replica string) {
	for _, listed := range slices.Collect(tx.Jobs()) {
		j := *tx.Job(listed.ID)
		if j.Owner != replica && j.WaitsAt != replica {
			continue
		}
		if j.Owner == replica {
			j.Owner = ""
		}
		if j.WaitsAt == replica {
			j.WaitsAt, j.Unanswered = "", true
		}
		if j.State == Queued && j.TaskID == "" { // If the replica was only paused, its client is still there to read why.
			tx.fail(j, ByHangUp, "dropped, because the replica that held its client went silent")
		} else {
			tx.save(j)
		}
	}
	tx.remove(leaseKey(replica))
}

// Repairing reports whether replicas are putting back what the store has lost.
// Nothing else may be decided meanwhile, or it would rest on half the facts.
func (v View) Repairing() bool { return v.get(repairKey) != none }

// BeginRepair gives every live replica time to notice the loss.
func (tx *Tx) BeginRepair() { tx.flag(repairKey, tx.Policy.Lease*3/8) }
