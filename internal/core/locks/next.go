package locks

import (
	"slices"
	"strconv"

	"github.com/pvegate/pvegate/internal/core/job"
)

// Next returns the first job in some queues that the replica may start now.
func (t *Table) Next(queues []string, replica string, takesWork bool) *job.Job {
	t.first, t.order = newLockIndex[*job.Job](), t.contenders(queues)
	if !takesWork {
		t.leaving = replica
	}
	// Each job that cannot start here takes its place in line, so that none behind it gets the lock first.
	for _, j := range t.order {
		// Until a job has a task ID, only the replica at which its client waits can answer it.
		waitsHere := replica != "" && j.Reply.WaitsAt == replica
		mine := (waitsHere && j.Synchronous()) || (takesWork && (waitsHere || j.Reply.HasTask()))
		wait, blocked := t.Wait(j)
		if !blocked && mine {
			return j
		}
		for _, need := range j.Step().Locks {
			if need.Counted() && (!blocked || need.Kind == wait.Lock.Kind) {
				t.first.set(need.Lock, j, +1)
			}
		}
	}
	return nil
}

// HasTurn reports whether a started job may be holding or awaiting Proxmox's storage lock, or is about to. Nothing
// releases a turn: it is over once the job is stored with the phase Copying.
// Some copies never show in the log, so a job that copies is presumed to have begun after a while,
// unless its watcher keeps extending the turn.
func (v View) HasTurn(j *job.Job) bool {
	allocates := (j.Attempt.Phase == job.Allocating || j.Attempt.Phase == job.Freeing) && !j.Attempt.AsksHA
	presumedCopying := j.Copies() && v.Now.Sub(j.Attempt.PhaseSince) >= v.Policy.Turn
	return (allocates && !presumedCopying) || v.Now.Before(j.Attempt.TurnUntil)
}

// contenders returns the first ready job of each queue, in the order in which they are served.
func (t *Table) contenders(queues []string) []*job.Job {
	var ranks []rank
	for _, name := range queues {
		queue := t.queues[name]
		if len(queue) == 0 || t.ObstacleInTheWay(queue[0], job.Need{Lock: job.NodeLock(queue[0].Node())}) != nil {
			continue
		}
		if at := slices.IndexFunc(queue, t.ready); at >= 0 {
			ranks = append(ranks, rank{job: queue[at], served: t.lastServed(queue[at])})
		}
	}
	return t.inOrder(ranks)
}

// WithLine fills in who is first in line for each lock, so that the table can say whom a job waits behind.
func (t *Table) WithLine() *Table {
	t.Next(t.AllQueues(), "", false)
	return t
}

// ready is false for a job that waits for something of its own, which must not hold up the rest of its queue.
func (v View) ready(j *job.Job) bool {
	waitsForGuest := func(n job.Need) bool {
		return n.Ordered() && (v.AheadInLine(j, n) != nil || v.ObstacleInTheWay(j, n) != nil)
	}
	return !j.Control.Parked && !v.Now.Before(j.Waiting.NotBefore) && !v.Overdue(j) && !slices.ContainsFunc(j.Step().Locks, waitsForGuest)
}

// Overdue reports whether a job has been queued for longer than it may.
func (v View) Overdue(j *job.Job) bool { return v.Now.Sub(j.Waiting.Since) > v.Policy.QueueWait }

// queueOf names the jobs that wait for the same shared locks and start in order of
// arrival, so that the scheduler need only look at the first of each.
func queueOf(j *job.Job) string {
	name := append(make([]byte, 0, 256), j.Asked.Caller...)
	name = strconv.AppendInt(append(name, ' ', byte(j.Step().Class)), int64(j.Asked.MaxStorageWait), 10)
	name = strconv.AppendBool(strconv.AppendBool(name, j.Control.Hurried), j.UntriedEmergency())
	for _, need := range j.Step().Locks {
		if !need.Ordered() {
			for _, part := range []string{string(need.Kind), need.Node, need.Storage, strconv.Itoa(need.Guest), strconv.FormatBool(need.Alone)} {
				name = append(append(name, ' '), part...)
			}
		}
	}
	// Only the replica at which its client waits can start such a job, and it is in no real line: it
	// needs no storage, or may skip its turn. With a queue for each replica, a slow one holds up no other.
	if j.Synchronous() || len(j.Step().Lanes) == 0 {
		name = append(name, j.Reply.WaitsAt...)
	}
	return string(name)
}
