package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// settleFor keeps a finished job in memory for the replicas that are waiting on it.
const settleFor = 5 * time.Second

// Upkeep applies the time limits, and forgets what has expired.
func (tx *Tx) Upkeep() {
	var expired []string
	var late, finished []*Job
	waitedFor := map[Lock]bool{}
	for _, o := range tx.Obstacles() {
		waitedFor[o.Holder.Lock] = true
	}
	for key, r := range tx.state.records {
		switch j := r.Job; {
		case key == aliveKey && tx.Unfinished() > 0: // NoteAlive has yet to see how old it is.
		case r.expired(tx.Now), r.Holder != nil && !waitedFor[r.Holder.Lock] && tx.pointless(r.Holder):
			expired = append(expired, key)
		case j == nil:
		case j.Finished():
			finished = append(finished, j)
		case j.Phase == LockedOut, j.State == Queued && tx.Now.Sub(j.QueuedAt) > min(tx.Policy.NodeDown, tx.Policy.QueueWait),
			j.State == Queued && tx.Now.Sub(j.Created) >= tx.Policy.GuestWait && tx.awaitsAnothersGuest(j):
			late = append(late, j)
		}
	}
	for _, key := range expired {
		tx.remove(key)
	}
	for _, j := range late {
		tx.giveUpOn(*tx.Job(j.ID))
	}
	tx.forget(finished)
}

// pointless reports whether a holder that no job waits for would otherwise stay for
// ever: one that only a waiting job's credential can probe, or that of a removal
// which has ended, as comes back when the store is restored.
func (v View) pointless(h *Holder) bool {
	if h.Reason == Destroyed && h.Until.IsZero() {
		j := v.Job(h.Job)
		return j == nil || j.Finished()
	}
	return h.Lock.Kind != idKind && h.Until.IsZero()
}

func (tx *Tx) giveUpOn(j Job) {
	down := tx.stored(Holder{Lock: NodeLock(j.Node), Reason: NodeDown})
	switch {
	case j.Finished():
	case j.State != Queued:
		if tx.Now.Sub(j.PhaseSince) > tx.Policy.QueueWait {
			tx.fail(j, ByUnknown, "outcome unknown: the job's credential expired, and nobody has asked about it since")
		}
	case tx.overdue(&j):
		tx.fail(j, ByWait, fmt.Sprintf("gave up after %s in the queue for %s", tx.Policy.QueueWait, cmp.Or(j.LaneNames(), Lane{Guest: j.VMID}.String())))
	case tx.awaitsAnothersGuest(&j):
		tx.fail(j, ByWait, fmt.Sprintf("gave up after %s: the guest is still to be made, by another caller's queued job", tx.Policy.GuestWait))
	case down != nil && tx.Now.Sub(down.Since) > tx.Policy.NodeDown:
		tx.fail(j, ByNode, fmt.Sprintf("node %s has been unreachable for %s", j.Node, tx.Policy.NodeDown))
	}
}

// forget leaves older finished jobs to the archive.
func (tx *Tx) forget(finished []*Job) {
	slices.SortFunc(finished, func(a, b *Job) int { return b.Ended.Compare(a.Ended) })
	for i, j := range finished {
		age := tx.Now.Sub(j.Ended)
		needed := j.WaitsAt != "" || (tx.Draining() && tx.owesResult(j))
		if (age > tx.Policy.RecentFor || (i >= tx.Policy.Recent && age > settleFor)) && (!needed || age > tx.Policy.QueueWait) {
			tx.remove(JobKey(j.ID))
		}
	}
}
