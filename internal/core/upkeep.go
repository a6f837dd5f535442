package core

import (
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
	waitedFor := map[string]bool{}
	for key, r := range tx.state.records {
		switch j := r.Job; {
		case r.expired(tx.Now), tx.outlivedItsJob(r):
			expired = append(expired, key)
		case j == nil:
		case j.Finished():
			finished = append(finished, j)
		default:
			waitedFor[j.Node] = true
			if j.NeedsWatcher || (j.State == Queued && tx.Now.Sub(j.QueuedAt) > min(tx.Policy.NodeDown, tx.Policy.QueueWait)) {
				late = append(late, j)
			}
		}
	}
	for _, key := range expired {
		tx.remove(key)
	}
	for _, j := range late {
		tx.giveUpOn(tx.Job(j.ID))
	}
	for _, node := range tx.downNodes() {
		if !waitedFor[node] {
			tx.NodeUp(node)
		}
	}
	tx.forget(finished)
}

// outlivedItsJob finds a pending destroy's hold that came back when the store was restored.
func (v View) outlivedItsJob(r *Record) bool {
	if r.Hold == nil || !r.Expires.IsZero() {
		return false
	}
	j := v.Job(r.Hold.Job)
	return j == nil || j.Finished()
}

func (tx *Tx) giveUpOn(j *Job) {
	switch {
	case j.Finished():
	case j.NeedsWatcher:
		if tx.Now.Sub(j.Blind) > tx.Policy.QueueWait {
			tx.fail(*j, ByUnknown, "outcome unknown: the job's credential expired, and nobody has asked about it since")
		}
	case tx.overdue(j):
		tx.fail(*j, ByWait, fmt.Sprintf("gave up after %s in the queue for %s", tx.Policy.QueueWait, j.LaneNames()))
	case tx.nodeDown(j.Node) && tx.Now.Sub(*tx.get(downKey(j.Node)).Since) > tx.Policy.NodeDown:
		tx.fail(*j, ByNode, fmt.Sprintf("node %s has been unreachable for %s", j.Node, tx.Policy.NodeDown))
	}
}

// forget leaves older finished jobs to the archive.
func (tx *Tx) forget(finished []*Job) {
	slices.SortFunc(finished, func(a, b *Job) int { return b.Ended.Compare(a.Ended) })
	for i, j := range finished {
		age := tx.Now.Sub(j.Ended)
		needed := j.Holder != "" || (tx.Draining() && tx.owesResult(j))
		if (age > tx.Policy.RecentFor || (i >= tx.Policy.Recent && age > settleFor)) && (!needed || age > tx.Policy.QueueWait) {
			tx.remove(JobKey(j.ID))
		}
	}
}
